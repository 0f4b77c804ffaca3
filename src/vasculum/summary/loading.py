"""Reads the photographs of a result directory."""

import csv
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from vasculum.batch.checksums import get_signature_if_present
from vasculum.batch.csv_export import write_measurement_tables
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.metadata_columns import get_stated_laterality, is_laterality_title, rename_cells
from vasculum.batch.records import InputRecord
from vasculum.batch.result_directory import MASK_LAYERS
from vasculum.datasets.name_index import normalize_integer
from vasculum.errors import UsageError, format_count, format_suggestion
from vasculum.summary.measures import MAIN_MEASURES, MICROMETER_MEASURES
from vasculum.summary.records import ImageRecord, Study, SummarySettings

logger = logging.getLogger(__name__)

_MISSING_VALUES = frozenset(["", "na", "n/a", "nan", "null", "-", ".", "#n/a"])
_MEASURES = (*MAIN_MEASURES, *MICROMETER_MEASURES)
_COLUMNS = (
    *("image", "status", "reason_codes", "duplicate_of", "eye", "quality", "gradable"),
    *("centring", "scale_source", "width_method"),
)


def load_study(store: MaskStore, inputs: Sequence[InputRecord], settings: SummarySettings) -> Study:
    """Return a record for each of `inputs`, measured or not, and update `measurements.csv`.

    Raises:
        UsageError: If a column that `settings` names is absent, or a mask was edited after it was
            measured.
    """
    records = _create_records(store, inputs)
    titles = list({title: None for record in records.values() for title in record.cells})
    participant_title = _require_title(titles, settings.participant_column, "--participant-column")
    if settings.visit_column is None:
        visit_title = _find_title([each for each in titles if each != participant_title], "visit")
    else:
        visit_title = _require_title(titles, settings.visit_column, "--visit-column")
    if visit_title == participant_title:
        raise UsageError(f"--participant-column and --visit-column are both {visit_title!r}.")
    _check_masks(store, inputs, records)
    _add_measurements(store, records)

    has_scale = any(record.scale_source for record in records.values())
    measures = _MEASURES if has_scale else MAIN_MEASURES
    for record in records.values():
        record.participant = get_cell(record, participant_title)
        record.visit = get_cell(record, visit_title) if visit_title else ""
        record.values = record.values[: len(measures)]
    _warn_of_similar_values(participant_title, {each.participant for each in records.values()})
    _warn_of_similar_values(visit_title, {each.visit for each in records.values()})
    covariate_titles = [
        title
        for title in titles
        if title not in (participant_title, visit_title)
        and not is_laterality_title(title.removeprefix("metadata_"))
    ]
    # The row that a renamed file leaves behind is no further photograph.
    present_records = [each for each in records.values() if each.reason_codes != "file_missing"]
    return Study(present_records, measures, participant_title, visit_title, covariate_titles)


def get_cell(record: ImageRecord, title: str) -> str:
    """Return a metadata cell, or "" if it is absent or a placeholder such as `NA`."""
    cell = record.cells.get(title, "")
    return "" if cell.lower() in _MISSING_VALUES else cell


def _create_records(store: MaskStore, inputs: Iterable[InputRecord]) -> dict[str, ImageRecord]:
    records, reviews, originals = {}, store.database.reviews.read_all(), dict[str, str]()
    for each in inputs:
        cells, review = store.database.get_annotation(each.image).cells, reviews.get(each.image)
        stated_eye = (review and review.corrections.laterality) or get_stated_laterality(cells)
        records[each.image] = ImageRecord(
            image=each.image,
            cells={sys.intern(title): cell for title, cell in rename_cells(cells).items()},
            eye=stated_eye or "",
            stated_eye=stated_eye or "",
            # Identical files are copies even in rows that predate the column `duplicate_of`.
            original=originals.setdefault(each.sha256, each.image) if each.sha256 else each.image,
            verdict=review.decision.verdict if review and review.decision else "",
        )
    for image, provenance in store.database.iter_provenances():
        records[image].provenance = provenance
    return records


def _find_title(titles: Sequence[str], name: str) -> str | None:
    if name in titles:
        return name
    return next((title for title in titles if title.casefold() == name.casefold()), None)


def _require_title(titles: Sequence[str], name: str, option: str) -> str:
    if title := _find_title(titles, name):
        return title
    if not titles:
        raise UsageError(
            "The photographs have no metadata. Repeat vasculum measure with --metadata TABLE, "
            f"with the columns image and {name}; nothing is measured again."
        )
    raise UsageError(
        f"The metadata has no column {name!r}.{format_suggestion(name, titles)} "
        f"Give {option} one of: {', '.join(titles)}."
    )


def _check_masks(
    store: MaskStore, inputs: Iterable[InputRecord], records: Mapping[str, ImageRecord]
) -> None:
    stale_paths = [
        store.get_path(each, name)
        for each in inputs
        if (provenance := records[each.image].provenance)
        for name, origin in provenance.origins.items()
        if name in MASK_LAYERS
        and not _is_untouched(store, f"{name}/{each.name}")
        and store.has_changed(each, name, origin)
    ]
    if stale_paths:
        raise UsageError(
            f"Edits to {format_count(len(stale_paths), 'mask')} are not measured yet, such as "
            f"{stale_paths[0]}. Repeat vasculum measure, which redoes only those photographs."
        )


def _is_untouched(store: MaskStore, relative_path: str) -> bool:
    """Rule out an edit without building a `Path`, which takes half the time of `has_changed`."""
    path = f"{store.directory}/{relative_path}"
    signature = get_signature_if_present(path)  # type: ignore[arg-type]
    return signature in store.database.get_written_files(relative_path).values()


def _add_measurements(store: MaskStore, records: Mapping[str, ImageRecord]) -> None:
    # Parsing the table is several times faster than rebuilding its rows. Its text is escaped for
    # spreadsheets, so keys and metadata come from the database, whose rows have the same order.
    path = write_measurement_tables(store).path
    images = (measured.image for measured in store.database.iter_measured_images())
    records_by_cell, duplicates = {}, []
    for image, (row, values) in zip(images, _iter_table_rows(path), strict=True):
        records_by_cell[row["image"]] = record = records[image]
        record.status, record.reason_codes = row["status"], row["reason_codes"]
        record.eye, record.centering = row["eye"] or record.eye, row["centring"]
        record.quality = float(row["quality"]) if row["quality"] else None
        record.is_gradable = row["gradable"] != "false"  # version 0.1 only flagged a poor one
        record.scale_source, record.values = row["scale_source"], values
        record.width_method = row["width_method"]
        if row["duplicate_of"]:
            duplicates.append((record, row["duplicate_of"]))
    for record, cell in duplicates:
        first, second = sorted(_get_original(records, x) for x in (record, records_by_cell[cell]))
        records[second].original = first
    for record in records.values():
        record.original = _get_original(records, record)


def _get_original(records: Mapping[str, ImageRecord], record: ImageRecord) -> str:
    while record.original != record.image:
        record = records[record.original]
    return record.image


def _iter_table_rows(path: Path) -> Iterator[tuple[dict[str, str], tuple[float | None, ...]]]:
    """Yield the `_COLUMNS` and the values of `_MEASURES` in each row of `measurements.csv`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header = next(reader := csv.reader(file))
        indices = {name: header.index(name) for name in _COLUMNS}
        measure_indices = [header.index(name) for name in _MEASURES]
        for cells in reader:
            yield (
                {name: cells[index] for name, index in indices.items()},
                tuple([float(cells[index]) if cells[index] else None for index in measure_indices]),
            )


def _warn_of_similar_values(title: str | None, values: Iterable[str]) -> None:
    first_values = dict[str, str]()
    for value in sorted(values):
        first = first_values.setdefault(normalize_integer(value).casefold(), value)
        if first != value:
            logger.warning(
                f"The column {title} has both {first!r} and {value!r}, which count as different. "
                "If they are the same, correct the metadata."
            )
            return
