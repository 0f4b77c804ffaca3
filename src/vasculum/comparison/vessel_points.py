"""The centerlines of one photograph as flat arrays, which registration and matching search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from vasculum.morphometry.polylines import normalize_vectors
from vasculum.morphometry.segments import Segment


@dataclass(frozen=True, eq=False)
class VesselPoints:
    """N points on centerlines, in order along each segment.

    Attributes:
        positions: (N,) complex x + iy in pixels.
        tangents: (N,) complex unit vectors.
        widths: (N,) in pixels; NaN near junctions and tips.
        lengths: (N,) the length of centerline that each point stands for, in pixels.
        segment_indices: (N,) the segment that each point lies on.
    """

    positions: np.ndarray
    tangents: np.ndarray
    widths: np.ndarray
    lengths: np.ndarray
    segment_indices: np.ndarray

    @classmethod
    def from_segments(cls, segments: Sequence[Segment]) -> VesselPoints:
        """Concatenate the points of `segments`, of which there may be none."""
        steps = np.concatenate([np.empty(0, complex), *(np.gradient(s.points) for s in segments)])
        return cls(
            np.concatenate([np.empty(0, complex), *(segment.points for segment in segments)]),
            normalize_vectors(steps),
            np.concatenate([np.empty(0), *(segment.widths for segment in segments)]),
            np.abs(steps),
            np.arange(len(segments)).repeat([len(segment.points) for segment in segments]),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: np.ndarray | slice) -> VesselPoints:
        return replace(self, **{name: values[index] for name, values in vars(self).items()})

    def compute_offsets(self, positions: np.ndarray) -> np.ndarray:
        """Return the signed distance of each of (N,) `positions` from its point's tangent line."""
        offsets: np.ndarray = ((positions - self.positions) * self.tangents.conj()).imag
        return offsets


class PointIndex:
    """Finds the nearest point of a vessel that runs in about the same direction.

    Args:
        points: The points to search.
        right_angle_cost: The distance in pixels that a perpendicular direction adds.
    """

    def __init__(self, points: VesselPoints, right_angle_cost: float) -> None:
        self._weight = right_angle_cost / 2
        self._tree = KDTree(self._embed_points(points))

    def find_nearest(self, points: VesselPoints) -> tuple[np.ndarray, np.ndarray]:
        """Return for each of `points` the distance to its nearest indexed point, and its index."""
        distances, indices = self._tree.query(self._embed_points(points))
        return distances, indices

    def _embed_points(self, points: VesselPoints) -> np.ndarray:
        # Squaring doubles the angle, so that opposite tangents are equal.
        directions = self._weight * points.tangents**2
        return np.column_stack([to_xy(points.positions), to_xy(directions)])


def to_xy(positions: np.ndarray) -> np.ndarray:
    """Return (N,) complex `positions` as (N, 2) real ones."""
    return np.column_stack([positions.real, positions.imag])
