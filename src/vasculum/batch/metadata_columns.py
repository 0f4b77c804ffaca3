"""What the columns of a `--metadata` table mean, and their titles in `measurements.csv`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from vasculum.batch.records import Annotation
from vasculum.batch.reviews import REVIEW_COLUMNS
from vasculum.datasets.tables import is_empty_cell
from vasculum.morphometry.pixel_spacing import AXIAL_LENGTH_RANGE, ScaleModifiers
from vasculum.morphometry.table_rows import IMAGE_COLUMNS

type Laterality = Literal["left", "right"]

MEASUREMENT_COLUMNS = ("image", *IMAGE_COLUMNS, "duplicate_of", *REVIEW_COLUMNS, "made_with")
_RESERVED_TITLES = {
    *MEASUREMENT_COLUMNS,
    "model",
    "_name",
    "_picture",
    "_details",
}  # and the page's
_LATERALITIES: dict[str, Laterality] = {
    **dict.fromkeys(("r", "od", "right", "re", "righteye"), "right"),
    **dict.fromkeys(("l", "os", "left", "le", "lefteye"), "left"),
}
_AXIAL_LENGTH_TITLE = re.compile(r"axial[\W_]*length[\W_]*(mm\W*)?", re.IGNORECASE)
_MILLIMETERS = re.compile(r"(\d+([.,]\d*)?)\s*(mm)?", re.IGNORECASE)


def get_export_title(title: str) -> str:
    """Return the title of a user's column, with a prefix if it is one of the package's own."""
    return f"metadata_{title}" if title.casefold() in _RESERVED_TITLES else title


def rename_cells(cells: Mapping[str, str]) -> dict[str, str]:
    """Return `cells` by export title. A stored title that a new column displaces stays unique."""
    renamed = {}
    for title, cell in cells.items():
        exported = get_export_title(title)
        while exported != title and exported in cells:
            exported = f"metadata_{exported}"
        renamed[exported] = cell
    return renamed


def is_laterality_title(title: str) -> bool:
    """Return whether a column with `title` states which eye a photograph shows."""
    return title.casefold() in ("eye", "laterality")


def parse_laterality(cell: str) -> Laterality | None:
    """Return the eye that a cell such as `OD` or `left` names, if any."""
    return _LATERALITIES.get("".join(filter(str.isalnum, cell)).casefold())


def get_stated_laterality(cells: Mapping[str, str]) -> Laterality | None:
    """Return the eye that a row's `cells` state, if any."""
    values = (parse_laterality(cell) for title, cell in cells.items() if is_laterality_title(title))
    return next(filter(None, values), None)


def parse_axial_length(cells: Mapping[str, str]) -> float | None:
    """Return the axial length in millimeters that a row's `cells` state, if any.

    Raises:
        ValueError: With the predicate of an error message, if it is no plausible length.
    """
    for title, cell in cells.items():
        if _AXIAL_LENGTH_TITLE.fullmatch(title) and not is_empty_cell(cell):
            match, (minimum, maximum) = _MILLIMETERS.fullmatch(cell), AXIAL_LENGTH_RANGE
            if match and minimum <= (length := float(match[1].replace(",", "."))) <= maximum:
                return length
            raise ValueError(f"has the {title} {cell!r}; give {minimum} to {maximum} millimeters")
    return None


def get_scale_modifiers(annotation: Annotation) -> ScaleModifiers:
    """Return what `annotation` states beyond its scale."""
    axial_length = None
    with suppress(ValueError):  # version 0.1 stored the column unchecked
        axial_length = parse_axial_length(annotation.cells)
    return ScaleModifiers(axial_length, annotation.disc_diameter_microns)
