"""Resamples and smooths many polylines at once.

An image has hundreds of short segments, so NumPy's overhead for each call would dominate a loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

SMOOTHING_SIGMA = 0.009  # of the Gaussian weights, as a fraction of `fov_diameter`
_SAMPLES_PER_SIGMA = 6


class Positions(NamedTuple):
    """Positions on polylines: the index of a point, and the fraction of the step to the next."""

    indices: np.ndarray
    fractions: np.ndarray

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, which are given for each point, linearly interpolated."""
        lower = values[self.indices]
        interpolated: np.ndarray = lower + self.fractions * (values[self.indices + 1] - lower)
        return interpolated


@dataclass(frozen=True, eq=False)
class Polylines:
    """L polylines, stored consecutively in one array.

    Attributes:
        points: (N,) complex.
        counts: (L,) number of points of each line, at least 2.
    """

    points: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_lines(cls, lines: Sequence[np.ndarray]) -> Polylines:
        """Concatenate `lines`, each of which is an array of complex points."""
        points = np.concatenate([np.empty(0, complex), *lines])
        return cls(points, np.array([len(line) for line in lines], int))

    @cached_property
    def last_indices(self) -> np.ndarray:
        """(L,) index of each line's last point."""
        return self.counts.cumsum() - 1

    @cached_property
    def first_indices(self) -> np.ndarray:
        """(L,) index of each line's first point."""
        return self.counts.cumsum() - self.counts

    @cached_property
    def line_indices(self) -> np.ndarray:
        """(N,) index of each point's line."""
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    def arc_lengths(self) -> np.ndarray:
        """(N,) distance of each point along its line."""
        distances = np.abs(np.diff(self.points, prepend=0))
        distances[self.first_indices] = 0
        # Line by line, so that no line's rounding depends on the others.
        for steps in self.split_values(distances):
            np.add.accumulate(steps, out=steps)
        return distances

    @property
    def lengths(self) -> np.ndarray:
        """(L,) arc length of each line."""
        return self.arc_lengths.take(self.last_indices)

    def split_values(self, values: np.ndarray) -> list[np.ndarray]:
        """Return a view of the (N,) `values` for each line."""
        bounds = zip(self.first_indices.tolist(), self.last_indices.tolist(), strict=True)
        return [values[first : last + 1] for first, last in bounds]

    def compute_tangents(self) -> np.ndarray:
        """Return (N,) unit tangents, from central differences."""
        indices = np.arange(len(self.points))
        following = np.minimum(indices + 1, self.last_indices.repeat(self.counts))
        preceding = np.maximum(indices - 1, self.first_indices.repeat(self.counts))
        return normalize_vectors(self.points[following] - self.points[preceding])

    def space_samples(self, fov_diameter: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the arc lengths of evenly spaced samples, and their number on each line."""
        sigma = SMOOTHING_SIGMA * fov_diameter
        counts = np.maximum(3, np.rint(self.lengths * _SAMPLES_PER_SIGMA / sigma).astype(int) + 1)
        return enumerate_groups(counts) * (self.lengths / (counts - 1)).repeat(counts), counts

    def locate_samples(self, arc_lengths: np.ndarray, counts: np.ndarray) -> Positions:
        """Return the positions of samples at `arc_lengths`, of which each line has `counts`."""
        # The offsets make the arc lengths increase across lines, so that one search finds them all.
        offsets = (self.lengths + 1).cumsum() - self.lengths
        keys = self.arc_lengths + offsets.repeat(self.counts)
        indices = keys.searchsorted(arc_lengths + offsets.repeat(counts), side="right") - 1
        indices = np.minimum(indices, self.last_indices.repeat(counts) - 1)
        lower, upper = self.arc_lengths[indices], self.arc_lengths[indices + 1]
        fractions = (arc_lengths - lower) / np.maximum(upper - lower, 1e-12)
        return Positions(indices, fractions.clip(0, 1))

    def smooth_points(self, samples_per_sigma: int = _SAMPLES_PER_SIGMA) -> Polylines:
        """Smooth lines of 3 or more evenly spaced points by a parabola fitted around each point.

        Unlike a weighted mean, this neither shrinks a bend nor straightens the ends.
        """
        kernels, coefficients = _compute_parabola_filters(samples_per_sigma)
        radius, origins = kernels.shape[1] // 2, self.points[self.first_indices].repeat(self.counts)
        # Zeros between the lines keep each line out of the others' sums.
        indices = np.arange(len(self.points)) + radius * (self.line_indices + 1)
        padded = np.zeros(len(self.points) + radius * (len(self.counts) + 3), complex)
        padded[indices] = self.points - origins
        sums = np.array([np.convolve(padded, kernel, "same")[indices] for kernel in kernels])
        before = enumerate_groups(self.counts)
        after = self.counts.repeat(self.counts) - 1 - before
        weights = coefficients[:, np.minimum(before, radius), np.minimum(after, radius)]
        return Polylines(origins + (weights * sums).sum(axis=0), self.counts)


def resample_and_smooth(lines: Polylines, fov_diameter: float) -> tuple[Polylines, np.ndarray]:
    """Return `lines` evenly sampled and smoothed, and the nearest old point to each new one."""
    arc_lengths, counts = lines.space_samples(fov_diameter)
    positions = lines.locate_samples(arc_lengths, counts)
    resampled = Polylines(positions.interpolate_values(lines.points), counts)
    return resampled.smooth_points(), positions.indices + (positions.fractions > 0.5)


def compute_length(points: np.ndarray) -> float:
    """Return the arc length of one line of complex `points`."""
    return float(np.add.reduce(np.abs(points[1:] - points[:-1])))


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return complex `vectors` at unit length; a zero vector becomes 1."""
    return np.exp(1j * np.angle(vectors))


def enumerate_groups(counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `arange(count)` for each of `counts`."""
    ranks: np.ndarray = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return ranks


@cache
def _compute_parabola_filters(samples_per_sigma: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernels of a weighted parabola fit's three sums, and the sums' coefficients.

    The coefficients are indexed by the sum, then by the number of points before and after.
    """
    radius = 4 * samples_per_sigma
    steps, extents = np.arange(-radius, radius + 1), np.arange(radius + 1)
    offsets = steps / samples_per_sigma
    kernels = np.exp(-(offsets**2) / 2) * offsets ** np.arange(5)[:, None]
    # A convolution reverses its kernel, so positive offsets are the preceding points.
    is_present = (steps <= extents[:, None, None]) & (-steps <= extents[:, None])
    matrices = (is_present @ kernels.T)[..., [[0, 1, 2], [1, 2, 3], [2, 3, 4]]]
    matrices[is_present.sum(axis=2) < 3] = np.eye(3)  # singular, and never used
    return kernels[:3], np.moveaxis(np.linalg.inv(matrices)[..., 0, :], -1, 0)
