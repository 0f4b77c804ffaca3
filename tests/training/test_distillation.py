"""Teachers, and 8-bit students."""

import numpy as np
import onnx
import pytest
from helpers import QUICK_RECIPE, make_synthetic_dataset, make_synthetic_image, save_image

import vasculum
from vasculum import UsageError
from vasculum.datasets.loading import load_datasets
from vasculum.inference.backends.base import load_backend
from vasculum.inference.backends.torch_backend import TorchBackend
from vasculum.models.repository import open_bundle
from vasculum.training.planning import plan_phase, split_examples
from vasculum.training.recipe import load_recipe
from vasculum.transforms.image import FundusImage
from vasculum.transforms.preprocessing import build_network_inputs


@pytest.mark.full
def test_teacher_alone_trains_int8_student(trained_run, synthetic_test_dataset, tmp_path):
    dataset = make_synthetic_dataset(tmp_path / "labelled", [40])
    for seed in range(30, 36):
        save_image(tmp_path / f"loose/{seed}.png", make_synthetic_image(seed)[0])
    recipe = QUICK_RECIPE | {
        "network": "half-unet-16",
        "int8": True,
        "threshold": "training",
        "teaching": {"share": 1.0, "unlabelled": 0.8},
        "frame": {"size": 128, "channels": "g"},
    }
    options = {"recipe": recipe, "teacher": trained_run, "unlabelled": tmp_path / "loose"}
    model = vasculum.train(dataset, tmp_path / "run", **options)

    assert vasculum.evaluate(synthetic_test_dataset, model)["fov"]["pooled"]["dice"] > 0.7
    assert len(model.card.seen) == 1 + 6 + 8
    assert model.card.parents[0].startswith("trained ")
    assert [item.name for item in model.card.data] == ["labelled", "loose, model-labelled", "drawn"]
    image = make_synthetic_image(20)[0]
    assert (model.segment(image[..., 1]).mask == model.segment(image).mask).mean() > 0.995

    graph = onnx.load(model.bundle.weights_path).graph
    assert sum(node.op_type == "QuantizeLinear" for node in graph.node) > 20
    frame, names = model.card.frame, ("vessels",)
    inputs = build_network_inputs(frame, FundusImage(image).preprocess(frame)[1])
    exact = TorchBackend(model.bundle, names, "cpu")(inputs)["vessels"]
    quantized = load_backend(model.bundle, names, "cpu", 1)(inputs)["vessels"]
    assert 0 < np.abs(quantized - exact).mean() < 0.1


def test_unfit_or_missing_teacher_is_refused(trained_run, synthetic_dataset, tmp_path):
    with pytest.raises(UsageError, match="needs a --teacher"):
        vasculum.train(synthetic_dataset, tmp_path, unlabelled=synthetic_dataset)
    with pytest.raises(UsageError, match="The teacher reads the frame"):
        vasculum.train(synthetic_dataset, tmp_path, teacher=trained_run)


def test_student_frame_is_padded_for_teacher(synthetic_dataset):
    recipe = load_recipe("fast-start")
    examples = split_examples(load_datasets([synthetic_dataset], ["train"]), recipe)
    network = vasculum.create_network("half-unet-8")
    phase = plan_phase(network, recipe, 0, examples, teacher=open_bundle("fast"))
    assert (phase.recipe.frame.multiple, phase.strides) == (64, {"vessels": 1})
