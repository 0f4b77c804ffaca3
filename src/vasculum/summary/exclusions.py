"""Decides which photographs a study excludes, and in which order."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from vasculum.batch.records import InputRecord
from vasculum.datasets.name_index import NameIndex
from vasculum.errors import UsageError, format_errors
from vasculum.io.tabular import IMAGE_SYNONYMS, read_table
from vasculum.reasons import FLAG_CODES
from vasculum.summary.records import ImageRecord, Study, SummarySettings

logger = logging.getLogger(__name__)

_MAX_ERROR_COUNT = 20
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n", ""), False),
}


class FlowStep(NamedTuple):
    """A step of the flow. `description` completes "photographs that were ..."."""

    code: str
    description: str


def read_exclusion_tables(paths: Sequence[Path], inputs: Iterable[InputRecord]) -> set[str]:
    """Return the images that the tables at `paths` exclude. Without `exclude`, every row does.

    Raises:
        UsageError: If a table is unreadable, or a row does not name exactly one of `inputs`.
    """
    excluded, index = set[str](), NameIndex[str]()
    if not paths:
        return excluded
    paths_by_image = {each.image: each.path for each in inputs}
    synonyms = {"image": IMAGE_SYNONYMS, "exclude": "excluded"}
    tables = {path: read_table(path, ["image"], synonyms) for path in paths}
    # Indexing takes seconds at 100,000 images, and the report's table has exact names.
    if any(row["image"] not in paths_by_image for rows in tables.values() for _, row in rows):
        for image, image_path in paths_by_image.items():
            index.add_item(image, [image], [image_path.as_posix() if image_path else image])
    for path, rows in tables.items():
        errors = []
        for line, row in rows:
            name, mark = row["image"], row.get("exclude", "1")
            matches = [name] if name in paths_by_image else index.look_up(name)
            matches = matches or index.look_up(name.removeprefix("'"))  # an escaped formula
            location = f"line {line}: {name!r}"
            if mark.lower() not in _BOOLEANS:
                errors.append(f"{location} has exclude {mark!r}; write 1 or 0")
            elif not matches:
                errors.append(f"{location} is not in the column image of measurements.csv")
            elif len(matches) > 1:
                candidates = " and ".join(sorted(matches)[:3])
                errors.append(f"{location} fits {candidates}; write it as one of those")
            elif _BOOLEANS[mark.lower()]:
                excluded.add(matches[0])
        if errors:
            raise UsageError(format_errors(f"Invalid --exclude {path}:", errors[:_MAX_ERROR_COUNT]))
    return excluded


def apply_exclusions(study: Study, settings: SummarySettings, listed: Set[str]) -> list[FlowStep]:
    """Set each record's `exclusion` to the first step that removes it, and return the steps.

    Problems of identity come first, so that the later steps count each photograph once. Manual
    exclusions follow the automatic ones, so that their count is what judgment added.

    Args:
        study: Its records are changed.
        settings: The options.
        listed: The images that the user's exclusion tables name.
    """
    steps = []

    def exclude_records(code: str, description: str, test: Callable[[ImageRecord], bool]) -> None:
        steps.append(FlowStep(code, description))
        for record in study.records:
            if not record.exclusion and test(record):
                record.exclusion = code

    def is_unidentified(record: ImageRecord) -> bool:
        return not record.participant or bool(study.visit_title and not record.visit)

    def is_ungradable(record: ImageRecord) -> bool:
        if settings.min_quality is None:
            return not record.is_gradable
        return (record.quality or 0) < settings.min_quality

    exclude_records("failed", "not measured", lambda record: record.status == "failed")
    identifiers = "participant or visit" if study.visit_title else "participant"
    exclude_records("unidentified", f"without a {identifiers}", is_unidentified)

    copies = _group_copies(record for record in study.records if not is_unidentified(record))
    misfiled = _find_misfiled(copies)
    owners = "participant, visit or eye" if study.visit_title else "participant or eye"
    exclude_records("misfiled", f"filed under more than one {owners}", misfiled.__contains__)
    duplicates = _find_duplicates(copies, listed)
    exclude_records("duplicate", "copies of another photograph", duplicates.__contains__)

    # A grader who accepted a photograph has seen what the automatic checks only suspect.
    exclude_records(
        "ungradable",
        "not gradable"
        if settings.min_quality is None
        else f"below a quality score of {settings.min_quality:g}",
        lambda record: record.verdict != "accepted" and is_ungradable(record),
    )
    if not settings.keep_flagged:
        exclude_records(
            "flagged",
            "flagged by a plausibility check",
            lambda record: record.verdict != "accepted" and _is_implausible(record),
        )
    exclude_records("reviewed", "rejected in review", lambda record: record.verdict == "excluded")
    if settings.exclusion_paths:
        exclude_records("listed", "on the exclusion list", lambda record: record.image in listed)
    exclude_records("unknown_eye", "of unknown laterality", lambda record: not record.eye)
    if centering := settings.centering:
        exclude_records(
            "other_field",
            f"not centered on the {centering}",
            lambda record: record.centering != centering,
        )
    return steps


def _is_implausible(record: ImageRecord) -> bool:
    """Return whether a record is flagged for any reason that has no step of its own."""
    if record.status != "flagged":
        return False
    return FLAG_CODES.keys() & record.reason_codes.split() != {"ungradable"}


def _group_copies(records: Iterable[ImageRecord]) -> list[list[ImageRecord]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.original].append(record)
    return [group for group in groups.values() if len(group) > 1]


def _find_misfiled(copies: Iterable[list[ImageRecord]]) -> set[ImageRecord]:
    """Return all copies of each photograph whose owner is in doubt, since any may be the wrong one.

    Excluding a copy by hand does not settle it: the reason may have been the image's quality.
    """
    groups = [
        group
        for group in copies
        if len({(record.participant, record.visit) for record in group}) > 1
        or len({record.stated_eye for record in group} - {""}) > 1
    ]
    if groups:
        logger.warning(
            f"{len(groups)} photographs are filed under more than one participant, visit or eye, "
            f"such as {' and '.join(record.image for record in groups[0][:3])}. All copies are "
            "excluded. To keep the right one, empty the participant of the others in --metadata."
        )
    return {record for group in groups for record in group}


def _find_duplicates(copies: Iterable[list[ImageRecord]], listed: Set[str]) -> set[ImageRecord]:
    """Return all copies of each photograph but the first that nothing else has excluded."""

    def rank_copy(record: ImageRecord) -> tuple[bool, ...]:
        is_rejected = record.verdict == "excluded" or record.image in listed
        return bool(record.exclusion), is_rejected, record.verdict != "accepted"

    return {record for group in copies for record in sorted(group, key=rank_copy)[1:]}
