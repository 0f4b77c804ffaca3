"""Reads delimited text, refusing quotation marks that would merge cells or rows."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from vasculum.errors import UsageError
from vasculum.io.sheets import ColumnSchema, Header, SheetRow, format_column

_DELIMITERS = ",;\t|"

type Record = tuple[SheetRow, list[str], Sequence[str]]  # with its untrimmed fields and its lines


def read_delimited(
    path: Path, text: str, schema: ColumnSchema
) -> tuple[Header, Iterator[SheetRow]] | None:
    """Return the header of `text` and the rows below it, or None if it has no header.

    Raises:
        UsageError: During iteration, if a row's cells cannot be assigned to columns.
    """
    # The added line makes a quotation that is open at the end span lines, like any other.
    lines = [*io.StringIO(text, newline=None), "\n"]
    headers = {}
    for delimiter in _DELIMITERS:
        with suppress(UsageError):  # under a wrong delimiter, any text may be quoted
            records = _iterate_records(path, lines, delimiter)
            if header := schema.find_header(row for row, _, _ in records if row.cells):
                headers[delimiter] = header
    if not headers:
        return None
    # Under a wrong delimiter `image;id` is one cell, which matches a synonym.
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter].titles))
    return headers[delimiter], _iterate_body(path, lines, delimiter, headers[delimiter].line)


def _iterate_records(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Record]:
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for fields in reader:
            cells = {index: cell for index, raw in enumerate(fields, 1) if (cell := raw.strip())}
            yield SheetRow(start + 1, cells), fields, lines[start : reader.line_num]
            start = reader.line_num
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {start + 1}: a quotation mark is never closed, or a cell is too long."
        ) from error


def _iterate_body(
    path: Path, lines: Sequence[str], delimiter: str, header_line: int
) -> Iterator[SheetRow]:
    column_count = 0
    for record in _iterate_records(path, lines, delimiter):
        row, fields, _ = record
        if row.line == header_line:
            column_count = len(fields)
        if row.line < header_line:
            continue
        if column := _find_stray_quote(record, delimiter, column_count):
            raise UsageError(
                f"{path}, line {row.line}: a quotation mark in cell {format_column(column)}"
                f"{row.line} would merge cells or rows. Write the value in place of a ditto mark, "
                "and close each quotation on its own line."
            )
        if surplus := [cell for index, cell in row.cells.items() if index > column_count]:
            raise UsageError(
                f"{path}, line {row.line} has more cells than the header: {surplus[0]!r} has no "
                f"column. Put quotation marks around a value that contains {delimiter!r}."
            )
        if row.cells and row.line > header_line:
            yield row


def _find_stray_quote(record: Record, delimiter: str, column_count: int) -> int | None:
    """Return the index of a field whose quotes are more likely ditto marks or typing errors."""
    _, fields, lines = record
    for index, field in enumerate(fields, 1):
        # Two ditto marks enclose the delimiter or line end after one, and the one before the other.
        unpadded = field.strip(" ")
        is_ditto = unpadded.startswith((delimiter, "\n")) and unpadded.endswith((delimiter, "\n"))
        if is_ditto and delimiter in field and (len(lines) > 1 or len(fields) < column_count):
            return index
    if len(lines) == 1:
        return None
    index = next((i for i, field in enumerate(fields, 1) if "\n" in field), len(fields))
    if all(line.count(delimiter) == column_count - 1 for line in lines if line.strip()):
        return index  # each line is a complete row by itself
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return index
    return None
