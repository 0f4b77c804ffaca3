"""Reads tables that have a row for each image: keypoints and scalars, as labels or predictions."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from vasculum.datasets.name_index import NameIndex
from vasculum.datasets.records import Example
from vasculum.errors import UsageError, format_errors
from vasculum.io.tabular import IMAGE_SYNONYMS, read_table
from vasculum.outputs.registry import get_output

type TableValue = complex | float | None

_EMPTY_CELLS = frozenset({"", "na", "n/a", "nan", "none", "null", "-", ".", "#n/a", "<na>"})
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SCALAR_SYNONYMS = "overall|gradable|value|label|score|probability"


def is_empty_cell(cell: str) -> bool:
    """Tell whether `cell` is blank, or a program's spelling of a missing value, such as `NaN`."""
    return cell.lower() in _EMPTY_CELLS


def index_examples(examples: Iterable[Example]) -> NameIndex[Example]:
    """Return `examples` by each way in which a table may name them."""
    index = NameIndex[Example]()
    for example in examples:
        file_name = example.name + example.image_path.suffix
        paths = [example.image_path.absolute().as_posix(), f"{example.dataset}/{file_name}"]
        index.add_item(example, [example.name, file_name], paths)
    return index


def read_value_table(
    path: Path, output_name: str, examples: Iterable[Example]
) -> dict[str, TableValue]:
    """Read the values of a keypoint or scalar output.

    Args:
        path: A table with the column `image`, and `NAME_x` and `NAME_y` (or `x` and `y`) in pixels
            for a keypoint, or `NAME` from 0 to 1 for a scalar.
        output_name: The output `NAME`.
        examples: The images to look for. Rows that name none of them are ignored.

    Returns:
        The value by example name: x + iy for a keypoint, and None for empty cells.

    Raises:
        UsageError: If a column is missing, a cell is invalid, or a row is ambiguous.
    """
    key = re.sub(r"[\W_]", "", output_name)  # as `read_table` reduces a column's title
    if get_output(output_name).kind == "keypoint":
        columns, parse_cells = {f"{key}x": "x", f"{key}y": "y"}, _parse_keypoint
    else:
        columns, parse_cells = {key: _SCALAR_SYNONYMS}, _parse_scalar
    index, values, errors = index_examples(examples), dict[str, TableValue](), []
    for line, row in read_table(path, ["image", *columns], {"image": IMAGE_SYNONYMS, **columns}):
        if not (matches := index.look_up(row["image"])):
            continue
        location, cells = f"line {line}: {row['image']!r}", [row[column] for column in columns]
        try:
            value = None if all(map(is_empty_cell, cells)) else parse_cells(cells)
        except ValueError as error:
            errors.append(
                f"{location} has the {output_name} {', '.join(map(repr, cells))}; {error}"
            )
            continue
        if len(matches) > 1:
            errors.append(f"{location} names several images; add its subdirectory")
        elif values.setdefault(matches[0].name, value) != value:
            errors.append(f"{location} is listed twice, with different values")
    if errors:
        raise UsageError(format_errors(f"Invalid table {path}:", errors))
    return values


def _parse_number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _parse_keypoint(cells: Sequence[str]) -> TableValue:
    x, y = map(_parse_number, cells)
    # Fractions of the image's size would pass for its corner pixel.
    if not math.isfinite(x + y) or (0 <= x <= 1 and 0 <= y <= 1):
        raise ValueError("give x and y in pixels, or leave both empty")
    return complex(x, y)


def _parse_scalar(cells: Sequence[str]) -> TableValue:
    value = _BOOLEANS.get(cells[0].lower(), _parse_number(cells[0]))
    if not 0 <= value <= 1:
        raise ValueError("give a number from 0 to 1, or leave it empty")
    return value
