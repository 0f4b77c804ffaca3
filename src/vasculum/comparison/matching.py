"""Matches the vessels of a registered pair, point by point."""

from typing import NamedTuple

import numpy as np

from vasculum.comparison.registration import Registration
from vasculum.comparison.vessel_points import PointIndex, VesselPoints

# Lengths are fractions of the field of view's diameter.
_MAX_MATCH_DISTANCE = 0.003
_RIGHT_ANGLE_COST = 0.006
_MIN_MATCHED_LENGTH = 0.02


class MatchedVessel(NamedTuple):
    """The stretch of one baseline segment that the follow-up also shows.

    Attributes:
        baseline: Its points in the baseline.
        follow_up: The point of the follow-up that each of them is matched with.
        length: In the baseline's pixels, like the widths.
        baseline_width: The mask's mean along the stretch.
        follow_up_width: The mean at the same points, corrected for the local magnification.
        log_change: The natural logarithm of its width at follow-up over that at baseline.
    """

    baseline: VesselPoints
    follow_up: VesselPoints
    length: float
    baseline_width: float
    follow_up_width: float
    log_change: float


def match_vessels(
    baseline: VesselPoints, follow_up: VesselPoints, registration: Registration
) -> list[MatchedVessel]:
    """Return the matched vessels of one class, with the largest area first.

    A point is matched if the follow-up has a parallel centerline there, and both have a width. So
    junctions, tips and whatever only one photograph shows are left out of both.

    Args:
        baseline: The centerlines of the arteries, or of the veins.
        follow_up: Those of the same class.
        registration: Of the two photographs.
    """
    baseline, transform = baseline[baseline.widths > 0], registration.transform
    if not (len(baseline) and len(follow_up)):
        return []
    mapped, diameter = transform.map_points(baseline), transform.unit * registration.magnification
    distances, nearest = PointIndex(follow_up, _RIGHT_ANGLE_COST * diameter).find_nearest(mapped)
    widths = follow_up.widths[nearest] * baseline.widths / mapped.widths
    (matched,) = np.nonzero((distances < _MAX_MATCH_DISTANCE * diameter) & (widths > 0))
    boundaries = np.flatnonzero(np.diff(baseline.segment_indices[matched])) + 1
    vessels = [
        MatchedVessel(
            baseline[indices],
            follow_up[nearest[indices]],
            float(baseline.lengths[indices].sum()),
            float(baseline.widths[indices].mean()),
            float(widths[indices].mean()),
            float(np.log(widths[indices].mean() / baseline.widths[indices].mean())),
        )
        for indices in np.split(matched, boundaries)
        if baseline.lengths[indices].sum() >= _MIN_MATCHED_LENGTH * transform.unit
    ]
    return sorted(vessels, key=lambda vessel: -vessel.length * vessel.baseline_width)
