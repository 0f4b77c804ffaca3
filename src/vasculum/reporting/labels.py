"""Plain labels, units and headings for the page's columns."""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from vasculum.batch.metadata_columns import MEASUREMENT_COLUMNS
from vasculum.metrics.scorings import METRIC_TITLES
from vasculum.morphometry.schema import IMAGE_QUANTITIES, Quantity, convert_units

_MAIN, _USER, _SCORES = "Main measurements", "Your columns", "Other scores"
_EQUIVALENTS, _EYE, _RECORD = "Equivalents", "Eye and photograph", "Record"
_VESSEL_SECTIONS = {"": "All vessels", "artery": "Arteries", "vein": "Veins"}
SECTIONS = (_MAIN, _USER, _SCORES, _EQUIVALENTS, _EYE, *_VESSEL_SECTIONS.values(), _RECORD)

_LENGTH_UNITS = {
    "_px": "pixels",
    "_dd": "disc diameters",
    "_um": "µm",
    "_per_px": "per pixel",
    "_per_dd": "per disc diameter",
    "_per_um": "per µm",
}
_OTHER_UNITS = {"degrees": "°", "pixels": "pixels"}
_PHRASES = {
    "eye": "laterality",
    "microns_per_pixel": "µm per pixel",
    "disc_fovea_distance": "disc–fovea distance",
    "cup_disc_ratio_vertical": "vertical cup-to-disc ratio",
    "cup_disc_ratio": "cup-to-disc ratio",
    "tortuosity_arc_chord": "tortuosity (arc/chord)",
    "tortuosity_hart": "tortuosity (Hart)",
    "tortuosity_grisan": "tortuosity (Grisan)",
    "zone_visible": "visible fraction",
    **{name: name.upper() for name in ("crae", "crve", "avr")},
}
ZONE_LABELS = {"b": "zone B", "c": "zone C", "top4": "four widest"}
_QUALIFIERS = ZONE_LABELS | {"few": "under six vessels", "se": "standard error"}
_VESSEL_PATTERN = r"(?:(artery|vein|vessel)_)?(density|fractal|width|tortuosity|bifurcation)"


class ColumnLabel(NamedTuple):
    """How the page presents a column. `section` is one of `SECTIONS`."""

    label: str
    section: str
    unit: str = ""
    meaning: str = ""


def describe_column(name: str, kind: str, main_names: Collection[str]) -> ColumnLabel:
    """Return the label of the column `name` in a page of the `kind` `results` or `scores`."""
    if kind == "scores":
        label = METRIC_TITLES.get(name) or format_label("model" if name == "name" else name)
        description = ColumnLabel(label, _SCORES)
    elif name in _describe_quantities():
        description = _describe_quantities()[name]
    elif name in (*MEASUREMENT_COLUMNS, "model"):
        description = ColumnLabel(format_label(name), _RECORD)
    else:
        description = ColumnLabel(name, _USER)
    return description._replace(section=_MAIN) if name in main_names else description


def format_label(name: str) -> str:
    """Return a label such as "CRAE, zone B" for a name such as `crae_b`."""
    words = name.split("_")
    label = "_".join(word for word in words if word not in _QUALIFIERS)
    for phrase, replacement in _PHRASES.items():
        label = re.sub(rf"(?<![a-z]){phrase}(?![a-z])", replacement, label)
    label = re.sub(r"^(?!µ).", lambda match: match[0].upper(), label.replace("_", " "))
    return ", ".join([label, *(_QUALIFIERS[word] for word in words if word in _QUALIFIERS)])


@cache
def _describe_quantities() -> dict[str, ColumnLabel]:
    return {
        column: ColumnLabel(
            format_label(quantity.name),
            _get_section(quantity),
            _LENGTH_UNITS.get(column.removeprefix(quantity.name))
            or _OTHER_UNITS.get(quantity.unit, ""),
            quantity.meaning,
        )
        for quantity in IMAGE_QUANTITIES
        for column in convert_units([quantity], {})
    }


def _get_section(quantity: Quantity) -> str:
    if match := re.match(_VESSEL_PATTERN, quantity.name):
        return _VESSEL_SECTIONS.get(match[1], _VESSEL_SECTIONS[""])
    is_equivalent = re.match(r"crae|crve|avr|zone|(artery|vein)_count", quantity.name)
    return _EQUIVALENTS if is_equivalent else _EYE
