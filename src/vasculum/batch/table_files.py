"""Writes a result directory's CSV files, keeping any that the user has edited."""

import hashlib
import json
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from vasculum.batch.checksums import hash_if_readable
from vasculum.batch.database import ResultDatabase
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.result_directory import MEASUREMENTS_FILE, RESULTS_FILE, TABLE_FILES
from vasculum.io.tabular import write_csv
from vasculum.reasons import get_code
from vasculum.utils.filesystem import hash_file, write_atomic

logger = logging.getLogger(__name__)

_COPY_INFIX = re.compile(r"(\.new)?(\.edited-\d+)?(?=\.csv\Z)")
RESULT_COLUMNS = ("image", "status", "reason_codes", "message", "model", "model_version", "mask")
COUNTED_MEASURES = {
    "vessel_density": "density",
    "tortuosity_arc_chord": "tortuosity",
    "crae_top4_px": "CRAE",
    "crve_top4_px": "CRVE",
    "avr_top4": "AVR",
    "cup_disc_ratio_vertical": "cup-to-disc ratio",
}
# The masks of such a row are valid, and `results.csv` is about those.
_MEASUREMENT_ONLY_CODES = ("not_measured", "damaged_result")


class Problem(NamedTuple):
    """The cells that explain a row that is not ok."""

    status: str
    reason_codes: str
    message: str


class WrittenTable(NamedTuple):
    """A table on disk.

    Attributes:
        problems: For each `image` that is not ok.
        counts: Of the filled cells in the main columns of `measurements.csv`; else empty.
    """

    path: Path
    problems: dict[str, Problem]
    counts: Mapping[str, int] = {}


def write_results_table(store: MaskStore) -> WrittenTable:
    """Write `results.csv`. Call it after `write_measurement_tables`, whose statuses it shares."""
    problems: dict[str, Problem] = {}
    rows = collect_problems(iter_result_rows(store.database), problems)
    return WrittenTable(write_table(store, RESULTS_FILE, RESULT_COLUMNS, rows), problems)


def iter_result_rows(database: ResultDatabase) -> Iterator[dict[str, Any]]:
    """Yield the rows of `results.csv`, with the problems of `measurements.csv` as last written."""
    problems, _ = parse_table_cache(database.get_cached_table(MEASUREMENTS_FILE)[1]) or ({}, {})
    for image, name, record in database.iter_segmentations():
        problem, is_failed = problems.get(image), record.status == "failed"
        if is_failed or not problem or problem.reason_codes in _MEASUREMENT_ONLY_CODES:
            problem = Problem(record.status, get_code(record.message), str(record.message))
        mask = "" if is_failed else f"vessels/{name}"
        yield record._asdict() | problem._asdict() | {"image": image, "mask": mask}


def collect_problems(
    rows: Iterable[dict[str, Any]], problems: dict[str, Problem]
) -> Iterator[dict[str, Any]]:
    """Yield `rows`, and add those that are not ok to `problems`, by `image`."""
    for row in rows:
        if row.get("status", "ok") != "ok":
            problems[row["image"]] = Problem(*(row[column] for column in Problem._fields))
        yield row


def parse_table_cache(text: str) -> tuple[dict[str, Problem], dict[str, int]] | None:
    """Return a table's cached problems and counts, or None if `text` is empty or damaged."""
    try:
        problems, counts = json.loads(text)
        return {image: Problem(*cells) for image, cells in problems.items()}, dict(counts)
    except ValueError, TypeError, AttributeError:
        return None


def write_table(
    store: MaskStore, name: str, columns: Sequence[str], rows: Iterable[Mapping[str, object]]
) -> Path:
    """Write the table `name` and return its path, which ends in `.new.csv` if `name` is locked."""
    path = store.directory / name
    spare_path = path.with_suffix(".new.csv")
    with tempfile.TemporaryFile(dir=store.directory) as content:  # it may not fit in memory
        write_csv(content, columns, rows)
        try:
            _replace_table(store, path, content)
        except PermissionError:
            _replace_table(store, spare_path, content)
            logger.warning(
                f"{path} is locked, perhaps by a spreadsheet, and keeps its previous content. "
                f"The new table is {spare_path.name}."
            )
            return spare_path
    with suppress(OSError):
        if _is_managed(store, spare_path):
            spare_path.unlink()
    return path


def list_edited_tables(store: MaskStore) -> list[Path]:
    """Return the tables, and their spare and `.edited-N` copies, that the user has changed."""
    return [
        path
        for path in sorted(store.directory.glob("*.csv"))
        if _COPY_INFIX.sub("", path.name) in TABLE_FILES and not _is_managed(store, path)
    ]


def _is_managed(store: MaskStore, path: Path) -> bool:
    return hash_if_readable(path) in store.database.get_written_files(path.name)


def _replace_table(store: MaskStore, path: Path, content: BinaryIO) -> None:
    content.seek(0)
    sha256 = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    present_sha256 = hash_file(path) if path.is_file() else None
    written = store.database.get_written_files(path.name)
    store.database.announce_writes([(path.name, sha256)])
    if present_sha256 == sha256:
        return
    if present_sha256 and present_sha256 not in written:
        candidates = (path.with_suffix(f".edited-{number}.csv") for number in count(1))
        copy_path = path.rename(next(each for each in candidates if not each.exists()))
        logger.warning(f"{path} contained your changes, and is kept as {copy_path.name}.")
    content.seek(0)
    write_atomic(path, content)
