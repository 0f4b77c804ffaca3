"""Knudtson's formula for the central retinal equivalents, and their standard error."""

from collections.abc import Sequence
from math import hypot

import numpy as np

from vasculum.morphometry.trunks import Trunk

BRANCHING_COEFFICIENTS = {"artery": 0.88, "vein": 0.95}
_MAX_VESSEL_COUNT = 6
_CORRELATION_LENGTH = 12  # in centerline points; the widths within it count as one observation
# The relative error that a photograph's vessels share, mostly from its focus, at a quality of 1 and
# of 0. Calibrated on repeat photographs: `scripts/check_measurements.py repeats`.
_SHARED_ERRORS = 0.02, 0.11


def compute_equivalent(widths: Sequence[float], branching_coefficient: float) -> float:
    """Combine the six largest `widths`, widest with narrowest, until one is left; NaN for none.

    References:
        Knudtson et al. (2003), Curr Eye Res 27(3):143-149.
    """
    remaining = sorted(widths)[-_MAX_VESSEL_COUNT:]
    while len(remaining) > 1:
        pair_count = len(remaining) // 2
        trunks = [
            branching_coefficient * hypot(remaining[index], remaining[-1 - index])
            for index in range(pair_count)
        ]
        remaining = sorted([*trunks, *remaining[pair_count : len(remaining) - pair_count]])
    return remaining[0] if remaining else np.nan


def compute_standard_error(
    trunks: Sequence[Trunk], branching_coefficient: float, quality: float
) -> float:
    """Return the expected deviation of an equivalent between photographs of one eye, in pixels.

    It combines each width's sampling error, propagated through the formula, with a shared error.
    """
    widths = np.array([trunk.width for trunk in trunks])
    errors = [
        trunk.widths.std() / np.sqrt(max(1, len(trunk.widths) / _CORRELATION_LENGTH))
        for trunk in trunks
    ]
    equivalent = compute_equivalent(widths.tolist(), branching_coefficient)
    changes = [
        compute_equivalent(perturbed, branching_coefficient) - equivalent
        for perturbed in (widths + np.diag(errors)).tolist()
    ]
    return hypot(*changes, equivalent * np.interp(1 - quality, (0, 1), _SHARED_ERRORS))
