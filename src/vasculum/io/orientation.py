"""EXIF orientation codes, which range from 1 (upright) to 8."""

import re
import struct
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

_XMP_ORIENTATION = re.compile(rb"""tiff:Orientation\s*(?:=\s*["']|>)\s*([1-8])""")
# By code: the step along rows and columns, after the transposition that codes 5 to 8 need.
_STEPS = {1: (1, 1), 2: (1, -1), 3: (-1, -1), 4: (-1, 1)}


def read_exif_orientation(exif: bytes | None) -> object:
    """Return the unvalidated orientation tag of an EXIF block, or None if it has none."""
    tags = Image.Exif()
    # An invalid block does not affect the pixels.
    with suppress(SyntaxError, ValueError, OSError, struct.error):
        tags.load(exif or b"")
        return tags.get(ExifTags.Base.Orientation)
    return None


def resolve_orientation(exif_value: object, xmp: bytes | str | None) -> int:
    """Return the code in `exif_value` if valid, else that in the `xmp` packet, else 1."""
    if isinstance(exif_value, int) and 1 <= exif_value <= 8:
        return int(exif_value)
    match = _XMP_ORIENTATION.search(xmp.encode() if isinstance(xmp, str) else xmp or b"")
    return int(match[1]) if match else 1


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return an upright view of (H, W) or (H, W, C) `pixels`."""
    row_step, column_step = _STEPS[(orientation - 1) % 4 + 1]
    return (pixels.swapaxes(0, 1) if orientation > 4 else pixels)[::row_step, ::column_step]


def orient_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return the upright (width, height) of an image whose stored one is `size`."""
    return (size[1], size[0]) if orientation > 4 else size
