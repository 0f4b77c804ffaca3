"""Writes the files of `summary/`, and keeps any that the user has edited."""

import io
import logging
from collections.abc import Mapping
from itertools import count

from vasculum.batch.checksums import hash_if_readable
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.result_directory import SUMMARY_DIRECTORY
from vasculum.summary.records import Table
from vasculum.utils.filesystem import hash_bytes, write_atomic

logger = logging.getLogger(__name__)

_ARROW_TYPES = {"text": "string", "integer": "int64", "number": "float64"}


def encode_parquet(table: Table) -> bytes:
    """Return `table` as a Parquet file, with the data dictionary's types and unescaped text."""
    import pyarrow
    import pyarrow.parquet

    arrays = {
        column.name: pyarrow.array([row[index] for row in table.rows], _ARROW_TYPES[column.type])
        for index, column in enumerate(table.columns)
    }
    pyarrow.parquet.write_table(pyarrow.table(arrays), content := io.BytesIO())
    return content.getvalue()


def replace_files(store: MaskStore, contents: Mapping[str, bytes]) -> None:
    """Write `contents` by file name, and delete an earlier summary's other unedited files.

    A file that has one of these names, but was not written so, is renamed to `NAME.edited-N`.
    """
    directory, database = store.directory / SUMMARY_DIRECTORY, store.database
    # All are removed first, so that an interruption never leaves files of two summaries.
    for path in sorted(directory.glob("*")):
        if hash_if_readable(path) in database.get_written_files(f"{SUMMARY_DIRECTORY}/{path.name}"):
            path.unlink()
        elif path.name in contents:
            candidates = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
            copy_path = path.rename(next(each for each in candidates if not each.exists()))
            logger.warning(f"{path} contained your changes, and is kept as {copy_path.name}.")
    for name, content in contents.items():
        database.delete_written_files(key := f"{SUMMARY_DIRECTORY}/{name}")
        database.announce_writes([(key, hash_bytes(content))])
        write_atomic(directory / name, content)
