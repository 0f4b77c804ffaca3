"""The few header fields that leave the decoders. None of them identifies a patient."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class ImageMetadata:
    """What a file states about its image.

    Attributes:
        microns_per_pixel: The pixel spacing on the retina.
        laterality: Which eye it shows.
        has_burned_in_text: Whether the header says that the pixels contain identifying text.
        size: The (width, height) of the upright image at full resolution; (0, 0) without a file.
    """

    microns_per_pixel: float | None = None
    laterality: Literal["left", "right"] | None = None
    has_burned_in_text: bool = False
    size: tuple[int, int] = field(default=(0, 0), compare=False)
