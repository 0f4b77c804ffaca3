"""Converts an image's features to the rows of its tables."""

from collections.abc import Mapping
from typing import Any

from vasculum.morphometry.laterality import resolve_laterality
from vasculum.morphometry.pixel_spacing import (
    NO_MODIFIERS,
    Scale,
    ScaleModifiers,
    check_disc_size,
    resolve_scale,
)
from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.schema import (
    IMAGE_QUANTITIES,
    REGION_QUANTITIES,
    SEGMENT_QUANTITIES,
    VESSEL_WIDTH_QUANTITIES,
    CellValue,
    convert_units,
)
from vasculum.reasons import Reason, join_reasons

type Row = dict[str, CellValue]

IMAGE_COLUMNS = ("status", "reason_codes", "message", *convert_units(IMAGE_QUANTITIES, {}))
SEGMENT_COLUMNS = tuple(convert_units(SEGMENT_QUANTITIES, {}))
REGION_COLUMNS = tuple(convert_units(REGION_QUANTITIES, {}))
VESSEL_WIDTH_COLUMNS = tuple(convert_units(VESSEL_WIDTH_QUANTITIES, {}))


def build_rows(
    features: ImageFeatures,
    scale: Scale | None,
    scale_error: str = "",
    laterality: str | None = None,
    modifiers: ScaleModifiers = NO_MODIFIERS,
) -> tuple[Row, list[Row]]:
    """Return the image's row of `IMAGE_COLUMNS`, and a row of `SEGMENT_COLUMNS` for each segment.

    Args:
        features: In pixels.
        scale: The user's scale, which overrides that of a DICOM header.
        scale_error: Why the scale is rejected, if it is. The row is then flagged, and has no scale.
        laterality: `left` or `right`, if the user's metadata states it. A contradiction with the
            DICOM header or with the image flags the row.
        modifiers: They correct or replace the scale.
    """
    scale, scale_error = accept_scale(features.values, scale, scale_error, modifiers)
    eye, laterality_warnings = resolve_laterality(features.values, laterality)
    warnings, notes = [*features.warnings, *laterality_warnings], list(features.notes)
    if scale_error:
        warnings.append(Reason("scale_rejected", f"its scale is not used: {scale_error}"))
    elif not scale:
        notes.append(Reason("no_scale"))
    microns_per_pixel, scale_source = scale or (None, None)
    values = {
        "width_method": "mask",  # the only method of version 0.1, which did not store it
        **features.values,
        "eye": eye,
        "microns_per_pixel": microns_per_pixel,
        "scale_source": scale_source,
    }
    units, reason = _get_units(features.values, scale), join_reasons(warnings, notes)
    image_row: Row = {
        "status": "flagged" if warnings else "ok",
        "reason_codes": reason.code,
        "message": str(reason),
        **convert_units(IMAGE_QUANTITIES, values, *units),
    }
    return image_row, build_segment_rows(features, scale)


def build_segment_rows(features: ImageFeatures, scale: Scale | None) -> list[Row]:
    """Return a row of `SEGMENT_COLUMNS` for each segment, with a `scale` from `accept_scale`."""
    units = _get_units(features.values, scale)
    return [convert_units(SEGMENT_QUANTITIES, each, *units) for each in features.segments]


def build_region_rows(features: ImageFeatures, scale: Scale | None) -> list[Row]:
    """Return a row of `REGION_COLUMNS` for each region, with a `scale` from `accept_scale`."""
    units = _get_units(features.values, scale)
    return [convert_units(REGION_QUANTITIES, each, *units) for each in features.regions]


def build_vessel_width_rows(features: ImageFeatures, scale: Scale | None) -> list[Row]:
    """Return a row of `VESSEL_WIDTH_COLUMNS` for each vessel; `scale` is from `accept_scale`."""
    disc_diameter, microns_per_pixel = _get_units(features.values, scale)
    return [
        {
            "vessel_class": vessel["vessel_class"],
            "zone": vessel["zone"],
            "rank": vessel["rank"],
            "width_px": vessel["width"],
            "width_dd": disc_diameter and vessel["width"] / disc_diameter,
            "width_um": microns_per_pixel and vessel["width"] * microns_per_pixel,
            "x": round(vessel["x"], 1),
            "y": round(vessel["y"], 1),
            "used": vessel["used"],
        }
        for vessel in features.vessel_widths
    ]


def accept_scale(
    values: Mapping[str, Any],
    user_scale: Scale | None,
    error: str = "",
    modifiers: ScaleModifiers = NO_MODIFIERS,
) -> tuple[Scale | None, str]:
    """Return the scale that applies to an image's `values`, or else why it is rejected."""
    scale = resolve_scale(values, user_scale, modifiers)
    error = error or (check_disc_size(scale, values.get("disc_diameter")) if scale else "")
    return None if error else scale, error


def _get_units(values: Mapping[str, Any], scale: Scale | None) -> tuple[float | None, float | None]:
    return values.get("disc_diameter"), scale.microns_per_pixel if scale else None
