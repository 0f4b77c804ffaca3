"""Chooses between the stated and the estimated laterality of an image."""

from collections.abc import Mapping

from vasculum.morphometry.schema import CellValue
from vasculum.reasons import Reason

DICOM_LATERALITY = "dicom_laterality"  # a key of `ImageFeatures.values` that is not a column


def resolve_laterality(
    values: Mapping[str, CellValue], user_laterality: str | None
) -> tuple[CellValue, list[Reason]]:
    """Return the value of the column `eye`, and a warning for each source that contradicts it.

    `user_laterality` overrides the DICOM header, which overrides the estimate in `values`.
    """
    dicom_laterality, estimate = values.get(DICOM_LATERALITY), values.get("eye")
    if not (stated := user_laterality or dicom_laterality):
        return estimate, []
    statement = f"the {'metadata' if user_laterality else 'DICOM header'} states the {stated} eye"
    warnings = []
    if dicom_laterality and dicom_laterality != stated:
        warnings.append(
            Reason(
                "laterality_conflict",
                f"{statement}, but the DICOM header states the {dicom_laterality} eye",
            )
        )
    if estimate and estimate != stated:
        warnings.append(
            Reason(
                "laterality_conflict",
                f"{statement}, but the image appears to show a {estimate} eye, so it may be "
                "mirrored or mislabelled",
            )
        )
    return stated, warnings
