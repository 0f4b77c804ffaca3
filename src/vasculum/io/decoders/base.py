"""The interface of the decoder modules."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from vasculum.io.metadata import ImageMetadata


@dataclass(frozen=True)
class RawImage:
    """Pixels as a file stores them, with what it states about their interpretation.

    Attributes:
        pixels: (H, W) gray or (H, W, 3) RGB, writable, at the stored depth.
        bit_depth: The stated bits per sample.
        orientation: The EXIF orientation code, not yet applied.
        icc_profile: The embedded color profile, not yet applied.
        full_size: The stored (width, height), if `pixels` may have been decoded at a reduced size.
    """

    pixels: np.ndarray
    bit_depth: int | None = None
    orientation: int = 1
    icc_profile: bytes | None = None
    full_size: tuple[int, int] | None = None
    metadata: ImageMetadata = field(default_factory=ImageMetadata)


class Decoder(Protocol):
    """A decoder module. It raises `ImageError` for a valid file that it does not support.

    Any other exception is taken to mean that the file is damaged.
    """

    def decode_image(self, content: bytes, min_size: int | None = None) -> RawImage:
        """Decode a file, optionally downscaled to no less than `min_size` on its longer side."""

    def read_size(self, content: bytes) -> tuple[int, int]:
        """Return the upright (width, height), from the header where that determines it."""
