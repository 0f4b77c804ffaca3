"""JPEG, lossy or lossless, of 2 to 16 bits, through libjpeg-turbo.

Of its two bindings, simplejpeg reports warnings and can downscale, so it decodes a regular 8-bit
stream in one pass. imagecodecs decodes every stream, but silently, so its result is verified.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import simplejpeg

from vasculum.errors import ImageError
from vasculum.io.color import convert_cmyk
from vasculum.io.decoders.base import RawImage
from vasculum.io.decoders.jpeg_integrity import is_stream_intact
from vasculum.io.decoders.jpeg_stream import (
    APP0,
    APP1,
    APP2,
    APP14,
    JpegStream,
    Scan,
    build_stream,
    parse_stream,
)
from vasculum.io.files import DAMAGED_MESSAGE
from vasculum.io.limits import check_size
from vasculum.io.orientation import orient_size, read_exif_orientation, resolve_orientation

_COLOR_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}  # by component count
_NO_TRANSFORM, _YCBCR, _YCCK = 0, 1, 2  # Adobe's codes


def decode_image(content: bytes, min_size: int | None = None) -> RawImage:
    """Decode a JPEG file."""
    return decode_stream(parse_stream(content), min_size)


def read_size(content: bytes) -> tuple[int, int]:
    """Return the upright (width, height)."""
    stream = parse_stream(content)
    return orient_size(stream.size, _read_orientation(stream))


def decode_stream(stream: JpegStream, min_size: int | None, is_rgb: bool = False) -> RawImage:
    """Decode a parsed JPEG. The components of a lossless one are returned unconverted.

    Args:
        stream: The result of `parse_stream`.
        min_size: If given, the image may be downscaled to no less than this on its longer side.
        is_rgb: Whether a container states RGB, which counts only if the stream implies nothing.

    Raises:
        ImageError: If the image data is damaged.
    """
    check_size(*stream.size)
    component_count = len(stream.component_ids)
    if component_count not in _COLOR_SPACES:
        raise ImageError(f"the JPEG has {component_count} components; export it as RGB or gray")
    pixels = _decode_pixels(stream, _get_color_transform(stream, is_rgb), min_size)
    # Each chunk of a profile starts with its index and the chunk count.
    chunks = sorted(stream.find_payloads(APP2, b"ICC_PROFILE\0"))
    icc_profile = b"".join(chunk[2:] for chunk in chunks)
    if component_count == 4:
        pixels = convert_cmyk(~pixels, icc_profile)  # Adobe stores inks inverted
    return RawImage(pixels, stream.precision, _read_orientation(stream), icc_profile, stream.size)


def _decode_pixels(stream: JpegStream, color_transform: int, min_size: int | None) -> np.ndarray:
    color_space = _COLOR_SPACES[len(stream.component_ids)]
    if stream.precision == 8:
        width, height = stream.size
        scale = min(min_size / max(stream.size), 1) if min_size and not stream.is_lossless else 0
        with suppress(ValueError):  # a warning, or an unusual subsampling
            pixels = simplejpeg.decode_jpeg(
                build_stream(stream.scans, color_transform),
                color_space,
                min_width=round(width * scale),
                min_height=round(height * scale),
                strict=True,
            )
            return pixels[..., 0] if color_space == "GRAY" else pixels

    import imagecodecs

    def decode_scans(scans: Sequence[Scan]) -> np.ndarray:
        content = build_stream(scans, color_transform)
        return imagecodecs.jpeg8_decode(content, outcolorspace=color_space)

    pixels = decode_scans(stream.scans)
    if not is_stream_intact(stream, pixels, decode_scans):
        raise ImageError(DAMAGED_MESSAGE)
    return pixels


def _get_color_transform(stream: JpegStream, is_rgb: bool) -> int:
    """Apply libjpeg's order of precedence, with `is_rgb` in place of its final guess."""
    adobe_transforms = [p[6] for p in stream.find_payloads(APP14, b"Adobe") if len(p) > 6]
    has_transform = any(adobe_transforms[-1:])
    if len(stream.component_ids) == 4:
        return _YCCK if has_transform else _NO_TRANSFORM
    if stream.is_lossless:
        return _NO_TRANSFORM
    if stream.find_payloads(APP0, b"JFIF\0"):
        return _YCBCR
    if adobe_transforms:
        return _YCBCR if has_transform else _NO_TRANSFORM
    is_rgb = stream.component_ids == b"RGB" or (is_rgb and not stream.is_subsampled)
    return _NO_TRANSFORM if is_rgb else _YCBCR


def _read_orientation(stream: JpegStream) -> int:
    exif = next(iter(stream.find_payloads(APP1, b"Exif\0\0")), None)
    xmp = b"".join(stream.find_payloads(APP1, b"http://ns.adobe.com/xap/1.0/\0"))
    return resolve_orientation(read_exif_orientation(exif), xmp)
