"""JPEG 2000, as a JP2 file or a bare codestream, through OpenJPEG in imagecodecs."""

import struct
from collections.abc import Iterator

import imagecodecs

from vasculum.errors import ImageError
from vasculum.io.decoders.base import RawImage
from vasculum.io.files import DAMAGED_MESSAGE
from vasculum.io.limits import check_size

_START_OF_CODESTREAM, _END_OF_CODESTREAM = b"\xff\x4f\xff\x51", b"\xff\xd9"
_CODING_STYLE = b"\xff\x52"


def decode_image(content: bytes, min_size: int | None = None) -> RawImage:
    """Decode the image, omitting the resolution levels that `min_size` does not need."""
    size = read_size(content)
    check_size(*size)
    # An interrupted copy ends in zeros, which OpenJPEG would decode as data.
    if content.endswith(bytes(64)) and not content.rstrip(b"\0").endswith(_END_OF_CODESTREAM):
        raise ImageError(DAMAGED_MESSAGE)
    level_count = _find_segment(content, _CODING_STYLE)[5]
    surplus_levels = (max(size) // min_size).bit_length() - 1 if min_size else 0
    pixels = imagecodecs.jpeg2k_decode(
        content, planar=False, skipres=min(max(surplus_levels, 0), level_count), numthreads=1
    )
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    bit_depth = (_find_segment(content, _START_OF_CODESTREAM[2:])[36] & 0x7F) + 1
    return RawImage(pixels, bit_depth, icc_profile=_read_icc_profile(content), full_size=size)


def read_size(content: bytes) -> tuple[int, int]:
    """Return the (width, height)."""
    segment = _find_segment(content, _START_OF_CODESTREAM[2:])
    right, bottom, left, top = struct.unpack_from(">4I", segment, 2)
    return right - left, bottom - top


def has_color_transform(content: bytes) -> bool:
    """Return whether the decoder itself converts the components to RGB."""
    return bool(_find_segment(content, _CODING_STYLE)[4])


def _iterate_boxes(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type of each JP2 box up to the codestream's, and the range of its payload."""
    offset = 0
    while not content.startswith(_START_OF_CODESTREAM, offset):
        length, box_type = struct.unpack_from(">I4s", content, offset)
        start = offset + 8
        if length == 1:  # a 64-bit length follows
            length, start = int.from_bytes(content[start : start + 8]), start + 8
        yield box_type, start, offset + length
        offset = start if box_type in (b"jp2h", b"jp2c") else max(offset + length, start)


def _find_segment(content: bytes, marker: bytes) -> bytes:
    """Return the payload of a marker segment in the codestream's main header."""
    offset = 2 + sum(start for name, start, _ in _iterate_boxes(content) if name == b"jp2c")
    while True:
        segment_marker, length = struct.unpack_from(">2sH", content, offset)
        if segment_marker == marker:
            return content[offset + 4 : offset + 2 + length]
        offset += 2 + length


def _read_icc_profile(content: bytes) -> bytes | None:
    for box_type, start, end in _iterate_boxes(content):
        if box_type == b"colr" and content[start] in (2, 3):  # other methods name a color space
            return content[start + 3 : end]
    return None
