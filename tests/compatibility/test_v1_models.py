"""Version 1 model directories load, predict and fine-tune."""

import hashlib
import json

import numpy as np
import onnx
import pytest
import torch
from helpers import mark_full
from release_fixtures import (
    FIXTURE_DIRECTORY,
    TASKS,
    assert_masks_match,
    copy_fixture,
    get_model_options,
    read_image,
    read_json,
    set_future_version,
)

import vasculum

PHOTOGRAPH = FIXTURE_DIRECTORY / "dataset" / "images" / "test" / "eye5.png"
EXPECTED_OUTPUTS = FIXTURE_DIRECTORY / "model-outputs"
NETWORK_SIGNATURES = read_json(FIXTURE_DIRECTORY / "network-signatures.json")


def read_parameters(model_directory):
    """Return the learnt tensors by name, without batch norm statistics or quantization scales."""
    initializers = onnx.load(model_directory / "weights.onnx").graph.initializer
    return {
        tensor.name: onnx.numpy_helper.to_array(tensor).astype(np.float32)
        for tensor in initializers
        if tensor.name.endswith((".weight.float16", ".bias.float16"))
    }


@pytest.mark.parametrize("task", TASKS)
def test_model_has_stored_version(task, tmp_path):
    model = vasculum.load_model(copy_fixture(f"models/{task}", tmp_path))
    assert model.card.version == read_json(FIXTURE_DIRECTORY / "models" / "versions.json")[task]


def test_vessel_model_predicts_stored_probabilities(tmp_path):
    model = vasculum.load_model(copy_fixture("models/vessels", tmp_path))
    expected = read_image(EXPECTED_OUTPUTS / "probability" / PHOTOGRAPH.name)
    np.testing.assert_allclose(model.segment(PHOTOGRAPH).probability * 255, expected, atol=1)


def test_models_predict_stored_masks(tmp_path):
    vasculum.measure(PHOTOGRAPH, tmp_path, workers=1, **get_model_options())
    for task, tolerance in {"vessels": 0.002, "arteries-veins": 0.02, "disc": 0.005}.items():
        name = f"{task}/{PHOTOGRAPH.name}"
        assert_masks_match(tmp_path / name, EXPECTED_OUTPUTS / name, tolerance)


@pytest.mark.parametrize("task", [mark_full(task, condition=task != "vessels") for task in TASKS])
def test_fine_tuning_starts_from_stored_weights(task, tmp_path):
    parent_directory = copy_fixture(f"models/{task}", tmp_path)
    vasculum.train(
        FIXTURE_DIRECTORY / "dataset",
        tmp_path / "run",
        from_model=parent_directory,
        recipe={"optimiser": {"rate": 1e-9}, "threshold": 0.5},
        steps=1,
        seed=1,
        device="cpu",
    )
    expected, actual = read_parameters(parent_directory), read_parameters(tmp_path / "run/model")
    assert expected
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("name", NETWORK_SIGNATURES)
def test_network_keeps_weight_keys_shapes_and_order(name):
    """Model files refer to weights by key, and optimiser states by index."""
    with torch.device("meta"):
        weights = vasculum.create_network(name).state_dict()
    shapes = json.dumps({key: list(tensor.shape) for key, tensor in weights.items()})
    assert hashlib.sha256(shapes.encode()).hexdigest()[:16] == NETWORK_SIGNATURES[name]


def test_future_model_version_is_refused(tmp_path):
    model_directory = copy_fixture("models/vessels", tmp_path)
    set_future_version(model_directory / "model.json")
    with pytest.raises(vasculum.UsageError):
        vasculum.load_model(model_directory)
