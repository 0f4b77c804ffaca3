"""Micrometers per pixel: the source of an image's scale, and checks of its plausibility."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any, NamedTuple

from vasculum.errors import UsageError
from vasculum.morphometry.schema import CellValue

DICOM_SCALE = "dicom_microns_per_pixel"  # a key of `ImageFeatures.values` that is not a column
MAX_SCALE = 1000
AXIAL_LENGTH_RANGE = (14, 40)  # mm
_REFERENCE_AXIAL_LENGTH = 24.0  # mm; the eye for which a camera's nominal scale is taken to hold
_PRINCIPAL_POINT_DEPTH = 1.82  # mm; Bennett et al. 1994, Graefes Arch Clin Exp Ophthalmol 232:361
_DISC_DIAMETER_RANGE = (700, 4000)  # µm; most discs are from 1,300 to 2,300
_MIN_DISC_COUNT = 3  # for a median that rejects a scale from metadata or DICOM
_MAX_FOV_RATIO = 1.1  # of the largest to the smallest field of view of one camera


class Scale(NamedTuple):
    """A pixel spacing, and its `source`, as in the column `scale_source`."""

    microns_per_pixel: float
    source: str


class ScaleModifiers(NamedTuple):
    """What else a user has stated that determines an image's scale.

    Attributes:
        axial_length: The eye's, in millimeters, which corrects any scale of the camera.
        disc_diameter_microns: The assumed diameter of the disc, where the camera has no scale.
    """

    axial_length: float | None = None
    disc_diameter_microns: float | None = None


NO_MODIFIERS = ScaleModifiers()


def validate_disc_diameter(disc_diameter_microns: float | None) -> float | None:
    """Return the option `disc_diameter_microns`, or raise `UsageError` if it is implausible."""
    if disc_diameter_microns is None:
        return None
    minimum, maximum = _DISC_DIAMETER_RANGE
    if isinstance(disc_diameter_microns, str) or not minimum < disc_diameter_microns < maximum:
        raise UsageError(
            f"--disc-diameter-microns must be a number between {minimum} and {maximum}, not "
            f"{disc_diameter_microns!r}; 1800 is usual."
        )
    return float(disc_diameter_microns)


def validate_scale(microns_per_pixel: float | None) -> Scale | None:
    """Return the scale of the option `microns_per_pixel`, or None if it is not set.

    Raises:
        UsageError: If it is not a number between 0 and `MAX_SCALE`.
    """
    if microns_per_pixel is None:
        return None
    if isinstance(microns_per_pixel, str) or not 0 < microns_per_pixel < MAX_SCALE:
        raise UsageError(
            f"--microns-per-pixel must be a number above 0 and below {MAX_SCALE}, not "
            f"{microns_per_pixel!r}; most cameras have 2 to 25."
        )
    return Scale(float(microns_per_pixel), "option")


def resolve_scale(
    values: Mapping[str, Any], user_scale: Scale | None, modifiers: ScaleModifiers = NO_MODIFIERS
) -> Scale | None:
    """Return `user_scale`, or else the DICOM scale among an image's `values`, with `modifiers`."""
    scale = user_scale or (Scale(values[DICOM_SCALE], "dicom") if DICOM_SCALE in values else None)
    if scale and modifiers.axial_length:
        actual, reference = (
            length - _PRINCIPAL_POINT_DEPTH
            for length in (modifiers.axial_length, _REFERENCE_AXIAL_LENGTH)
        )
        return Scale(scale.microns_per_pixel * actual / reference, "axial_length")
    # The eye magnifies its disc as it does its vessels, so this scale needs no correction.
    if not scale and modifiers.disc_diameter_microns and values.get("disc_diameter"):
        return Scale(modifiers.disc_diameter_microns / values["disc_diameter"], "disc_diameter")
    return scale


def check_disc_size(scale: Scale, disc_diameter: float | None) -> str:
    """Return why `scale` is implausible for a `disc_diameter` in pixels, or an empty string."""
    min_diameter, max_diameter = _DISC_DIAMETER_RANGE
    if not disc_diameter or min_diameter < disc_diameter * scale.microns_per_pixel < max_diameter:
        return ""
    return (
        f"{scale.microns_per_pixel:g} µm a pixel, from the {scale.source}, makes the optic disc "
        f"{disc_diameter * scale.microns_per_pixel:.0f} µm across, and a real one is about 1800"
    )


def find_implausible_scales(
    images: Iterable[tuple[str, Mapping[str, CellValue], Scale]],
) -> dict[Scale, str]:
    """Return an error message for each scale that does not fit its images.

    Args:
        images: The name, the values in pixels and the scale of each image.
    """
    fov_diameters, disc_diameters = defaultdict(list), defaultdict(list)
    for name, values, scale in images:
        fov_diameter = values["field_diameter"]
        assert isinstance(fov_diameter, float)
        fov_diameters[scale].append((fov_diameter, name))
        if isinstance(disc_diameter := values.get("disc_diameter"), float):
            disc_diameters[scale].append(disc_diameter)
    errors = {}
    for scale, diameters in fov_diameters.items():
        (min_diameter, min_name), (max_diameter, max_name) = min(diameters), max(diameters)
        # Where each image has its own scale, one unusual disc only removes that row's scale.
        min_count = 1 if scale.source == "option" else _MIN_DISC_COUNT
        if scale.source == "option" and max_diameter > _MAX_FOV_RATIO * min_diameter:
            errors[scale] = (
                f"one scale cannot fit {min_name}, whose field is {min_diameter:.0f} pixels "
                f"across, and {max_name}, whose field is {max_diameter:.0f}"
            )
        elif len(disc_diameters[scale]) >= min_count and (
            error := check_disc_size(scale, median(disc_diameters[scale]))
        ):
            errors[scale] = error
    return errors
