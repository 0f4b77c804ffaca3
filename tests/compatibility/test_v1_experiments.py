"""Version 1 experiment results give their tables without training."""

import shutil

import pytest
from release_fixtures import (
    FIXTURE_DIRECTORY,
    assert_tables_match,
    copy_fixture,
    read_files,
    set_future_version,
)

import vasculum

EXPERIMENTS = ["wang-ablation", "peng-7"]


@pytest.fixture
def experiment_directory(tmp_path):
    for name in ("images", "vessels"):
        shutil.copytree(FIXTURE_DIRECTORY / "dataset" / name, tmp_path / "data" / "DRIVE" / name)
    return copy_fixture("experiment", tmp_path)


def repeat_experiments(experiment_directory):
    return vasculum.reproduce(
        EXPERIMENTS,
        experiment_directory,
        data=experiment_directory.parent / "data",
        recipe=FIXTURE_DIRECTORY / "recipe.toml",
        steps=30,
        networks="half-unet",
        only=["half-unet", "DRIVE"],
        width=8,
        device="cpu",
    )


def test_stored_results_give_stored_tables(experiment_directory):
    for path in (experiment_directory / "tables").iterdir():
        path.write_text("")
    score_files = read_files(experiment_directory / "results" / "scores")

    pages = repeat_experiments(experiment_directory)

    assert not (experiment_directory / "runs").exists()
    assert read_files(experiment_directory / "results" / "scores") == score_files
    for name in EXPERIMENTS:
        assert "half-unet" in pages[name].read_text(encoding="utf-8")
        expected_path = FIXTURE_DIRECTORY / "experiment" / "tables" / f"{name}.csv"
        assert_tables_match(pages[name].with_suffix(".csv"), expected_path, tolerance=1e-9)


@pytest.mark.parametrize("result_type", ["scores", "costs", "recipes", "added"])
def test_future_result_version_is_refused(result_type, experiment_directory):
    for path in (experiment_directory / "results" / result_type).rglob("*.json"):
        set_future_version(path)
    with pytest.raises(vasculum.UsageError):
        repeat_experiments(experiment_directory)
