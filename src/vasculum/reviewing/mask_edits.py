"""Applies a grader's clicks and strokes to masks. No function changes its arguments."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial import KDTree

from vasculum.io.av_labels import ARTERY, CROSSING, UNDECIDED, VEIN, select_vessel_class
from vasculum.morphometry.segments import Segment, compute_median_width, extract_segments
from vasculum.morphometry.vessels import Vessel, trace_vessels
from vasculum.reviewing.changes import RefusalError, StrokeChange, VesselChange

_OPPOSITE_CLASSES = {ARTERY: VEIN, VEIN: ARTERY, UNDECIDED: ARTERY}
_SUBPIXEL_BITS = 4
_MAX_HALF_WIDTH = 0.02  # of the field of view's diameter


def paint_stroke(labels: np.ndarray, stroke: StrokeChange, fov_mask: np.ndarray) -> np.ndarray:
    """Return the (H, W) class codes `labels` with a stroke, clipped to the field of view.

    An artery painted across a vein, or the reverse, makes a crossing, so that neither is cut.
    """
    points = np.array([complex(*point) for point in stroke.points])
    is_painted = _draw_line(labels.shape, points, stroke.diameter) & fov_mask
    labels = labels.copy()
    if stroke.paint == "background":
        labels[is_painted] = 0
    else:
        code, previous = ARTERY if stroke.paint == "artery" else VEIN, labels[is_painted]
        is_crossing = np.isin(previous, [_OPPOSITE_CLASSES[code], CROSSING])
        labels[is_painted] = np.where(is_crossing, CROSSING, code)
    return labels


def edit_vessel(labels: np.ndarray, change: VesselChange, fov_diameter: float) -> np.ndarray:
    """Return the (H, W) class codes `labels` with the clicked vessel swapped or deleted.

    Raises:
        RefusalError: If there is no vessel within the change's tolerance.
    """
    position, code = _find_clicked_pixel(labels, change)
    mask = labels == code if code == UNDECIDED else select_vessel_class(labels, code)
    segments = extract_segments(mask, fov_diameter)
    courses = segments if change.is_single_segment else trace_vessels(segments, fov_diameter)
    selected, shared = _select_pixels(mask, courses, position, fov_diameter)

    labels, opposite = labels.copy(), _OPPOSITE_CLASSES[code]
    if change.type == "swap":
        labels[selected] = opposite
        labels[shared] = CROSSING if code != UNDECIDED else opposite
    else:  # the other vessel of a crossing remains
        labels[selected] = np.where(labels[selected] == CROSSING, opposite, 0)
    return labels


def draw_ellipse(shape: Sequence[int], box: Sequence[float]) -> np.ndarray:
    """Return (H, W) booleans: the pixels whose centers lie in the ellipse inscribed in `box`."""
    (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
    x = (2 * np.arange(shape[1]) - left - right) / max(right - left, 1)
    y = (2 * np.arange(shape[0]) - top - bottom) / max(bottom - top, 1)
    return x**2 <= 1 - y[:, None] ** 2


def _find_clicked_pixel(labels: np.ndarray, change: VesselChange) -> tuple[complex, int]:
    """Return the position and the class of the nearest vessel pixel that is not a crossing."""
    (x, y), radius = change.point, change.tolerance + 1
    left, top = max(0, int(x - radius)), max(0, int(y - radius))
    window = labels[top : max(0, int(y + radius) + 1), left : max(0, int(x + radius) + 1)]
    rows, columns = np.nonzero((window > 0) & (window != CROSSING))
    distances = np.hypot(columns + left - x, rows + top - y)
    if not (distances <= radius).any():
        raise RefusalError("There is no vessel there, or only a crossing. Click a vessel.")
    row, column = rows[distances.argmin()], columns[distances.argmin()]
    return complex(column + left, row + top), int(window[row, column])


def _select_pixels(
    mask: np.ndarray,
    courses: Sequence[Segment | Vessel],
    position: complex,
    fov_diameter: float,
) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Return the indices of the clicked course's own pixels, and of those that it shares."""
    max_distance = _MAX_HALF_WIDTH * fov_diameter
    pixels = cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 2).astype(int)
    distances = [np.abs(course.points - position).min() for course in courses]
    if min(distances, default=np.inf) > max_distance:  # a speck, which has no centerline
        _, components = cv2.connectedComponents(mask.view(np.uint8))
        y, x = np.nonzero(components == components[int(position.imag), int(position.real)])
        return (y, x), (y[:0], x[:0])
    lines = [(each.points, np.nan_to_num(compute_median_width(each.widths))) for each in courses]
    points, width = lines.pop(int(np.argmin(distances)))

    is_near = _draw_line(mask.shape, points, 2 * max_distance)[pixels[:, 1], pixels[:, 0]]
    pixels = pixels[is_near]
    own_distances, _ = _build_tree(points).query(pixels)
    other_points = np.concatenate([[-1e9 + 0j], *(each for each, _ in lines)])
    other_radii = np.concatenate([[0], *(np.full(len(each), w / 2) for each, w in lines)])
    other_distances, nearest = _build_tree(other_points).query(pixels)
    # Where two vessels meet, the other one keeps its whole width.
    is_covered = other_distances <= other_radii[nearest]
    is_own = (own_distances - width / 2 < other_distances - other_radii[nearest]) & ~is_covered
    is_shared = is_covered & (own_distances <= width / 2)
    return tuple(pixels[is_own].T[::-1]), tuple(pixels[is_shared].T[::-1])


def _build_tree(points: np.ndarray) -> KDTree:
    return KDTree(np.column_stack([points.real, points.imag]), balanced_tree=False)


def _draw_line(shape: Sequence[int], points: np.ndarray, diameter: float) -> np.ndarray:
    """Return (H, W) booleans that are true along the complex `points`."""
    canvas = np.zeros(shape, np.uint8)
    vertices = np.column_stack([points.real, points.imag]) * 2**_SUBPIXEL_BITS
    vertices = np.vstack([vertices[:1], vertices]).round().astype(np.int32)  # or a dot is lost
    thickness = max(1, round(diameter) - 1)  # OpenCV draws a pixel wider
    cv2.polylines(canvas, [vertices], False, (1,), thickness, shift=_SUBPIXEL_BITS)
    return canvas.view(bool)
