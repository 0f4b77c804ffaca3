"""Whole runs of single-output networks."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tomli_w
import torch
from helpers import (
    BIN,
    QUICK_RECIPE,
    build_environment,
    compute_dice,
    load_image,
    make_synthetic_dataset,
    make_synthetic_image,
    read_csv_rows,
    requires_cuda,
    run_command,
    save_image,
)

import vasculum
from vasculum import UsageError, VasculumError
from vasculum.inference.backends.openvino_backend import OpenVinoBackend
from vasculum.models.repository import open_bundle
from vasculum.networks.onnx_export import read_weights
from vasculum.training.recipe import load_recipe
from vasculum.utils.log import get_console

CURVE_COLOR = (31, 119, 180)

CUSTOM_NETWORK = """
from torch import nn

class Mine(nn.Module):
    def __init__(self):
        super().__init__()
        self.near, self.head = nn.Conv2d(3, 8, 5, padding=2), nn.Conv2d(8, 1, 1)
        self.far = nn.Sequential(nn.AvgPool2d(32), nn.Conv2d(3, 8, 1), nn.Upsample(scale_factor=32))

    def forward(self, x):
        return self.head((self.near(x) + self.far(x)).relu())
"""

# The command itself, but it saves after each step, and stops after step 25 to be killed.
INTERRUPTIBLE_COMMAND = """
import time
from vasculum.cli import main
from vasculum.training import checkpoints, loop
loop._CHECKPOINT_INTERVAL_SECONDS = 0
save = checkpoints.RunDirectory.save_checkpoint
checkpoints.RunDirectory.save_checkpoint = lambda *arguments: (
    save(*arguments), len(arguments[2].losses) == 25 and time.sleep(99)
)
main()
"""


def read_model_weights(model):
    return read_weights(open_bundle(model).weights_path.read_bytes())


def evaluate_dice(dataset, model):
    return vasculum.evaluate(dataset, model)["fov"]["pooled"]["dice"]


def read_losses(run):
    return [float(row["loss"]) for row in read_csv_rows(run / "log.csv")]


@pytest.fixture
def recipe_file(tmp_path):
    (tmp_path / "quick.toml").write_text(tomli_w.dumps(QUICK_RECIPE))
    return tmp_path / "quick.toml"


def test_run_learns_and_is_documented(trained_run, synthetic_test_dataset):
    assert evaluate_dice(synthetic_test_dataset, trained_run) > 0.7
    plan, card = json.loads((trained_run / "run.json").read_text()), open_bundle(trained_run).card
    assert (plan["seed"], plan["pixels"]) == (0, 60 * 4 * 64 * 64)
    assert torch.__version__.startswith(plan["versions"]["torch"])
    assert load_recipe(trained_run / "recipe.toml") == load_recipe(QUICK_RECIPE)
    parts = sorted(row["part"] for row in read_csv_rows(trained_run / "split.csv"))
    assert parts == ["train"] * 7 + ["validation"]
    log = read_csv_rows(trained_run / "log.csv")
    assert float(log[-1]["loss"]) < float(log[0]["loss"]) / 2
    assert float(log[-1]["validation_dice"]) > 0.3
    is_curve = (load_image(trained_run / "curves.png")[..., :3] == CURVE_COLOR).all(axis=2)
    loss_axes, validation_axes = np.hsplit(is_curve, 2)
    assert loss_axes.any(axis=0).mean() > 0.6
    assert validation_axes.any()
    assert (len(card.seen), list(card.outputs)) == (8, ["vessels"])
    assert card.scores["validation"]["drawn"] > 0.7
    assert not (trained_run / ".frames").exists()


def test_killed_run_resumes_to_same_weights(
    trained_run, synthetic_dataset, recipe_file, tmp_path, capsys
):
    run = tmp_path / "run"
    arguments = ["train", synthetic_dataset, "-o", run, "--recipe", recipe_file, "--device", "cpu"]
    with subprocess.Popen([sys.executable, "-c", INTERRUPTIBLE_COMMAND, *arguments]) as process:
        try:
            while not ((run / "log.csv").exists() and len(read_losses(run)) == 25):
                assert process.poll() is None
                time.sleep(0.1)
            with pytest.raises(UsageError, match="Another process is writing"):
                vasculum.train(synthetic_dataset, run, recipe=QUICK_RECIPE)
        finally:
            process.kill()
    assert sys.platform == "win32" or not (run / ".frames").exists()
    with pytest.raises(UsageError, match="has not finished"):
        vasculum.load_model(run)

    vasculum.train(synthetic_dataset, run, recipe=recipe_file, device="cpu")
    assert "Resuming at step 25 of 60" in capsys.readouterr().err
    assert open_bundle(run).card.version == open_bundle(trained_run).card.version
    assert read_losses(run) == read_losses(trained_run)


def test_next_run_clears_stale_cache_even_if_refused(trained_run, synthetic_dataset, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    save_image(run / ".frames/patient.png", make_synthetic_image(0)[0])
    (run / "run.json").write_text("[]")
    with pytest.raises(UsageError, match="does not describe a training run"):
        vasculum.train(synthetic_dataset, run, recipe=QUICK_RECIPE)
    assert not (run / ".frames").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"steps": 70}, "recipe.steps was 60, and is now 70"),
    ],
)
def test_run_refuses_other_settings(options, message, trained_run, synthetic_dataset):
    with pytest.raises(UsageError, match=message):
        vasculum.train(synthetic_dataset, trained_run, recipe=QUICK_RECIPE, **options)


def test_run_refuses_other_data_and_foreign_directory(trained_run, synthetic_test_dataset):
    with pytest.raises(UsageError, match="data_checksum"):
        vasculum.train(synthetic_test_dataset, trained_run, recipe=QUICK_RECIPE)
    with pytest.raises(UsageError, match="was not written by this command"):
        vasculum.train(synthetic_test_dataset, synthetic_test_dataset, recipe=QUICK_RECIPE)


@pytest.mark.full
def test_minutes_become_steps_once(trained_run, synthetic_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("vasculum.training.loop._TIMING_SECONDS", 0)
    options = {"recipe": QUICK_RECIPE, "minutes": 0.005, "seed": 5}
    card = vasculum.train(synthetic_dataset, tmp_path, **options).card
    assert card.steps == int(read_csv_rows(tmp_path / "log.csv")[-1]["step"])
    assert card.steps == load_recipe(tmp_path / "recipe.toml").steps
    assert vasculum.train(synthetic_dataset, tmp_path, **options).card == card
    # The seed has no effect on the validation images.
    assert read_csv_rows(tmp_path / "split.csv") == read_csv_rows(trained_run / "split.csv")


@pytest.fixture(scope="module")
def fine_tuned_run(trained_run, synthetic_test_dataset, tmp_path_factory):
    """A run with a table of persons and a locked log, its messages, and its forward passes."""
    directory, passes = tmp_path_factory.mktemp("fine-tuning"), []
    rows = "".join(f"eye{20 + index},train,Surname{index}\n" for index in range(4))
    (directory / "split.csv").write_text("image,part,person\n" + rows)
    replace, run_backend = Path.replace, OpenVinoBackend.__call__

    def replace_unless_locked(path, target):
        if target.name == "log.csv":
            raise PermissionError(13, "Permission denied")
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch, get_console().capture() as capture:
        patch.setattr("vasculum.utils.progress._LOG_INTERVAL_SECONDS", -1)
        patch.setattr("vasculum.training.loop._CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(Path, "replace", replace_unless_locked)
        patch.setattr(OpenVinoBackend, "__call__", lambda *a: passes.append(a) or run_backend(*a))
        options = {"steps": 3, "split": directory / "split.csv", "device": "cpu"}
        vasculum.train(synthetic_test_dataset, directory / "run", from_model=trained_run, **options)
    return directory / "run", capture.get(), len(passes)


def test_fine_tuning_inherits_weights_and_seen_images(
    fine_tuned_run, trained_run, synthetic_dataset, tmp_path
):
    run, messages, _ = fine_tuned_run
    assert "Scoring the model 1/1" in messages
    assert "red-free images 1/1" in messages
    before, after = (read_model_weights(model)["head.0.weight"] for model in (trained_run, run))
    assert 0 < (before - after).abs().max() < 0.01
    card = open_bundle(run).card
    assert (len(card.seen), card.frame.size) == (12, 128)
    assert [item.name for item in card.data] == ["unseen", "drawn"]
    with pytest.raises(UsageError, match="trained or tuned on"):
        vasculum.evaluate(synthetic_dataset, run)
    with pytest.raises(UsageError, match="another network or frame"):
        vasculum.train(synthetic_dataset, tmp_path, from_model=trained_run, recipe="wang")


def test_locked_log_gives_one_warning(fine_tuned_run):
    run, messages, _ = fine_tuned_run
    assert messages.count("log.csv cannot be updated") == 1
    assert open_bundle(run).card.steps == 3


def test_calibration_segments_color_and_gray_image_once(fine_tuned_run):
    assert fine_tuned_run[2] == 2


def test_run_holds_only_pseudonyms(fine_tuned_run):
    run = fine_tuned_run[0]
    assert len({row["person"] for row in read_csv_rows(run / "split.csv")}) == 4
    files = [path for path in run.rglob("*") if path.is_file()]
    assert not [path for path in files if b"surname" in path.read_bytes().lower()]


def test_diverging_run_fails(synthetic_dataset, tmp_path):
    recipe = QUICK_RECIPE | {"optimiser": {"rate": 1e6}}
    with pytest.raises(VasculumError, match="diverged"):
        vasculum.train(synthetic_dataset, tmp_path, recipe=recipe)
    assert (tmp_path / "curves.png").exists()
    assert not list(tmp_path.rglob("model.json"))


def test_run_that_learns_nothing_fails(tmp_path):
    dataset = make_synthetic_dataset(tmp_path / "random", range(6))
    for seed in range(6):
        label = np.random.default_rng(seed).random((160, 160)) < 0.1
        save_image(dataset / "vessels" / f"eye{seed:02}.png", label)
    with pytest.raises(VasculumError, match="learned nothing"):
        vasculum.train(dataset, tmp_path / "run", recipe=QUICK_RECIPE | {"batch": 1}, steps=100)
    assert not list(tmp_path.rglob("model.json"))


@pytest.mark.parametrize(
    ("change", "message"), [(np.zeros_like, "all empty"), (np.invert, "white on black")]
)
def test_empty_or_inverted_labels_are_refused(change, message, tmp_path):
    dataset = make_synthetic_dataset(tmp_path / "data", [0])
    save_image(dataset / "vessels/eye00.png", change(make_synthetic_image(0)[1]))
    with pytest.raises(UsageError, match=message):
        vasculum.train(dataset, tmp_path / "run", recipe=QUICK_RECIPE)


def make_artery_vein_image(seed):
    """Return an eye whose arteries are paler than its veins, and its label in color."""
    (image, veins), arteries = make_synthetic_image(seed), make_synthetic_image(seed + 100)[1]
    image[arteries & ~veins] = image[arteries & ~veins] * (1.1, 0.85, 1)
    return image, np.dstack([arteries & ~veins, arteries & veins, veins & ~arteries])


@pytest.mark.full
def test_one_logit_network_learns_arteries_and_veins(tmp_path):
    for seed in range(6):
        image, label = make_artery_vein_image(seed)
        save_image(tmp_path / f"set/images/{seed}.png", image)
        save_image(tmp_path / f"set/arteries-veins/{seed}.png", label)
    with pytest.raises(UsageError, match="has labels for arteries-veins, not for vessels"):
        vasculum.train(tmp_path / "set", tmp_path / "run", recipe=QUICK_RECIPE)
    recipe = QUICK_RECIPE | {"task": "arteries-veins", "augmentation": {"grey": 0.0}}
    model = vasculum.train(tmp_path / "set", tmp_path / "run", recipe=recipe)
    image, label = make_artery_vein_image(50)
    masks = {"vessels": label.any(axis=2), "disc": np.zeros((160, 160), bool)}
    actual = vasculum.measure(image, masks=masks, artery_vein_model=model).arteries_veins > 0
    assert compute_dice(actual[..., 0], label[..., 0]) > 0.6
    assert compute_dice(actual[..., 2], label[..., 2]) > 0.6


def test_custom_network_runs_without_its_code(synthetic_dataset, synthetic_test_dataset, tmp_path):
    run, options = tmp_path / "run", {"recipe": QUICK_RECIPE, "network": f"{tmp_path}/mine.py:Mine"}
    (tmp_path / "mine.py").write_text(CUSTOM_NETWORK)
    vasculum.train(synthetic_dataset, run, **options)
    (tmp_path / "mine.py").write_text(CUSTOM_NETWORK.replace(".relu()", ".sigmoid()"))
    with pytest.raises(UsageError, match="custom_network_checksum"):
        vasculum.train(synthetic_dataset, run, **options)
    (tmp_path / "mine.py").unlink()
    assert open_bundle(run).card.frame.multiple == 32
    process = run_command("evaluate", synthetic_test_dataset, "--model", run, "--json")
    assert json.loads(process.stdout)["fov"]["pooled"]["dice"] > 0.7


def test_module_of_wrong_shape_is_refused(synthetic_dataset, tmp_path):
    network = torch.nn.Conv2d(3, 2, 1)
    with pytest.raises(UsageError, match=r"\(N, 1, H, W\)"):
        vasculum.train(synthetic_dataset, tmp_path, recipe=QUICK_RECIPE, network=network)


@pytest.mark.full
def test_ensemble_trains_or_reuses_members(synthetic_dataset, synthetic_test_dataset, tmp_path):
    recipe, run = QUICK_RECIPE | {"steps": 40, "head_steps": 36}, tmp_path / "run"
    member = vasculum.train(
        synthetic_test_dataset, tmp_path / "alone", recipe=recipe, network="light-unet-4"
    )
    options = {"recipe": recipe, "network": "usc-net-4", "members": [member]}
    card = vasculum.train(synthetic_dataset, run, **options).card

    members = run / "members"
    assert sorted(path.name for path in members.iterdir()) == ["light-cs2-net-8", "sa-unet-4"]
    assert [len(read_losses(each)) for each in (run, *members.iterdir())] == [36, 40, 40]
    assert json.loads((run / "run.json").read_text())["pixels"] == 36 * 4 * 64 * 64
    stacked = read_model_weights(run)
    for index, source in enumerate([member, members / "sa-unet-4", members / "light-cs2-net-8"]):
        for key, value in read_model_weights(source).items():
            if key.startswith(("encoder", "decoder")):
                assert torch.equal(stacked[f"members.{index}.{key}"], value)
    assert list(card.scores["members on validation frames"])[3:] == [
        "mean of members",
        "fusion head",
    ]
    assert len(card.seen) == 12
    assert card.scores["validation"]["drawn"] > 0.6

    with pytest.raises(UsageError, match="members of mafe-net are"):
        vasculum.train(synthetic_dataset, tmp_path / "other", network="mafe-net", members=[member])
    with pytest.raises(UsageError, match="reads the frame"):
        vasculum.train(synthetic_dataset, tmp_path / "other", network="usc-net-4", members=[member])


@pytest.mark.full
def test_two_processes_train_one_model(
    trained_run, synthetic_dataset, synthetic_test_dataset, recipe_file, tmp_path
):
    run = tmp_path / "run"
    launcher = [BIN / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    arguments = ["train", synthetic_dataset, "-o", run, "--recipe", recipe_file, "--device", "cpu"]
    process = subprocess.run(
        [*launcher, "-m", "vasculum", *arguments],
        capture_output=True,
        text=True,
        timeout=300,
        env=build_environment(GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else None),
    )
    assert process.returncode == 0, process.stderr
    assert json.loads((run / "run.json").read_text())["processes"] == 2
    assert process.stderr.count("The model is ready") == 1
    expected = evaluate_dice(synthetic_test_dataset, trained_run)
    assert evaluate_dice(synthetic_test_dataset, run) == pytest.approx(expected, abs=0.05)


@pytest.mark.full
@pytest.mark.parametrize(
    ("recipe", "network"),
    [("peng", "shared-encoder-4"), ("wang", "liot-4"), ("default", "mafe-net-4")],
)
def test_each_recipe_lowers_loss(recipe, network, synthetic_dataset, tmp_path):
    changes = {"extends": recipe, "batch": 2, "frame": {"size": 128}, "loss": {"cldice": 0.3}}
    model = vasculum.train(synthetic_dataset, tmp_path, recipe=changes, network=network, steps=40)
    losses = read_losses(tmp_path)
    assert np.mean(losses[-10:]) < 0.97 * np.mean(losses[:5])
    image, label = make_synthetic_image(0)
    probability = model.segment(image).probability
    assert probability[label].mean() > probability[~label & image.any(axis=2)].mean()


@requires_cuda
@pytest.mark.parametrize("is_resident", [True, False])
def test_cuda_trains_and_predicts_like_cpu(
    is_resident, synthetic_dataset, synthetic_test_dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr("vasculum.training.dataloader._fits_on_device", lambda *_: is_resident)
    options = {"network": "maf-net-8", "steps": 200, "device": "cuda"}
    vasculum.train(synthetic_dataset, tmp_path, recipe=QUICK_RECIPE, **options)
    assert evaluate_dice(synthetic_test_dataset, tmp_path) > 0.7
    image = make_synthetic_image(30)[0]
    cpu, gpu = (vasculum.load_model(tmp_path, device).segment(image) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cpu.probability, gpu.probability, atol=1e-3)


@requires_cuda
def test_cuda_graph_resumes_and_takes_cpu_steps(synthetic_dataset, tmp_path, monkeypatch):
    options = {"recipe": QUICK_RECIPE | {"precision": "float32"}, "steps": 60}
    for device in ("cpu", "cuda"):
        vasculum.train(synthetic_dataset, tmp_path / device, device=device, **options)
    expected = read_losses(tmp_path / "cuda")
    assert expected[:10] == pytest.approx(read_losses(tmp_path / "cpu")[:10], rel=0.02)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("vasculum.training.loop._CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(
            "vasculum.training.checkpoints.RunDirectory.write_log", lambda *_, **__: sys.exit()
        )
        vasculum.train(synthetic_dataset, tmp_path / "resumed", device="cuda", **options)
    vasculum.train(synthetic_dataset, tmp_path / "resumed", device="cuda", **options)
    assert read_losses(tmp_path / "resumed") == pytest.approx(expected, rel=1e-3)
