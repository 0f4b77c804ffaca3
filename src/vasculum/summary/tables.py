"""Builds the tables of photographs, eyes and participants, and the data dictionary."""

from collections.abc import Iterable, Mapping, Sequence

from vasculum.morphometry.schema import IMAGE_QUANTITIES, CellValue, convert_units
from vasculum.summary.records import Column, ImageRecord, Study, Table
from vasculum.summary.selection import Observation

_IMAGE_SEPARATOR = " | "
_LENGTH_UNITS = {"dd": "disc diameters", "um": "µm"}
_QUANTITIES = {column: each for each in IMAGE_QUANTITIES for column in convert_units([each], {})}
_VESSEL_SCOPES = {"artery": "; arteries only", "vein": "; veins only"}

_QUALITY = Column("quality", "number", _QUANTITIES["quality"].meaning, "probability")
_OBSERVATION_COLUMNS = (
    Column("eye", "text", "`left`, `right`, or `both` for a mean of the two"),
    Column("image", "text", f"The photographs used, separated by `{_IMAGE_SEPARATOR}`"),
    Column("photograph_count", "integer", "How many photographs were used", "count"),
    Column("centring", "text", f"{_QUANTITIES['centring'].meaning}; empty if unknown or mixed"),
    _QUALITY,
)
_PHOTOGRAPH_COLUMNS = (
    Column("eye", "text", "`left` or `right`; empty if unknown"),
    Column("image", "text", "The photograph, as in measurements.csv"),
    Column("exclusion", "text", "The `step` of flow.csv that removed it; empty if it is used"),
    Column("reason_codes", "text", "As in measurements.csv"),
    _QUALITY,
)
_DICTIONARY_COLUMNS = (
    Column("table", "text", "The table's name, without a suffix"),
    Column("column", "text", "The column's title"),
    Column("type", "text", "`text`, `integer` or `number`"),
    Column("unit", "text", "Empty for text, and for a value without a unit"),
    Column("meaning", "text", "What the column contains"),
)


def build_photograph_table(study: Study) -> Table:
    """Return a row for every photograph, with the step that removed it."""
    rows = [
        (
            *_get_identifiers(study, record.participant, record.visit),
            *(record.eye or None, record.image, record.exclusion or None),
            *(record.reason_codes or None, record.quality),
        )
        for record in study.records
    ]
    return _create_table([*_list_identifier_columns(study), *_PHOTOGRAPH_COLUMNS], rows)


def build_observation_table(study: Study, observations: Iterable[Observation]) -> Table:
    """Return the table of eyes or of participants: identifiers, measures, then metadata."""
    meaning = "From the metadata; empty if the row's photographs disagree"
    columns = [
        *_list_identifier_columns(study),
        *_OBSERVATION_COLUMNS,
        *map(_describe_measure, study.measures),
        *(Column(title, "text", meaning) for title in study.covariate_titles),
    ]
    rows = [
        (
            *_get_identifiers(study, participant, visit),
            eye,
            _IMAGE_SEPARATOR.join([record.image for record in records]),
            len(records),
            _get_common_value({record.centering for record in records}),
            quality,
            *values,
            *_list_common_cells(records, study.covariate_titles),
        )
        for participant, visit, eye, records, quality, values in observations
    ]
    return _create_table(columns, rows)


def build_dictionary(tables: Mapping[str, Table]) -> Table:
    """Return a row for each column of `tables`, and of the dictionary itself."""
    columns = {name: table.columns for name, table in tables.items()}
    rows = [
        (name, column.name, column.type, column.unit or None, column.meaning)
        for name, table_columns in (columns | {"dictionary": _DICTIONARY_COLUMNS}).items()
        for column in table_columns
    ]
    return Table(_DICTIONARY_COLUMNS, rows)


def _create_table(columns: list[Column], rows: Sequence[Sequence[CellValue]]) -> Table:
    """Return a table in which a metadata title that equals one of ours has a prefix."""
    own_columns = {*_OBSERVATION_COLUMNS, *_PHOTOGRAPH_COLUMNS}
    names = [column.name for column in columns]
    for index, column in enumerate(columns):
        while column not in own_columns and names.count(names[index]) > 1:
            names[index] = f"metadata_{names[index]}"
    return Table(
        [each._replace(name=name) for each, name in zip(columns, names, strict=True)], rows
    )


def _list_identifier_columns(study: Study) -> list[Column]:
    columns = [Column(study.participant_title, "text", "The participant, from the metadata")]
    if study.visit_title:
        columns.append(Column(study.visit_title, "text", "The visit, from the metadata"))
    return columns


def _get_identifiers(study: Study, participant: str, visit: str) -> tuple[str | None, ...]:
    return (participant or None, visit or None) if study.visit_title else (participant or None,)


def _list_common_cells(records: Sequence[ImageRecord], titles: Sequence[str]) -> list[str | None]:
    if len(records) == 1:  # the usual case, which needs no set for each cell
        return [records[0].cells.get(title) or None for title in titles]
    return [_get_common_value({each.cells.get(title, "") for each in records}) for title in titles]


def _get_common_value(values: set[str]) -> str | None:
    values.discard("")
    return values.pop() if len(values) == 1 else None


def _describe_measure(name: str) -> Column:
    quantity, words = _QUANTITIES[name], name.split("_")
    scope = "; in zone B" if "b" in words else _VESSEL_SCOPES.get(words[0], "")
    unit = _LENGTH_UNITS[words[-1]] if quantity.power else quantity.unit
    return Column(name, "number", quantity.meaning + scope, unit)
