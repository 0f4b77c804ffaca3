"""Estimates widths from the photograph: a blurred box is fitted to each cross-section.

A profile is the darkness of green along a normal. Its positions are in units of its half
length, so one bank of templates serves all vessels, and least squares is a matrix product.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from vasculum.morphometry.polylines import normalize_vectors
from vasculum.morphometry.segments import Segment, compute_median_width

# A profile's half length is this many mask widths, plus this fraction of `fov_diameter`.
_HALF_LENGTH_WIDTHS, _HALF_LENGTH_MARGIN = 0.85, 1 / 400
_AVERAGING_SIGMA = 5  # along the vessel, in centerline points: 0.75% of `fov_diameter`
_POSITIONS = np.linspace(-1, 1, 41)
_BLURS, _WIDTHS = np.geomspace(0.03, 0.5, 24), np.geomspace(0.25, 1.6, 28)
_OFFSETS = np.linspace(-0.18, 0.18, 13)
_BLUR_PROFILE_COUNT = 128
_MIN_PROJECTION = 1e-3  # above the rounding error of a flat profile


def fit_profile_widths(
    segments: list[Segment], rgb: np.ndarray, fov_diameter: float
) -> list[Segment]:
    """Return `segments` with the widths of the (H, W, 3) uint8 photograph `rgb`.

    The mask's widths only set where, and how far, the photograph is sampled. A width is NaN where
    the mask's is, or where the vessel is not darker than its background.
    """
    green, profiles, half_lengths = cv2.extractChannel(rgb, 1), [], []
    for segment in segments:
        if (mask_width := compute_median_width(segment.widths)) > 0:
            half_length = _HALF_LENGTH_WIDTHS * mask_width + _HALF_LENGTH_MARGIN * fov_diameter
            profiles.append(_sample_profiles(green, segment, mask_width, half_length))
            half_lengths += [half_length] * len(profiles[-1])
    if not profiles:
        return segments
    fitted = iter(_fit_widths(np.concatenate(profiles), np.array(half_lengths)))
    results = []
    for segment in segments:
        widths, is_valid = segment.widths.copy(), ~np.isnan(segment.widths)
        widths[is_valid] = np.fromiter(fitted, float, np.count_nonzero(is_valid))
        results.append(replace(segment, widths=widths))
    return results


def _sample_profiles(
    green: np.ndarray, segment: Segment, mask_width: float, half_length: float
) -> np.ndarray:
    """Return a profile for each point of `segment` that has a width."""
    is_valid = ~np.isnan(segment.widths)
    normals = 1j * normalize_vectors(np.gradient(segment.points))[is_valid]
    points = segment.points[is_valid, None] + normals[:, None] * half_length * _POSITIONS
    x, y = points.real.astype(np.float32), points.imag.astype(np.float32)
    samples = cv2.remap(green, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    # Plain intensity reads a vessel with a central reflex too wide, and its logarithm reads a
    # blurred one too narrow. The square root lies between them.
    profiles: np.ndarray = cv2.GaussianBlur(
        -np.sqrt(samples, dtype=np.float32), (1, 6 * _AVERAGING_SIGMA + 1), _AVERAGING_SIGMA
    )
    # Beyond the mask's edge, increasing darkness belongs to a neighboring vessel.
    center = len(_POSITIONS) // 2
    edge = round(center * mask_width / 2 / half_length)
    for tail in (profiles[:, center + edge :], profiles[:, center - edge :: -1]):
        tail[:] = np.minimum.accumulate(tail, axis=1)
    return profiles


def _fit_widths(profiles: np.ndarray, half_lengths: np.ndarray) -> np.ndarray:
    """Return the width in pixels of each of the (N, 41) `profiles`."""
    # Width and blur are confounded in a narrow vessel, so the widest quarter sets a common blur.
    widest = half_lengths.argsort(kind="stable")[3 * len(profiles) // 4 :]
    widest = widest[:: max(1, len(widest) // _BLUR_PROFILE_COUNT)]
    _, scores = zip(*(_fit_at_blur(profiles[widest], blur) for blur in _BLURS), strict=True)
    blur = np.median(locate_maxima(np.array(scores), _BLURS)[0] * half_lengths[widest])

    levels = np.interp(np.log(blur / half_lengths), np.log(_BLURS), range(len(_BLURS)))
    widths = np.zeros(len(profiles))
    for level, relative_blur in enumerate(_BLURS):  # interpolates between the two nearest
        weights = 1 - np.abs(levels - level)
        if (is_selected := weights > 0).any():
            fitted, _ = _fit_at_blur(profiles[is_selected], relative_blur)
            widths[is_selected] += weights[is_selected] * fitted
    return widths * half_lengths


def _fit_at_blur(profiles: np.ndarray, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each profile's best width, and its projection onto that template."""
    projections = np.tensordot(_create_templates(blur), profiles, (-1, -1)).max(axis=1)
    widths, scores = locate_maxima(projections, _WIDTHS)
    return np.where(scores > _MIN_PROJECTION, widths, np.nan), scores


def locate_maxima(scores: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's peak on the geometric `grid`, and its height, by fitting a parabola."""
    indices = scores.argmax(axis=0).clip(1, len(grid) - 2)
    before, peak, after = np.take_along_axis(scores, indices + np.array([[-1], [0], [1]]), 0)
    slopes, curvatures = (after - before) / 2, np.maximum(2 * peak - before - after, 1e-9)
    shifts = (slopes / curvatures).clip(-1, 1)
    heights = peak + shifts * (slopes - curvatures * shifts / 2)
    return grid[indices] * (grid[1] / grid[0]) ** shifts, heights


def sample_blurred_box(
    positions: np.ndarray, widths: np.ndarray, blurs: np.ndarray | float
) -> np.ndarray:
    """Return a box of height 1, convolved with a Gaussian, at `positions` from its center."""
    from scipy.special import ndtr  # slow to import, and mask widths do not need it

    return np.asarray(
        ndtr((positions + widths / 2) / blurs) - ndtr((positions - widths / 2) / blurs)
    )


@cache
def _create_templates(blur: float) -> np.ndarray:
    """Return unit templates by width and offset, orthogonal to a linear background."""
    templates = sample_blurred_box(_POSITIONS - _OFFSETS[:, None], _WIDTHS[:, None, None], blur)
    background = np.linalg.qr(np.vander(_POSITIONS, 2))[0]
    templates -= templates @ background @ background.T
    return np.asarray(templates / np.linalg.norm(templates, axis=-1, keepdims=True), np.float32)
