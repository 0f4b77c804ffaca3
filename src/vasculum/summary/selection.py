"""Reduces the remaining photographs to one row for each eye, and one for each participant."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vasculum.summary.exclusions import FlowStep
from vasculum.summary.records import ImageRecord

logger = logging.getLogger(__name__)

# Each rule's wording in the Methods.
PHOTOGRAPH_RULES = {
    "best": "the photograph with the highest quality score",
    "mean": "the mean over its photographs",
}
EYE_RULES = {
    "right": "the right eye, or the left if the right was unavailable",
    "left": "the left eye, or the right if the left was unavailable",
    "best": "the eye with the higher quality score",
    "mean": "the mean of both eyes, or the only available eye",
}
SELECTION_STEPS = (
    FlowStep("other_photograph", "not the eye's best photograph"),
    FlowStep("other_eye", "of the participant's other eye"),
)


class Observation(NamedTuple):
    """One row of `eyes.csv` or `participants.csv`. `eye` is `left`, `right` or `both`."""

    participant: str
    visit: str
    eye: str
    records: Sequence[ImageRecord]
    quality: float | None
    values: tuple[float | None, ...]


def select_photographs(records: Iterable[ImageRecord], rule: str) -> list[Observation]:
    """Return each eye at each visit, sorted, and set the `exclusion` of the unused `records`."""
    groups = defaultdict(list)
    for record in records:
        if not record.exclusion:
            observation = Observation(
                record.participant,
                record.visit,
                record.eye,
                [record],
                record.quality,
                record.values,
            )
            groups[observation[:3]].append(observation)
    eyes = []
    for _, group in sorted(groups.items()):
        if rule == "best":
            best = max(group, key=lambda each: each.quality or 0)  # the first among equals
            _mark_unused((each for each in group if each is not best), "other_photograph")
            eyes.append(best)
        else:
            eyes.append(_average_observations(group))
    if {"disc", "macula"} <= {record.centering for eye in eyes for record in eye.records}:
        logger.warning(
            "The eyes mix disc-centered and macula-centered photographs, whose density, width and "
            "tortuosity are not comparable. Choose one with --centering, or adjust for the column "
            "centring."
        )
    return eyes


def select_eyes(eyes: Iterable[Observation], rule: str) -> list[Observation]:
    """Return each participant at each visit, and set the `exclusion` of the unused records.

    Unless `rule` is `mean`, a participant has the same eye at every visit, so that a change over
    time is never a difference between two eyes. An eye with more visits takes precedence.
    """
    groups = defaultdict(list)
    for eye in eyes:
        groups[(eye.participant, eye.visit) if rule == "mean" else eye.participant].append(eye)
    if rule == "mean":
        return [_average_observations(group) for group in groups.values()]

    def rank_eye(visits: list[Observation]) -> tuple[int, float]:
        if rule == "best":
            return len(visits), sum(each.quality or 0 for each in visits)
        return len(visits), any(each.eye == rule for each in visits)

    participants = []
    for group in groups.values():
        sides = ([each for each in group if each.eye == side] for side in ("right", "left"))
        selected, other = sorted(sides, key=rank_eye, reverse=True)  # the right eye among equals
        participants += selected
        _mark_unused(other, "other_eye")
    return participants


def _mark_unused(observations: Iterable[Observation], code: str) -> None:
    for observation in observations:
        for record in observation.records:
            record.exclusion = code


def _average_observations(group: Sequence[Observation]) -> Observation:
    first = group[0]
    if len(group) == 1:
        return first
    return first._replace(
        eye=first.eye if all(each.eye == first.eye for each in group) else "both",
        records=[record for each in group for record in each.records],
        quality=_compute_mean(each.quality for each in group),
        values=tuple(map(_compute_mean, zip(*(each.values for each in group), strict=True))),
    )


def _compute_mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return float(f"{math.fsum(present) / len(present):.6g}") if present else None
