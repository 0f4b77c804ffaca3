"""Keeps results, metadata and edits with a photograph's content when paths change."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from vasculum.batch.checksums import get_signature_if_present, hash_if_readable
from vasculum.batch.erasure import erase_from_comparison, erase_from_report, erase_from_summary
from vasculum.batch.input_tracking import is_gone
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import Annotation, InputRecord
from vasculum.errors import format_count
from vasculum.reasons import Reason
from vasculum.utils.progress import track_progress

logger = logging.getLogger(__name__)

_REPLACED_MESSAGE = Reason("file_changed", "its file was replaced; run again")
_MAX_LISTED_COUNT = 10


def reconcile_contents(
    store: MaskStore, records: Sequence[InputRecord], inputs: Mapping[InputRecord, Path]
) -> set[InputRecord]:
    """Empty the rows whose photograph was replaced or renamed, and move what belongs to it.

    Afterward, all that is stored for each of `inputs` belongs to its file's present content.

    Args:
        store: The result directory.
        records: All of its inputs.
        inputs: This call's, with their paths.

    Returns:
        The inputs that have changed on disk but cannot be read. Their results are kept.
    """
    database = store.database
    replaced, unreadable = _detect_changes(store, inputs)
    absent = [record for record in records if record.sha256 and record not in inputs]
    successors = _find_successors(store, inputs, replaced, absent)
    renamed = {
        record: successors[record.sha256]
        for record in absent
        if record.sha256 in successors and is_gone(record) and _has_results(store, record)
    }
    if replaced or renamed:
        erase_from_report(store.directory, [*replaced, *renamed])
        erase_from_comparison(store, [*replaced, *renamed])
        erase_from_summary(store)
        _warn_of_changes(store, replaced, renamed)

    # Read them all first, since two files may have swapped their names.
    annotations = {r.sha256: database.get_annotation(r.image) for r in [*renamed, *replaced]}
    for record in (record for record in [*renamed, *replaced] if record.sha256 in successors):
        database.reviews.move_review(record.sha256, record.image, successors[record.sha256].image)
    detached_paths = []
    for record, successor in renamed.items():
        message = Reason(
            "file_missing", f"its file is gone, and {successor.image} is the same photograph"
        )
        detached_paths += _empty_row(store, record, message, "", "")
    for record, content in replaced.items():
        detached_paths += _empty_row(store, record, _REPLACED_MESSAGE, *content)
    for sha256, annotation in annotations.items():
        successor_record = successors.get(sha256)
        if successor_record and (own := database.get_annotation(successor_record.image)).is_empty:
            moved = annotation._replace(replaced_digest=own.replaced_digest)
            database.set_annotation(successor_record.image, moved)
    database.commit()

    if detached_contents := store.list_detached_contents():
        for record in (record for record in inputs if record.content_id in detached_contents):
            store.attach_edits(record)
    if remaining_paths := [path for path in detached_paths if path.exists()]:
        logger.warning(
            f"Moved {format_count(len(remaining_paths), 'mask')} that you edited for the previous "
            f"photographs, for example to {remaining_paths[0]}."
        )
    if replaced or renamed:
        database.erase_deleted_data()
    return unreadable


def _detect_changes(
    store: MaskStore, inputs: Mapping[InputRecord, Path]
) -> tuple[dict[InputRecord, tuple[str, str]], set[InputRecord]]:
    """Return the replaced inputs with their new checksum and signature, and the unreadable ones."""
    database, replaced, unreadable = store.database, {}, set()
    with track_progress("Checking inputs", len(inputs)) as advance_progress:
        for record, path in inputs.items():
            advance_progress()
            # A listed file that is unreachable for now keeps its results.
            if (signature := get_signature_if_present(path)) in ("", record.stat_signature):
                continue
            if not record.sha256:  # never read, so only its signature identifies it
                if record.stat_signature and not database.get_annotation(record.image).is_empty:
                    replaced[record] = "", signature
                else:
                    database.set_input_content(record, "", signature)
            elif not (sha256 := hash_if_readable(path)):
                unreadable.add(record)
            elif sha256 == record.sha256:
                database.set_input_content(record, sha256, signature)
            else:
                replaced[record] = sha256, signature
    return replaced, unreadable


def _find_successors(
    store: MaskStore,
    inputs: Mapping[InputRecord, Path],
    replaced: Mapping[InputRecord, tuple[str, str]],
    absent: Sequence[InputRecord],
) -> dict[str, InputRecord]:
    """Return one of `inputs` for each present checksum, hashing the new files that need it.

    Workers hash new files anyway, so only those with the size of a departed photograph are read.
    """
    unread = [record for record in inputs if not record.sha256 and record not in replaced]
    unread_sizes = {record.file_size for record in unread}
    sizes = {r.file_size for r in absent if r.file_size in unread_sizes and is_gone(r)}
    sizes |= {record.file_size for record in replaced}
    sizes |= {content_id.partition("-")[0] for content_id in store.list_detached_contents()}
    for record in (record for record in unread if record.file_size in sizes):
        sha256 = hash_if_readable(inputs[record])
        store.database.set_input_content(record, sha256, record.stat_signature)
    successors = {
        replaced[record][0] if record in replaced else record.sha256: record
        for record in reversed(list(inputs))
    }
    successors.pop("", None)
    return successors


def _has_results(store: MaskStore, record: InputRecord) -> bool:
    segmentation = store.database.get_segmentation(record.image)
    return bool(segmentation and segmentation.layers)


def _empty_row(
    store: MaskStore, record: InputRecord, message: str, sha256: str, stat_signature: str
) -> list[Path]:
    """Give a row another content, and return the new paths of the old content's edited masks."""
    database, image = store.database, record.image
    detached_paths = store.detach_edits(record)
    store.remove_layers(record)
    # A table that still describes the previous photograph is recognized by this digest.
    previous = database.get_annotation(image)
    digest = previous.digest if sha256 and _has_results(store, record) else ""
    database.set_annotation(image, Annotation(replaced_digest=digest or previous.replaced_digest))
    if segmentation := database.get_segmentation(image):
        failed = segmentation._replace(layers=(), status="failed", message=message, overlay_mode="")
        database.set_segmentation(image, failed)
    database.clear_measurement(image, message)
    database.set_input_content(record, sha256, stat_signature)
    return detached_paths


def _warn_of_changes(
    store: MaskStore,
    replaced: Mapping[InputRecord, tuple[str, str]],
    renamed: Mapping[InputRecord, InputRecord],
) -> None:
    get_annotation = store.database.get_annotation
    if images := [record.image for record in replaced if _has_results(store, record)]:
        logger.warning(f"Replacing the results of changed files: {_format_images(images)}.")
    if images := [record.image for record in replaced if not get_annotation(record.image).is_empty]:
        logger.warning(
            "These changed files do not inherit the metadata and the scale of their previous "
            f"content: {_format_images(images)}."
        )
    if pairs := [f"{record.image} to {successor.image}" for record, successor in renamed.items()]:
        logger.info(
            f"Renamed, with their metadata and edits: {_format_images(pairs)}. The old rows are "
            "now empty, and --forget-missing drops them."
        )


def _format_images(images: Sequence[str]) -> str:
    listed = ", ".join(images[:_MAX_LISTED_COUNT])
    other_count = len(images) - _MAX_LISTED_COUNT
    return f"{listed} and {other_count} others" if other_count > 0 else listed
