"""`vasculum.compare`: compares the pairs that are out of date, then writes the tables."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import cv2

from vasculum.batch.mask_store import MaskStore
from vasculum.batch.result_directory import (
    COMPARISON_DIRECTORY,
    COMPARISON_TABLES,
    open_measured_database,
)
from vasculum.batch.table_files import write_table
from vasculum.comparison.pair_store import PairStore, get_pair_id
from vasculum.comparison.pairing import Pair, find_pairs, read_pairs
from vasculum.comparison.processing import compare_pair
from vasculum.comparison.records import ImageFiles, PairResult, Row
from vasculum.comparison.study_images import list_study_images
from vasculum.comparison.tables import (
    CHANGE_COLUMNS,
    VESSEL_COLUMNS,
    build_change_row,
    iter_vessel_rows,
    list_obstacles,
)
from vasculum.errors import UsageError, format_count, require_extra
from vasculum.executors.local import open_process_executor
from vasculum.utils.dataframes import create_dataframe
from vasculum.utils.filesystem import PathLike, expand_path, write_atomic
from vasculum.utils.progress import track_progress
from vasculum.utils.storage import check_format_version, claim_output_directory
from vasculum.utils.system import get_worker_count, validate_worker_count

if TYPE_CHECKING:
    import pandas

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_FORMAT_FILE = "format.json"
_WORKER_MEGABYTES = 200
_BYTES_PER_FOV_PIXEL = 60  # of the square around the field, for two photographs and their masks


@dataclass(frozen=True)
class Comparison:
    """The result of `vasculum.compare`.

    Attributes:
        changes_path: `changes.csv`.
        vessels_path: `vessels.csv`.
        rows: The rows of `changes.csv` by column, with None for an empty number.
    """

    changes_path: Path
    vessels_path: Path
    rows: list[Row] = field(repr=False)

    def to_pandas(self, table: Literal["changes", "vessels"] = "changes") -> pandas.DataFrame:
        """Return `changes.csv` or `vessels.csv`. It needs the `tables` extra."""
        if table == "changes":
            return create_dataframe(CHANGE_COLUMNS, self.rows)
        if table != "vessels":
            raise UsageError(f"table must be 'changes' or 'vessels', not {table!r}.")
        require_extra("tables", "to_pandas()")
        import pandas

        return pandas.read_csv(self.vessels_path, converters={"baseline": str, "follow_up": str})


def compare(
    directory: PathLike, *, pairs: PathLike | None = None, workers: int | None = None
) -> Comparison:
    """Measure how the vessels changed between visits, and write `comparison/` in `directory`.

    A repeated call compares only the pairs that are new, or whose masks have changed.

    Args:
        directory: The output directory of `measure`.
        pairs: A CSV file or workbook with the columns `baseline` and `follow_up`. By default, the
            metadata's `participant`, `eye` and `visit` pair each eye's first visit with the rest.
        workers: How many pairs to compare at once; by default one a core, as memory allows.

    Raises:
        UsageError: If `directory` has no measurements or is in use, if the pairs are invalid, or
            if something else wrote its `comparison/`. Nothing is changed.
    """
    validate_worker_count(workers)
    directory = expand_path(directory)
    with open_measured_database(directory) as database:
        images = list_study_images(database)
        listed = find_pairs(images) if pairs is None else read_pairs(expand_path(pairs), images)
        masks, output_directory = MaskStore(directory, database), directory / COMPARISON_DIRECTORY
        store = PairStore(masks)
        with claim_output_directory(output_directory, _FORMAT_FILE, reserved_patterns=["[!.]*"]):
            _update_format_file(output_directory / _FORMAT_FILE)
            comparable = [pair for pair in listed if not list_obstacles(pair)]
            _update_pairs(store, comparable, workers)
            rows = [build_change_row(pair, store) for pair in listed]
            changes_name, vessels_name = (f"{COMPARISON_DIRECTORY}/{x}" for x in COMPARISON_TABLES)
            comparison = Comparison(
                write_table(masks, changes_name, CHANGE_COLUMNS, rows),
                write_table(masks, vessels_name, VESSEL_COLUMNS, iter_vessel_rows(listed, store)),
                rows,
            )
            store.remove_other_pairs(comparable)
    counts = Counter(row["status"] for row in rows)
    logger.info(
        f"{format_count(counts['ok'], 'pair')} ok, {counts['flagged']} flagged, "
        f"{counts['failed']} failed. "
        f"See {comparison.changes_path}."
    )
    return comparison


def _update_format_file(path: Path) -> None:
    version = FORMAT_VERSION
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        version = int(json.loads(path.read_bytes())["format_version"])
    check_format_version(path, version, FORMAT_VERSION)
    write_atomic(path, json.dumps({"format_version": FORMAT_VERSION}))


def _update_pairs(store: PairStore, pairs: Sequence[Pair], workers: int | None) -> None:
    """Compare the pairs without a current result, storing each result as soon as it is done."""
    unique_pairs = {get_pair_id(pair): pair for pair in pairs}.values()
    outdated = [
        (pair, digest)
        for pair in unique_pairs
        if not store.is_current(pair, digest := store.compute_digest(pair))
    ]
    if not outdated:
        return
    max_diameter = max(image.fov_diameter for pair, _ in outdated for image in pair)
    megabytes = _WORKER_MEGABYTES + _BYTES_PER_FOV_PIXEL * max_diameter**2 / 1e6
    worker_count = get_worker_count(len(outdated), megabytes, workers)
    logger.info(f"Comparing {format_count(len(outdated), 'pair')}, {worker_count} at a time.")
    jobs = ((index, store.get_files(pair)) for index, (pair, _) in enumerate(outdated))
    total = len(unique_pairs)
    with (
        open_process_executor(_run_job, worker_count) as executor,
        track_progress("Comparing", total, total - len(outdated)) as advance_progress,
    ):
        results = executor.map(
            jobs, get_crash_result=lambda _: (PairResult(reason_codes=["worker_crashed"]), b"")
        )
        for (index, _), (result, picture) in results:
            pair, result.digest = outdated[index]
            store.write_result(pair, result, picture)
            advance_progress()


def _run_job(job: tuple[int, tuple[ImageFiles, ImageFiles]]) -> tuple[PairResult, bytes]:
    cv2.setNumThreads(1)  # each process has one core
    try:
        return compare_pair(job[1])
    except Exception as error:  # one pair must not stop the study
        # Only the type, since the text may contain a path, and the table gets shared.
        return PairResult(reason_codes=["internal_error"], detail=type(error).__name__), b""
