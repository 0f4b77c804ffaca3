"""Builds result directories with known values, without running a model."""

import hashlib

from helpers import read_csv_rows

from vasculum.batch.database import open_database
from vasculum.batch.fingerprints import FINGERPRINT
from vasculum.batch.records import Annotation, InputRecord, MeasurementRecord, Origin, Provenance
from vasculum.batch.reviews import Decision, Review
from vasculum.morphometry.records import ImageFeatures
from vasculum.reasons import Reason


def add_photograph(
    directory,
    image,
    participant,
    eye="right",
    *,
    quality=0.9,
    crae=10.0,
    centering="macula",
    content=None,
    fingerprint=None,
    state="ok",
    verdict=None,
    scale=None,
    model_version="0123456789ab",
    **cells,
):
    """Add a row whose disc is 100 pixels wide. `state` is its status, or a variant."""
    features, is_gradable = ImageFeatures(), quality >= 0.5
    features.add_values(quality=quality, gradable=is_gradable, eye=eye, centring=centering)
    features.add_values(disc_diameter=100.0, field_diameter=800.0, crae_b=crae)
    features.add_values(**{FINGERPRINT: fingerprint})
    if not is_gradable:
        features.warnings.append(Reason("ungradable"))
    if state == "flagged":
        features.warnings.append(Reason("disc_ragged"))
    if state == "uncoded":
        features.warnings.append("a warning of version 0.1")
    provenance = Provenance(2, {"vessels": Origin("predicted", model_version)})
    record = InputRecord(image, image.replace(".jpg", ".png"))
    with open_database(directory) as database:
        database.add_input(record, record.name, directory.parent / "photos" / image)
        sha256 = hashlib.sha256((content or image).encode()).hexdigest()
        database.set_input_content(record, sha256, "1")
        if code := {"failed": "unreadable_image", "renamed": "file_missing"}.get(state):
            database.set_measurement(image, MeasurementRecord(None, Reason(code, "it failed")))
        elif state != "unmeasured":
            database.set_measurement(image, MeasurementRecord(provenance, "", features.pack()[0]))
        cells = {"participant": participant, **cells}
        database.set_annotation(image, Annotation(option_scale=scale, cells=cells))
        if verdict:
            database.reviews.write_review(image, Review(Decision(verdict, "", "AB", "2027-01-01")))
        database.commit()


def select_cells(summary, table, *columns):
    """Return a tuple of `columns` for each row of a table of `summary`."""
    return [tuple(row[column] for column in columns) for row in summary.tables[table]]


def get_exclusions(summary):
    return dict(select_cells(summary, "photographs", "image", "exclusion"))


def read_summary_table(directory, name):
    return read_csv_rows(directory / "summary" / name)


def read_summary_files(directory):
    return {path.name: path.read_bytes() for path in (directory / "summary").iterdir()}
