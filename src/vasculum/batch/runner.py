"""Fills a result directory, doing only what is not yet done."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vasculum.batch.compatibility import OVERWRITE_ADVICE, format_model, list_other_vessel_models
from vasculum.batch.database import DATABASE_FILE, open_database
from vasculum.batch.execution import execute_requests, validate_execution
from vasculum.batch.identity import reconcile_contents
from vasculum.batch.input_tracking import register_inputs
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.missing_inputs import forget_missing_inputs
from vasculum.batch.planner import Job, JobPlanner
from vasculum.batch.recording import record_result
from vasculum.batch.records import InputRecord
from vasculum.batch.result_directory import (
    LAYERS,
    MEASUREMENTS_FILE,
    REGIONS_FILE,
    is_output_subdirectory,
)
from vasculum.batch.settings import BatchSettings
from vasculum.batch.table_files import (
    COUNTED_MEASURES,
    RESULT_COLUMNS,
    Problem,
    WrittenTable,
    iter_result_rows,
    write_results_table,
)
from vasculum.errors import UsageError, format_count
from vasculum.io.discovery import DiscoveredImages, find_images
from vasculum.utils.dataframes import create_dataframe
from vasculum.utils.filesystem import PathLike, expand_paths
from vasculum.utils.progress import track_progress
from vasculum.utils.storage import claim_output_directory

if TYPE_CHECKING:
    import pandas

logger = logging.getLogger(__name__)

_MAX_LOGGED_ROW_COUNT = 10  # for each status
_EARLY_SCALE_CHECK_COUNT = 20  # a wrong unit should not surface only after hours


@dataclass(frozen=True)
class Summary:
    """The state of a run's inputs.

    Attributes:
        ok: How many have that status.
        flagged: Likewise.
        failed: Likewise.
        already_done: How many of them an earlier run had finished.
        other_files: How many files in the input directories are not images.
        table: `results.csv`, or `measurements.csv` from `measure`, which has a row for each.
    """

    ok: int
    flagged: int
    failed: int
    already_done: int
    other_files: int
    table: Path

    def to_pandas(self) -> pandas.DataFrame:
        """Return the rows of `table`, with metadata as text. It needs the `tables` extra."""
        from vasculum.batch import csv_export  # imports NumPy, which `segment` does without

        with open_database(self.table.parent) as database:
            if not self.table.name.startswith(Path(MEASUREMENTS_FILE).stem):
                return create_dataframe(RESULT_COLUMNS, iter_result_rows(database))
            rows = csv_export.iter_image_rows(database, csv_export.find_refused_scales(database))
            return create_dataframe(csv_export.list_image_columns(database), rows)


def run_batch(sources: Sequence[PathLike], directory: Path, settings: BatchSettings) -> Summary:
    """Segment or measure `sources` into the result `directory`. See `vasculum.measure`."""
    start_time = time.monotonic()
    validate_execution(settings)
    mask_directories = _find_mask_directories(settings)

    def is_excluded(path: Path) -> bool:
        return is_output_subdirectory(path) or any(map(path.samefile, mask_directories.values()))

    discovered = find_images(sources, is_excluded)
    _check_output_directory(directory, discovered)
    with (
        claim_output_directory(directory, DATABASE_FILE, lock=False),
        open_database(directory) as database,
    ):
        database.roots.add_given_directories(
            Path(os.path.abspath(p)) for p in expand_paths(sources)
        )
        store, records = MaskStore(directory, database), database.list_inputs()
        inputs = register_inputs(database, records, discovered.paths, discovered.root)
        try:
            done_count = _update_results(store, settings, records, inputs, mask_directories)
        except BaseException as error:
            database.rollback()
            with suppress(Exception):  # what stopped the run may stop this too
                _write_tables(store, settings)
            if isinstance(error, KeyboardInterrupt | SystemExit):
                logger.info("Stopped. The tables hold what is done; repeat the command to resume.")
            raise
        table = _write_tables(store, settings)
        counts = _log_problems(inputs, table.problems)
        if duplicate_count := table.counts.get("duplicate_of"):
            logger.warning(f"duplicate_of names an earlier copy for {duplicate_count} of the rows.")
        _log_other_rows(store, settings, len(records) - len(inputs))
    summary = Summary(
        ok=counts["ok"],
        flagged=counts["flagged"],
        failed=counts["failed"],
        already_done=done_count,
        other_files=discovered.skipped_count,
        table=directory / table.path.name,
    )
    logger.info(
        f"{summary.ok} ok, {summary.flagged} flagged, {summary.failed} failed "
        f"({summary.already_done} already done, "
        f"{format_count(summary.other_files, 'other file')} skipped) "
        f"in {time.monotonic() - start_time:.1f} s. {_format_coverage(table.counts)}"
        f"See {summary.table}."
    )
    return summary


def _update_results(
    store: MaskStore,
    settings: BatchSettings,
    records: list[InputRecord],
    inputs: Mapping[InputRecord, Path],
    mask_directories: Mapping[str, Path],
) -> int:
    """Bring the database and the layers up to date, and return how many inputs already were."""
    unreadable = reconcile_contents(store, records, inputs)
    if settings.forget_missing or settings.forget_unreachable:
        others = [record for record in records if record not in inputs]
        forgotten = forget_missing_inputs(store, others, settings.forget_unreachable)
        records[:] = [record for record in records if record not in forgotten]

    if not (measurement := settings.measurement):
        jobs, done_count = JobPlanner(store, settings, {}).plan_jobs(inputs, unreadable)
        _run_jobs(store, settings, jobs, len(inputs))
        return done_count

    # These import NumPy, which `segment` does without.
    from vasculum.batch.annotations import AnnotationUpdate
    from vasculum.batch.metadata import read_metadata
    from vasculum.batch.supplied_masks import match_masks

    images, update = {record.image for record in inputs}, AnnotationUpdate(store)
    rows = (
        read_metadata(measurement.metadata_path, records, images)
        if measurement.metadata_path
        else {}
    )
    planner = JobPlanner(store, settings, match_masks(mask_directories, records, store))
    jobs, done_count = planner.plan_jobs(inputs, unreadable)
    update.apply_values(images, measurement.options.scale, rows, settings.overwrite)
    if disc_diameter := measurement.options.scale_modifiers.disc_diameter_microns:
        store.database.set_assumed_disc_diameter(disc_diameter)
    if measurement.options.with_regions or store.was_written(REGIONS_FILE):
        jobs, done_count = planner.plan_jobs(inputs, unreadable)  # a new scale resizes the grid
    _run_jobs(store, settings, jobs, len(inputs), update.check_scales)
    update.check_scales()
    return done_count


def _run_jobs(
    store: MaskStore,
    settings: BatchSettings,
    jobs: Sequence[Job],
    input_count: int,
    check_scales: Callable[[], None] | None = None,
) -> None:
    if not jobs:
        return
    action = "Measuring" if settings.measurement else "Segmenting"
    jobs_by_path = {job.request.source_path: job for job in jobs}
    with (
        execute_requests([job.request for job in jobs], settings, action) as results,
        track_progress(action, input_count, input_count - len(jobs)) as advance_progress,
    ):
        for count, (request, result) in enumerate(results, 1):
            record_result(store, jobs_by_path[request.source_path], result)
            if check_scales and count == _EARLY_SCALE_CHECK_COUNT:
                check_scales()
            advance_progress()


def _find_mask_directories(settings: BatchSettings) -> dict[str, Path]:
    if not (settings.measurement and settings.measurement.masks_directory):
        return {}
    from vasculum.batch.supplied_masks import find_mask_directories

    return find_mask_directories(settings.measurement.masks_directory, settings.masks)


def _check_output_directory(directory: Path, discovered: DiscoveredImages) -> None:
    layer_directories = [directory.resolve() / layer for layer in LAYERS]
    for parent in {os.path.dirname(path) for path in discovered.paths}:
        if any(map(Path(parent).resolve().is_relative_to, layer_directories)):
            raise UsageError(
                f"Results would be written among the inputs in {parent}. Choose another -o."
            )


def _write_tables(store: MaskStore, settings: BatchSettings) -> WrittenTable:
    """Write every table, and return this call's."""
    # `segment` updates the measurements too, since a new mask invalidates those of its image.
    if not (
        settings.measurement
        or store.database.has_measurements()
        or store.was_written(MEASUREMENTS_FILE)
    ):
        return write_results_table(store)
    from vasculum.batch.csv_export import write_measurement_tables

    measurements = write_measurement_tables(store)
    results = write_results_table(store)
    return measurements if settings.measurement else results


def _log_problems(
    inputs: Mapping[InputRecord, Path], problems: Mapping[str, Problem]
) -> Counter[str]:
    """Log the first few of this call's rows that are not ok, and count its rows by status."""
    counts: Counter[str] = Counter()
    for record in inputs:
        status, _, message = problems.get(record.image, ("ok", "", ""))
        counts[status] += 1
        if status != "ok" and counts[status] <= _MAX_LOGGED_ROW_COUNT:
            logger.warning(f"{status}: {record.image}: {message}")
    return counts


def _format_coverage(counts: Mapping[str, int]) -> str:
    """Return a sentence on how many rows have each main measure, if the table has measures."""
    if not counts:
        return ""
    parts = (f"{title} {counts.get(column, 0)}" for column, title in COUNTED_MEASURES.items())
    return f"Values in {format_count(counts['image'], 'row')}: {', '.join(parts)}. "


def _log_other_rows(store: MaskStore, settings: BatchSettings, other_count: int) -> None:
    if other_count:
        logger.info(
            f"The directory also holds {format_count(other_count, 'photograph')} of earlier calls."
        )
    if settings.overwrite and (models := list_other_vessel_models(store.database, settings)):
        logger.warning(
            f"Some rows are results of {format_model(*models[0])}, so the table mixes models. "
            + OVERWRITE_ADVICE
        )
    if settings.overwrite and settings.measurement:
        methods = {provenance.width_method for _, provenance in store.database.iter_provenances()}
        if len(methods) > 1:
            logger.warning(f"The table mixes width methods. {OVERWRITE_ADVICE}")
