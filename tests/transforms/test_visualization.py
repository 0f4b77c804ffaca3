"""Overlays, contours and PNG encoding."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from vasculum.visualization import MASK_COLORS, draw_contour, draw_overlay, encode_png

RGB = np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8)


@pytest.mark.parametrize(
    ("pixels", "mode", "expected"),
    [
        (RGB, "RGB", RGB),
        (RGB[..., 0], "L", RGB[..., 0]),
        (RGB[..., 0] > 99, "L", np.where(RGB[..., 0] > 99, 255, 0)),
    ],
    ids=["color", "gray", "boolean"],
)
def test_png_round_trip(pixels, mode, expected):
    with Image.open(BytesIO(encode_png(pixels))) as decoded:
        assert (decoded.mode, decoded.info) == (mode, {})
        np.testing.assert_array_equal(decoded, expected)


def test_overlay_tints_vessels_and_masks_background():
    rgb = np.full((1, 3, 3), (200, 105, 55), np.uint8)
    overlay = draw_overlay(rgb, np.array([[True, False, False]]), np.array([[True, True, False]]))
    assert overlay.tolist() == [[[60, 210, 195], [200, 105, 55], [0, 0, 0]]]


def test_contour_is_opaque_only_on_boundary():
    layer = draw_contour(np.pad(np.ones((20, 20), bool), 10), MASK_COLORS["cup"])
    assert layer[10, 20, :3].tolist() == list(MASK_COLORS["cup"])
    assert layer[10, 20, 3] > 200
    assert not layer[14:26, 14:26, 3].any()
    assert not layer[:6, :, 3].any()
