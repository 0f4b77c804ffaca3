"""A table's cells as text, whatever its file format, and the search for its header row."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

_MAX_ROWS_ABOVE_HEADER = 200


class SheetRow(NamedTuple):
    """A row's line number, and its non-empty cells by column index. Both count from 1."""

    line: int
    cells: dict[int, str]


class Header(NamedTuple):
    """The header row's line number, and each titled column's title and key by column index."""

    line: int
    titles: dict[int, str]
    keys: dict[int, str]


@dataclass
class Sheet:
    """The non-empty rows of a worksheet.

    Attributes:
        rows: The cells of the visible columns.
        hidden_cells: The other cells, by line number and column index.
        uncached_formulas: The (line, column) of each visible formula without a stored result.
    """

    name: str
    is_active: bool = False
    rows: list[SheetRow] = field(default_factory=list)
    hidden_cells: dict[int, dict[int, str]] = field(default_factory=dict)
    uncached_formulas: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class ColumnSchema:
    """The columns that a caller knows; see `tabular.read_table`."""

    required: Sequence[str]
    synonyms: Mapping[str, str]

    def find_header(self, rows: Iterable[SheetRow]) -> Header | None:
        """Return the first of `rows` that names the required columns, unless it is a caption."""
        candidates = map(self._match_header, islice(rows, _MAX_ROWS_ABOVE_HEADER))
        header = next(filter(None, candidates), None)
        if header and len(set(header.titles.values())) == 1:  # a caption such as "Image"
            following = next(candidates, None)
            return following if following and len(following.titles) > 1 else header
        return header

    def count_known_columns(self, header: Header) -> int:
        """Return how many of the required and optional columns `header` has."""
        return len({*self.required, *self.synonyms}.intersection(header.keys.values()))

    def _match_header(self, row: SheetRow) -> Header | None:
        names = {index: re.sub(r"[\W_]", "", cell.lower()) for index, cell in row.cells.items()}
        for key, pattern in self.synonyms.items():
            if key not in names.values():
                names |= {i: key for i, name in names.items() if re.fullmatch(pattern, name)}
        if not set(self.required) <= set(names.values()):
            return None
        known = {*self.required, *self.synonyms}
        keys = {index: name if name in known else row.cells[index] for index, name in names.items()}
        return Header(row.line, row.cells, keys)


def format_column(index: int) -> str:
    """Return a spreadsheet's letters for the column at `index`: A for 1, AA for 27."""
    quotient, remainder = divmod(index - 1, 26)
    return (format_column(quotient) if quotient else "") + chr(ord("A") + remainder)
