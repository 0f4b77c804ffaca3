"""Every experiment, with narrow networks on synthetic images, through to its tables and figures."""

import json
import shutil

import pytest
import tomli_w
from helpers import load_image, make_synthetic_image, read_csv_rows, run_command, save_image

import vasculum
from vasculum import UsageError
from vasculum.experiments.definitions import EXPERIMENT_NAMES, load_experiments
from vasculum.models.repository import open_bundle

DATASETS = ("DRIVE", "STARE", "CHASE_DB1")
TINY_RECIPE = {"batch": 2, "patch": 64, "frame": {"size": 64}, "threshold": 0.5, "validation": 0.0}
# Each new network costs seconds to export, so CI runs one row of one experiment.
ROWS_IN_CI = {"sa-unet"}
CUSTOM_NETWORK = """
from torch import nn

def Mine():
    return nn.Conv2d(3, 1, 5, padding=2)
"""


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("papers")
    for number, name in enumerate(DATASETS):
        for index, part in enumerate(["train", "train", "test", "test"]):
            image, label = make_synthetic_image(10 * number + index, side=96)
            save_image(output_directory / name / "images" / part / f"{index}.png", image)
            save_image(output_directory / name / "vessels" / part / f"{index}.png", label)
    (output_directory / "tiny.toml").write_text(tomli_w.dumps(TINY_RECIPE))
    return {
        "data": output_directory,
        "recipe": output_directory / "tiny.toml",
        "steps": 2,
        "device": "cpu",
    }


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Shared, so that the experiments reuse one another's runs."""
    return tmp_path_factory.mktemp("experiments")


@pytest.mark.parametrize(
    ("name", "every_row"),
    [
        ("peng-8", False),
        *(pytest.param(name, True, marks=pytest.mark.full) for name in EXPERIMENT_NAMES),
    ],
)
def test_experiment_writes_table_and_figures(name, every_row, options, output_directory):
    (experiment,) = load_experiments([name])
    column = experiment.columns[0].name if experiment.columns else None
    names = {row.name for row in experiment.rows}
    if column and not every_row:
        names &= ROWS_IN_CI
    only = [*names, *filter(None, [column])]
    page = vasculum.reproduce(name, output_directory, only=only, width=2, **options)[
        name
    ].read_text()
    rows = read_csv_rows(output_directory / "tables" / f"{name}.csv")
    assert names
    assert names <= {row["row"] for row in rows}
    assert all(claim.text in page.replace("\\", "") for claim in experiment.claims)
    if not column:
        assert all(int(row["parameters"]) > 0 for row in rows)
        assert all(float(row["seconds"]) > 0 for row in rows)
        return
    for row in rows:
        stages = {"usc-net": 4, "mafe-net": 5}.get(row["row"], 1)
        assert (int(row["pixels"]), row["reproduction"]) == (stages * 2 * 2 * 64 * 64, "False")
    assert page.count("tiny, 2 steps, width 2") >= len(names)
    if len(experiment.columns) == 1:
        is_complete = {row["row"] for row in rows} >= {row.name for row in experiment.rows}
        assert ("These were not run" in page) != is_complete
    else:
        assert experiment.columns[-1].name in page.partition("These were not run")[2]
    for figure in ("roc.png", "crops.png", "masks.png"):
        paths = list((output_directory / "figures" / name).rglob(figure))
        assert len(paths) == len(experiment.columns[0].scored_on)
        colors = load_image(paths[0])[..., :3].astype(int)
        assert (colors.max(axis=2) - colors.min(axis=2) > 50).sum() > 100  # empty axes are gray


@pytest.mark.full
def test_ensemble_reuses_member_runs(options, output_directory):
    vasculum.reproduce("breakage", output_directory, only=["DRIVE", "mafe-net"], width=2, **options)
    runs = output_directory / "runs" / "tiny-2-w2" / "DRIVE" / "0"
    members = [
        open_bundle(runs / n).card for n in ("light-unet", "sa-unet", "light-cs2-net", "maf-net")
    ]
    assert open_bundle(runs / "mafe-net").card.parents == [f"{m.name} {m.version}" for m in members]
    assert len({member.seed for member in members}) == 4


def test_combined_dataset_pools_test_parts(options, output_directory):
    vasculum.reproduce("peng-8", output_directory, only="sa-unet", width=2, **options)
    run = output_directory / "runs/tiny-2-w2/DRIVE+STARE+CHASE_DB1/0/sa-unet"
    correct_count = incorrect_count = 0
    for name in DATASETS:
        for index in (2, 3):
            label = load_image(options["data"] / name / f"vessels/test/{index}.png") > 0
            mask = (
                vasculum.load_model(run)
                .segment(options["data"] / name / f"images/test/{index}.png")
                .mask
            )
            correct_count, incorrect_count = (
                correct_count + (mask == label).sum(),
                incorrect_count + (mask != label).sum(),
            )
    rows = read_csv_rows(output_directory / "tables/peng-8.csv")
    (row,) = (r for r in rows if (r["row"], r["region"]) == ("sa-unet", "whole_image"))
    assert float(row["accuracy"]) == pytest.approx(
        correct_count / (correct_count + incorrect_count)
    )


@pytest.mark.full
def test_custom_network_gets_row_and_is_not_rerun(options, tmp_path):
    (tmp_path / "mine.py").write_text(CUSTOM_NETWORK)
    output, network = tmp_path / "out", f"{tmp_path}/mine.py:Mine"
    arguments = {"networks": network, "only": ["custom-Mine", "STARE"], **options}
    vasculum.reproduce("peng-5", output, **arguments)
    first = output / "results/scores/tiny-2/STARE/0/custom-Mine/STARE.json"
    modification_time = first.stat().st_mtime_ns
    shutil.rmtree(output / "runs")  # the results alone carry a table to another machine

    flags = [f"--{key}={value}" for key, value in options.items()]
    only = ["--only", "custom-mine", "--only", "stare"]
    process = run_command(
        "reproduce", "peng-5", "-o", output, "--network", network, "--seeds", 2, *flags, *only
    )
    assert process.returncode == 0, process.stderr
    assert first.stat().st_mtime_ns == modification_time
    assert not (output / "runs/tiny-2/STARE/0").exists()
    row = read_csv_rows(output / "tables/peng-5.csv")[0]
    assert (row["row"], row["network"], len(row["seeds"].split())) == (
        "custom-Mine",
        "custom:Conv2d",
        2,
    )
    assert float(row["accuracy_sd"]) > 0
    assert json.loads(first.read_text())["hardware"] == row["hardware"]

    (tmp_path / "mine.py").write_text(CUSTOM_NETWORK.replace("5, padding=2", "3, padding=1"))
    with pytest.raises(UsageError, match="another network or data set"):
        vasculum.reproduce("peng-5", output, **arguments)
    (tmp_path / "tiny.toml").write_text(tomli_w.dumps(TINY_RECIPE | {"batch": 4}))
    with pytest.raises(UsageError, match="another recipe named tiny"):
        vasculum.reproduce("peng-6", output, **options | {"recipe": tmp_path / "tiny.toml"})


@pytest.mark.full
def test_row_of_another_table_can_be_added(options, output_directory):
    vasculum.reproduce(
        "peng-6",
        output_directory,
        networks="SA-UNet",
        only=["DRIVE", "sa-unet"],
        width=2,
        **options,
    )
    assert "sa-unet" in {
        row["row"] for row in read_csv_rows(output_directory / "tables/peng-6.csv")
    }


def test_divergence_is_reported_after_tables_are_written(options, tmp_path):
    (tmp_path / "wild.toml").write_text(tomli_w.dumps(TINY_RECIPE | {"optimiser": {"rate": 1e9}}))
    diverging = options | {
        "recipe": tmp_path / "wild.toml",
        "steps": 5,
        "only": "DRIVE",
        "width": 2,
    }
    with pytest.raises(vasculum.VasculumError, match=r"(?s)keep50: .*diverged.*keep70: .*diverged"):
        vasculum.reproduce("peng-6", tmp_path / "out", **diverging)
    assert "not run" in (tmp_path / "out/tables/peng-6.md").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"experiments": "peng4"}, "Did you mean peng-4"),
        ({"only": "mafnet"}, "Did you mean maf-net"),
        ({"networks": "transformer"}, "no network named"),
        ({"seeds": 0}, "--seeds must be"),
        ({"steps": None}, "--recipe needs --steps"),
        ({"width": 1}, "base width"),
        ({"data": "nowhere"}, "nowhere"),
    ],
)
def test_invalid_arguments_are_refused_before_writing(changes, message, options, tmp_path):
    with pytest.raises(UsageError, match=message):
        vasculum.reproduce(
            **{"experiments": "peng-5", **options, **changes}, output=tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()
