"""Finds the boundary between the retina and a uniform background, in a thumbnail.

The background's color is read in the corners. Of the contours that several thresholds on the
difference from it give, the sharpest is the boundary. A circle fitted to that restores arcs that
are too dark to see, and excludes burned-in text.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from vasculum.io.masks import max_over_channels
from vasculum.transforms.geometry import (
    compute_convex_hull,
    compute_enclosing_diameter,
    fill_contour,
    fit_clipped_circle,
)

THUMBNAIL_SIZE = 512  # the longer side; lengths below are in its pixels
_THRESHOLDS = (2, 4, 7, 12, 20, 32, 50)  # in gray levels from the background
_EDGE_RADIUS = 3  # an edge rises within this distance on either side of the contour
_MIN_EDGE_STEP = 0.45  # in the logarithm of the difference from the background


class Boundary(NamedTuple):
    """A field of view in a thumbnail. `FieldOfView` describes the attributes."""

    contour: np.ndarray
    diameter: float
    is_circular: bool
    edge_points: np.ndarray


def create_thumbnail(pixels: np.ndarray, size: int = THUMBNAIL_SIZE) -> np.ndarray:
    """Return uint8 `pixels` resampled so that their longer side is `size`."""
    scale = size / max(pixels.shape[:2])
    width, height = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
    # Averaging a few samples per pixel reduces noise enough, without reading the others.
    doubled = cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA)


def find_boundary(thumbnail: np.ndarray, min_edge_fraction: float) -> Boundary | None:
    """Return the boundary in an RGB `thumbnail` of which over `min_edge_fraction` is sharp."""
    smooth = cv2.medianBlur(thumbnail, 5)
    boundary = _find_sharpest_boundary(smooth, _list_background_colors(smooth), min_edge_fraction)
    return boundary and (_find_inside_lens_barrel(smooth, boundary.contour) or boundary)


def _list_background_colors(thumbnail: np.ndarray) -> list[np.ndarray]:
    """Return the corner color that is grayest and most like the others, then other dark ones."""
    spans = (slice(4, 20), slice(-20, -4))
    corners = np.array(
        [np.median(thumbnail[rows, columns], axis=(0, 1)) for rows in spans for columns in spans]
    )
    costs = np.abs(corners[:, None] - corners).sum(axis=(1, 2)) + 4 * np.ptp(corners, axis=1)
    best, *others = corners[costs.argsort(kind="stable")]
    return [best, *(each for each in others if each.max() < 70 and np.abs(each - best).max() > 4)]


def _find_inside_lens_barrel(thumbnail: np.ndarray, contour: np.ndarray) -> Boundary | None:
    """If `contour` encloses a uniform dark ring, as of a handheld lens, return its inner edge."""
    center = contour.mean(axis=0)
    inset = center + 0.97 * (contour - center)
    x, y = inset.astype(int).clip(0, np.array(thumbnail.shape[1::-1]) - 1).T
    ring = thumbnail[y, x]
    color = np.median(ring, axis=0)
    if np.percentile(np.abs(ring - color), 90) > 8 or np.ptp(color) > 12 or color.max() > 80:
        return None
    is_inside = fill_contour(inset, thumbnail.shape[:2]).view(bool)
    masked = np.where(is_inside[..., None], thumbnail, color.astype(np.uint8))
    inner = _find_sharpest_boundary(masked, [color], 0.95)
    return inner if inner and inner.diameter > 0.4 * compute_enclosing_diameter(contour) else None


def _find_sharpest_boundary(
    thumbnail: np.ndarray, background_colors: list[np.ndarray], min_edge_fraction: float
) -> Boundary | None:
    hull = None
    for color in background_colors:
        difference = max_over_channels(cv2.absdiff(thumbnail, np.append(color.round(), 0)))
        candidates = [
            candidate
            for candidate in _generate_candidates(difference, color)
            if candidate.edge_fraction > min_edge_fraction
        ]
        for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
            points, is_edge = candidate.pixels + 0.5, candidate.is_edge
            points[is_edge] = _refine_edge_points(difference, points[is_edge], points.mean(axis=0))
            circle = fit_clipped_circle(points, is_edge, thumbnail.shape)
            if circle and (hull is None or circle[1] > 0.6 * hull.diameter):
                return Boundary(*circle, True, points[is_edge])
            # Any other shape (an oval, a square) must be distinct, or it is a patch of retina.
            if hull is None and candidate.edge_fraction > 0.85 and candidate.is_smooth:
                contour = compute_convex_hull(points).clip(0, thumbnail.shape[1::-1])
                diameter = compute_enclosing_diameter(contour)
                hull = Boundary(contour, diameter, False, points[is_edge])
    return hull


class _Candidate(NamedTuple):
    pixels: np.ndarray  # (N, 2), around a region
    is_edge: np.ndarray  # which of them lie on a step
    edge_fraction: float  # of those that are not on the image's border
    is_smooth: bool
    score: float


def _generate_candidates(difference: np.ndarray, color: np.ndarray) -> Iterator[_Candidate]:
    """Yield the contour of the largest region above each threshold, if that is nearly convex."""
    kernel = np.ones((2 * _EDGE_RADIUS + 1,) * 2, np.uint8)
    high, low = cv2.dilate(difference, kernel), cv2.erode(difference, kernel)
    last_pixel = np.array(difference.shape[::-1]) - 1
    # A bright background color may be retina, whose own edges must not count as a boundary.
    offset = 6.0 + 0.3 * max(0, color.max() - 60)
    for threshold in _THRESHOLDS:
        opened = cv2.dilate((low > threshold).view(np.uint8), kernel)  # removes thin text
        contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        if not contours:
            return
        pixels = max(contours, key=cv2.contourArea)[:, 0]
        is_interior = ((pixels > 0) & (pixels < last_pixel)).all(axis=1)
        area, interior_count = cv2.contourArea(pixels), np.count_nonzero(is_interior)
        if area < 0.005 * difference.size or interior_count < 40:
            continue
        x, y = pixels.T
        # In the logarithm, a dim boundary is nearly as large a step as a bright one, and larger
        # than the edges within the retina.
        steps = np.log((high[y, x] + offset) / (low[y, x] + offset))
        is_edge = is_interior & (steps > _MIN_EDGE_STEP)
        hull = cv2.convexHull(pixels)
        solidity = area / cv2.contourArea(hull)
        if solidity > 0.7:
            score = steps[is_interior].mean() * solidity**2 * np.sqrt(area)
            excess_length = cv2.arcLength(pixels, True) - cv2.arcLength(hull, True)
            is_smooth = solidity > 0.93 and excess_length < 0.15 * int(interior_count)
            yield _Candidate(pixels, is_edge, is_edge.sum() / interior_count, is_smooth, score)


def _refine_edge_points(
    difference: np.ndarray, points: np.ndarray, center: np.ndarray
) -> np.ndarray:
    """Move `points` radially to the steepest part of the edge, which no threshold biases."""
    outward = (points - center) / np.maximum(np.hypot(*(points - center).T), 1)[:, None]
    offsets = np.arange(-2 * _EDGE_RADIUS, _EDGE_RADIUS + 1)
    x, y = (points.T[..., None] + offsets * outward.T[..., None] - 0.5).astype(np.float32)
    profiles = cv2.remap(difference, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    weights = np.maximum(-np.diff(profiles.astype(np.float32), axis=1), 0) ** 2 + 1e-6
    return points + outward * (weights @ (offsets[:-1] + 0.5) / weights.sum(axis=1))[:, None]
