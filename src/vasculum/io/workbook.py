"""Reads an Excel workbook as its author sees it."""

import io
import warnings
from bisect import bisect_left, bisect_right
from datetime import datetime, time
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from vasculum.errors import UsageError
from vasculum.io.sheets import Sheet, SheetRow

_MAX_COLUMN_COUNT = 2**14  # Excel's


class _SheetParser(WorkSheetParser):
    """openpyxl's streaming parser, which visits only the stored cells.

    Its public iterators generate every cell up to the last formatted one, and in read-only mode
    report neither hidden columns nor merged cells.
    """

    def __init__(self, source: Any, worksheet: Any) -> None:
        workbook = worksheet.parent
        super().__init__(
            source,
            worksheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        # XlsxWriter stores 0 for every formula, and asks Excel to recalculate on opening.
        archive = workbook._archive
        settings = (archive.read(n) for n in archive.namelist() if n.endswith("workbook.xml"))
        needs_recalculation = any(b'fullCalcOnLoad="1"' in content for content in settings)
        self._placeholder = "0" if needs_recalculation else None

    def parse_cell(self, element: Element) -> dict[str, Any]:
        """Return openpyxl's fields of a cell, and `is_uncached`."""
        result = element.findtext(VALUE_TAG)
        is_empty_text = result == "" and element.get("t") == "str"
        lacks_result = result in (None, "", self._placeholder) and not is_empty_text
        is_uncached = lacks_result and element.find(FORMULA_TAG) is not None
        return {**super().parse_cell(element), "is_uncached": is_uncached}


def read_visible_sheets(path: Path, content: bytes) -> list[Sheet]:
    """Return the visible worksheets of the workbook `content`, with merged cells filled in.

    Raises:
        UsageError: If `content` is not a valid workbook. The message names `path`.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # about features that saving would lose
            workbook = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
            return [_read_sheet(s) for s in workbook.worksheets if s.sheet_state == "visible"]
    except Exception as error:  # openpyxl raises whatever invalid XML leads it to
        raise UsageError(f"{path} cannot be read as a workbook. Save it again as .xlsx.") from error


def _read_sheet(worksheet: Any) -> Sheet:
    grid, uncached = dict[int, dict[int, str]](), list[tuple[int, int]]()
    with worksheet._get_source() as source:
        parser = _SheetParser(source, worksheet)
        for line, cells in parser.parse():
            for cell in cells:
                if cell.pop("is_uncached"):
                    uncached.append((line, cell["column"]))
                elif text := _format_cell(ReadOnlyCell(worksheet, **cell)):
                    grid.setdefault(line, {})[cell["column"]] = text
    if parser.merged_cells:
        _fill_merged_cells(grid, parser.merged_cells.mergeCell)
    hidden = {
        index
        for columns in parser.column_dimensions.values()
        if columns.get("hidden") in ("1", "true") or float(columns.get("width", 1)) == 0
        for index in range(int(columns["min"]), min(int(columns["max"]), _MAX_COLUMN_COUNT) + 1)
    }
    sheet = Sheet(worksheet.title, is_active=worksheet is worksheet.parent.active)
    sheet.uncached_formulas = [(line, index) for line, index in uncached if index not in hidden]
    for line, cells in sorted(grid.items()):
        if hidden_cells := {index: cells.pop(index) for index in sorted(cells.keys() & hidden)}:
            sheet.hidden_cells[line] = hidden_cells
        if cells:
            sheet.rows.append(SheetRow(line, dict(sorted(cells.items()))))
    return sheet


def _fill_merged_cells(grid: dict[int, dict[int, str]], ranges: Any) -> None:
    """Copy the first cell of each range over it, within the used rows and columns."""
    lines = sorted(grid)
    last_column = max((max(cells) for cells in grid.values()), default=0)
    for merged in ranges:
        text = grid.get(merged.min_row, {}).get(merged.min_col)
        for line in lines[bisect_left(lines, merged.min_row) : bisect_right(lines, merged.max_row)]:
            for index in range(merged.min_col, min(merged.max_col, last_column) + 1):
                grid[line].pop(index, None)  # LibreOffice keeps the values that a merge covers
                if text:
                    grid[line][index] = text


def _format_cell(cell: Any) -> str:
    """Return a cell as text, with the leading zeros that its number format shows."""
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case int() | float():
            # Excel shows 15 digits, so no rounding error of a formula appears.
            text = str(value) if isinstance(value, int) else f"{value:.15g}"
            number_format = cell.number_format or ""
            is_padded = set(number_format) == {"0"} and value % 1 == 0
            return text.zfill(len(number_format)) if is_padded else text
    return str(value).strip()
