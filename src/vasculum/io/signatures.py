"""Identifies an image format by a file's first bytes, since suffixes are often wrong or absent."""

import re

SIGNATURE_BYTES = 132
FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, GIF, WebP, JPEG 2000, PPM or DICOM"

# By the name of the module in `decoders`. A DICOM preamble may hold a TIFF header.
_SIGNATURES = {
    # Without a preamble, a file starts with an element of group 2 or 8, and its VR or length.
    "dicom": rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00([A-Z]{2}.\x00|.\x00\x00\x00)",
    "jpeg": rb"\xff\xd8\xff",
    "jpeg2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "opencv": rb"\x89PNG|GIF8[79]a|BM|RIFF.{4}WEBP|P[1-6f]\s",
}


def identify_decoder(content: bytes) -> str | None:
    """Return the name of the decoder for a file that starts with `content`, if there is one."""
    matches = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, content, re.S))
    return next(matches, None)
