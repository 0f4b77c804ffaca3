"""Selects the vessels that cross an annulus around the disc, and the stretch to measure on each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vasculum.morphometry.vessels import Vessel
from vasculum.morphometry.zones import sample_mask

# Lengths, in disc radii.
_MIN_TRUNK_LENGTH = 0.5  # or a third of a narrow annulus; after a shorter one, daughters count
_MIN_MEASURED_LENGTH = 0.15
_INWARD_MARGIN = 0.3  # a stretch too short to measure is extended by this towards the disc
_MAX_GAP_LENGTH = 0.5
_MIN_DAUGHTER_RATIO = 0.7  # by Murray's law, a narrower branch narrows its parent by under 13%
_TRIMMED_FRACTION = 0.2  # of the widths, at each extreme


class Trunk(NamedTuple):
    """The stretch of one vessel on which it is measured.

    Attributes:
        points: (N,) complex, directed away from the disc.
        widths: (M,) valid widths on it, in pixels.
        width: Their trimmed mean.
    """

    points: np.ndarray
    widths: np.ndarray
    width: float


@dataclass(frozen=True, eq=False)
class _Course:
    """A part of a vessel, directed away from the disc. `radii` never decrease."""

    points: np.ndarray
    widths: np.ndarray
    radii: np.ndarray
    is_branch: bool

    @cached_property
    def width(self) -> float:
        return _compute_trimmed_mean(self.widths[self.widths > 0])


def find_trunks(
    vessels: list[Vessel],
    center: complex,
    disc_radius: float,
    radii: tuple[float, float],
    fov_mask: np.ndarray,
) -> list[Trunk]:
    """Return a trunk for each vessel that crosses an annulus, widest first.

    A vessel that bifurcates in the annulus is measured before the bifurcation, or else on both
    daughters, never on both sides of it. Narrow side branches do not end a trunk.

    Args:
        vessels: Of one class.
        center: The disc's center.
        disc_radius: In pixels.
        radii: The annulus's inner and outer radius, in disc radii.
        fov_mask: (H, W) booleans. A vessel that ends early counts only if it leaves the field.
    """
    inner, outer = radii
    courses = [
        course
        for vessel in vessels
        for course in _clip_vessel(vessel, center, disc_radius, inner - _INWARD_MARGIN, outer)
        if course.width > 0
    ]
    min_length = min(_MIN_TRUNK_LENGTH, (outer - inner) / 3)
    reference = inner + min_length
    bifurcation_radii = _locate_bifurcations(courses)
    trunks, dead_ends = [], list[complex]()
    for course in sorted(courses, key=lambda course: course.radii[0]):
        if course.radii[0] > reference:
            # A vessel may emerge from beneath another one, unless it continues a counted one.
            gaps = np.abs(course.points[0] - np.array(dead_ends)) / disc_radius
            is_short = course.radii[-1] - course.radii[0] < (outer - inner) / 3
            if course.is_branch or is_short or (gaps < _MAX_GAP_LENGTH).any():
                continue
            if course.radii[0] > (inner + outer) / 2:
                continue
        elif course.radii[-1] < reference - _MIN_MEASURED_LENGTH:
            ahead = center + (course.points[-1] - center) * (1 + _MAX_GAP_LENGTH / course.radii[-1])
            if sample_mask(fov_mask, np.array([ahead]))[0]:
                continue
        forks = bifurcation_radii[course]
        start = max((radius for radius in forks if radius <= reference), default=0)
        stop = min((radius for radius in forks if radius > reference), default=outer)
        spacing = abs(course.points[1] - course.points[0]) / disc_radius
        is_valid = course.widths > 0
        is_selected = (course.radii >= start) & (course.radii <= stop)
        in_annulus = is_selected & (course.radii >= inner)
        if np.count_nonzero(in_annulus & is_valid) * spacing >= min_length:
            is_selected = in_annulus
        widths = course.widths[is_selected & is_valid]
        if len(widths) * spacing >= _MIN_MEASURED_LENGTH and course.radii[-1] >= inner:
            trunks.append(Trunk(course.points[is_selected], widths, _compute_trimmed_mean(widths)))
            dead_ends.append(course.points[-1])
    return sorted(trunks, key=lambda trunk: -trunk.width)


def _clip_vessel(
    vessel: Vessel, center: complex, disc_radius: float, inner: float, outer: float
) -> list[_Course]:
    """Return the parts of `vessel` outside the radius `inner`, each up to the radius `outer`."""
    radii = np.abs(vessel.points - center) / disc_radius
    if radii.min() >= outer:
        return []
    courses, padded = [], np.concatenate([[False], radii >= inner, [False]])
    for start, stop in np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist():
        # Two daughters that were linked to each other are nearest to the disc where they meet.
        nearest = start + int(radii[start:stop].argmin())
        extents = radii[[start, stop - 1]] - radii[nearest]
        is_split = extents.min() > _MIN_TRUNK_LENGTH
        halves = [
            (np.arange(nearest, start - 1, -1), vessel.is_branch[1] and stop == len(radii)),
            (np.arange(nearest, stop), vessel.is_branch[0] and start == 0),
        ]
        for indices, is_branch in halves if is_split else [halves[extents.argmax()]]:
            max_radii = np.maximum.accumulate(radii[indices])
            if len(kept := indices[max_radii <= outer]) > 1:
                arrays = vessel.points[kept], vessel.widths[kept], max_radii[: len(kept)]
                courses.append(_Course(*arrays, is_branch or is_split))
    return courses


def _locate_bifurcations(courses: list[_Course]) -> dict[_Course, list[float]]:
    """Return for each course the radii at which a branch of comparable width leaves it."""
    radii: dict[_Course, list[float]] = {course: [] for course in courses}
    points = np.concatenate([np.empty(0), *(course.points for course in courses)])
    owners = np.arange(len(courses)).repeat([len(course.points) for course in courses])
    for index, branch in enumerate(courses):
        if branch.is_branch:
            distances = np.where(owners == index, np.inf, np.abs(points - branch.points[0]))
            parent = courses[owners[distances.argmin()]]
            is_adjacent = distances.min() < 2 * parent.width
            if is_adjacent and branch.width > _MIN_DAUGHTER_RATIO * parent.width:
                radii[parent].append(branch.radii[0])
    return radii


def _compute_trimmed_mean(widths: np.ndarray) -> float:
    """Return the mean of the central `widths`, or NaN. A median would be quantized by pixels."""
    trim = int(_TRIMMED_FRACTION * len(widths))
    return float(np.sort(widths)[trim : len(widths) - trim].mean()) if len(widths) else np.nan
