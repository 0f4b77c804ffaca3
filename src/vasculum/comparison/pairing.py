"""Decides which photographs are compared: from the metadata, or from `--pairs`."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from vasculum.comparison.study_images import StudyImage
from vasculum.datasets.name_index import NameIndex
from vasculum.datasets.tables import is_empty_cell
from vasculum.errors import UsageError, format_count, format_errors
from vasculum.io.tabular import read_table

logger = logging.getLogger(__name__)

_MAX_ERROR_COUNT = 20
_NUMBERED_VISIT = re.compile(r"(\D*)(?<![-−])(\d+(?:\.\d+)?)(\D*)")  # a hyphen may be a sign
_PAIRS_ADVICE = "or give --pairs TABLE with the columns baseline and follow_up"


class Pair(NamedTuple):
    """Two photographs of one eye."""

    baseline: StudyImage
    follow_up: StudyImage


def read_pairs(path: Path, images: Sequence[StudyImage]) -> list[Pair]:
    """Return a pair for each row of the table at `path`, in order.

    Raises:
        UsageError: If it is unreadable or has no rows, or a cell does not name exactly one image.
    """
    index = NameIndex[StudyImage]()
    for image in images:
        name, source_path = image.record.image, image.record.path
        index.add_item(image, [name], [source_path.as_posix() if source_path else name])
    pairs, errors = [], []
    for line, cells in read_table(path, ["baseline", "followup"], {}):
        found = []
        for title, cell in zip(Pair._fields, (cells["baseline"], cells["followup"]), strict=True):
            matches, location = index.look_up(cell), f"line {line}: {title} {cell!r}"
            if len(matches) > 1:
                names = " and ".join(match.record.image for match in matches[:3])
                errors.append(f"{location} fits {names}; write it as one of those")
            elif not matches:
                errors.append(f"{location} is not an image of measurements.csv")
            else:
                found += matches
        if len(found) == 2:
            pairs.append(Pair(*found))
    if errors or not pairs:
        errors = errors[:_MAX_ERROR_COUNT] or ["it has no rows"]
        raise UsageError(format_errors(f"Invalid --pairs {path}:", errors))
    return pairs


def find_pairs(images: Sequence[StudyImage]) -> list[Pair]:
    """Pair each eye's first visit with each later one, sorted by participant, eye and visit.

    Of several photographs of an eye at one visit, that of the highest quality is taken.

    Raises:
        UsageError: If a column is missing, the visits have no evident order, or there is no pair.
    """
    for title in ("participant", "visit"):
        if not any(title in image.cells for image in images):
            raise UsageError(
                f"The directory's metadata has no column {title}. Run measure with --metadata and "
                f"the columns image, participant, eye and visit, {_PAIRS_ADVICE}."
            )
    eyes = defaultdict[tuple[str, str], list[StudyImage]](list)
    unassigned = []
    for image in images:
        participant, visit = image.cells.get("participant", ""), image.cells.get("visit", "")
        if image.laterality and not (is_empty_cell(participant) or is_empty_cell(visit)):
            eyes[participant, image.laterality].append(image)
        else:
            unassigned.append(image.record.image)

    pairs, single_count = [], 0
    for key in sorted(eyes, key=lambda key: (_split_numbers(key[0]), key)):
        ranks = rank_visits({image.cells["visit"] for image in eyes[key]})
        best = {ranks[image.cells["visit"]]: image for image in sorted(eyes[key], key=_rate_image)}
        baseline, *follow_ups = (best[rank] for rank in sorted(best))
        pairs += [Pair(baseline, follow_up) for follow_up in follow_ups]
        single_count += not follow_ups
    if unassigned:
        logger.warning(
            f"Left out {format_count(len(unassigned), 'photograph')} with no participant, eye or "
            f"visit, such as {unassigned[0]}."
        )
    if not pairs:
        raise UsageError(f"No eye has two visits. Check the metadata, {_PAIRS_ADVICE}.")
    if single_count:
        logger.info(f"{single_count} of {len(eyes)} eyes have only one visit.")
    return pairs


def rank_visits(visits: Collection[str]) -> dict[str, float]:
    """Return a number for each of one eye's `visits` that increases with time.

    Raises:
        UsageError: If that takes a guess, since a wrong one would reverse the sign of a change.
    """
    ranks = {visit: -1.0 for visit in visits if visit.casefold() == "baseline"}
    others = [visit for visit in visits if visit not in ranks]
    if (
        len(visits) == 1
        or not others
        or (len(others) == 1 and others[0].lower().startswith("follow"))
    ):
        return ranks | dict.fromkeys(others, 0)
    with suppress(ValueError):
        times = {visit: datetime.fromisoformat(visit).replace(tzinfo=None) for visit in others}
        return ranks | {
            visit: (time - datetime.min).total_seconds() for visit, time in times.items()
        }
    matches = [match for visit in others if (match := _NUMBERED_VISIT.fullmatch(visit))]
    # "1 month" and "6 months" share a unit, but "week 6" and "year 1" do not.
    units = {(match[1] + match[3]).casefold().replace(" ", "").rstrip("s") for match in matches}
    if len(matches) == len(others) and len(units) == 1:
        return ranks | {match[0]: float(match[2]) for match in matches}
    raise UsageError(
        f"The order of the visits {', '.join(map(repr, sorted(visits)))} is not evident. Write "
        f"them as numbers (1, 2 or V1, V2) or as dates like 2024-03-31, {_PAIRS_ADVICE}."
    )


def _rate_image(image: StudyImage) -> tuple[bool, bool, float]:
    return not image.is_excluded, image.fov_diameter > 0, image.quality


def _split_numbers(text: str) -> list[str]:
    """Return a sort key that puts P2 before P10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
