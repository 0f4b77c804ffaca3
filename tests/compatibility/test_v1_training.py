"""Version 1 training runs resume, and finished ones serve as models."""

import pytest
import torch
from release_fixtures import (
    FIXTURE_DIRECTORY,
    assert_masks_match,
    copy_fixture,
    read_files,
    read_json,
    read_table,
    set_future_version,
)
from torch.optim.optimizer import register_optimizer_step_pre_hook

import vasculum

CHECKPOINT_STEP, STEP_COUNT = 40, 60


def run_training(run_directory):
    """Repeat the call that started the run, and return the model."""
    recipe = FIXTURE_DIRECTORY / "recipe.toml"
    return vasculum.train(FIXTURE_DIRECTORY / "dataset", run_directory, recipe=recipe, device="cpu")


@pytest.fixture
def optimiser_steps():
    """The class of the optimiser at each step taken during the test."""
    classes = []
    with register_optimizer_step_pre_hook(lambda optimiser, *_: classes.append(type(optimiser))):
        yield classes


def test_unfinished_run_resumes_from_checkpoint(tmp_path, optimiser_steps):
    run_directory = copy_fixture("training/unfinished", tmp_path)
    stored_rows = read_table(run_directory / "log.csv")
    assert len(stored_rows) == CHECKPOINT_STEP

    model = run_training(run_directory)

    assert optimiser_steps.count(torch.optim.AdamW) == STEP_COUNT - CHECKPOINT_STEP
    assert vasculum.load_model(run_directory).card.version == model.card.version
    rows = read_table(run_directory / "log.csv")
    assert [int(row["step"]) for row in rows] == list(range(1, STEP_COUNT + 1))
    assert rows[:CHECKPOINT_STEP] == stored_rows
    # The finished fixture is the same run without interruption. The losses match only if the
    # weights and the states of both optimisers were restored.
    uninterrupted_rows = read_table(FIXTURE_DIRECTORY / "training/finished/log.csv")
    expected_losses = [float(row["loss"]) for row in uninterrupted_rows]
    assert [float(row["loss"]) for row in rows] == pytest.approx(expected_losses, rel=3e-4)


def test_finished_run_is_not_trained_again(tmp_path, optimiser_steps):
    run_directory = copy_fixture("training/finished", tmp_path)
    model_files = read_files(run_directory / "model")
    model = run_training(run_directory)
    assert optimiser_steps == []
    assert read_files(run_directory / "model") == model_files
    assert model.card.version == read_json(FIXTURE_DIRECTORY / "models/versions.json")["vessels"]


def test_finished_run_serves_as_model(tmp_path):
    run_directory = copy_fixture("training/finished", tmp_path)
    photograph = FIXTURE_DIRECTORY / "dataset/images/test/eye5.png"
    vasculum.segment(photograph, tmp_path / "output", model=run_directory, workers=1)
    expected_path = FIXTURE_DIRECTORY / "model-outputs/vessels/eye5.png"
    assert_masks_match(tmp_path / "output/vessels/eye5.png", expected_path, tolerance=0.002)


@pytest.mark.parametrize("name", ["unfinished", "finished"])
def test_future_run_version_is_refused(name, tmp_path):
    run_directory = copy_fixture(f"training/{name}", tmp_path)
    set_future_version(run_directory / "run.json")
    with pytest.raises(vasculum.UsageError):
        run_training(run_directory)
