"""Checks that an image shows one round field of view."""

import cv2
import numpy as np

from vasculum.io.masks import max_over_channels
from vasculum.reasons import Reason
from vasculum.transforms.fov import FieldOfView, detect_fov
from vasculum.transforms.fov_boundary import create_thumbnail
from vasculum.transforms.fov_content import find_content
from vasculum.transforms.geometry import fit_circle, get_box_size, get_box_slices
from vasculum.transforms.image import FundusImage

_MIN_SIZE_RATIO = 0.45  # of a second field of view to the first; a viewer's previews are smaller
_MIN_SEAM_STEP, _MIN_SEAM_RATIO = 5, 3  # in gray levels, and over the typical step between columns
_MAX_WAIST_RATIO = 0.94  # the height between two fields of view, over that within them
_MIN_CIRCLE_COVERAGE = 0.6  # cameras clip less of their circle
_MIN_HULL_COVERAGE = 0.8  # of its enclosing circle, for a round hull; a square covers 0.64
_MAX_AXIS_RATIO = 1.04  # real cameras stay under 1.02
_ELLIPSE_TOLERANCE, _STRAIGHT_EDGE_MARGIN = 0.002, 0.008  # of the diameter
_MIN_INLIER_FRACTION = 0.5
_THUMBNAIL_SIZE = 256
_MAX_POINTS, _RANSAC_ITERATIONS = 200, 100


def check_fov(image: FundusImage) -> list[str]:
    """Return a warning if `image` has several fields of view or an oval one, or else none."""
    fov = image.fov
    if _has_second_fov(image.rgb, fov) or _encloses_several_fovs(image.rgb, fov):
        return [
            Reason(
                "several_fields",
                "the image has several fields of view; save each one as a separate file",
            )
        ]
    if (ratio := estimate_axis_ratio(fov)) > _MAX_AXIS_RATIO:
        return [
            Reason(
                "oval_field",
                f"the field of view is oval, with axes in the ratio {ratio:.2f}, so lengths and "
                "angles are distorted; export the image at its original aspect ratio",
            )
        ]
    return []


def estimate_axis_ratio(fov: FieldOfView) -> float:
    """Return the major over the minor axis of the boundary's ellipse, or 1 if it is not an oval.

    The fit is by seeded RANSAC, as a boundary may have straight edges and an orientation tab.
    """
    # Points at the sides of the bounding box may lie on straight edges.
    margins = np.abs(np.tile(fov.edge_points, 2) - fov.box).min(axis=1)
    points = fov.edge_points[margins > _STRAIGHT_EDGE_MARGIN * fov.diameter]
    if len(points) < _MAX_POINTS // 2:
        return 1.0
    points = points[:: max(1, len(points) // _MAX_POINTS)]
    x, y = ((points - fov.contour.mean(axis=0)) / fov.diameter).T
    terms = np.column_stack([x * x, x * y, y * y, x, y])  # a conic is `terms @ coefficients == 1`

    def compute_distances(conics: np.ndarray) -> np.ndarray:
        a, b, c, d, e = conics.T[..., None]
        gradients = np.sqrt((2 * a * x + b * y + d) ** 2 + (b * x + 2 * c * y + e) ** 2)
        distances: np.ndarray = np.abs(conics @ terms.T - 1) / np.maximum(gradients, 1e-9)
        return distances

    samples = terms[np.random.default_rng(0).integers(len(x), size=(_RANSAC_ITERATIONS, 5))]
    samples = samples[np.abs(np.linalg.det(samples)) > 1e-12]
    conics = np.linalg.solve(samples, np.ones(5))
    conics = conics[np.isfinite(_compute_axis_ratios(conics))]
    if not len(conics):
        return 1.0
    conic = conics[np.minimum(compute_distances(conics), _ELLIPSE_TOLERANCE).sum(axis=1).argmin()]
    for _ in range(2):
        is_inlier = compute_distances(conic) < _ELLIPSE_TOLERANCE
        conic = np.linalg.lstsq(terms[is_inlier], np.ones(is_inlier.sum()))[0]
    ratio = float(_compute_axis_ratios(conic))
    if is_inlier.mean() < _MIN_INLIER_FRACTION or np.isnan(ratio):
        return 1.0
    # Short arcs lie on many ellipses, so a circle that fits them as well takes precedence.
    center, radius = fit_circle(inliers := points[is_inlier])
    circle_error = np.std(np.hypot(*(inliers - center).T) - radius) / fov.diameter
    return ratio if circle_error > _ELLIPSE_TOLERANCE else 1.0


def _compute_axis_ratios(conics: np.ndarray) -> np.ndarray:
    """Return NaN for a conic that is not an ellipse of about the field of view's size."""
    a, b, c = conics.T[:3]
    mean, spread = (a + c) / 2, np.hypot(a - c, b) / 2
    # The eigenvalues are about 1 / semiaxis², in diameters. Two parallel edges would give 0.
    ratios: np.ndarray = np.sqrt(
        (mean + spread) / np.where(mean - spread > 1, mean - spread, np.nan)
    )
    return ratios


def _has_second_fov(rgb: np.ndarray, fov: FieldOfView) -> bool:
    """Search the four sides of `fov`, where there is space, for a similar field of view."""
    (left, top, right, bottom), (height, width) = fov.box, fov.shape
    sides = [(0, 0, left, height), (right, 0, width, height)]
    sides += [(0, 0, width, top), (0, bottom, width, height)]
    min_size = _MIN_SIZE_RATIO * min(get_box_size(fov.box))
    crops = [rgb[get_box_slices(box)] for box in sides if min(get_box_size(box)) > min_size]
    return any(_contains_similar_fov(crop, fov) for crop in crops)


def _contains_similar_fov(crop: np.ndarray, fov: FieldOfView) -> bool:
    other = detect_fov(crop)
    size_ratio = min(get_box_size(other.box)) / min(get_box_size(fov.box))
    if other.circle_coverage > (_MIN_CIRCLE_COVERAGE if other.is_circular else _MIN_HULL_COVERAGE):
        return size_ratio > _MIN_SIZE_RATIO
    # Beside a circle, any other shape may be the room around a handheld lens.
    if fov.is_circular and not other.is_circular and not _encloses_several_fovs(crop, other):
        return False
    # It may also be a viewer's panel, which is narrower, or neither textured nor reddish.
    thumbnail = create_thumbnail(crop[get_box_slices(other.box)], _THUMBNAIL_SIZE)
    return bool(size_ratio > 0.75 and find_content(thumbnail).mean() > 0.6)


def _encloses_several_fovs(rgb: np.ndarray, fov: FieldOfView) -> bool:
    """Return whether `fov` is the hull, or the bounding box, of adjoining fields of view."""
    if fov.is_circular and fov.circle_coverage > _MIN_CIRCLE_COVERAGE:
        return False
    thumbnail = create_thumbnail(rgb[get_box_slices(fov.box)], _THUMBNAIL_SIZE)
    if min(thumbnail.shape[:2]) < _THUMBNAIL_SIZE // 8:
        return False
    return any(
        _has_waist(each) or _has_seam(each) for each in (thumbnail, cv2.transpose(thumbnail))
    )


def _has_waist(thumbnail: np.ndarray) -> bool:
    """Return whether the foreground is lower between two higher parts, which no convex shape is."""
    color = np.median(thumbnail[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    if color.max() > 0.4 * np.median(max_over_channels(thumbnail)) and color.min() < 215:
        return False  # the corners are neither dark nor white, so they show retina
    difference = max_over_channels(cv2.absdiff(thumbnail, np.append(color.round(), 0)))
    difference, kernel = cv2.medianBlur(difference, 5), np.ones((5, 5), np.uint8)
    threshold = max(8, 0.3 * np.median(difference))
    high, low = cv2.dilate(difference, kernel), cv2.erode(difference, kernel)
    steps = (high - low)[(high > threshold) & (low <= threshold)]
    if not len(steps) or np.median(steps) < threshold:
        return False  # no boundary, but retina that fades out, as in an ultra-widefield image
    foreground = difference > threshold
    heights = len(foreground) - foreground.argmax(axis=0) - foreground[::-1].argmax(axis=0)
    heights[~foreground.any(axis=0)] = 0
    peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    is_waist = (heights < _MAX_WAIST_RATIO * peaks) & (peaks > 0.7 * heights.max())
    return bool(is_waist[len(heights) // 4 : -len(heights) // 4].any())


def _has_seam(thumbnail: np.ndarray) -> bool:
    """Return whether a straight vertical edge crosses the middle, as between two crops."""
    middle = thumbnail[:, thumbnail.shape[1] * 3 // 10 : thumbnail.shape[1] * 7 // 10]
    differences = max_over_channels(cv2.absdiff(middle[:, 2:], middle[:, :-2]))
    steps = np.percentile(differences, 15, axis=0)  # a vessel follows a column for fewer rows
    return bool(steps.max() > max(_MIN_SEAM_STEP, _MIN_SEAM_RATIO * np.median(steps)))
