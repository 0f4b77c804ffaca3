"""Turns skeleton paths into smooth centerlines, centered between the mask's edges."""

from dataclasses import dataclass

import numpy as np

from vasculum.morphometry.mask_edges import measure_mask_chords
from vasculum.morphometry.polylines import (
    SMOOTHING_SIGMA,
    Polylines,
    Positions,
    enumerate_groups,
    normalize_vectors,
    resample_and_smooth,
)
from vasculum.morphometry.skeleton_paths import SkeletonPath, count_degrees

NO_SECTION = -1
_JUNCTION_EXTENT = 1.5  # in radii of the junction; within it, a chord spans two vessels
_MAX_SQUARE_TAPER = 0.04  # in widths; a round tip extends about 0.1 beyond a square one of its area
_TIP_OFFSETS = np.linspace(0, 1, 65)  # the samples ahead of a free end
_TIP_STRIDE = 6  # of those samples, between the points that are appended
_TIP_WIDTH_POINTS, _TIP_DIRECTION_POINTS = 8, 5


@dataclass(frozen=True, eq=False)
class Centerlines:
    """One line for each skeleton path, with N points in total.

    Attributes:
        lines: The points.
        outside_junction: (N,) booleans that are false within a junction.
        section_indices: (N,) index of each point's cross-section; `NO_SECTION` in a vessel's tip.
    """

    lines: Polylines
    outside_junction: np.ndarray
    section_indices: np.ndarray

    def gather_section_values(self, values: np.ndarray) -> np.ndarray:
        """Return for each point its cross-section's entry in the (S,) `values`, or NaN."""
        return np.where(self.section_indices == NO_SECTION, np.nan, values[self.section_indices])

    def reverse_order(self) -> Centerlines:
        """Return the lines in reverse order, each from its end to its start."""
        lines = Polylines(self.lines.points[::-1], self.lines.counts[::-1])
        return Centerlines(lines, self.outside_junction[::-1], self.section_indices[::-1])


def fit_centerlines(
    paths: list[SkeletonPath], mask: np.ndarray, fov_diameter: float
) -> tuple[Centerlines, np.ndarray]:
    """Return the centerlines of the `paths` of an (H, W) uint8 `mask`, and each section's width.

    A width is the mask's chord in pixels; NaN in a junction, and without two edges.
    """
    node_degrees = count_degrees(paths)
    degrees = np.array([[node_degrees[path.start], node_degrees[path.end]] for path in paths], int)
    degrees = degrees.reshape(-1, 2).T
    lines, radii, outside_junction = _resample_paths(paths, degrees, fov_diameter)
    tangents = lines.compute_tangents()
    search_radii = 2 * radii + 2 + SMOOTHING_SIGMA * fov_diameter / 5
    widths, offsets = measure_mask_chords(mask, lines.points, tangents, search_radii)
    widths[~outside_junction] = np.nan
    centers = lines.points + 1j * tangents * np.where(np.isnan(widths), 0, offsets)

    section_indices = np.arange(len(centers))
    centerlines = Centerlines(Polylines(centers, lines.counts), outside_junction, section_indices)
    for is_free in (degrees[1] == 1, degrees[0, ::-1] == 1):
        centerlines = _extend_free_ends(centerlines, is_free, widths, mask).reverse_order()
    lines, nearest = resample_and_smooth(centerlines.lines, fov_diameter)
    centerlines = Centerlines(
        lines, centerlines.outside_junction[nearest], centerlines.section_indices[nearest]
    )
    return centerlines, widths


def _resample_paths(
    paths: list[SkeletonPath], degrees: np.ndarray, fov_diameter: float
) -> tuple[Polylines, np.ndarray, np.ndarray]:
    """Return lightly smoothed paths, the radius at each point, and which are outside junctions."""
    lines = Polylines.from_lines([path.points for path in paths])
    radii = np.concatenate([np.empty(0, np.float32), *(path.radii for path in paths)])
    arc_lengths, counts = lines.space_samples(fov_diameter)
    # Thinning bends a free end towards a corner of the vessel's tip, so that part is trimmed.
    trim = np.minimum(2 * np.maximum.reduceat(radii, lines.first_indices), lines.lengths / 4)
    start_trim, end_trim = np.where(degrees == 1, trim, 0)
    scale = 1 - (start_trim + end_trim) / lines.lengths
    arc_lengths = start_trim.repeat(counts) + arc_lengths * scale.repeat(counts)

    junction_extents = _JUNCTION_EXTENT * radii[[lines.first_indices, lines.last_indices]] + 1
    start_extent, end_extent = np.where(degrees > 2, junction_extents, 0)
    outside_junction = (arc_lengths >= start_extent.repeat(counts)) & (
        arc_lengths <= (lines.lengths - end_extent + 1e-6).repeat(counts)
    )
    positions = lines.locate_samples(arc_lengths, counts)
    resampled = Polylines(positions.interpolate_values(lines.points), counts)
    resampled_radii = positions.interpolate_values(radii.astype(float))
    return resampled.smooth_points(samples_per_sigma=2), resampled_radii, outside_junction


def _extend_free_ends(
    centerlines: Centerlines, is_free: np.ndarray, section_widths: np.ndarray, mask: np.ndarray
) -> Centerlines:
    """Append points to the lines whose end `is_free`, up to the vessel's tip."""
    lines = centerlines.lines
    end_widths = _compute_end_widths(lines, centerlines.gather_section_values(section_widths))
    is_extended = is_free & (end_widths > 0)
    firsts, lasts = lines.first_indices[is_extended], lines.last_indices[is_extended]
    ends = lines.points[lasts]
    preceding = lines.points[np.maximum(lasts - _TIP_DIRECTION_POINTS + 1, firsts)]
    axes, tips = _find_tips(
        mask, ends, normalize_vectors(ends - preceding), end_widths[is_extended]
    )

    counts = np.ceil(tips / _TIP_STRIDE).clip(0).astype(int)
    samples = tips.repeat(counts) - _TIP_STRIDE * (
        counts.repeat(counts) - 1 - enumerate_groups(counts)
    )
    columns = np.minimum(samples.astype(int), axes.shape[1] - 2)
    rows = np.arange(len(axes)).repeat(counts)
    positions = Positions(rows * axes.shape[1] + columns, np.minimum(samples - columns, 1))
    insertions, line_counts = (lasts + 1).repeat(counts), lines.counts.copy()
    line_counts[is_extended] += counts
    points = np.insert(lines.points, insertions, positions.interpolate_values(axes.ravel()))
    return Centerlines(
        Polylines(points, line_counts),
        np.insert(centerlines.outside_junction, insertions, True),
        np.insert(centerlines.section_indices, insertions, NO_SECTION),
    )


def _compute_end_widths(lines: Polylines, widths: np.ndarray) -> np.ndarray:
    """Return the median of the valid `widths` among each line's last points, or NaN."""
    indices = lines.last_indices[:, None] - np.arange(_TIP_WIDTH_POINTS)
    values = np.where(indices >= lines.first_indices[:, None], widths[indices.clip(0)], np.nan)
    values.sort(axis=1)  # NaN sorts last
    rows, counts = np.arange(len(values)), np.isfinite(values).sum(axis=1)
    medians: np.ndarray = (values[rows, (counts - 1) // 2] + values[rows, counts // 2]) / 2
    return medians


def _find_tips(
    mask: np.ndarray, ends: np.ndarray, directions: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (F, 65) points on the vessels' axes beyond `ends`, and each tip's fractional index.

    A tip is the center of a round end, or the edge of a square one.
    """
    sample_count, search_lengths = len(_TIP_OFFSETS), 2 * widths + 4
    axes = ends[:, None] + (directions * search_lengths)[:, None] * _TIP_OFFSETS
    chords, offsets = (
        np.nan_to_num(values).reshape(-1, sample_count)
        for values in measure_mask_chords(
            mask, axes.ravel(), directions.repeat(sample_count), (widths + 2).repeat(sample_count)
        )
    )
    is_vessel = np.cumprod(chords > 0.25 * widths[:, None], axis=1)
    areas = (np.minimum(chords, widths[:, None]) * is_vessel).sum(axis=1)
    spacing = search_lengths / (sample_count - 1)
    square_extent = (areas / widths - 0.5) * spacing
    taper = (is_vessel.sum(axis=1) - 0.5) * spacing - square_extent
    extent = square_extent - np.where(taper > _MAX_SQUARE_TAPER * widths, np.pi / 8 * widths, 0)
    return axes + 1j * directions[:, None] * offsets, extent / spacing
