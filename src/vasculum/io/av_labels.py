"""Artery/vein labels: a class code for each pixel in memory, and a color in files."""

import cv2
import numpy as np

from vasculum.errors import ImageError
from vasculum.io.masks import mask_to_uint8

# The bits are red, green and blue: red artery, green crossing, blue vein, white undecided.
ARTERY, CROSSING, VEIN, UNDECIDED = 1, 2, 4, 7
_MAGENTA = ARTERY | VEIN  # which some tools use for crossings
_YELLOW, _CYAN = ARTERY | CROSSING, VEIN | CROSSING
_MAX_INVALID_FRACTION = 0.02  # of the colored pixels; anti-aliased edges give a few of any color
_MIN_BACKGROUND_FRACTION = 0.4
_EXPECTED_COLORS = (
    "expected red for arteries, blue for veins, green for crossings and white for undecided, "
    "on black"
)


def decode_av_colors(pixels: np.ndarray) -> np.ndarray:
    """Return the (H, W) uint8 class codes of (H, W, 3) RGB `pixels`.

    Raises:
        ImageError: If `pixels` is gray and not empty, or uses another color code.
    """
    if pixels.shape[2:] != (3,):
        if pixels.any():
            raise ImageError(f"the artery/vein label is a gray image; {_EXPECTED_COLORS}")
        return np.zeros(pixels.shape[:2], np.uint8)
    threshold = 2**15 if pixels.dtype == np.uint16 else 0.5 if pixels.max() <= 1 else 127
    red, green, blue = cv2.split((pixels > threshold).view(np.uint8))
    codes = red + 2 * green + 4 * blue
    if error := _find_color_error(pixels, codes):
        raise ImageError(f"invalid artery/vein label colors: {error}; {_EXPECTED_COLORS}")
    table = np.full(256, UNDECIDED, np.uint8)
    table[[0, ARTERY, VEIN, CROSSING, _MAGENTA]] = 0, ARTERY, VEIN, CROSSING, CROSSING
    return cv2.LUT(codes, table)


def encode_av_colors(labels: np.ndarray) -> np.ndarray:
    """Return (H, W) class codes as (H, W, 3) uint8 RGB."""
    return cv2.merge([mask_to_uint8(labels & bit > 0) for bit in (1, 2, 4)])


def select_vessel_class(labels: np.ndarray, vessel_class: int) -> np.ndarray:
    """Return the (H, W) mask of `ARTERY` or `VEIN` in `labels`. Crossings belong to both."""
    return (labels == vessel_class) | (labels == CROSSING)


def fill_from_nearest(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each pixel of (H, W) `values` the nearest nonzero value, and its distance."""
    if not (is_valid := values != 0).any():
        return values, np.full(values.shape, np.inf, np.float32)
    distances, labels = cv2.distanceTransformWithLabels(
        (~is_valid).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    table = np.zeros(labels.max() + 1, values.dtype)
    table[labels[is_valid]] = values[is_valid]
    return table[labels], distances


def _find_color_error(pixels: np.ndarray, codes: np.ndarray) -> str | None:
    """Describe the evidence that `pixels`, thresholded to `codes`, use another color code."""
    counts = cv2.calcHist([codes], [0], None, [8], [0, 8]).ravel()
    if invalid_count := counts[_YELLOW] + counts[_CYAN]:
        is_invalid = (codes == _YELLOW) | (codes == _CYAN)
        # A solid patch is a brush stroke, however small its fraction.
        has_patch = cv2.erode(is_invalid.view(np.uint8), np.ones((3, 3), np.uint8)).any()
        if has_patch or invalid_count > _MAX_INVALID_FRACTION * counts[1:].sum():
            return f"it contains RGB {tuple(pixels[is_invalid][0].tolist())}"
    if counts[0] < _MIN_BACKGROUND_FRACTION * codes.size:
        return f"only {counts[0] / codes.size:.0%} of it is black"
    if not counts[1:].any() and pixels.max() > 0 and np.ptp(pixels, axis=2).any():
        return f"its brightest value is {pixels.max():g}"
    class_counts = counts[[ARTERY, VEIN]]
    if counts[CROSSING] > class_counts.max() / 2 > 0 and not class_counts.all():
        return "arteries or veins appear to be green"
    return None
