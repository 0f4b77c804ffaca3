"""Erases removed photographs and metadata from the files that a run does not rewrite.

Call these before the database forgets the values, so that an interrupted run repeats them.
"""

import csv
import io
import json
import logging
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path

from vasculum.batch.checksums import hash_if_readable
from vasculum.batch.mask_store import MaskStore, delete_file
from vasculum.batch.records import InputRecord
from vasculum.batch.result_directory import (
    COMPARISON_DIRECTORY,
    COMPARISON_TABLES,
    PAIR_FILE_PATTERN,
    PAIRS_DIRECTORY,
    REPORT_DIRECTORY,
    SUMMARY_DIRECTORY,
    get_image_token,
)
from vasculum.batch.table_files import list_edited_tables
from vasculum.errors import UsageError
from vasculum.io.tabular import read_text
from vasculum.utils.filesystem import write_atomic

logger = logging.getLogger(__name__)

_PAGE_MARKER = b'<meta name="generator" content="vasculum">'
# The apostrophes with which `write_csv` keeps a text from being a formula.
_FORMULA_GUARD = re.compile(r"""(?<![^;\t\r\n])'(?=[\s"]*[=+\-@])""")


def erase_from_report(directory: Path, records: Collection[InputRecord] = ()) -> None:
    """Delete the page and its table from a result directory, and the previews of `records`.

    Other previews stay, since they are slow to draw and their photographs may be unreachable.
    """
    report_directory, page_path = directory / REPORT_DIRECTORY, directory / "index.html"
    if not (manifest_path := report_directory / "manifest.json").is_file():
        return
    if page_path.is_file() and _PAGE_MARKER in page_path.read_bytes():
        page_path.unlink()
        logger.info(f"{page_path} showed removed data, and is deleted. Run vasculum report again.")
    with suppress(FileNotFoundError):
        shutil.rmtree(report_directory / "table")
    if not records:
        return
    for subdirectory in [path for path in report_directory.iterdir() if path.is_dir()]:
        for stem in (record.name.removesuffix(".png") for record in records):
            for path in (subdirectory / f"{stem}.png", subdirectory / f"{stem}.jpg"):
                if os.path.isfile(path):
                    delete_file(path, subdirectory)
    try:
        manifest = json.loads(manifest_path.read_bytes())
        for record in records:
            manifest["records"].pop(record.image, None)
        content = json.dumps(manifest)
    except ValueError, TypeError, KeyError, AttributeError:
        content = ""  # `report` starts a damaged manifest afresh
    write_atomic(manifest_path, content)


def erase_from_comparison(store: MaskStore, records: Collection[InputRecord] = ()) -> None:
    """Delete the tables of `compare`, and the files of each pair that has one of `records`."""
    for name in COMPARISON_TABLES:
        for path in (store.directory / COMPARISON_DIRECTORY).glob(name.replace(".", "*.")):
            if hash_if_readable(path) in store.database.get_written_files(path.name):
                path.unlink()
                logger.info(f"{path} is deleted with the removed data. Run vasculum compare again.")
            else:
                logger.warning(f"{path} has your changes, and may still contain the removed data.")
    tokens = {get_image_token(record.image) for record in records}
    for path in (store.directory / PAIRS_DIRECTORY).glob("*"):
        if (match := re.fullmatch(PAIR_FILE_PATTERN, path.name)) and tokens & {match[1], match[2]}:
            path.unlink()


def erase_from_summary(store: MaskStore) -> None:
    """Delete the files of `summarize`, whose means and counts all depend on the removed data."""
    directory, is_deleted = store.directory / SUMMARY_DIRECTORY, False
    for path in sorted(directory.glob("*")):
        written = store.database.get_written_files(f"{SUMMARY_DIRECTORY}/{path.name}")
        if path.match(".*.part") or hash_if_readable(path) in written:
            path.unlink()
            is_deleted = True
        elif written or ".edited-" in path.name:
            logger.warning(f"{path} has your changes, and may still contain the removed data.")
    if is_deleted:
        logger.info(f"{directory} is emptied of the removed data. Run vasculum summarize again.")


def erase_from_edited_tables(
    store: MaskStore,
    *,
    images: Set[str] = frozenset(),
    titles: Set[str] = frozenset(),
    cells: Mapping[str, Set[str]] = {},
) -> None:
    """Erase removed data from the tables that the user edited, and keep everything else in them.

    Args:
        store: The result directory.
        images: Their rows are deleted.
        titles: Their columns are emptied.
        cells: Further titles by `image`. Values are not compared, as spreadsheets reformat them.
    """
    for path in list_edited_tables(store):
        try:
            text = read_text(path)
            delimiter = max(",;\t", key=text.partition("\n")[0].count)
            header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            index = header.index("image")
            kept_rows = [
                _erase_cells(header, row, titles | cells.get(image, set()))
                for row in rows
                for image in [_FORMULA_GUARD.sub("", "".join(row[index : index + 1]))]
                if image not in images
            ]
            if kept_rows != rows:
                csv.writer(output := io.StringIO(), delimiter=delimiter).writerows(
                    [header, *kept_rows]
                )
                write_atomic(path, output.getvalue().encode("utf-8-sig"))
                logger.info(f"The removed data is also erased from {path}.")
        except ValueError, csv.Error, OSError, UsageError:
            logger.warning(
                f"{path} is locked or has no column image, so it may still contain the removed "
                "data. Check it before you share the directory."
            )


def _erase_cells(header: Sequence[str], row: Sequence[str], titles: Set[str]) -> list[str]:
    indices = {i for i, title in enumerate(header) if _FORMULA_GUARD.sub("", title) in titles}
    return ["" if index in indices else cell for index, cell in enumerate(row)]
