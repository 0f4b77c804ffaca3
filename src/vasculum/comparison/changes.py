"""Combines matched vessels into a pair's changes, each with a 95% interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vasculum.comparison.matching import MatchedVessel

MIN_VESSEL_COUNT = 5
# Focus and exposure move all of a photograph's widths together, which the scatter between vessels
# cannot show. These are the standard deviations that this adds to a logarithmic change on RIDB.
_REFINED_REPEAT_ERRORS = {"artery_caliber": 0.042, "vein_caliber": 0.025, "avr": 0.032}
_MASK_REPEAT_ERRORS = {"artery_caliber": 0.055, "vein_caliber": 0.055, "avr": 0.025}
_MAX_DEVIATION = 2.2  # in median absolute deviations: 1.5 standard deviations of a normal one
_NORMAL_QUANTILE = 1.96


class LogChange(NamedTuple):
    """The natural logarithm of follow-up over baseline, and its standard error across vessels."""

    value: float
    standard_error: float


def estimate_change(vessels: Sequence[MatchedVessel]) -> LogChange | None:
    """Return the weighted mean change in width; None with fewer than `MIN_VESSEL_COUNT` vessels."""
    if len(vessels) < MIN_VESSEL_COUNT:
        return None
    # Wide vessels are measured more precisely. Weights from the baseline's width alone would
    # cause regression to the mean.
    weights = np.array([v.length * (v.baseline_width * v.follow_up_width) ** 1.5 for v in vessels])
    weights /= weights.sum()
    changes = np.array([vessel.log_change for vessel in vessels])
    # Winsorizing bounds the effect of a vessel that merges with its neighbor in one mask.
    limit = _MAX_DEVIATION * np.median(np.abs(changes - (median := np.median(changes))))
    changes = changes.clip(median - limit, median + limit)
    mean = weights @ changes
    return LogChange(float(mean), float(np.sqrt(weights**2 @ (changes - mean) ** 2)))


def summarize_changes(
    artery: LogChange | None, vein: LogChange | None, is_refined: bool
) -> dict[str, float]:
    """Return the cells of `changes.csv`, in percent; `is_refined` if photographs were fitted."""
    changes = {"artery_caliber": artery, "vein_caliber": vein}
    if artery and vein:
        error = np.hypot(artery.standard_error, vein.standard_error)
        changes["avr"] = LogChange(artery.value - vein.value, error)
    cells: dict[str, float] = {}
    repeat_errors = _REFINED_REPEAT_ERRORS if is_refined else _MASK_REPEAT_ERRORS
    for name, change in changes.items():
        if change:
            cells |= _format_interval(name, change, repeat_errors[name])
    return cells


def _format_interval(name: str, change: LogChange, repeat_error: float) -> dict[str, float]:
    margin = _NORMAL_QUANTILE * np.hypot(change.standard_error, repeat_error)
    return {
        f"{name}_change_{suffix}": round(100 * float(np.expm1(change.value + offset)), 2)
        for suffix, offset in (("percent", 0), ("low", -margin), ("high", margin))
    }
