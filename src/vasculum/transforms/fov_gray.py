"""Finds the field of view on a gray background, which may have the retina's own mean color.

Local normalization (Graham 2015) gives such images: it maps every uniform area to gray.
"""

import cv2
import numpy as np

from vasculum.io.masks import max_over_channels
from vasculum.transforms.fov_boundary import Boundary
from vasculum.transforms.geometry import compute_convex_hull, fill_contour, fit_clipped_circle

_GRAY_RANGE = (80, 180)
_NOISE_LEVEL = 3  # gray levels
_MIN_HALO_STEP = 90  # gray levels, over two pixels of a thumbnail
_MIN_EDGE_FRACTION = 0.2
_RAY_COUNT = 1440  # about one for each pixel of the boundary


def has_gray_background(rgb: np.ndarray) -> bool:
    """Return whether at least two corners of `rgb` are a neutral, medium gray."""
    corners = rgb[[0, 0, -1, -1], [0, -1, 0, -1]]
    is_medium = (corners[:, 1] > _GRAY_RANGE[0]) & (corners[:, 1] < _GRAY_RANGE[1])
    return bool((is_medium & (np.ptp(corners, axis=1) <= _NOISE_LEVEL)).sum() >= 2)


def find_boundary_on_gray(thumbnail: np.ndarray) -> Boundary | None:
    """Return the circular boundary in an RGB `thumbnail` with a gray background, if it has one."""
    return _fit_halo(thumbnail) or _fit_nonuniform_region(thumbnail)


def _fit_halo(thumbnail: np.ndarray) -> Boundary | None:
    """Fit the step from a bright to a dark ring, which normalizing leaves if it is not masked."""
    height, width = thumbnail.shape[:2]
    center, radii = (
        np.array([width, height]) / 2,
        np.arange(min(height, width) // 4, np.hypot(height, width) // 2),
    )
    angles = np.linspace(0, 2 * np.pi, _RAY_COUNT, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    x, y = (center[:, None, None] + directions.T[..., None] * radii - 0.5).astype(np.float32)
    red = np.ascontiguousarray(thumbnail[..., 0])
    profiles = cv2.remap(red, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    steps = cv2.subtract(profiles[:, :-2], profiles[:, 2:])
    peaks = steps.argmax(axis=1)
    rays = np.arange(_RAY_COUNT)
    is_edge = (steps[rays, peaks] > _MIN_HALO_STEP) & (profiles[rays, peaks] > _GRAY_RANGE[1])
    points = center + directions * radii[peaks + 1, None]
    return _fit_boundary(points, is_edge, thumbnail.shape)


def _fit_nonuniform_region(thumbnail: np.ndarray) -> Boundary | None:
    color = np.median(thumbnail[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    difference = max_over_channels(cv2.absdiff(thumbnail, np.append(color.round(), 0)))
    kernel = np.ones((7, 7), np.uint8)
    closed = cv2.morphologyEx((difference > _NOISE_LEVEL).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    region = cv2.morphologyEx(closed, cv2.MORPH_OPEN, kernel)
    contours, _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    # The convex hull bridges parts that have the background's color, but includes JPEG ringing.
    hull = compute_convex_hull(max(contours, key=cv2.contourArea)[:, 0] + 0.5)
    return _fit_largest_region(region) or _fit_largest_region(fill_contour(hull, region.shape))


def _fit_largest_region(mask: np.ndarray) -> Boundary | None:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    pixels = max(contours, key=cv2.contourArea)[:, 0]
    is_edge = ((pixels > 0) & (pixels < np.array(mask.shape[::-1]) - 1)).all(axis=1)
    return _fit_boundary(pixels + 0.5, is_edge, mask.shape)


def _fit_boundary(
    points: np.ndarray, is_edge: np.ndarray, shape: tuple[int, ...]
) -> Boundary | None:
    if is_edge.mean() < _MIN_EDGE_FRACTION:
        return None
    circle = fit_clipped_circle(points, is_edge, shape)
    if circle is None or circle[1] < min(shape[:2]) / 2:  # a smaller one is the optic disc
        return None
    return Boundary(*circle, True, points[is_edge])
