"""Measures of the tortuosity of smooth centerlines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vasculum.morphometry.polylines import SMOOTHING_SIGMA, Polylines, compute_length

MIN_CURVE_LENGTH = 2 * SMOOTHING_SIGMA  # a shorter curve's tortuosity is mostly pixel noise
_MIN_CURVATURE = 0.015  # radians per smoothing sigma; a slighter bend has no sign, and ends no turn
_MAX_TURN_WEIGHT = 0.03  # a length, as a fraction of `fov_diameter`
_MAX_ARC_CHORD = 3  # a longer curve is a loop, usually of two vessels whose tips touch


class Tortuosity(NamedTuple):
    """A curve's length in pixels, and its measures; NaN where one is undefined.

    Attributes:
        arc_chord: Length over the distance between the ends.
        hart: Hart's tau 4, the mean absolute curvature, in 1 / pixels.
        grisan: (n - 1) / n / length * the sum over its n turns of (arc / chord - 1), in 1 / pixels.
    """

    length: float
    arc_chord: float = np.nan
    hart: float = np.nan
    grisan: float = np.nan


def compute_tortuosities(curves: Sequence[np.ndarray], fov_diameter: float) -> list[Tortuosity]:
    """Measure `curves` of smooth, evenly spaced complex points. One of under 3 has the length 0.

    References:
        Hart et al. (1999), Int J Med Inform 53:239-252.
        Grisan et al. (2008), IEEE Trans Med Imaging 27(3):310-319.
    """
    lines = Polylines.from_lines([curve for curve in curves if len(curve) > 2])
    chords = np.abs(lines.points[lines.last_indices] - lines.points[lines.first_indices])
    lengths, turns = lines.lengths, _split_into_turns(lines, fov_diameter)
    with np.errstate(divide="ignore", invalid="ignore"):
        arc_chord = np.where(
            lengths < _MAX_ARC_CHORD * chords, np.maximum(lengths / chords, 1), np.nan
        )
        hart, grisan = turns.total_curvatures / lengths, turns.sum_excess() / lengths
    rows = iter(np.column_stack([lengths, arc_chord, hart, grisan]).tolist())
    return [Tortuosity(*next(rows)) if len(curve) > 2 else Tortuosity(0) for curve in curves]


def compute_mean_tortuosity(curves: Sequence[np.ndarray], fov_diameter: float) -> Tortuosity:
    """Return the total length of `curves`, and their mean tortuosity; short ones are omitted.

    Hart's and Grisan's measures are weighted by length. Arc over chord is the harmonic mean over
    the turns between inflections, because over a whole curve it depends on where the curve ends.
    A turn's weight is its length up to a limit, so that the long sweep of an arcade counts once.
    """
    min_length = MIN_CURVE_LENGTH * fov_diameter
    lines = Polylines.from_lines([curve for curve in curves if compute_length(curve) >= min_length])
    if not (length := float(lines.lengths.sum())):
        return Tortuosity(0)
    turns = _split_into_turns(lines, fov_diameter)
    weights = np.minimum(turns.arcs, _MAX_TURN_WEIGHT * fov_diameter)
    arc_chord = 1 / np.average(1 / turns.arc_chords, weights=weights)
    hart, grisan = turns.total_curvatures.sum() / length, turns.sum_excess().sum() / length
    return Tortuosity(length, float(arc_chord), float(hart), float(grisan))


class _Turns(NamedTuple):
    """The T pieces of constant curvature sign on L lines, and each line's absolute turning."""

    line_indices: np.ndarray
    arcs: np.ndarray
    arc_chords: np.ndarray
    total_curvatures: np.ndarray

    def sum_excess(self) -> np.ndarray:
        """Return for each line (n - 1) / n times the sum over its n turns of (arc / chord - 1)."""
        counts, excess = (
            np.bincount(self.line_indices),
            (self.arc_chords - 1).clip(0, _MAX_ARC_CHORD),
        )
        return (counts - 1) / counts * np.bincount(self.line_indices, excess)


def _split_into_turns(lines: Polylines, fov_diameter: float) -> _Turns:
    line_indices, sigma = lines.line_indices, SMOOTHING_SIGMA * fov_diameter
    steps, turning = np.diff(lines.points), np.zeros(len(lines.points))
    turning[1:-1] = np.angle(steps[1:] * steps[:-1].conj())  # the angle at each inner point
    turning[lines.first_indices] = turning[lines.last_indices] = 0
    min_angles = _MIN_CURVATURE * lines.lengths / (lines.counts - 1) / sigma
    bends = np.flatnonzero(np.abs(turning) > min_angles[line_indices])
    before, after = bends[:-1], bends[1:]
    is_inflection = (turning[before] * turning[after] < 0) & (
        line_indices[before] == line_indices[after]
    )
    inflections = (before + after)[is_inflection] // 2
    starts = np.sort(np.concatenate([lines.first_indices, inflections]))
    ends = np.sort(np.concatenate([inflections, lines.last_indices]))
    chords = np.maximum(np.abs(lines.points[ends] - lines.points[starts]), 1e-9)
    arcs = lines.arc_lengths[ends] - lines.arc_lengths[starts]
    total_curvatures = np.add.reduceat(np.abs(turning), lines.first_indices)
    return _Turns(line_indices[starts], arcs, np.maximum(arcs / chords, 1), total_curvatures)
