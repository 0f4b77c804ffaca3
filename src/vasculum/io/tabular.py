"""Reads tables as people save them, and writes ones that a spreadsheet opens safely."""

import codecs
import csv
import io
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from vasculum.errors import UsageError
from vasculum.io.delimited import read_delimited
from vasculum.io.sheets import ColumnSchema, Header, Sheet, SheetRow, format_column

logger = logging.getLogger(__name__)

IMAGE_SYNONYMS = r"(image|file|photo|photograph)(name|path|id)?"
type Rows = list[tuple[int, dict[str, str]]]

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
# Signs that text is not Windows-1252: a run of non-ASCII bytes, as in a word of another script,
# or UTF-8's byte order mark or accented letters, as in a file of mixed encodings.
_OTHER_ENCODING = re.compile(rb"[\x80-\xff]{4}|\xef\xbb\xbf|[\xc2\xc3][\x80-\xbf]")
_TEXT_TYPES = (str, bool)
_FORMULA_SIGN = re.compile(r"[=+\-@]")  # far quicker to rule out than `_FORMULA_START`
# A formula can start a cell, or follow what a spreadsheet in another locale splits the line at.
# A plain number or a sign alone is no formula.
_FORMULA_START = re.compile(
    r"""(?:\A|(?<=[;\t\r\n]))(?![+-](?:\d*[.,]?\d+(?:[eE][+-]?\d+)?)?(?:[;\t\r\n]|\Z))"""
    r"""(?=(?:[^\S\t\r\n]|")*[=+\-@])"""
)


def read_text(path: Path) -> str:
    """Return a file's text, from UTF-8, UTF-16, UTF-32 or else Windows-1252, as Excel saves it.

    Raises:
        UsageError: If the file is unreadable or in another encoding.
    """
    return _decode_text(path, _read_bytes(path))


def read_table(path: Path, required: Sequence[str], synonyms: Mapping[str, str]) -> Rows:
    """Read a delimited text file or an Excel workbook.

    The header is the first row that names the required columns. Titles are compared by their
    letters and digits, in lower case. A workbook's hidden sheets and columns are left out.

    Args:
        path: The file.
        required: The keys of the columns that must be present.
        synonyms: By key, a pattern of a column's other titles, used if its own is absent.

    Returns:
        Each row's line number and trimmed cells. A column that is in neither `required` nor
        `synonyms` is keyed by its title.

    Raises:
        UsageError: If the file is unreadable, has no header, or has an ambiguous cell.
    """
    return read_titled_table(path, required, synonyms)[1]


def read_titled_table(
    path: Path, required: Sequence[str], synonyms: Mapping[str, str]
) -> tuple[dict[str, str], Rows]:
    """Return each column's title as written, by its key, and the result of `read_table`."""
    header, body = _read_sheet(path, ColumnSchema(required, synonyms))
    _check_unique_keys(path, header)
    rows, untitled = [], dict[int, int]()
    for line, cells in body:
        if cells == header.titles:  # repeated, where tables were concatenated
            continue
        for index in cells.keys() - header.keys.keys():
            untitled.setdefault(index, line)
        if not cells.keys().isdisjoint(header.keys):
            rows.append((line, {key: cells.get(index, "") for index, key in header.keys.items()}))
    if untitled:
        names = ", ".join(f"{format_column(i)}{line}" for i, line in sorted(untitled.items()))
        logger.warning(f"{path}: columns without a title are left out, starting at {names}.")
    return {key: header.titles[index] for index, key in header.keys.items()}, rows


def encode_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return the bytes that `write_csv` writes."""
    write_csv(content := io.BytesIO(), columns, rows)
    return content.getvalue()


def write_csv(file: BinaryIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write the `columns` of `rows` as UTF-8, with `'` before any text that could be a formula.

    Booleans are written as `true` and `false`, and None or a missing key as an empty cell.
    """
    with tempfile.SpooledTemporaryFile(2**24) as body:
        writer, is_ascii = csv.writer(line := io.StringIO(), lineterminator="\r\n"), True
        for cells in chain([columns], ([row.get(column) for column in columns] for row in rows)):
            writer.writerow([_encode_cell(x) if isinstance(x, _TEXT_TYPES) else x for x in cells])
            is_ascii &= (text := line.getvalue()).isascii()
            body.write(text.encode(errors="backslashreplace"))
            line.seek(line.truncate(0))
        # Excel garbles non-ASCII text unless the file starts with a byte order mark.
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _encode_cell(cell: str | bool) -> str:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return _FORMULA_START.sub("'", cell) if _FORMULA_SIGN.search(cell) else cell


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def _decode_text(path: Path, content: bytes) -> str:
    # Statistical detectors mistake some short UTF-8 tables for Windows-1252.
    for encoding in (json.detect_encoding(content), "cp1252"):
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text and not (encoding == "cp1252" and _OTHER_ENCODING.search(content)):
            return text
    raise UsageError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def _read_sheet(path: Path, schema: ColumnSchema) -> tuple[Header, Iterable[SheetRow]]:
    """Return the header of the file's table, and the rows below it."""
    if (suffix := path.suffix.lower()) in _UNSUPPORTED_SUFFIXES:
        raise UsageError(f"{path}: {suffix} files are not supported. Save it as .xlsx or .csv.")
    content = _read_bytes(path)
    if suffix in _WORKBOOK_SUFFIXES or content.startswith(b"PK\x03\x04"):
        from vasculum.io.workbook import read_visible_sheets

        table = _select_sheet(path, read_visible_sheets(path, content), schema)
        location = ", in the visible columns of a visible sheet"
    else:
        table, location = read_delimited(path, _decode_text(path, content), schema), ""
    if table is None:
        columns = " and ".join(schema.required)
        raise UsageError(f"{path} needs a header row with the columns {columns}{location}.")
    return table


def _select_sheet(
    path: Path, sheets: Sequence[Sheet], schema: ColumnSchema
) -> tuple[Header, Iterable[SheetRow]] | None:
    """Choose the sheet with the most known columns, and among equals the one that was open."""
    tables = [(sheet, header) for sheet in sheets if (header := schema.find_header(sheet.rows))]
    if not tables:
        return None
    ranks = [(schema.count_known_columns(header), sheet.is_active) for sheet, header in tables]
    names = ", ".join(repr(sheet.name) for sheet, _ in tables)
    if ranks.count(max(ranks)) > 1:
        raise UsageError(f"{path}: the sheets {names} could each be the table. Hide all but one.")
    sheet, header = tables[ranks.index(max(ranks))]
    if len(tables) > 1:
        logger.warning(f"{path}: of the sheets {names}, only {sheet.name!r} is read.")
    for line, index in sheet.uncached_formulas:
        if line >= header.line:
            raise UsageError(
                f"{path}, sheet {sheet.name!r}: cell {format_column(index)}{line} is a formula "
                "without a stored result. Open the workbook in a spreadsheet program and save it."
            )
    if hidden := sorted({index for cells in sheet.hidden_cells.values() for index in cells}):
        titles = sheet.hidden_cells.get(header.line, {})
        names = ", ".join(titles.get(index, format_column(index)) for index in hidden)
        logger.warning(f"{path}: hidden columns are left out: {names}.")
    return header, (row for row in sheet.rows if row.line > header.line)


def _check_unique_keys(path: Path, header: Header) -> None:
    first_indices = dict[str, int]()
    for index, key in header.keys.items():
        if (first := first_indices.setdefault(key, index)) == index:
            continue
        cells = f"cells {format_column(first)}{header.line} and {format_column(index)}{header.line}"
        titles = header.titles[first], header.titles[index]
        if titles[0] == titles[1]:
            raise UsageError(f"{path} has two columns named {titles[0]} ({cells}). Rename one.")
        raise UsageError(
            f"{path}: the columns {' and '.join(titles)} could each be {key} ({cells}). "
            "Give that title to only one of them."
        )
