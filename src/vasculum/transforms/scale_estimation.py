"""Estimates the zoom at which a frame shows structures at the size that a network was trained on.

A field of view's diameter says nothing of its angle: at one diameter, the vessels of a 130° image
are a third as wide as those of a 45° image.
"""

import cv2
import numpy as np

_ZOOM_RANGE = (0.25, 2.5)  # the largest takes the time and memory of six passes
_WIDEST_FRACTION = 0.2
DISC_DIAMETER_RANGE = (0.088, 0.234)  # of the frame's size, in photographs of 30° to 50°


def measure_widest_vessels(mask: np.ndarray) -> float:
    """Return the mean width in pixels along the widest fifth of a mask's ridges, or 0."""
    distance = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    ridges = np.sort(distance[(distance >= cv2.dilate(distance, np.ones((3, 3), np.uint8))) & mask])
    widest = ridges[int((1 - _WIDEST_FRACTION) * len(ridges)) :]
    return 2 * float(widest.mean()) if len(ridges) else 0


def estimate_zoom(mask: np.ndarray, width_range: list[float], zoom: float = 1.0) -> float:
    """Return the zoom that brings the widest vessels of a `mask` at `zoom` into `width_range`."""
    if not width_range or not (width := measure_widest_vessels(mask)):
        return zoom
    return fit_zoom(width, (width_range[0], width_range[1]), zoom)


def fit_zoom(size: float, size_range: tuple[float, float], zoom: float) -> float:
    """Return `zoom` if `size` is in `size_range`, else the zoom for its geometric mean."""
    if size_range[0] <= size <= size_range[1]:
        return zoom
    return float(np.clip(zoom * np.sqrt(size_range[0] * size_range[1]) / size, *_ZOOM_RANGE))
