"""Stores a finished job: its files through the mask store, and its rows in the database."""

from dataclasses import replace

from vasculum.batch.checksums import get_signature_if_present, hash_if_readable
from vasculum.batch.input_roots import redact_directories
from vasculum.batch.jobs import JobResult
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.planner import Job
from vasculum.batch.records import (
    BLACK_OVERLAY_NOTE,
    MeasurementRecord,
    OverlayMode,
    SegmentationRecord,
)
from vasculum.batch.result_directory import MASK_LAYERS
from vasculum.reasons import Reason, join_reasons, replace_text

_CHANGED_RESULT = JobResult(
    "failed", Reason("file_changed", "the file changed during the run; run again")
)
_STATUSES = ("ok", "flagged", "failed")  # by increasing severity


def record_result(store: MaskStore, job: Job, result: JobResult) -> None:
    """Store the `result` of `job`, and commit.

    Raises:
        VasculumError: If the result directory cannot be written.
    """
    database, image = store.database, job.record.image
    result = _verify_content(store, job, result)
    result = replace(
        result, message=replace_text(result.message, redact_directories(result.message))
    )
    previous, previous_measurement = (
        database.get_segmentation(image),
        database.get_measurement(image),
    )
    if result.status != "failed":
        segmentation = _write_layers(store, job, result, previous)
    elif previous and previous.layers:
        # A dropped network share, or a lack of memory, must not cost results that are still valid.
        message = replace_text(result.message, f"{result.message}; earlier results are kept")
        segmentation = previous._replace(status="failed", message=message)
    else:
        segmentation = SegmentationRecord(*job.model, (), "failed", result.message)
    database.set_segmentation(image, segmentation)
    if job.provenance:
        measurement = _build_measurement(job, result, segmentation, previous_measurement)
        database.set_measurement(image, measurement)
    database.commit()


def _verify_content(store: MaskStore, job: Job, result: JobResult) -> JobResult:
    """Bind a new row to its file's content, and reject a `result` that is of another content."""
    record, path = job.record, job.request.source_path
    if not record.sha256:
        sha256 = result.source_sha256 or hash_if_readable(path)
        signature = get_signature_if_present(path)
        if not record.stat_signature or signature in ("", record.stat_signature):
            store.database.set_input_content(record, sha256, signature or record.stat_signature)
    return result if result.source_sha256 in ("", record.sha256) else _CHANGED_RESULT


def _write_layers(
    store: MaskStore, job: Job, result: JobResult, previous: SegmentationRecord | None
) -> SegmentationRecord:
    database, record = store.database, job.record
    # If `segment` only renders another layer, the other masks and the measurements stay valid.
    valid_layers = previous.layers if previous and previous.model_version == job.model[1] else ()
    kept_layers = [name for name in valid_layers if name in MASK_LAYERS and name not in job.layers]
    if not kept_layers or not store.has_file(record, "vessels"):
        database.clear_measurement(
            record.image,
            Reason("not_measured", "it has changed since it was measured; run measure"),
        )
    database.set_segmentation(record.image, None)  # its files are about to change
    problems = store.write_layers(record, result.pngs, kept_layers)

    status = max([result.status, *(problem.status for problem in problems)], key=_STATUSES.index)
    messages = [result.message, *(problem.message for problem in problems)]
    overlay_mode: OverlayMode = ""
    if result.may_contain_text and "overlay" in result.pngs:
        overlay_mode = "unmasked" if job.request.show_unmasked else "black"
    if overlay_mode == "black":
        messages.append(BLACK_OVERLAY_NOTE)
    layers, message = (*job.layers, *kept_layers), join_reasons(messages)
    return SegmentationRecord(*job.model, layers, status, message, overlay_mode)


def _build_measurement(
    job: Job,
    result: JobResult,
    segmentation: SegmentationRecord,
    previous: MeasurementRecord | None,
) -> MeasurementRecord:
    if segmentation.status != "failed":
        return MeasurementRecord(job.provenance, "", result.features, result.segments)
    if previous and previous.provenance == job.provenance and segmentation.layers:
        return previous._replace(error=segmentation.message)  # its values are still valid
    error = result.message if result.status == "failed" else segmentation.message
    return MeasurementRecord(previous.provenance if previous else None, error)
