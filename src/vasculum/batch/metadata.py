"""`--metadata`: a user's table about the photographs, joined to them by name."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from vasculum.batch.metadata_columns import (
    get_export_title,
    is_laterality_title,
    parse_axial_length,
    parse_laterality,
)
from vasculum.batch.records import InputRecord
from vasculum.datasets.name_index import NameIndex
from vasculum.datasets.tables import is_empty_cell
from vasculum.errors import UsageError, format_count, format_errors
from vasculum.io.tabular import IMAGE_SYNONYMS, read_titled_table
from vasculum.morphometry.pixel_spacing import MAX_SCALE

logger = logging.getLogger(__name__)

_SCALE_KEY = "micronsperpixel"
_MICRONS = "(microns?|micromet(er|re)s?|[uµμ]m)"
_SYNONYMS = {
    "image": IMAGE_SYNONYMS,
    _SCALE_KEY: f"(scale)?{_MICRONS}(per)?(pixel|px)|(pixel(size|spacing)|scale)(in)?{_MICRONS}",
}
_DITTO_MARK = re.compile(r"""-? ?(["“”„″〃]|''|,,) ?-?|ditto|dito""", re.IGNORECASE)
_MAX_ERROR_COUNT = 20


class MetadataRow(NamedTuple):
    """What a table states about one photograph: its scale, and the other cells by title."""

    microns_per_pixel: float | None
    cells: dict[str, str]


def read_metadata(
    path: Path, records: Sequence[InputRecord], images: Set[str]
) -> dict[str, MetadataRow]:
    """Return the rows of the table at `path` by `image`.

    Args:
        path: A CSV file or a workbook.
        records: All of the result directory's inputs, so that none takes another's row.
        images: This call's inputs. The rows of others are ignored.

    Raises:
        UsageError: If the table is unreadable or ambiguous, or no row names one of `images`.
    """
    titles, table_rows = read_titled_table(path, ["image"], _SYNONYMS)
    custom_titles = {key: title for key, title in titles.items() if key not in _SYNONYMS}
    index = NameIndex[str]()
    for record in records:
        index.add_item(
            record.image, [record.image], [record.path.as_posix() if record.path else record.image]
        )

    rows: dict[str, MetadataRow] = {}
    errors, unmatched = _find_title_clashes(custom_titles.values()), []
    for line, cells in table_rows:
        location = f"line {line}: {cells['image']!r}"
        if dittos := [title for key, title in titles.items() if _DITTO_MARK.fullmatch(cells[key])]:
            errors.append(f"{location} has a ditto mark under {dittos[0]}; repeat the value")
        elif images.isdisjoint(matches := index.look_up(cells["image"])):
            unmatched.append(location)
        elif len(matches) > 1:
            candidates = " and ".join(sorted(matches)[:3])
            errors.append(f"{location} fits {candidates}; write it as one of those")
        else:
            try:
                row = _parse_row(cells, custom_titles)
                if rows.setdefault(matches[0], row) != row:
                    errors.append(f"{location} is listed twice, with different values")
            except ValueError as error:
                errors.append(f"{location} {error}")
    if not rows and not errors:
        errors = [f"no row names a photograph, such as {min(images)}", *unmatched[:3]]
    if errors:
        raise UsageError(format_errors(f"Invalid --metadata {path}:", errors[:_MAX_ERROR_COUNT]))

    if unmatched:
        logger.warning(
            f"No photograph matches {format_count(len(unmatched), 'row')} of {path}, "
            f"such as {unmatched[0]}."
        )
    if len(rows) < len(images):
        logger.warning(f"{path} has no row for {len(images) - len(rows)} of the photographs.")
    if _SCALE_KEY not in titles:
        logger.info(f"{path} has no column named microns_per_pixel, so it gives no scale.")
    _warn_of_unknown_lateralities(path, rows, custom_titles.values())
    return rows


def _find_title_clashes(titles: Iterable[str]) -> list[str]:
    titles = list(titles)
    return [
        f"the column {title} is exported as {exported}, which the table also has; rename one"
        for title in titles
        if (exported := get_export_title(title)) != title
        and exported.casefold() in map(str.casefold, titles)
    ]


def _parse_row(cells: Mapping[str, str], custom_titles: Mapping[str, str]) -> MetadataRow:
    """Raise `ValueError` with the predicate of an error message if a cell is invalid."""
    custom_cells = {title: cells[key] for key, title in custom_titles.items()}
    stated = {title: cell for title, cell in custom_cells.items() if is_laterality_title(title)}
    if len(set(map(parse_laterality, stated.values())) - {None}) > 1:
        raise ValueError(f"states both eyes, under {' and '.join(stated)}")
    parse_axial_length(custom_cells)
    return MetadataRow(_parse_scale(cells.get(_SCALE_KEY, "")), custom_cells)


def _parse_scale(cell: str) -> float | None:
    if is_empty_cell(cell):
        return None
    pattern = rf"(\+?\d*[.,]?\d+\.?(e[+-]?\d+)?)(\s*{_MICRONS}(\s*(/|per)\s*(px|pixel))?)?"
    match = re.fullmatch(pattern, cell, re.IGNORECASE)
    if not match or not 0 < (scale := float(match[1].rstrip(".").replace(",", "."))) < MAX_SCALE:
        raise ValueError(f"has the scale {cell!r}; give a number of micrometers, such as 4.2")
    return scale


def _warn_of_unknown_lateralities(
    path: Path, rows: Mapping[str, MetadataRow], titles: Iterable[str]
) -> None:
    for title in filter(is_laterality_title, titles):
        values = {row.cells[title] for row in rows.values()}
        if unknown := [v for v in values if not is_empty_cell(v) and not parse_laterality(v)]:
            logger.warning(
                f"{path}: {min(unknown)!r} under {title} is not R, L, OD, OS, right or left, so "
                "the laterality of such rows is taken from the photograph."
            )
