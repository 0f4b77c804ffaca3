"""Decides whether a JPEG's entropy-coded data is intact, without the decoder's warnings.

libjpeg fills missing data with gray and skips surplus data. So the data of an intact scan ends
where the decoder stops reading: appending bytes changes no pixel, and replacing its tail does.
"""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vasculum.io.decoders.jpeg_stream import JpegStream, Scan

type ScanDecoder = Callable[[Sequence[Scan]], np.ndarray]

_RESTART_MARKER = re.compile(rb"(\xff[\xd0-\xd7])")
_PROBE = bytes(range(1, 255, 3))  # arbitrary data without a marker
# Some cameras pad a scan. A longer surplus means that corrupt data ended the image early.
_MAX_SURPLUS_BYTES = 64
_MAX_SCAN_COUNT = 64  # each costs a decoding; encoders write about 10


def is_stream_intact(stream: JpegStream, pixels: np.ndarray, decode: ScanDecoder) -> bool:
    """Return whether `stream`, which `decode` turned into `pixels`, holds exactly one image."""
    scans = stream.scans
    if len(scans) > _MAX_SCAN_COUNT or not all(map(_has_consecutive_restarts, scans)):
        return False
    checksum = zlib.crc32(pixels.data)

    def is_unchanged(variant: Sequence[Scan]) -> bool:
        return zlib.crc32(decode(variant).data) == checksum

    def has_exact_length(variant: Sequence[Scan]) -> bool:
        return is_unchanged([_append_probes(scan) for scan in variant]) and not any(
            is_unchanged(
                [replace(s, data=_replace_tail(s.data)) if s is scan else s for s in variant]
            )
            for scan in variant
            if len(scan.data) > _MAX_SURPLUS_BYTES
        )

    # Trailing zeros are data in a black image, and otherwise padding of any length.
    unpadded = [replace(s, data=s.data[: len(s.data.rstrip(b"\0")) + 4]) for s in scans]
    is_exact = has_exact_length(scans) or (unpadded != scans and has_exact_length(unpadded))
    return is_exact and not _has_surplus_interval(stream, pixels, decode)


def _has_surplus_interval(stream: JpegStream, pixels: np.ndarray, decode: ScanDecoder) -> bool:
    """Replace the tail of every restart interval, and look for one whose pixels stay the same."""
    if len(stream.scans) > 1 or not stream.restart_interval:
        return False
    scan = stream.scans[0]
    parts = _RESTART_MARKER.split(scan.data)  # intervals, alternating with markers
    long_indices = [
        index
        for index, interval in enumerate(parts[:-1:2])
        if len(interval.rstrip(b"\0\xff")) > _MAX_SURPLUS_BYTES
    ]
    for index in long_indices:
        parts[2 * index] = _replace_tail(parts[2 * index].rstrip(b"\0\xff"))
    (width, height), (mcu_width, mcu_height) = stream.size, stream.mcu_size
    # Upsampling blends the edges of neighboring MCUs, so compare their central rows.
    rows = np.minimum(np.arange(0, height, mcu_height) + mcu_height // 2, height - 1)
    differs = decode([replace(scan, data=b"".join(parts))])[rows] != pixels[rows]
    by_pixel = differs.reshape(len(rows), width, -1).any(axis=2)
    by_mcu = np.logical_or.reduceat(by_pixel, np.arange(0, width, mcu_width), axis=1)
    return not np.isin(long_indices, np.flatnonzero(by_mcu) // stream.restart_interval).all()


def _has_consecutive_restarts(scan: Scan) -> bool:
    markers = _RESTART_MARKER.findall(scan.data)
    return all(marker[1] == 0xD0 + index % 8 for index, marker in enumerate(markers))


def _append_probes(scan: Scan) -> Scan:
    """Add data to every restart interval, and one more interval."""
    data, restart_count = _RESTART_MARKER.subn(lambda match: _PROBE + match[0], scan.data)
    next_restart = bytes([0xFF, 0xD0 + restart_count % 8])
    return replace(scan, data=data + _PROBE + next_restart + _PROBE)


def _replace_tail(data: bytes) -> bytes:
    return data[:-_MAX_SURPLUS_BYTES].rstrip(b"\xff") + _PROBE
