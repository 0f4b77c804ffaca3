"""Registers two photographs of one eye on their vessel masks.

SIFT features of the masks give a similarity transform by RANSAC. Iterative closest points on the
centerlines then refine it to a quadratic one, which models a curved retina seen from two
directions (Can et al. 2002, IEEE TPAMI 24:347).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from vasculum.comparison.vessel_points import PointIndex, VesselPoints, to_xy
from vasculum.io.masks import mask_to_uint8
from vasculum.morphometry.polylines import normalize_vectors

# Lengths are fractions of the field of view's diameter, unless their name says otherwise.
MAX_REGISTRATION_ERROR = 0.003
MIN_SHARED_FRACTION = 0.15  # of the area of the baseline's circle
_MIN_SHARED_LENGTH = 1.0  # of centerline in each photograph; a few vessels can fit any eye
_MAGNIFICATION_RANGE = (0.4, 2.5)  # beyond the ratio of the two diameters
_FEATURE_DIAMETER_PIXELS = 400
_FEATURE_BLUR_PIXELS = 1.5
_MAX_DESCRIPTOR_RATIO = 0.9  # of the distances to the best and the second-best match
_RANSAC_TOLERANCE = 0.015
_ICP_TOLERANCES = np.geomspace(0.03, 0.004, 16)
_ICP_STRIDE = 4
# Penalties on the update of each term, which keep a small overlap from bending the rest.
_ICP_DAMPING = np.tile([1e-3, 0.1, 0.1, 0.1, 0.1, 0.1], 2)


class VesselTree(NamedTuple):
    """A photograph's (H, W) boolean vessel mask, its centerlines, and its field's diameter."""

    mask: np.ndarray
    points: VesselPoints
    fov_diameter: float


@dataclass(frozen=True, eq=False)
class QuadraticTransform:
    """Maps complex positions in the baseline to positions in the follow-up.

    Attributes:
        origin: With `unit`, it normalizes a position: x + iy = (position - origin) / unit.
        unit: The diameter of the baseline's field of view, in pixels.
        coefficients: (6,) complex factors of 1, x, y, x², xy and y².
    """

    origin: complex
    unit: float
    coefficients: np.ndarray

    def compute_terms(self, positions: np.ndarray) -> np.ndarray:
        """Return the (..., 6) monomials that `coefficients` multiply."""
        normalized = (positions - self.origin) / self.unit
        x, y = normalized.real, normalized.imag
        return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)

    def map_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return `positions`, of any shape, in the follow-up."""
        mapped: np.ndarray = self.compute_terms(positions) @ self.coefficients
        return mapped

    def map_points(self, points: VesselPoints) -> VesselPoints:
        """Return `points` in the follow-up, with widths and lengths magnified as they are there."""
        positions = self.map_positions(points.positions)
        along = self.map_positions(points.positions + points.tangents) - positions
        across = self.map_positions(points.positions + 1j * points.tangents) - positions
        tangents = normalize_vectors(along)
        return replace(
            points,
            positions=positions,
            tangents=tangents,
            widths=points.widths * np.abs((across * tangents.conj()).imag),
            lengths=points.lengths * np.abs(along),
        )


class Registration(NamedTuple):
    """How the follow-up lies on the baseline.

    Attributes:
        transform: From the baseline to the follow-up.
        error: The median distance from each centerline point in the shared area, of either
            photograph, to the other's nearest centerline, over the baseline's field diameter.
        shared_fraction: The shared area over the area of the baseline's circle. The shared area
            is the intersection of the convex hulls of the two vessel trees.
        magnification: Pixels of the follow-up for each pixel of the baseline, in the shared area.
        rotation_degrees: Of the follow-up against the baseline, clockwise.
    """

    transform: QuadraticTransform
    error: float
    shared_fraction: float
    magnification: float
    rotation_degrees: float

    @property
    def is_accepted(self) -> bool:
        """Whether the two show the same vessels, closely aligned."""
        return self.error < MAX_REGISTRATION_ERROR


def register_trees(baseline: VesselTree, follow_up: VesselTree) -> Registration | None:
    """Return the best registration, or None if no transform leaves enough shared vessels."""
    if not (len(baseline.points) and len(follow_up.points)):
        return None
    if not (transform := _estimate_similarity(baseline, follow_up)):
        return None
    return _assess_transform(_refine_transform(transform, baseline, follow_up), baseline, follow_up)


def _detect_features(tree: VesselTree) -> tuple[np.ndarray, np.ndarray]:
    """Return (K, 2) positions in the mask's pixels, and their (K, 128) descriptors."""
    scale = _FEATURE_DIAMETER_PIXELS / tree.fov_diameter
    small = cv2.resize(mask_to_uint8(tree.mask), None, None, scale, scale, cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(small, (0, 0), _FEATURE_BLUR_PIXELS)
    keypoints, descriptors = cv2.SIFT.create().detectAndCompute(blurred, None)
    return np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) / scale, descriptors


def _estimate_similarity(baseline: VesselTree, follow_up: VesselTree) -> QuadraticTransform | None:
    """Return a rotation, scaling and translation. It cannot mirror, so fellow eyes do not fit."""
    sources, source_descriptors = _detect_features(baseline)
    targets, target_descriptors = _detect_features(follow_up)
    if min(len(sources), len(targets)) < 2:
        return None
    candidates = cv2.BFMatcher().knnMatch(source_descriptors, target_descriptors, k=2)
    matches = [a for a, b in candidates if a.distance < _MAX_DESCRIPTOR_RATIO * b.distance]
    # One match for each target: many on one would vote for shrinking the baseline to a point.
    by_target = {m.trainIdx: m.queryIdx for m in sorted(matches, key=lambda m: -m.distance)}
    if len(by_target) < 3:
        return None
    matrix, _ = cv2.estimateAffinePartial2D(
        sources[list(by_target.values())],
        targets[list(by_target)],
        ransacReprojThreshold=_RANSAC_TOLERANCE * follow_up.fov_diameter,
        maxIters=10_000,
        confidence=0.9999,
    )
    if matrix is None:
        return None
    factor, _, translation = matrix[0] + 1j * matrix[1]
    origin, unit = complex(baseline.points.positions.mean()), baseline.fov_diameter
    linear = [factor * origin + translation, factor * unit, 1j * factor * unit]
    return QuadraticTransform(origin, unit, np.array([*linear, 0, 0, 0]))


def _refine_transform(
    transform: QuadraticTransform, baseline: VesselTree, follow_up: VesselTree
) -> QuadraticTransform:
    """Minimize the distances from points to lines, under a shrinking Tukey biweight."""
    sources, diameter = baseline.points[::_ICP_STRIDE], follow_up.fov_diameter
    terms, index = (
        transform.compute_terms(sources.positions),
        PointIndex(follow_up.points, 0.02 * diameter),
    )
    for tolerance in _ICP_TOLERANCES * diameter:
        mapped = transform.map_points(sources)
        distances, nearest = index.find_nearest(mapped)
        targets = follow_up.points[nearest]
        weights = (1 - (distances / tolerance).clip(max=1) ** 2) ** 2
        normals = 1j * targets.tangents[:, None]
        design = np.hstack([terms * normals.real, terms * normals.imag])
        weighted = design.T * weights
        step = np.linalg.solve(
            weighted @ design + np.diag(_ICP_DAMPING),
            weighted @ -targets.compute_offsets(mapped.positions),
        )
        transform = replace(
            transform, coefficients=transform.coefficients + step[:6] + 1j * step[6:]
        )
    return transform


def _assess_transform(
    transform: QuadraticTransform, baseline: VesselTree, follow_up: VesselTree
) -> Registration | None:
    mapped, targets = transform.map_points(baseline.points), follow_up.points
    hulls = [cv2.convexHull(to_xy(p.positions).astype(np.float32)) for p in (mapped, targets)]
    is_shared = _is_inside_hull(mapped.positions, hulls[1])
    shared_targets = targets[_is_inside_hull(targets.positions, hulls[0])]
    if (
        baseline.points.lengths[is_shared].sum() < _MIN_SHARED_LENGTH * baseline.fov_diameter
        or shared_targets.lengths.sum() < _MIN_SHARED_LENGTH * follow_up.fov_diameter
    ):
        return None

    sources = baseline.points.positions[is_shared]
    sources = sources - sources.mean()
    factor = np.vdot(sources, mapped.positions[is_shared]) / np.vdot(sources, sources)
    relative_magnification = abs(factor) * baseline.fov_diameter / follow_up.fov_diameter
    if not _MAGNIFICATION_RANGE[0] < relative_magnification < _MAGNIFICATION_RANGE[1]:
        return None
    mapped_diameter = abs(factor) * baseline.fov_diameter
    shared_fraction = cv2.intersectConvexConvex(hulls[0], hulls[1])[0] / (
        np.pi / 4 * mapped_diameter**2
    )
    if shared_fraction < MIN_SHARED_FRACTION:
        return None

    distances = [
        PointIndex(others, 0).find_nearest(points)[0]
        for points, others in [(mapped[is_shared], targets), (shared_targets, mapped)]
    ]
    return Registration(
        transform,
        float(np.median(np.concatenate(distances)) / mapped_diameter),
        float(shared_fraction),
        float(abs(factor)),
        float(np.angle(factor, deg=True)),
    )


def _is_inside_hull(positions: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """Return which `positions` lie within a result of `cv2.convexHull`."""
    corners = hull.reshape(-1, 2) @ np.array([1, 1j])
    edges = np.roll(corners, -1) - corners
    return np.asarray((((positions[:, None] - corners) * edges.conj()).imag >= 0).all(axis=1))
