"""`--forget-missing`: removes earlier inputs whose files were deleted."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vasculum.batch.erasure import (
    erase_from_comparison,
    erase_from_edited_tables,
    erase_from_report,
    erase_from_summary,
)
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import InputRecord
from vasculum.errors import UsageError, format_count, format_errors

logger = logging.getLogger(__name__)

_MAX_ERROR_COUNT = 10


def forget_missing_inputs(
    store: MaskStore, records: Sequence[InputRecord], include_unreachable: bool
) -> set[InputRecord]:
    """Remove each of `records` whose file is gone from every file but its edited masks.

    Args:
        store: The result directory.
        records: Its inputs that this call does not name.
        include_unreachable: Also remove those that may only be on an unmounted disk.

    Returns:
        The removed inputs.

    Raises:
        UsageError: If any is unreachable and `include_unreachable` is false. Nothing is removed.
    """
    database = store.database
    missing = [record for record in records if not (record.path and os.path.lexists(record.path))]
    if not include_unreachable:
        _check_reachable(store, missing)
    if missing:
        erase_from_report(store.directory, missing)
        erase_from_comparison(store, missing)
        erase_from_summary(store)
        erase_from_edited_tables(store, images={record.image for record in missing})
    kept_paths = []
    for record in missing:
        kept_paths += store.remove_layers(record)
        database.delete_input(record.image)
    if missing:
        database.erase_deleted_data()
    logger.info(f"Forgot {format_count(len(missing), 'deleted photograph')}.")
    if kept_paths:
        logger.warning(
            f"{len(kept_paths)} of their masks contain your edits, and are kept under their names, "
            f"such as {min(kept_paths)}."
        )
    return set(missing)


def _check_reachable(store: MaskStore, missing: Sequence[InputRecord]) -> None:
    explain_root = cache(_explain_unreachable_root)
    reasons = Counter(
        explain_root(store.database.roots.get_path(record.root_id)) or _explain_stat_error(record)
        for record in missing
        if record.sha256  # any other row has no results to lose
    )
    del reasons[""]
    if reasons:
        errors = [
            f"{reason} ({format_count(count, 'photograph')})" for reason, count in reasons.items()
        ]
        headline = "--forget-missing cannot tell whether these photographs were deleted:"
        raise UsageError(
            f"{format_errors(headline, errors[:_MAX_ERROR_COUNT])}\nMount their disk, or give "
            "their present directory as an input. If they were deleted, pass --forget-unreachable."
        )


def _explain_unreachable_root(root: Path | None) -> str:
    if root is None:
        return "their directory cannot be found on this machine"
    try:
        with os.scandir(root) as entries:
            return "" if any(entries) else f"{root} is empty, like a mount point without its disk"
    except OSError as error:
        return f"{root} cannot be read: {error.strerror}"


def _explain_stat_error(record: InputRecord) -> str:
    assert record.path
    try:
        os.lstat(record.path)
    except FileNotFoundError, NotADirectoryError:
        return ""
    except OSError as error:
        return f"{record.path.parent} cannot be read: {error.strerror}"
    return f"{record.path} has just reappeared"
