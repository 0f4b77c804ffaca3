"""The data that the steps of a summary pass to each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from vasculum.batch.records import Provenance
from vasculum.morphometry.schema import CellValue

type ColumnType = Literal["text", "integer", "number"]


@dataclass(frozen=True, kw_only=True)
class SummarySettings:
    """The arguments of `vasculum.summarize` that decide the results. It describes them."""

    participant_column: str
    visit_column: str | None
    photograph_rule: str
    eye_rule: str
    exclusion_paths: Sequence[Path]
    keep_flagged: bool
    min_quality: float | None
    centering: str | None


@dataclass(eq=False, slots=True, kw_only=True)
class ImageRecord:
    """What a summary uses of one photograph. Unknown text is "".

    Attributes:
        image: Its key in `measurements.csv`.
        cells: Its metadata by column title.
        participant: The participant's identifier, exactly as in the metadata.
        visit: Likewise; "" throughout a study without a visit column.
        eye: `left` or `right`.
        stated_eye: The same, but only if the metadata or a grader states it.
        status: `ok`, `flagged` or `failed`.
        reason_codes: As in `measurements.csv`.
        original: The `image` of the first copy of this photograph, which may be its own.
        verdict: A grader's `accepted` or `excluded`.
        is_gradable: Whether `quality` reaches the model's threshold.
        values: One for each of `Study.measures`.
        provenance: What it was measured with.
        exclusion: The code of the step of the flow that removed it.
    """

    image: str
    cells: Mapping[str, str]
    participant: str = ""
    visit: str = ""
    eye: str = ""
    stated_eye: str = ""
    status: str = "failed"
    reason_codes: str = ""
    original: str = ""
    verdict: str = ""
    quality: float | None = None
    is_gradable: bool = False
    centering: str = ""
    scale_source: str = ""
    width_method: str = ""
    values: tuple[float | None, ...] = ()
    provenance: Provenance | None = None
    exclusion: str = ""


@dataclass(frozen=True)
class Study:
    """The photographs of a result directory.

    Attributes:
        records: Sorted by `image`.
        measures: The names of the columns in `ImageRecord.values`.
        participant_title: The title of the metadata column that identifies participants.
        visit_title: Likewise for visits, if there is one.
        covariate_titles: The titles of the other metadata columns, without those of laterality.
    """

    records: list[ImageRecord]
    measures: tuple[str, ...]
    participant_title: str
    visit_title: str | None
    covariate_titles: list[str]


class Column(NamedTuple):
    """A column of a table, as the data dictionary describes it."""

    name: str
    type: ColumnType
    meaning: str
    unit: str = ""


@dataclass(frozen=True, repr=False)
class Table:
    """A table of the summary. Iterating yields each row as a dict, with None for an empty cell."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[CellValue]]

    @property
    def column_names(self) -> list[str]:
        """The header."""
        return [column.name for column in self.columns]

    def __iter__(self) -> Iterator[dict[str, CellValue]]:
        names = self.column_names
        return (dict(zip(names, row, strict=True)) for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Table of {len(self)} rows and {len(self.columns)} columns>"
