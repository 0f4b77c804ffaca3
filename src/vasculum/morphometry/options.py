"""The options that change what is measured in an image."""

from dataclasses import dataclass

from vasculum.errors import UsageError
from vasculum.morphometry.pixel_spacing import NO_MODIFIERS, Scale, ScaleModifiers

WIDTH_METHODS = ("mask", "image")


@dataclass(frozen=True, kw_only=True)
class MeasurementOptions:
    """What to measure, and how.

    Attributes:
        with_segments: Whether to add a row for each vessel segment.
        width_method: One of `WIDTH_METHODS`, or None for `DEFAULT_WIDTH_METHOD`.
        with_regions: Whether to add a row for each quadrant and each ETDRS subfield.
        omitted_points: A point, as x + iy, on each vessel to leave out of the equivalents.
        scale: The user's scale. Only the size of the ETDRS grid depends on it.
        scale_modifiers: Likewise.

    Raises:
        UsageError: If `width_method` is unknown.
    """

    with_segments: bool = False
    width_method: str | None = None
    with_regions: bool = False
    omitted_points: tuple[complex, ...] = ()
    scale: Scale | None = None
    scale_modifiers: ScaleModifiers = NO_MODIFIERS

    def __post_init__(self) -> None:
        if self.width_method not in (None, *WIDTH_METHODS):
            raise UsageError(
                f"--width-method must be {' or '.join(WIDTH_METHODS)}, not {self.width_method!r}."
            )
