"""Leaves a clicked vessel out of the equivalents, or includes it again."""

from collections.abc import Sequence

import numpy as np

from vasculum.batch.reviews import Point
from vasculum.reporting.view_data import Stretch
from vasculum.reviewing.changes import RefusalError, VesselChange

_SAMPLES_PER_EDGE = 16
_LABEL_TOLERANCE_FACTOR = 2.5  # the label of an omitted vessel is wider than a click's tolerance


def toggle_omission(
    omitted_points: tuple[Point, ...], stretches: Sequence[Stretch], change: VesselChange
) -> tuple[Point, ...]:
    """Return `omitted_points` without the clicked one, or with a point on the clicked stretch.

    Raises:
        RefusalError: If neither is within the change's tolerance.
    """
    click = complex(*change.point)
    candidates = [
        (abs(complex(*point) - click) / _LABEL_TOLERANCE_FACTOR, point) for point in omitted_points
    ]
    for stretch in stretches:
        vertices = np.array([complex(*point) for point in stretch.points])
        samples = np.linspace(vertices[:-1], vertices[1:], _SAMPLES_PER_EDGE).ravel()
        # Only a vertex is exactly on the centerline, and so tells two close vessels apart.
        x, y = stretch.points[np.abs(vertices - click).argmin()]
        candidates.append((np.abs(samples - click).min(), (x, y)))
    distance, point = min(candidates, default=(np.inf, change.point))
    if distance > change.tolerance:
        raise RefusalError("Click a numbered vessel on its white line, or a label 'left out'.")
    if point in omitted_points:
        return tuple(each for each in omitted_points if each != point)
    return (*omitted_points, point)
