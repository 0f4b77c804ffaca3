"""Tells a left eye from a right one, in an unmirrored image, where the evidence is clear."""

from typing import Literal

import cv2
import numpy as np

from vasculum.morphometry.disc_geometry import DiscGeometry

type Laterality = Literal["left", "right"]

_FOVEA_DISTANCE_RANGE = (1.5, 4.5)  # disc diameters
_MAX_FOVEA_SLOPE = 0.7
_MIN_VESSEL_OFFSET = 0.05  # disc radii
_MIN_BRIGHTNESS_SLOPE = 0.01


def infer_laterality_from_fovea(disc: DiscGeometry, fovea: complex) -> Laterality | None:
    """Return the side that `fovea`, as x + iy, gives; None if its position is implausible."""
    offset = (fovea - disc.center) / disc.diameter
    is_at_usual_distance = _FOVEA_DISTANCE_RANGE[0] < abs(offset) < _FOVEA_DISTANCE_RANGE[1]
    if not is_at_usual_distance or abs(offset.imag) >= _MAX_FOVEA_SLOPE * abs(offset.real):
        return None
    return "left" if offset.real > 0 else "right"


def infer_laterality_from_disc(
    rgb: np.ndarray, disc_mask: np.ndarray, vessels: np.ndarray
) -> Laterality | None:
    """Return the side on which two cues agree, for an image whose fovea is out of view.

    The vessels leave the disc on its nasal side, and its temporal side is brighter.

    Args:
        rgb: (H, W, 3) uint8.
        disc_mask: (H, W) booleans, not all false.
        vessels: (H, W) booleans.
    """
    left, top, width, height = cv2.boundingRect(disc_mask.view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    disc_mask, vessels, green = disc_mask[window], vessels[window], rgb[window][..., 1]
    radius = np.sqrt(np.count_nonzero(disc_mask) / np.pi)
    x = np.broadcast_to((np.arange(width) - (width - 1) / 2) / radius, disc_mask.shape)
    on_vessel, on_tissue = disc_mask & vessels, disc_mask & ~vessels
    if not on_vessel.any() or not green[on_tissue].any():
        return None
    brightness = green[on_tissue] / green[on_tissue].mean() - 1
    cues = np.array(
        [
            -x[on_vessel].mean() / _MIN_VESSEL_OFFSET,
            (brightness * x[on_tissue]).mean() / _MIN_BRIGHTNESS_SLOPE,
        ]
    )
    return "left" if (cues > 1).all() else "right" if (cues < -1).all() else None
