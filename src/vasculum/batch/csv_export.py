"""`measurements.csv` and its detail tables, from the database's values in pixels.

Units and a user's columns are added here, so a new scale or metadata table needs no measuring.
"""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from vasculum.batch.cohort_checks import CohortFindings, examine_cohort, parse_findings
from vasculum.batch.database import ResultDatabase
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.metadata_columns import (
    MEASUREMENT_COLUMNS,
    get_scale_modifiers,
    get_stated_laterality,
    rename_cells,
)
from vasculum.batch.records import (
    BLACK_OVERLAY_NOTE,
    DAMAGED_MEASUREMENT,
    Annotation,
    MeasuredImage,
    Provenance,
)
from vasculum.batch.result_directory import (
    MEASUREMENTS_FILE,
    REGIONS_FILE,
    SEGMENTS_FILE,
    VESSEL_WIDTHS_FILE,
)
from vasculum.batch.table_files import (
    COUNTED_MEASURES,
    Problem,
    WrittenTable,
    collect_problems,
    parse_table_cache,
    write_table,
)
from vasculum.morphometry.laterality import DICOM_LATERALITY
from vasculum.morphometry.pixel_spacing import Scale, find_implausible_scales
from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.table_rows import (
    REGION_COLUMNS,
    SEGMENT_COLUMNS,
    VESSEL_WIDTH_COLUMNS,
    accept_scale,
    build_region_rows,
    build_rows,
    build_segment_rows,
    build_vessel_width_rows,
)
from vasculum.reasons import Reason, get_code
from vasculum.utils.filesystem import hash_file
from vasculum.version import __version__

type Row = dict[str, Any]

_FINDINGS_KEY = "cohort"  # in the table cache


class _DetailTable(NamedTuple):
    """A table with several rows for each image."""

    columns: tuple[str, ...]
    build_rows: Callable[[ImageFeatures, Scale | None], list[Row]]


_DETAIL_TABLES = {
    SEGMENTS_FILE: _DetailTable(SEGMENT_COLUMNS, build_segment_rows),
    VESSEL_WIDTHS_FILE: _DetailTable(VESSEL_WIDTH_COLUMNS, build_vessel_width_rows),
    REGIONS_FILE: _DetailTable(REGION_COLUMNS, build_region_rows),
}


def write_measurement_tables(store: MaskStore) -> WrittenTable:
    """Write the tables that any image has rows for, and return `measurements.csv`."""
    database, names = store.database, {VESSEL_WIDTHS_FILE}
    get_refused_scales = cache(lambda: find_refused_scales(database))
    detail_columns = [table.columns for table in _DETAIL_TABLES.values()]
    seed = repr((__version__, MEASUREMENT_COLUMNS, detail_columns)).encode()
    image_digest, detail_digest = hashlib.sha256(seed), hashlib.sha256(seed)
    image_digest.update(repr(database.reviews.read_all()).encode())
    for image, measurement, annotation, overlay_mode in database.iter_measured_images():
        made_with = _format_provenance(measurement.provenance)
        image_digest.update(repr((image, made_with, measurement.error, overlay_mode)).encode())
        image_digest.update(repr(annotation).encode())
        detail_digest.update(
            repr((image, annotation.scale, get_scale_modifiers(annotation))).encode()
            + measurement.features
        )
        detail_digest.update(measurement.segments)
        if measurement.segments:
            names.add(SEGMENTS_FILE)
        if measurement.provenance and measurement.provenance.grid:
            names.add(REGIONS_FILE)
    image_digest.update(detail_digest.digest())

    def build_detail_table(name: str) -> tuple[list[str], Iterator[Row]]:
        rows = _iter_detail_rows(database, name, get_refused_scales())
        return ["image", *_DETAIL_TABLES[name].columns], rows

    for name in _DETAIL_TABLES:
        if name in names or store.was_written(name):
            build_table = partial(build_detail_table, name)
            _write_if_changed(store, name, detail_digest.hexdigest(), build_table)
    return _write_if_changed(
        store,
        MEASUREMENTS_FILE,
        image_digest.hexdigest(),
        lambda: (list_image_columns(database), iter_image_rows(database, get_refused_scales())),
    )


def find_refused_scales(database: ResultDatabase) -> dict[Scale, str]:
    """Return the stored scales that are implausible, with the reasons."""
    return find_implausible_scales(
        (measured.image, features.values, scale)
        for measured in database.iter_measured_images()
        if (scale := measured.annotation.scale)
        and (features := _unpack_features(database, measured))
        # The field of view of a flagged image without a disc is no evidence.
        if "disc_diameter" in features.values or not features.warnings
    )


def list_image_columns(database: ResultDatabase) -> list[str]:
    """Return the columns of `measurements.csv`, ending with the user's."""
    annotations = (measured.annotation for measured in database.iter_measured_images())
    titles = {title: None for each in annotations for title in rename_cells(each.cells)}
    return [*MEASUREMENT_COLUMNS, *titles]


def iter_image_rows(
    database: ResultDatabase, refused: Mapping[Scale, str], only_image: str | None = None
) -> Iterator[Row]:
    """Yield the rows of `measurements.csv`, sorted by `image`, without the `refused` scales."""
    findings = _get_cohort_findings(database, use_cache=only_image is not None)
    for measured in database.iter_measured_images(only_image):
        image, measurement, annotation, overlay_mode = measured
        review = database.reviews.read_review(image)
        row: Row = {}
        if features := _unpack_features(database, measured):
            features.warnings += _list_annotation_warnings(annotation)
            findings.add_reasons(image, features)
            if overlay_mode == "black":
                features.notes.append(BLACK_OVERLAY_NOTE)
            scale, laterality = annotation.scale, get_stated_laterality(annotation.cells)
            if review.corrections.laterality:  # a grader has settled any contradiction
                laterality = review.corrections.laterality
                features.add_values(**{"eye": laterality, DICOM_LATERALITY: laterality})
            refusal = refused.get(scale, "") if scale else ""
            row = build_rows(features, scale, refusal, laterality, get_scale_modifiers(annotation))[
                0
            ]
            row["duplicate_of"] = findings.originals.get(image)
            row["made_with"] = _format_provenance(measurement.provenance)
        if measurement.error or not features:
            error = measurement.error or DAMAGED_MEASUREMENT.error
            row |= Problem("failed", get_code(error), error)._asdict()
        yield {"image": image, **row, **review.get_cells(), **rename_cells(annotation.cells)}


def _get_cohort_findings(database: ResultDatabase, use_cache: bool) -> CohortFindings:
    """Return the findings; with `use_cache`, those of the last whole table, which is far faster."""
    if use_cache and (cached := parse_findings(database.get_cached_table(_FINDINGS_KEY)[1])):
        return cached
    findings = examine_cohort(
        (measured.image, features)
        for measured in database.iter_measured_images()
        if (features := _unpack_features(database, measured))
    )
    database.set_cached_table(_FINDINGS_KEY, "", json.dumps(findings))
    return findings


def _iter_detail_rows(
    database: ResultDatabase, name: str, refused: Mapping[Scale, str]
) -> Iterator[Row]:
    for measured in database.iter_measured_images():
        if features := _unpack_features(database, measured, name):
            scale = measured.annotation.scale
            refusal, modifiers = (
                refused.get(scale, "") if scale else "",
                get_scale_modifiers(measured.annotation),
            )
            scale, _ = accept_scale(features.values, scale, refusal, modifiers)
            rows = _DETAIL_TABLES[name].build_rows(features, scale)
            yield from ({"image": measured.image, **row} for row in rows)


def _unpack_features(
    database: ResultDatabase, measured: MeasuredImage, table_name: str = MEASUREMENTS_FILE
) -> ImageFeatures | None:
    """Return the features that a table needs. Damaged ones fail the row, so that it is redone."""
    _, _, features, segments = measured.measurement
    if not features:
        return None
    try:
        if table_name == SEGMENTS_FILE:
            return ImageFeatures.unpack(features, segments, with_details=False)
        return ImageFeatures.unpack(
            features, with_details=table_name != MEASUREMENTS_FILE, with_points=False
        )
    except zlib.error, ValueError, TypeError:
        database.clear_measurement(measured.image, DAMAGED_MEASUREMENT.error)
        database.set_cached_table(MEASUREMENTS_FILE, "", "")
        return None


def _list_annotation_warnings(annotation: Annotation) -> list[str]:
    if annotation.is_damaged:
        return [Reason("metadata_damaged", "its stored metadata is damaged; give --metadata again")]
    if annotation.replaced_digest and annotation.replaced_digest == annotation.digest:
        return [
            Reason(
                "metadata_outdated",
                "its metadata row was first given for another photograph at this path; correct the "
                "row, or confirm it with --metadata and --overwrite",
            )
        ]
    return []


def _format_provenance(provenance: Provenance | None) -> str:
    if not provenance:
        return ""
    origins = (
        f"{name} {origin.version if origin.kind == 'predicted' else 'yours'}"
        for name, origin in provenance.origins.items()
    )
    return ", ".join([f"method {provenance.method_version}", *origins])


def _write_if_changed(
    store: MaskStore,
    name: str,
    source_digest: str,
    build_table: Callable[[], tuple[list[str], Iterator[Row]]],
) -> WrittenTable:
    """Write a table, unless its file is exactly as it was built from `source_digest`."""
    path, (digest, cached_problems) = store.directory / name, store.database.get_cached_table(name)
    with suppress(OSError):
        is_current = digest.startswith(source_digest) and digest == source_digest + hash_file(path)
        if is_current and (cached := parse_table_cache(cached_problems)):
            return WrittenTable(path, *cached)
    problems: dict[str, Problem] = {}
    (columns, rows), counts = build_table(), Counter[str]()
    if name == MEASUREMENTS_FILE:
        rows = _count_filled_cells(rows, counts)
    path = write_table(store, name, columns, collect_problems(rows, problems))
    store.database.set_cached_table(
        name, source_digest + hash_file(path), json.dumps([problems, counts])
    )
    return WrittenTable(path, problems, counts)


def _count_filled_cells(rows: Iterator[Row], counts: Counter[str]) -> Iterator[Row]:
    for row in rows:
        columns = ("image", "duplicate_of", *COUNTED_MEASURES)
        counts.update(column for column in columns if row.get(column) is not None)
        yield row
