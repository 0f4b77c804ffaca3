"""Bifurcation angles, and the angle between the temporal arcades."""

import heapq
from itertools import combinations
from typing import NamedTuple

import numpy as np

from vasculum.morphometry.polylines import Polylines
from vasculum.morphometry.segments import (
    BranchesByNode,
    Segment,
    compute_median_width,
    group_branches_by_node,
)

_DIRECTION_LENGTH = 0.025  # over which a branch's direction is fitted
_MAX_ROOT_DISTANCE = 0.12  # from the disc's center: about the inner edge of zone B
_ARCADE_RADII = np.linspace(0.67, 0.79, 5)  # as fractions of the distance from disc to fovea
_MAX_ARCADE_ANGLE = np.radians(100)  # from the direction of the fovea


class Bifurcation(NamedTuple):
    """A node's position, and the angle between its two daughter branches."""

    position: complex
    degrees: float


def find_bifurcations(
    segments: list[Segment], disc_center: complex | None, fov_diameter: float
) -> list[Bifurcation]:
    """Return the nodes of degree 3. The parent branch is on the shortest path to the disc.

    In a tree that does not come near the disc, the daughters are the pair with the smallest angle.
    """
    branches_by_node = group_branches_by_node(segments)
    roots = [] if disc_center is None else _list_root_nodes(segments, disc_center, fov_diameter)
    distances = _compute_path_distances(branches_by_node, roots)
    bifurcations = []
    for node, incident in branches_by_node.items():
        if len(incident) != 3:
            continue
        branches = [branch for _, branch in incident]
        if distances.get(node):
            branches.remove(min(branches, key=lambda branch: distances[branch.end] + branch.length))
        directions = [branch.fit_direction(_DIRECTION_LENGTH * fov_diameter) for branch in branches]
        angle = min(abs(np.angle(a / b, deg=True)) for a, b in combinations(directions, 2))
        bifurcations.append(Bifurcation(branches[0].points[0], float(angle)))
    return bifurcations


def _list_root_nodes(
    segments: list[Segment], disc_center: complex, fov_diameter: float
) -> list[int]:
    """Return the nodes near the disc, nearest first."""
    distances = {
        node: abs(segment.points[index] - disc_center)
        for segment in segments
        for node, index in [(segment.start, 0), (segment.end, -1)]
    }
    nodes = [node for node in distances if distances[node] < _MAX_ROOT_DISTANCE * fov_diameter]
    return sorted(nodes, key=distances.__getitem__)


def _compute_path_distances(branches: BranchesByNode, roots: list[int]) -> dict[int, float]:
    """Return each node's shortest path length from the first of `roots` in its tree (Dijkstra).

    Importing `scipy.sparse.csgraph` for this would take longer than measuring an image.
    """
    distances: dict[int, float] = {}
    for root in roots:
        queue = [(0.0, root)]
        while queue:
            distance, node = heapq.heappop(queue)
            if node not in distances:
                distances[node] = distance
                for _, branch in branches[node]:
                    heapq.heappush(queue, (distance + branch.length, branch.end))
    return distances


def compute_temporal_angle(segments: list[Segment], disc_center: complex, fovea: complex) -> float:
    """Return the angle in degrees at the disc between the widest superior and inferior vessel.

    It is the median over five circles, and NaN unless most of them cross a vessel on both sides.
    """
    lines = Polylines.from_lines([segment.points for segment in segments])
    points = (lines.points - disc_center) / (fovea - disc_center)
    offsets = np.abs(points) - _ARCADE_RADII[:, None]
    is_crossing = np.diff(offsets > 0) & (np.diff(lines.line_indices) == 0)
    max_widths = np.zeros((len(_ARCADE_RADII), 2))
    angles = np.full(max_widths.shape, np.nan)
    for circle, index in np.argwhere(is_crossing).tolist():
        fraction = offsets[circle, index] / (offsets[circle, index] - offsets[circle, index + 1])
        angle = np.angle(points[index] + fraction * (points[index + 1] - points[index]))
        width = compute_median_width(segments[lines.line_indices[index]].widths)
        side = int(angle > 0)
        if abs(angle) < _MAX_ARCADE_ANGLE and width > max_widths[circle, side]:
            max_widths[circle, side], angles[circle, side] = width, abs(angle)
    totals = angles.sum(axis=1)[max_widths.all(axis=1)]
    return float(np.degrees(np.median(totals))) if len(totals) > len(max_widths) // 2 else np.nan
