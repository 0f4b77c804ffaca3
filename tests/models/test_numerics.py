"""The bundled weights give the reference logits, and OpenVINO agrees with PyTorch."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from helpers import build_environment, compute_dice, make_synthetic_image

from vasculum.inference.backends.torch_backend import TorchBackend
from vasculum.models.repository import open_bundle
from vasculum.transforms.decomposition import normalize_frame
from vasculum.transforms.image import FundusImage
from vasculum.transforms.preprocessing import build_network_inputs

# Computed by the prototype's implementation of FundusNet, which normalizes its input in PyTorch:
# `vessels` with the fine-tuned weights, and the other outputs with the prototype's own.
PROTOTYPE_LOGITS = {
    "fast": {
        "vessels": [-0.431, -4.76, -2.938, -1.838, -1.274, -2.866, -2.196, -2.266],
        "arteries-veins": [-0.638, 2.039, -0.838, -0.651, -0.67, 1.898, -0.364, 0.79],
        "disc": [-2.263, -1.98, -2.996, -1.289, -0.831, -2.959, -1.682, -2.701],
        "cup": [-3.573, -4.869, -6.225, -2.316, -2.794, -4.498, -3.746, -3.562],
        "fovea": [-8.443, -7.228, -8.333, -7.624, -7.525, -7.568, -8.905, -6.442],
    },
    "precise": {
        "vessels": [0.532, -6.143, -3.365, -0.551, -1.497, -5.211, -4.891, -3.864],
        "arteries-veins": [-0.516, 1.792, -0.301, -0.895, 0.441, 0.132, 1.005, 0.042],
        "disc": [-3.31, -1.025, -2.024, -1.842, -1.154, -1.287, -0.218, -1.807],
        "cup": [-6.283, -3.45, -3.407, -2.151, -3.221, -3.186, -3.702, -3.089],
        "fovea": [-8.49, -8.497, -11.172, -12.194, -10.03, -8.047, -10.384, -8.295],
    },
}
# oneDNN reads its instruction set once in a process, so OpenVINO runs in a subprocess.
OPENVINO_SCRIPT = """
import pickle, sys
from vasculum.inference.backends.base import load_backend
from vasculum.models.repository import open_bundle
bundle = open_bundle(sys.argv[1])
backend = load_backend(bundle, tuple(bundle.card.outputs), "cpu", thread_count=1)
pickle.dump(backend(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""
LARGE_MODELS = ("precise", "mafe-net", "msaf-unet-16")


@cache
def load_torch_backend(model):
    bundle = open_bundle(model)
    return TorchBackend(bundle, list(bundle.card.outputs), "cpu")


@pytest.mark.parametrize("model", PROTOTYPE_LOGITS)
def test_logits_match_prototype(model):
    rgb = make_synthetic_image(0, side=128)[0]
    logits = load_torch_backend(model)(normalize_frame(rgb, rgb.any(axis=2).view(np.uint8)))
    for name, expected in PROTOTYPE_LOGITS[model].items():
        sample = np.random.default_rng(0).choice(logits[name].ravel(), len(expected))
        # The export rounds the batch normalization to float16 too.
        assert sample.tolist() == pytest.approx(expected, abs=0.01), name


@pytest.mark.parametrize("instruction_set", ["ALL", "AVX2"])
@pytest.mark.parametrize(
    "model", ["fast", "maf-net", *(pytest.param(n, marks=pytest.mark.full) for n in LARGE_MODELS)]
)
def test_openvino_agrees_with_float32_pytorch(model, instruction_set, retina):
    card = open_bundle(model).card
    _, preprocessed = FundusImage(retina[130:470]).preprocess(card.frame)
    inputs, inside = build_network_inputs(card.frame, preprocessed), preprocessed.fov_mask > 0
    process = subprocess.run(
        [sys.executable, "-c", OPENVINO_SCRIPT, model],
        input=pickle.dumps(inputs),
        stdout=subprocess.PIPE,
        check=True,
        env=build_environment(ONEDNN_MAX_CPU_ISA=instruction_set),
    )
    actual, expected = pickle.loads(process.stdout), load_torch_backend(model)(inputs)

    def get_mask(logits, name):
        threshold, stride = card.outputs[name].threshold, len(inside) // logits[name].shape[1]
        above = logits[name][0] >= np.log(threshold / (1 - threshold))
        return above & inside[::stride, ::stride]

    for name in {"vessels", "disc", "cup"} & expected.keys():
        assert compute_dice(get_mask(actual, name), get_mask(expected, name)) >= 0.99, name
    if "arteries-veins" in expected:
        is_artery = [np.greater(*each["arteries-veins"]) for each in (actual, expected)]
        assert np.equal(*is_artery)[get_mask(expected, "vessels")[::2, ::2]].mean() >= 0.99
    if not card.recipe.get("int8"):
        np.testing.assert_allclose(actual["vessels"], expected["vessels"], atol=5e-3)
