"""What a result directory's database knows of each photograph."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from vasculum.batch.database import ResultDatabase
from vasculum.batch.metadata_columns import get_stated_laterality
from vasculum.batch.records import InputRecord, MeasurementRecord, Origin
from vasculum.batch.reviews import Review
from vasculum.morphometry.laterality import DICOM_LATERALITY
from vasculum.morphometry.records import ImageFeatures


@dataclass(frozen=True, eq=False, slots=True)
class StudyImage:
    """One photograph.

    Attributes:
        record: Its file.
        cells: Its metadata, by column title in lower case.
        laterality: `left` or `right`, from a grader, the metadata, the header or the image; or "".
        fov_diameter: In pixels; 0 if it has no measurements.
        quality: From 0 to 1.
        is_gradable: Whether `quality` reaches the model's threshold.
        is_excluded: Whether a grader has excluded it.
        vessel_origin: Where its vessel mask came from.
    """

    record: InputRecord
    cells: Mapping[str, str]
    laterality: str
    fov_diameter: float
    quality: float
    is_gradable: bool
    is_excluded: bool
    vessel_origin: Origin | None


def list_study_images(database: ResultDatabase) -> list[StudyImage]:
    """Return every input of the directory, sorted by `image`."""
    images, reviews = [], database.reviews.read_all()
    for record in database.list_inputs():
        measurement = database.get_measurement(record.image) or MeasurementRecord(None)
        values, review = _unpack_features(measurement).values, reviews.get(record.image, Review())
        cells = database.get_annotation(record.image).cells
        laterality = (
            review.corrections.laterality
            or get_stated_laterality(cells)
            or values.get(DICOM_LATERALITY)
            or values.get("eye")
        )
        provenance = measurement.provenance
        images.append(
            StudyImage(
                record,
                cells={title.casefold(): cell for title, cell in cells.items()},
                laterality=str(laterality or ""),
                fov_diameter=float(values.get("field_diameter") or 0),
                quality=float(values.get("quality") or 0),
                is_gradable=bool(values.get("gradable", True)),
                is_excluded=bool(review.decision and review.decision.verdict == "excluded"),
                vessel_origin=provenance.origins.get("vessels") if provenance else None,
            )
        )
    return images


def _unpack_features(measurement: MeasurementRecord) -> ImageFeatures:
    """Return empty features for a failed, absent or damaged measurement."""
    if not measurement.error:
        with suppress(zlib.error, ValueError, TypeError):
            return ImageFeatures.unpack(measurement.features, with_details=False)
    return ImageFeatures()
