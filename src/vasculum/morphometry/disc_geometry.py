"""The optic disc's center, size and shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from vasculum.transforms.geometry import fit_circle

# Of the disc's contour: about that of a disc that just touches the boundary, and one half hidden.
TRUNCATED_FRACTION, MAX_HIDDEN_FRACTION = 0.15, 0.4
_MIN_SOLIDITY = 0.92  # area over that of the convex hull; experts' contours have over 0.98
_MAX_OUTSIDE_FRACTION = 0.03  # of the area; with more outside the field, it was drawn complete


@dataclass(frozen=True)
class DiscGeometry:
    """An optic disc, in pixels.

    Attributes:
        center: The centroid, as x + iy.
        diameter: That of a circle of the same area.
        width: The extent along x.
        height: The extent along y.
        hidden_fraction: The fraction of the contour that is the field of view's boundary. Above
            `TRUNCATED_FRACTION`, the center and the diameter are those of a circle fitted to the
            remainder; above `MAX_HIDDEN_FRACTION`, they are invalid.
        is_ragged: Whether the contour has concavities, as when it includes peripapillary atrophy.
    """

    center: complex
    diameter: float
    width: int
    height: int
    hidden_fraction: float
    is_ragged: bool


def keep_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected component of (H, W) booleans, with its holes filled."""
    if (contour := _find_largest_contour(mask)) is None:
        return np.zeros(mask.shape, bool)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), [contour], 0, (1,), cv2.FILLED).view(
        bool
    )


def measure_disc(mask: np.ndarray, fov_mask: np.ndarray) -> DiscGeometry | None:
    """Measure the largest component of the (H, W) booleans `mask`; return None if it is empty."""
    if (contour := _find_largest_contour(mask)) is None:
        return None
    left, top, width, height = cv2.boundingRect(contour)
    contour = contour - np.array([left, top], np.int32)
    component = cv2.drawContours(np.zeros((height, width), "u1"), [contour], 0, (1,), cv2.FILLED)
    moments = cv2.moments(component, binaryImage=True)
    area, origin = moments["m00"], complex(left, top)
    center, diameter = complex(moments["m10"], moments["m01"]) / area, 2 * np.sqrt(area / np.pi)

    outside_area = np.count_nonzero(component & ~fov_mask[top : top + height, left : left + width])
    points = contour[:, 0] @ (1, 1j)
    probes = origin + points + np.exp(1j * np.angle(points - center)) * (2 + 0.02 * diameter)
    rows, columns = np.rint(probes.imag).astype(int), np.rint(probes.real).astype(int)
    is_visible = (rows >= 0) & (rows < mask.shape[0]) & (columns >= 0) & (columns < mask.shape[1])
    if outside_area <= _MAX_OUTSIDE_FRACTION * area:
        is_visible[is_visible] = fov_mask[rows[is_visible], columns[is_visible]]
    if TRUNCATED_FRACTION < (hidden := 1 - float(is_visible.mean())) <= MAX_HIDDEN_FRACTION:
        points = points[is_visible]
        center = complex(*fit_circle(np.column_stack([points.real, points.imag]))[0])
        diameter = 2 * np.abs(points - center).mean() + 1
    is_ragged = area < _MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(contour))
    return DiscGeometry(origin + center, float(diameter), width, height, hidden, is_ragged)


def _find_largest_contour(mask: np.ndarray) -> np.ndarray | None:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return None
    window = mask[top : top + height, left : left + width].view(np.uint8)
    contours, _ = cv2.findContours(
        window, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(left, top)
    )
    return max(contours, key=cv2.contourArea)
