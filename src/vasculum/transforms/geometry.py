"""Convex contours, and the fitting of circles to boundary points.

A contour is (N, 2) vertices as (x, y), where pixel (0, 0) covers the square from 0 to 1.
"""

import cv2
import numpy as np

type Box = tuple[int, int, int, int]  # left, top, right, bottom

_INLIER_DISTANCE = 2.5  # from a circle or a line, in pixels of a thumbnail of size 512
_MAX_RANSAC_POINTS, _RANSAC_ITERATIONS = 400, 120


def create_rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Return a rectangle's contour."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


def get_box_size(box: Box) -> tuple[int, int]:
    """Return the width and the height of `box`."""
    return box[2] - box[0], box[3] - box[1]


def get_box_slices(box: Box) -> tuple[slice, slice]:
    """Return the rows and the columns of `box`."""
    return slice(box[1], box[3]), slice(box[0], box[2])


def expand_box(box: Box, margin: int, bounds: Box) -> Box:
    """Return `box` with `margin` added on each side, clipped to `bounds`."""
    return (
        max(box[0] - margin, bounds[0]),
        max(box[1] - margin, bounds[1]),
        min(box[2] + margin, bounds[2]),
        min(box[3] + margin, bounds[3]),
    )


def compute_enclosing_diameter(points: np.ndarray) -> float:
    """Return the diameter of the smallest circle that contains the (N, 2) `points`."""
    return 2 * cv2.minEnclosingCircle(points.astype(np.float32))[1]


def compute_convex_hull(points: np.ndarray) -> np.ndarray:
    """Return the smallest convex contour that contains the (N, 2) `points`."""
    return cv2.convexHull(points.astype(np.float32))[:, 0].astype(np.float64)


def fill_contour(contour: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 array of `shape` that is 1 inside the convex `contour`."""
    mask = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(mask, np.rint((contour - 0.5) * 16).astype(np.int32), (1,), shift=4)
    return mask


def clip_contour(contour: np.ndarray, normal: np.ndarray, offset: float) -> np.ndarray:
    """Return the part of the convex `contour` where `point @ normal <= offset`."""
    distances = contour @ normal - offset
    following = np.roll(np.arange(len(contour)), -1)
    is_crossing = (distances <= 0) != (distances[following] <= 0)
    fractions = distances / np.where(is_crossing, distances - distances[following], 1)
    crossings = contour + fractions[:, None] * (contour[following] - contour)
    return np.stack([contour, crossings], axis=1)[np.column_stack([distances <= 0, is_crossing])]


def fit_circle(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the center and the radius of the least-squares circle through (N, 2) `points`."""
    solution = np.linalg.lstsq(*_build_circle_equations(points))[0]
    return solution[:2], float(np.sqrt(solution[2] + solution[:2] @ solution[:2]))


def fit_clipped_circle(
    points: np.ndarray, is_edge: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, float] | None:
    """Return the contour and the diameter of a circle clipped by lines, or None if none fits.

    Args:
        points: (N, 2) points around a region, about a pixel apart.
        is_edge: Which of them lie on a visible edge. Only those are evidence of the shape.
        shape: The image's height and width, which clip the contour too.
    """
    edge_points = points[is_edge]
    circle = _fit_circle_ransac(edge_points, max_radius=float(np.hypot(shape[0], shape[1])))
    if circle is None:
        return None
    center, radius = circle
    chords, on_chord = _find_chords(compute_convex_hull(points), edge_points, center, radius)
    residuals = np.hypot(*(points - center).T) - radius
    on_circle = np.abs(residuals[is_edge]) < 2 * _INLIER_DISTANCE
    is_explained = (on_circle | on_chord).mean() > 0.8 and (on_circle & ~on_chord).mean() > 0.2
    if not is_explained or (residuals > 2 * _INLIER_DISTANCE).mean() > 0.3:
        return None
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    contour = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    image_edges = [((-1, 0), 0), ((0, -1), 0), ((1, 0), shape[1]), ((0, 1), shape[0])]
    for normal, offset in [*chords, *image_edges]:
        contour = clip_contour(contour, np.asarray(normal), offset)
    return (contour, 2 * radius) if len(contour) > 2 else None


def _build_circle_equations(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x² + y² = 2ax + 2by + c is linear in the center (a, b) and in c."""
    return np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1)


def _fit_circle_ransac(points: np.ndarray, max_radius: float) -> tuple[np.ndarray, float] | None:
    """Return the center and the radius of the circle with the most inliers. It is seeded."""
    points = points[:: max(1, len(points) // _MAX_RANSAC_POINTS)]
    terms, squares = _build_circle_equations(points)
    triples = np.random.default_rng(0).integers(len(points), size=(_RANSAC_ITERATIONS, 3))
    triples = triples[np.abs(np.linalg.det(terms[triples])) > 100]
    solutions = np.linalg.solve(terms[triples], squares[triples][..., None])[..., 0]
    radii = np.sqrt(solutions[:, 2] + (solutions[:, :2] ** 2).sum(axis=1))
    x, y = points[:, 0] - solutions[:, :1], points[:, 1] - solutions[:, 1:2]
    errors = np.abs(np.sqrt(x * x + y * y) - radii[:, None])
    scores = np.maximum(_INLIER_DISTANCE - errors, 0).sum(axis=1) * (radii < max_radius)
    if not scores.any():
        return None
    best_errors = errors[scores.argmax()]
    for _ in range(2):
        center, radius = fit_circle(points[best_errors < _INLIER_DISTANCE])
        best_errors = np.abs(np.hypot(*(points - center).T) - radius)
    return center, radius


def _find_chords(
    hull: np.ndarray, edge_points: np.ndarray, center: np.ndarray, radius: float
) -> tuple[list[tuple[np.ndarray, float]], np.ndarray]:
    """Return the straight edges as (outward normal, offset), and which points lie on them."""
    vertices = cv2.approxPolyDP(hull.astype(np.float32), 1.0, closed=True)[:, 0]
    is_interior = np.hypot(*(edge_points - center).T) < radius - 0.5
    chords, on_chord = [], np.zeros(len(edge_points), bool)
    sides = np.roll(vertices, -1, axis=0) - vertices
    lengths = np.hypot(*sides.T).tolist()
    for start, side, length in zip(vertices, sides, lengths, strict=True):
        if length < 0.25 * radius:
            continue
        normal = np.array([side[1], -side[0]]) / length
        normal *= np.sign(normal @ (start - hull.mean(axis=0)))
        offsets = edge_points @ normal
        is_near = np.abs(offsets - normal @ start) < _INLIER_DISTANCE
        if (is_near & is_interior).sum() > 0.4 * length:
            chords.append((normal, float(np.median(offsets[is_near]))))
            on_chord |= is_near
    return chords, on_chord
