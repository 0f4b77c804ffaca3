"""PNG, BMP, GIF, WebP and PPM. Pillow parses the header, but would cut 16-bit color to 8 bits."""

import io
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageFile, PngImagePlugin

from vasculum.errors import ImageError
from vasculum.io.decoders.base import RawImage
from vasculum.io.files import DAMAGED_MESSAGE
from vasculum.io.limits import MAX_MEGAPIXELS, check_size
from vasculum.io.orientation import orient_size, read_exif_orientation, resolve_orientation

_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP")

# Pillow refuses headers above twice its limit, which by default is a little under ours.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_MEGAPIXELS * 1_000_000)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its warnings quote headers


def decode_image(content: bytes, min_size: int | None = None) -> RawImage:
    """Decode the first frame at full size."""
    header = _parse_header(content)
    is_gray = Image.getmodebase(header.mode) == "L" and header.mode != "P"
    flags = cv2.IMREAD_GRAYSCALE if is_gray else cv2.IMREAD_COLOR_RGB
    flags |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise ImageError(DAMAGED_MESSAGE)
    return RawImage(
        pixels,
        bit_depth=_get_ppm_bit_depth(header),
        orientation=_read_orientation(header, content),
        icc_profile=header.info.get("icc_profile"),
    )


def read_size(content: bytes) -> tuple[int, int]:
    """Return the upright (width, height)."""
    header = _parse_header(content)
    return orient_size(header.size, _read_orientation(header, content))


def _parse_header(content: bytes) -> ImageFile.ImageFile:
    try:
        header = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise ImageError(
            f"the image is above the limit of {MAX_MEGAPIXELS} megapixels; downscale it first"
        ) from error
    check_size(*header.size)
    return header


def _read_orientation(header: ImageFile.ImageFile, content: bytes) -> int:
    info = header.info | (_read_trailing_chunks(content) if header.format == "PNG" else {})
    return resolve_orientation(read_exif_orientation(info.get("exif")), info.get("xmp"))


def _read_trailing_chunks(content: bytes) -> dict[str, Any]:
    """Return a PNG's EXIF and XMP. After the pixel data, Pillow finds them only by decoding it."""
    stream = PngImagePlugin.PngStream(file := io.BytesIO(content))
    offset = len(b"\x89PNG\r\n\x1a\n")
    while offset + 12 <= len(content) and content[offset + 4 : offset + 8] != b"IEND":
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        if chunk_type in (b"eXIf", b"iTXt"):
            stream.call(chunk_type, file.seek(offset + 8), length)
        offset += 12 + length
    return {key: value for key, value in stream.im_info.items() if isinstance(key, str)}


def _get_ppm_bit_depth(header: ImageFile.ImageFile) -> int | None:
    """Return the depth of a PPM's maximum value, which Pillow exposes only to its decoder."""
    arguments = header.tile[0].args if header.format == "PPM" else None
    max_value = arguments[-1] if isinstance(arguments, tuple) else 0
    return max_value.bit_length() if max_value > 255 else None
