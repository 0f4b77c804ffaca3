"""`vasculum.report`: updates the previews, then writes the table and the page."""

import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from vasculum.batch.database import DATABASE_FILE, open_database
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.result_directory import REPORT_DIRECTORY
from vasculum.errors import ImageError, UsageError
from vasculum.executors.local import open_process_executor, open_thread_executor
from vasculum.io.readers import read_image_size
from vasculum.reporting import view_data
from vasculum.reporting.error_previews import write_error_previews
from vasculum.reporting.html import read_page_id, write_page, write_table
from vasculum.reporting.manifest import (
    MANIFEST_FILE,
    Manifest,
    PreviewCell,
    PreviewRecord,
    read_manifest,
)
from vasculum.reporting.previews import PreviewWriter
from vasculum.utils.filesystem import PathLike, expand_path, write_atomic
from vasculum.utils.progress import track_progress
from vasculum.utils.storage import claim_output_directory
from vasculum.utils.system import get_worker_count, validate_worker_count

logger = logging.getLogger(__name__)

PREVIEW_SIZE = 1280

_MEGABYTES_PER_PREVIEW = 300
_DECODING_BYTES_PER_PIXEL = 8  # formats such as PNG and TIFF cannot be decoded at a reduced size
_FULL_SIZE_BYTES_PER_PIXEL = 25
_MIN_ITEMS_PER_PROCESS = 200  # with fewer, a process's start-up outweighs its gain over a thread
_CONTENT_ID_LENGTH = 16


def report(
    folder: PathLike,
    *,
    full_size: bool = False,
    show_unmasked: bool = False,
    dataset: PathLike | None = None,
    workers: int | None = None,
) -> Path:
    """Write a page for browsing results, and return its path. It needs no server or network.

    Args:
        folder: The output directory of `segment`, `measure` or `evaluate`.
        full_size: Keep each photograph's size in its preview, instead of 1,280 pixels.
        show_unmasked: Also preview photographs that may contain burned-in text after masking.
        dataset: For an evaluation, its data set. The errors are then drawn over the photographs.
        workers: How many previews to draw at once; by default one a core, as memory allows.

    Raises:
        UsageError: If `folder` has no results or is in use, or if its `index.html` or `report/`
            was written by something else.
    """
    validate_worker_count(workers)
    directory = expand_path(folder)
    has_database = (directory / DATABASE_FILE).is_file()
    if not has_database and not (directory / "scores.json").is_file():
        reason = "holds no results" if directory.exists() else "does not exist"
        raise UsageError(
            f"{directory} {reason}. Give the output directory (-o) of segment, measure or evaluate."
        )
    if has_database and dataset:
        raise UsageError(f"--dataset applies only to an evaluation, which {directory} is not.")
    page_path, manifest_path = (
        directory / "index.html",
        directory / REPORT_DIRECTORY / MANIFEST_FILE,
    )
    page_id = read_page_id(page_path)
    writer = PreviewWriter(
        manifest_path.parent, sys.maxsize if full_size else PREVIEW_SIZE, show_unmasked
    )
    # Hidden files are temporary ones, which a full disk can leave behind without a manifest.
    with claim_output_directory(writer.directory, MANIFEST_FILE, reserved_patterns=["[!.]*"]):
        manifest = read_manifest(manifest_path, page_id)
        write_atomic(manifest_path, manifest.model_dump_json())
        try:
            if has_database:
                settings = _write_results(directory, writer, manifest, workers)
            else:
                dataset_directory = expand_path(dataset) if dataset else None
                settings = _write_evaluation(directory, dataset_directory, writer, workers)
        finally:
            write_atomic(manifest_path, manifest.model_dump_json())
        write_page(page_path, {"id": manifest.id} | settings)
    logger.info(f"Open {page_path} in a browser.")
    return page_path


def _write_results(
    directory: Path, writer: PreviewWriter, manifest: Manifest, workers: int | None
) -> dict[str, Any]:
    """Write a result directory's previews and table, and return the page's settings."""
    with open_database(directory) as database:
        jobs = view_data.list_preview_jobs(directory, database)
        manifest.records = {
            job.key: writer.validate_record(job, manifest.records.get(job.key)) for job in jobs
        }
        _update_previews(writer, jobs, manifest.records, workers)
        cells = {key: _create_cell(writer, record) for key, record in manifest.records.items()}
        store = MaskStore(directory, database)
        table = view_data.ResultView(store).build_table(store, cells)
        columns = write_table(writer.directory / "table", table.columns, table.rows)
    _warn_of_missing_previews(list(cells.values()))
    is_reduced = writer.max_size == PREVIEW_SIZE
    caption = f"Previews are at most {PREVIEW_SIZE:,} pixels wide." if is_reduced else ""
    return table.settings | {"caption": caption, "columns": columns}


def _write_evaluation(
    directory: Path, dataset_directory: Path | None, writer: PreviewWriter, workers: int | None
) -> dict[str, Any]:
    """Write an evaluation's previews and table, and return the page's settings."""
    view = view_data.EvaluationView(directory)
    jobs = view.list_preview_jobs(dataset_directory)
    worker_count = get_worker_count(len(jobs), _MEGABYTES_PER_PREVIEW, workers)
    results = _map_items(partial(write_error_previews, writer), jobs, worker_count, lambda _: None)
    tasks = [(job, record) for job, record in results if record]
    writer.remove_other_files(tasks)
    table = view.build_table({job.key: _create_cell(writer, record) for job, record in tasks})
    if tasks and not dataset_directory:
        logger.info("To draw the errors over the photographs, give their data set as --dataset.")
    columns = write_table(writer.directory / "table", table.columns, table.rows)
    return table.settings | {"columns": columns}


def _update_previews(
    writer: PreviewWriter,
    jobs: Sequence[view_data.PreviewJob],
    records: dict[str, PreviewRecord],
    workers: int | None,
) -> None:
    """Bring the files of `jobs` up to date, storing each one's record as soon as it is done."""
    tasks = [
        (job, records[job.key]) for job in jobs if not writer.is_current(job, records[job.key])
    ]
    megabytes = _estimate_megabytes(writer, [job for job, _ in tasks])
    worker_count = get_worker_count(len(tasks), megabytes, workers)

    def get_crash_record(task: tuple[view_data.PreviewJob, PreviewRecord]) -> PreviewRecord:
        job, record = task
        logger.warning(f"Drawing {job.key} crashed twice: a file is damaged, or memory ran out.")
        return PreviewRecord(
            source_sha256=job.source_sha256, was_in_v1_report=record.was_in_v1_report
        )

    for (job, _), record in _map_items(writer.update_files, tasks, worker_count, get_crash_record):
        records[job.key] = record
    writer.remove_other_files((job, records[job.key]) for job in jobs)


def _map_items[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    worker_count: int,
    get_crash_result: Callable[[T], R],
) -> Iterator[tuple[T, R]]:
    if len(items) < _MIN_ITEMS_PER_PROCESS * worker_count:
        context = open_thread_executor(function, worker_count)
    else:
        context = open_process_executor(partial(_call_single_threaded, function), worker_count)
    with context as executor, track_progress("Drawing previews", len(items)) as advance_progress:
        for item_and_result in executor.map(items, get_crash_result=get_crash_result):
            yield item_and_result
            advance_progress()


def _call_single_threaded[T, R](function: Callable[[T], R], item: T) -> R:
    cv2.setNumThreads(1)  # each process has one core
    return function(item)


def _estimate_megabytes(writer: PreviewWriter, jobs: Sequence[view_data.PreviewJob]) -> float:
    """Return one worker's peak memory for the largest image, judged by the size of its masks."""
    max_pixel_count = 0
    for job in jobs:
        with suppress(ImageError):
            size = read_image_size(next(iter(job.mask_paths.values())))
            max_pixel_count = max(max_pixel_count, math.prod(size))
    is_reduced = writer.max_size == PREVIEW_SIZE
    bytes_per_pixel = _DECODING_BYTES_PER_PIXEL if is_reduced else _FULL_SIZE_BYTES_PER_PIXEL
    return max(_MEGABYTES_PER_PREVIEW, bytes_per_pixel * max_pixel_count / 1e6)


def _create_cell(writer: PreviewWriter, record: PreviewRecord) -> PreviewCell:
    return PreviewCell(
        *record.image_size,
        has_image=bool(record.preview_size),
        mask_names=record.mask_names,
        content_id=record.source_sha256[:_CONTENT_ID_LENGTH],
        is_withheld=writer.is_withheld(record),
        was_in_v1_report=record.was_in_v1_report,
    )


def _warn_of_missing_previews(cells: Sequence[PreviewCell]) -> None:
    if withheld_count := sum(cell.is_withheld for cell in cells):
        logger.warning(
            f"Only masks are shown for {withheld_count} of {len(cells)} photographs, which may "
            "contain burned-in text. --show-unmasked (show_unmasked=True) includes them."
        )
    if missing_count := sum(not cell.has_image for cell in cells) - withheld_count:
        logger.warning(
            f"Only masks are shown for {missing_count} of {len(cells)} photographs, whose files "
            "have moved or changed."
        )
