"""The palette, overlays and PNG encoding."""

import cv2
import imagecodecs
import numpy as np

from vasculum.io.av_labels import ARTERY, CROSSING, UNDECIDED, VEIN
from vasculum.io.masks import mask_to_uint8

type Color = tuple[int, int, int]  # RGB

VESSEL_COLOR = (0, 255, 255)  # cyan contrasts with any retina, also in color blindness
DISC_COLOR, CUP_COLOR = (0, 230, 160), (255, 150, 255)
MASK_COLORS: dict[str, Color] = {"vessels": VESSEL_COLOR, "disc": DISC_COLOR, "cup": CUP_COLOR}
# Yellow and blue, since red is hard to see on a retina, and in color blindness.
AV_COLORS: dict[int, Color] = {
    ARTERY: (255, 210, 0),
    VEIN: (20, 120, 255),
    CROSSING: (255, 255, 255),
    UNDECIDED: (150, 150, 150),
}
NOTEBOOK_SIZE = 800  # pixels
_IMAGE_WEIGHT, _TINT_WEIGHT = 0.3, 0.7  # in an overlay


def mask_background(rgb: np.ndarray, fov_mask: np.ndarray) -> np.ndarray:
    """Return a copy of `rgb` that is black outside `fov_mask`, where names may be burned in."""
    return cv2.copyTo(rgb, fov_mask.view(np.uint8))


def draw_overlay(rgb: np.ndarray, mask: np.ndarray, fov_mask: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) uint8 `rgb`, black outside `fov_mask`, with the booleans `mask` tinted."""
    overlay = mask_background(rgb, fov_mask)
    tint = np.column_stack([_IMAGE_WEIGHT * np.eye(3), _TINT_WEIGHT * np.array(VESSEL_COLOR)])
    return cv2.copyTo(cv2.transform(overlay, tint), mask.view(np.uint8), overlay)


def colorize_av_labels(av_labels: np.ndarray) -> np.ndarray:
    """Return class codes as uint8 RGB in `AV_COLORS`, on black."""
    palette = np.zeros((max(AV_COLORS) + 1, 3), np.uint8)
    palette[list(AV_COLORS)] = list(AV_COLORS.values())
    return palette.take(av_labels, axis=0)


def draw_contour(mask: np.ndarray, color: Color) -> np.ndarray:
    """Return the contour of the (H, W) booleans `mask` as uint8 RGBA, transparent elsewhere."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    layer = cv2.merge([np.full(mask.shape, value, np.uint8) for value in (*color, 0)])
    thickness = 1 + max(mask.shape) // 600
    return cv2.drawContours(layer, contours, -1, (*color, 255), thickness, cv2.LINE_AA)


def downscale_image(pixels: np.ndarray, max_size: int) -> np.ndarray:
    """Return `pixels` with a longer side of at most `max_size`, by area averaging."""
    if (factor := max_size / max(pixels.shape[:2])) >= 1:
        return pixels
    size = [max(1, round(factor * side)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def encode_png(pixels: np.ndarray) -> bytes:
    """Return a PNG, without metadata, of booleans (as 0 and 255), gray values or RGB."""
    pixels = mask_to_uint8(pixels) if pixels.dtype == bool else pixels
    # imagecodecs compresses with zlib-ng, several times as fast as OpenCV's zlib on masks.
    png = imagecodecs.png_encode(
        np.ascontiguousarray(pixels), level=2, filter=imagecodecs.PNG.FILTER.UP
    )
    return bytes(png)
