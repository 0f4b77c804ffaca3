"""Draws each mask as a transparent layer, and tells the page what the colors mean."""

from typing import Any

import cv2
import numpy as np

from vasculum.evaluation.plots import draw_error_image
from vasculum.io.av_labels import ARTERY, UNDECIDED, VEIN
from vasculum.io.masks import mask_to_uint8
from vasculum.morphometry.zones import ZONES
from vasculum.outputs.registry import list_outputs
from vasculum.visualization import (
    AV_COLORS,
    MASK_COLORS,
    Color,
    colorize_av_labels,
    downscale_image,
    draw_contour,
)

ERROR_LAYER = "errors"  # an evaluation's only layer

_DEFAULT_COLOR = (255, 255, 255)
_OUTLINED_MASKS = ("disc", "cup")  # filled, they would hide the boundary that a reader checks


def draw_layer(name: str, mask: np.ndarray, max_size: int) -> np.ndarray:
    """Return the (H, W) mask of the output `name` as RGBA of at most `max_size` pixels a side.

    Alpha is the fraction of a pixel that the mask covers, so a thin vessel fades but stays whole.
    """
    alpha = downscale_image(mask_to_uint8(mask > 0), max_size)
    if name == "arteries-veins":
        codes = _downscale_codes(mask, alpha.shape)
        return np.dstack([colorize_av_labels(codes), alpha * (codes > 0)])
    color = MASK_COLORS.get(name, _DEFAULT_COLOR)
    if name in _OUTLINED_MASKS:
        return draw_contour(alpha > 127, color)
    return cv2.merge([*(np.full_like(alpha, value) for value in color), alpha])


def encode_layer(rgba: np.ndarray) -> bytes:
    """Return (H, W, 4) uint8 as a PNG file."""
    return cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1].tobytes()


def get_layer_settings() -> dict[str, Any]:
    """Return the page's legends, as (label, CSS color) pairs, its colors and its zones' radii."""
    legends: dict[str, dict[str, Color]] = {
        name: {name.capitalize(): MASK_COLORS.get(name, _DEFAULT_COLOR)}
        for name in list_outputs("mask")
    }
    legends["arteries-veins"] = {"Arteries": AV_COLORS[ARTERY], "Veins": AV_COLORS[VEIN]}
    error_colors = draw_error_image(
        np.array([[True, True, False]]), np.array([[True, False, True]])
    )[0]
    error_labels = ["True positive", "False positive", "False negative"]
    legends[ERROR_LAYER] = dict(zip(error_labels, error_colors.tolist(), strict=True))
    codes = {"artery": ARTERY, "vein": VEIN, "omitted": UNDECIDED}
    return {
        "legends": {name: [*_format_colors(legend).items()] for name, legend in legends.items()},
        "colors": _format_colors(MASK_COLORS | {name: AV_COLORS[x] for name, x in codes.items()}),
        "zoneRadii": sorted({radius for radii in ZONES.values() for radius in radii}),
        "zoneTitle": f"Zones {' and '.join(map(str.upper, ZONES))}",
    }


def _format_colors(colors: dict[str, Color]) -> dict[str, str]:
    return {name: f"#{bytes(color).hex()}" for name, color in colors.items()}


def _downscale_codes(codes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample class codes, dilated first so that every partly covered pixel gets one."""
    kernel_size = 2 * round(len(codes) / shape[0] / 2) + 1
    dilated = cv2.dilate(codes, np.ones((kernel_size, kernel_size), np.uint8))
    filled = np.where(codes > 0, codes, dilated)
    return cv2.resize(filled, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
