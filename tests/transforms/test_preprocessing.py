"""The mapping into a network's frame, and normalization."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vasculum.transforms.fov import FieldOfView, detect_fov
from vasculum.transforms.geometry import create_rectangle
from vasculum.transforms.input_spec import InputSpec
from vasculum.transforms.preprocessing import (
    PreprocessedImage,
    build_network_input,
    compute_transform,
    preprocess_image,
)

SPEC = InputSpec(size=384)


def create_full_fov(height, width):
    contour = create_rectangle(0, 0, width, height)
    return FieldOfView(contour, float(np.hypot(height, width)), (height, width))


@given(st.sampled_from(["field", "resize", "pad"]), st.integers(80, 1500), st.integers(80, 1500))
def test_inverse_transform_round_trip(kind, height, width):
    transform = compute_transform(InputSpec(kind=kind, size=256), create_full_fov(height, width))
    assert [side % 16 for side in transform.shape] == [0, 0]
    for ramp in np.indices((height, width), np.float32):  # a ramp reveals any shift or scaling
        error = np.abs(transform.inverse_transform(transform.forward(ramp)) - ramp)
        assert error[10:-10, 10:-10].max() < 0.2


def test_padding_is_symmetric_and_preserves_pixels():
    rgb = np.random.default_rng(0).integers(1, 256, (584, 565, 3), np.uint8)
    spec = InputSpec(kind="pad", size=592, normalise=False)
    preprocessed = preprocess_image(rgb, compute_transform(spec, create_full_fov(584, 565)))
    expected = np.pad(rgb, ((4, 4), (13, 14), (0, 0))) / 255
    np.testing.assert_allclose(build_network_input(spec, preprocessed), expected, atol=1e-6)


def test_field_frame_scales_fov_and_masks_background(retina):
    rgb = np.pad(retina, ((50, 300), (200, 0), (0, 0)), constant_values=255)
    preprocessed = preprocess_image(rgb, compute_transform(SPEC, detect_fov(rgb)))
    assert preprocessed.fov_mask.sum() == pytest.approx(np.pi * 192**2, rel=0.01)
    assert not build_network_input(SPEC, preprocessed)[preprocessed.fov_mask == 0].any()


def test_normalization_removes_exposure_and_shading(retina):
    transform = compute_transform(SPEC, detect_fov(retina))
    shaded = (retina * np.linspace(0.45, 0.9, 600)[:, None, None]).round().astype(np.uint8)
    expected, actual = (
        build_network_input(SPEC, preprocess_image(rgb, transform))[..., 1]
        for rgb in (retina, shaded)
    )
    assert np.abs(actual - expected).mean() < 0.15 * np.abs(expected).mean()


def test_background_is_computed_once_when_first_read():
    transform = compute_transform(InputSpec(kind="resize", size=64), create_full_fov(64, 64))
    preprocessed = preprocess_image(np.zeros((64, 64, 3), np.uint8), transform)
    preprocessed.pixels[:] = 100
    np.testing.assert_allclose(preprocessed.background, np.full((8, 8, 3), 100), rtol=1e-5)
    assert preprocessed.background is preprocessed.background
    assert preprocessed.contrast == 0.005


def test_supplied_background_and_contrast_are_kept():
    pixels, background = np.zeros((64, 64, 3), np.uint8), np.ones((8, 8, 3), np.float32)
    original = PreprocessedImage(pixels, np.ones((64, 64), np.uint8), background, 0.1)
    copy = replace(original, pixels=pixels + 9)
    assert copy.background is background
    assert copy.contrast == 0.1
