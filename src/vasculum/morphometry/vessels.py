"""Whole vessels: segments linked through crossings, bifurcations and gaps in the mask."""

from dataclasses import dataclass

import numpy as np

from vasculum.morphometry.polylines import Polylines, normalize_vectors, resample_and_smooth
from vasculum.morphometry.segments import Segment, compute_median_width

# Lengths, as fractions of the field of view's diameter.
_DIRECTION_LENGTH = 0.02  # over which the direction at a segment's end is fitted
_MAX_GAP_LENGTH = 0.04
_MAX_JUNCTION_TURN, _MAX_GAP_TURN = np.radians(75), np.radians(35)
_MAX_JUNCTION_WIDTH_RATIO, _MAX_GAP_WIDTH_RATIO = 2.5, 2

_MAX_OMISSION_DISTANCE = 0.005  # of the diameter; an edit may shift a centerline a little


@dataclass(frozen=True, eq=False)
class Vessel:
    """A vessel along its whole course. At a bifurcation it continues into the main daughter.

    Attributes:
        points: (N,) complex: its smooth, evenly sampled centerline.
        widths: (N,) widths in pixels; NaN near junctions, gaps and tips.
        is_branch: For its first and last point, whether it joins another vessel there.
    """

    points: np.ndarray
    widths: np.ndarray
    is_branch: tuple[bool, bool]


def trace_vessels(segments: list[Segment], fov_diameter: float) -> list[Vessel]:
    """Link `segments` into vessels, so that each segment belongs to exactly one."""
    if not segments:
        return []
    # The ends of segment i have the indices 2i and 2i + 1, and are directed into the segment.
    ends = [end for segment in segments for end in (segment, segment.reverse_direction())]
    nodes = np.array([end.start for end in ends])
    degrees = np.bincount(nodes)[nodes]
    partners = _match_ends(ends, nodes, degrees == 1, fov_diameter)
    is_linked = np.isin(nodes, nodes[list(partners)])

    chains, visited = [], set[int]()
    # Unmatched ends come first, so that only a closed loop starts at a matched one.
    for first in sorted(range(len(ends)), key=partners.__contains__):
        chain, index = [], first
        while index >= 0 and index // 2 not in visited:
            visited.add(index // 2)
            chain.append(index)
            index = partners.get(index ^ 1, -1)
        if chain:
            chains.append(chain)

    courses = [_concatenate_segments([ends[index] for index in chain]) for chain in chains]
    lines, nearest = resample_and_smooth(
        Polylines.from_lines([points for points, _ in courses]), fov_diameter
    )
    widths = np.concatenate([widths for _, widths in courses])[nearest]
    return [
        Vessel(points, values, (bool(is_linked[chain[0]]), bool(is_linked[chain[-1] ^ 1])))
        for chain, points, values in zip(
            chains, lines.split_values(lines.points), lines.split_values(widths), strict=True
        )
    ]


def omit_vessels(
    vessels: dict[str, list[Vessel]], points: tuple[complex, ...], fov_diameter: float
) -> dict[str, list[Vessel]]:
    """Return `vessels`, by class, without the one that passes through each of `points`."""
    candidates, omitted = [vessel for group in vessels.values() for vessel in group], set()
    for point in points:
        distances = [np.abs(vessel.points - point).min() for vessel in candidates]
        if min(distances, default=np.inf) < _MAX_OMISSION_DISTANCE * fov_diameter:
            omitted.add(candidates[np.argmin(distances)])
    return {name: [x for x in group if x not in omitted] for name, group in vessels.items()}


def _match_ends(
    ends: list[Segment], nodes: np.ndarray, is_free: np.ndarray, fov_diameter: float
) -> dict[int, int]:
    """Return each end's continuation, matching the widest and straightest pairs first."""
    positions = np.array([end.points[0] for end in ends])
    directions = np.array([end.fit_direction(_DIRECTION_LENGTH * fov_diameter) for end in ends])
    widths = np.array([compute_median_width(end.widths) for end in ends[::2]]).repeat(2)
    compact = positions.astype(np.complex64)
    is_near = np.abs(compact[:, None] - compact) < _MAX_GAP_LENGTH * fov_diameter
    first, second = np.nonzero(np.triu(is_near, 1))
    turns = np.abs(np.angle(-directions[first] / directions[second]))
    gaps = positions[second] - positions[first]
    narrower = np.nan_to_num(np.fmin(widths[first], widths[second]), nan=1)
    wider = np.fmax(widths[first], widths[second])

    # Even across a very short gap, the two ends may be offset sideways by a vessel's width.
    axes = normalize_vectors(directions[second] - directions[first])
    offsets = gaps / axes
    is_aligned = np.abs(offsets.imag) < narrower + np.tan(_MAX_GAP_TURN / 2) * offsets.real
    is_junction = (nodes[first] == nodes[second]) & (turns < _MAX_JUNCTION_TURN)
    is_junction &= ~(wider > _MAX_JUNCTION_WIDTH_RATIO * narrower)
    # At a shallow crossing, two vessels share the segment between two junctions. One continues
    # through that segment, and the other spans it like a gap, after every other match.
    node_count = nodes.max() + 1
    segment_keys = nodes * node_count + nodes[np.arange(len(nodes)) ^ 1]
    has_free_end = is_free[first] | is_free[second]
    is_crossing = np.isin(nodes[first] * node_count + nodes[second], segment_keys)
    is_crossing &= ~has_free_end & (nodes[first] != nodes[second])
    is_gap = (has_free_end | is_crossing) & is_aligned & (turns < _MAX_GAP_TURN)
    is_gap &= (offsets.real > 0) & (wider < _MAX_GAP_WIDTH_RATIO * narrower)
    is_valid = (is_junction | is_gap) & (first // 2 != second // 2)
    gap_fractions = np.abs(gaps) / (_MAX_GAP_LENGTH * fov_diameter)
    scores = narrower * np.cos(turns / 2) ** 2 * np.where(is_junction, 1, 1 - gap_fractions / 2)

    partners: dict[int, int] = {}
    order = np.flatnonzero(is_valid)[np.lexsort((-scores[is_valid], is_crossing[is_valid]))]
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if a not in partners and b not in partners:
            partners[a], partners[b] = b, a
    return partners


def _concatenate_segments(segments: list[Segment]) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the widths of consecutive `segments`."""
    # Thinning bends the skeleton towards a side branch, so the points in junctions are omitted.
    is_kept = np.concatenate([segment.outside_junction for segment in segments])
    if np.count_nonzero(is_kept) < 2:
        is_kept[:] = True
    points = np.concatenate([segment.points for segment in segments])
    return points[is_kept], np.concatenate([segment.widths for segment in segments])[is_kept]
