"""FundusNet: partial labels, pseudo-labels, and fine-tuning one output."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import compute_dice, make_synthetic_image, requires_cuda, save_image

import vasculum
from vasculum.inference.predictor import Predictor
from vasculum.networks.nets.fundus_net import STYLES_KEY, FundusNet
from vasculum.training.cache import FrameCache
from vasculum.training.distillation import Teacher, find_unlabeled_images
from vasculum.training.freezing import FrozenWeights
from vasculum.training.preparation import prepare_frames
from vasculum.training.recipe import load_recipe
from vasculum.training.threshold_search import choose_threshold
from vasculum.transforms.image import FundusImage

SMALL = {
    "network": "fundus-net-8",
    "steps": 90,
    "batch": 4,
    "validation": 0.1,
    "frame": {"size": 128},
    "optimiser": {"rate": 0.01},
    "styles": {"vessels": 2},
}


def make_labeled_image(seed):
    """Return a synthetic eye with a bright disc, and its labels by output name."""
    image, vessels = make_synthetic_image(seed)
    x, y = np.random.default_rng(seed).integers(55, 105, 2).tolist()
    disc = cv2.circle(np.zeros(vessels.shape, np.uint8), (x, y), 16, 1, -1).view(bool)
    image[disc & ~vessels] = 250, 220, 150
    return image, {"vessels": vessels, "disc": disc, "fovea": (x, y)}


def make_dataset(parent, name, seeds):
    """Write a data set that has labels for only the output `name`."""
    rows = []
    for seed in seeds:
        image, labels = make_labeled_image(seed)
        save_image(parent / name / f"images/{seed}.png", image)
        if name in ("vessels", "disc"):
            save_image(parent / name / name / f"{seed}.png", labels[name])
        rows.append([f"{seed}.png", *(labels[name] if name == "fovea" else [seed % 2])])
    if header := {"fovea": ["image", "x", "y"], "quality": ["image", "quality"]}.get(name):
        lines = (",".join(map(str, row)) + "\n" for row in (header, *rows))
        (parent / name / f"{name}.csv").write_text("".join(lines))
    return parent / name


def predict_image(model, seed=90):
    image, labels = make_labeled_image(seed)
    return Predictor.from_bundle(model.bundle).predict(FundusImage(image)), labels


def train_teacher(directory, device="cpu"):
    datasets = [
        make_dataset(directory, "vessels", range(8)),
        make_dataset(directory, "disc", range(8, 16)),
    ]
    recipe = {"extends": "fundus-teacher", **SMALL}
    return vasculum.train(datasets, directory / "run", recipe=recipe, device=device)


def assert_outputs_are_learned(model):
    prediction, labels = predict_image(model)
    for name in ("vessels", "disc"):
        mask = prediction.get_probability(name) >= model.card.outputs[name].threshold
        assert compute_dice(mask, labels[name]) > 0.55


@pytest.fixture(scope="module")
def teacher_model(tmp_path_factory):
    return train_teacher(tmp_path_factory.mktemp("teacher"))


def test_partial_labels_train_only_their_outputs(teacher_model):
    card = teacher_model.card
    assert (card.task, list(card.additional_outputs)) == ("vessels", ["disc"])
    assert card.recipe["styles"] == {"vessels": 2}
    assert {part: list(scores) for part, scores in card.scores.items()} == {
        "validation": ["vessels"],
        "validation, disc": ["disc"],
    }
    assert_outputs_are_learned(teacher_model)


def test_teacher_completes_labels_from_auxiliary_heads(teacher_model, tmp_path):
    recipe = load_recipe({"extends": "fundus-fast", **SMALL})
    (unlabeled,), _ = find_unlabeled_images(make_dataset(tmp_path, "vessels", [90]))
    labeled = replace(unlabeled, labels={"vessels": tmp_path / "vessels/vessels/90.png"})
    strides = {"vessels": 1, "disc": 4}
    teacher = Teacher(teacher_model.bundle, recipe, list(strides), "cpu")
    cache = FrameCache(
        prepare_frames([labeled, unlabeled], recipe, strides, tmp_path / "cache", teacher)
    )
    blended, predicted = (cache.read_layer(each, "vessels")[..., 0] for each in cache.frames)
    drawn = cache.read_layer(cache.frames[0], STYLES_KEY)[..., 0]
    assert STYLES_KEY not in cache.frames[1].offsets
    assert compute_dice(predicted > 127, drawn > 127) > 0.5
    np.testing.assert_allclose(blended, drawn / 2 + predicted / 2, atol=1)
    disc = cv2.resize(cache.read_layer(cache.frames[0], "disc")[..., 0], None, fx=4, fy=4) > 127
    assert compute_dice(disc, cache.read_image(cache.frames[0]).pixels[..., 2] > 100) > 0.6


@pytest.mark.full
def test_student_learns_teacher_outputs_without_their_labels(teacher_model, tmp_path):
    dataset = make_dataset(tmp_path, "vessels", range(30, 35))
    unlabeled = make_dataset(tmp_path, "quality", range(35, 38)) / "images"
    options = {"teacher": teacher_model, "from_model": teacher_model, "unlabelled": unlabeled}
    recipe = {"extends": "fundus-precise", **SMALL, "steps": 30, "optimiser": {"rate": 0.003}}
    model = vasculum.train(dataset, tmp_path / "run", recipe=recipe, device="cpu", **options)
    assert model.card.recipe["outputs"] == ["vessels", "disc"]
    assert len(model.card.seen) == 16 + 5 + 3
    assert_outputs_are_learned(model)


@pytest.mark.parametrize("name", FundusNet.output_names)
def test_frozen_weights_keep_other_outputs(name):
    torch.manual_seed(0)
    network, inputs = FundusNet(4).eval(), (torch.randn(1, 3, 64, 64), torch.rand(1, 4, 8, 8))
    before = network(*inputs)
    frozen = FrozenWeights(network, [each for each in FundusNet.output_names if each != name])
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * parameter.requires_grad
    frozen.restore_values()
    after = network(*inputs)
    assert [key for key in before if not torch.equal(before[key], after[key])] == [name]
    assert network.decoder[0][0][0].weight.requires_grad == (name == "vessels")


@pytest.mark.parametrize(
    "name", ["fovea", *(pytest.param(x, marks=pytest.mark.full) for x in ("vessels", "quality"))]
)
@pytest.mark.full
def test_fine_tuning_one_output_preserves_others(name, teacher_model, tmp_path):
    dataset = make_dataset(tmp_path, name, range(20, 25))
    options = {"from_model": teacher_model, "steps": 50, "recipe": {"optimiser": {"rate": 0.05}}}
    model = vasculum.train(dataset, tmp_path / "run", device="cpu", **options)
    assert model.card.recipe["outputs"] == [name]
    assert set(model.card.outputs) == {"vessels", "disc", name}
    (before, labels), (after, _) = predict_image(teacher_model), predict_image(model)
    assert name != "fovea" or abs(after["fovea"] - complex(*labels["fovea"])) < 10
    for other, config in teacher_model.card.outputs.items():
        is_equal = np.array_equal(before.get_raw(other).logits, after.get_raw(other).logits)
        assert is_equal == (other != name)
        assert other == name or model.card.outputs[other] == config


def test_threshold_ties_keep_nearest_to_initial():
    counts = np.array([[4, 4, 0, 0], [4, 0, 0, 4], [4, 0, 0, 4], [0, 0, 4, 4]])
    candidates = np.array([0.2, 0.4, 0.6, 0.8])
    assert choose_threshold("quality", candidates, [counts], 0.8) == 0.6
    assert choose_threshold("quality", candidates, [counts * [1, 0, 1, 0]], 0.8) == 0.8


@requires_cuda
def test_cuda_compiled_step_learns(tmp_path, monkeypatch):
    monkeypatch.setattr("vasculum.training.trainer._MIN_COMPILED_PIXELS", 0)
    assert_outputs_are_learned(train_teacher(tmp_path, "cuda"))


@pytest.mark.full
def test_fine_tuning_fast_preserves_other_outputs(retina, tmp_path):
    """Only the 8-bit ranges, which are measured again, can change the other outputs."""
    fast = vasculum.load_model("fast")
    before = Predictor.from_bundle(fast.bundle).predict(FundusImage(retina))
    save_image(tmp_path / "set/images/a.png", retina[:, ::-1])
    save_image(tmp_path / "set/vessels/a.png", before["vessels"][:, ::-1])
    model = vasculum.train(tmp_path / "set", tmp_path / "run", from_model=fast, steps=3)
    assert model.card.recipe["outputs"] == ["vessels"]
    assert model.card.outputs == fast.card.outputs
    after = Predictor.from_bundle(model.bundle).predict(FundusImage(retina))
    for name in ("disc", "cup"):
        assert compute_dice(before[name], after[name]) > 0.97
    assert abs(before["fovea"] - after["fovea"]) < 2
    for name in ("quality", "fundus"):
        assert after[name] == pytest.approx(before[name], abs=0.03)
