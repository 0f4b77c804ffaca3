"""Checks that an image is a usable fundus photograph. Each returns a warning, or "" if it passes.

The limits lie just beyond the values of several hundred photographs from many cameras.
"""

import cv2
import numpy as np

from vasculum.reasons import Reason
from vasculum.transforms.image import FundusImage

MIN_FOV_DIAMETER = 256  # pixels; the widest vessels of a 45° field are then 3 pixels across
_SAMPLE_COUNT = 96  # along the field of view's diameter
_MIN_DISC_DIAMETER = 0.075  # of the field of view's; an ultra-widefield image has a smaller disc
_NOT_A_FUNDUS = "this does not look like a fundus photograph"


def check_pixels(image: FundusImage) -> str:
    """Check what needs no network: that `image` is not blank, too small, flat or blue."""
    stride = max(1, int(image.fov.diameter / _SAMPLE_COUNT))
    inside = image.fov_mask[::stride, ::stride]
    samples = np.ascontiguousarray(image.rgb[::stride, ::stride])
    colors = samples[inside].astype(np.int16)
    if not len(colors) or np.ptp(colors, axis=0).max() < 6:
        return Reason("blank_image", "the image is blank")
    if image.fov.diameter < MIN_FOV_DIAMETER:
        return Reason(
            "image_too_small",
            f"too small to show vessels: the field of view is {image.fov.diameter:.0f} pixels "
            f"across, and needs {MIN_FOV_DIAMETER}",
        )
    gradient = cv2.morphologyEx(samples, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[inside]
    if (gradient.max(axis=1) == 0).mean() > 0.3 or (colors.min(axis=1) > 245).mean() > 0.3:
        return Reason(
            "not_fundus", f"{_NOT_A_FUNDUS}, or a part is missing: much of it is one flat color"
        )
    # A network's normalized input nearly cancels color, so it may accept swapped channels.
    if (colors[:, 2] > colors[:, 0] + 15).mean() > 0.25:
        return Reason(
            "not_fundus", f"{_NOT_A_FUNDUS}, or its red and blue are swapped: much of it is blue"
        )
    return ""


def check_fundus_evidence(probability: float, threshold: float, disc_diameter: float) -> str:
    """Check a network's evidence: the output `fundus`, or else a confident disc of a usual size.

    Severe atrophy can lower `probability`, so the disc overrides it. `disc_diameter` is a fraction
    of the field of view's.
    """
    if probability >= threshold or disc_diameter >= _MIN_DISC_DIAMETER:
        return ""
    return Reason(
        "not_fundus",
        f"{_NOT_A_FUNDUS}, or it is very blurred, or it shows more than the retina, such as "
        "eyelids or a lens's rim",
    )


def check_vessel_tree(mask: np.ndarray, fov_mask: np.ndarray) -> str:
    """Check that the boolean `mask` covers a few percent of `fov_mask`, mostly as long trees."""
    fov_area = cv2.countNonZero(fov_mask)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas, lengths = statistics[1:, 4], np.hypot(statistics[1:, 2], statistics[1:, 3])
    tree_area = areas[lengths > 0.3 * np.sqrt(fov_area)].sum()
    if areas.sum() > 0.3 * fov_area:
        return Reason("not_fundus", f"{_NOT_A_FUNDUS}: too much of it looks like vessel")
    if tree_area < 0.01 * fov_area or tree_area < 0.4 * areas.sum():
        return Reason(
            "no_vessel_tree",
            "hardly any vessel tree was found: it is blurred, dark, or no fundus photograph",
        )
    return ""
