"""Vessel segments: the centerlines between a mask's junctions, with a width at each point."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vasculum.io.masks import mask_to_uint8
from vasculum.morphometry.centerlines import fit_centerlines
from vasculum.morphometry.polylines import compute_length
from vasculum.morphometry.skeleton_paths import trace_paths

# For each node, the index of each incident segment, and that segment directed away from the node.
type BranchesByNode = dict[int, list[tuple[int, Segment]]]


@dataclass(frozen=True, eq=False)
class Segment:
    """A vessel from the node `start` to the node `end`.

    Attributes:
        points: (N,) complex: its smooth, evenly sampled centerline.
        widths: (N,) widths in pixels; NaN near junctions and tips.
        outside_junction: (N,) booleans that are false within a junction.
    """

    start: int
    end: int
    points: np.ndarray
    widths: np.ndarray
    outside_junction: np.ndarray

    @cached_property
    def length(self) -> float:
        return compute_length(self.points)

    def reverse_direction(self) -> Segment:
        """Return the same segment from `end` to `start`."""
        arrays = self.points[::-1], self.widths[::-1], self.outside_junction[::-1]
        return Segment(self.end, self.start, *arrays)

    def fit_direction(self, fit_length: float) -> complex:
        """Return the unit direction at `start`, fitted on `fit_length` pixels past the junction."""
        points = self.points[self.outside_junction]
        points = points if len(points) > 1 else self.points
        points = points[: np.abs(points[1:] - points[:-1]).cumsum().searchsorted(fit_length) + 2]
        slope = (np.arange(len(points)) - (len(points) - 1) / 2) @ points
        return slope / abs(slope) if slope else 1


def extract_segments(mask: np.ndarray, fov_diameter: float) -> list[Segment]:
    """Return the edges of a mask's vessel graph, with the distances between the mask's edges.

    Args:
        mask: (H, W) booleans.
        fov_diameter: In pixels.
    """
    pixels = mask_to_uint8(mask)
    paths = trace_paths(pixels, fov_diameter)
    centerlines, section_widths = fit_centerlines(paths, pixels, fov_diameter)
    lines, widths = centerlines.lines, centerlines.gather_section_values(section_widths)
    columns = map(lines.split_values, [lines.points, widths, centerlines.outside_junction])
    return [
        Segment(path.start, path.end, *arrays)
        for path, *arrays in zip(paths, *columns, strict=True)
    ]


def group_branches_by_node(segments: list[Segment]) -> BranchesByNode:
    """Return for each node its segments: the index of each, and the segment directed away."""
    branches = defaultdict(list)
    for index, segment in enumerate(segments):
        branches[segment.start].append((index, segment))
        branches[segment.end].append((index, segment.reverse_direction()))
    return branches


def compute_median_width(widths: np.ndarray) -> float:
    """Return the median of the `widths` that are not NaN, or NaN if there is none."""
    valid = widths[widths == widths]
    valid.sort()  # several times as fast as `np.median`
    count = len(valid)
    return float(valid[(count - 1) // 2] + valid[count // 2]) / 2 if count else np.nan
