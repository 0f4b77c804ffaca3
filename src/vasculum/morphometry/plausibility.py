"""Flags results that are more likely a segmentation error than an eye."""

import cv2
import numpy as np

from vasculum.io.masks import mask_to_uint8
from vasculum.morphometry.records import ImageFeatures
from vasculum.reasons import Reason

IMAGE_SIZE = "image_size"  # a key of `ImageFeatures.values` that is not a column

_MIN_DISC_OVALITY = 0.5  # tilted myopic discs reach about 0.55
_RELATIVE_DISC_SIZE_RANGE = (0.55, 1.75)  # of the camera's median diameter
_DISC_FOVEA_RANGE = (1.5, 4.5)  # disc diameters; adults have 2.65 ± 0.30, and myopic eyes more
_MAX_AVR = 0.95
_MIN_TREE_FRACTION = 0.7
_MAX_LABELED_DIAMETER = 1600  # pixels; a larger mask is halved before it is labeled
_MIN_TREE_EXTENT = 0.2  # of the field of view's diameter


def compute_tree_fraction(vessels: np.ndarray, fov_diameter: float) -> float:
    """Return the fraction of the (H, W) booleans `vessels` in long components; 0 if it is empty."""
    pixels = mask_to_uint8(vessels)
    while fov_diameter > _MAX_LABELED_DIAMETER:  # a cell with any vessel pixel stays nonzero
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        fov_diameter /= 2
    _, _, statistics, _ = cv2.connectedComponentsWithStats(pixels)
    widths, heights, areas = statistics[1:, 2:].T
    is_long = np.hypot(widths, heights) > _MIN_TREE_EXTENT * fov_diameter
    return float(areas[is_long].sum() / max(areas.sum(), 1))


def check_plausibility(features: ImageFeatures) -> list[Reason]:
    """Return a warning for each implausible value of `features`."""
    warnings, get_number = [], features.get_number  # NaN, for a missing value, fails no check
    if (ovality := get_number("disc_ovality")) < _MIN_DISC_OVALITY:
        text = f"the optic disc's short axis is only {ovality:.2f} of its long one; check its mask"
        warnings.append(Reason("disc_not_round", text))
    distance = get_number("disc_fovea_distance") / get_number("disc_diameter")
    if distance < _DISC_FOVEA_RANGE[0] or distance > _DISC_FOVEA_RANGE[1]:
        text = f"the fovea is {distance:.1f} disc diameters from the disc, and 2.7 is usual"
        warnings.append(Reason("disc_fovea_distance", text))
    for column in ("avr_top4", "avr_b"):
        if (ratio := get_number(column)) > _MAX_AVR:
            text = f"{column} is {ratio:.2f}, so arteries and veins may be confused"
            warnings.append(Reason("avr_high", text))
    if (fraction := get_number("tree_fraction")) < _MIN_TREE_FRACTION:
        text = f"the vessel tree is in fragments: {fraction:.0%} of it is in long vessels"
        warnings.append(Reason("tree_fragmented", text))
    return warnings


def check_relative_disc_size(ratio: float) -> list[Reason]:
    """Return a warning if a disc's diameter over its camera's median, `ratio`, is implausible."""
    if _RELATIVE_DISC_SIZE_RANGE[0] <= ratio <= _RELATIVE_DISC_SIZE_RANGE[1]:
        return []
    text = f"the optic disc is {ratio:.2f} times as wide as usual in images of this size"
    return [Reason("disc_size_unusual", text)]
