"""Parses a JPEG's markers (ITU-T T.81, annex B), and rebuilds it without its harmless defects.

libjpeg reports only its first warning. In a rebuilt stream, any warning concerns the image data.
"""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from vasculum.errors import ImageError
from vasculum.io.files import DAMAGED_MESSAGE

APP0, APP1, APP2, APP14 = 0xE0, 0xE1, 0xE2, 0xEE
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
_RESTART_INTERVAL = 0xDD
_TABLE_MARKERS = (0xC4, 0xCC, 0xDB, _RESTART_INTERVAL)  # Huffman, arithmetic, quantization
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA)
_UNSUPPORTED_FRAME_MARKERS = (0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF, 0xDE, 0xF7)
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not a stuffed byte, a restart or fill
_COEFFICIENTS = range(64)


@dataclass(frozen=True)
class Scan:
    """The table and header segments that precede a run of entropy-coded `data`."""

    header: bytes
    data: bytes


@dataclass
class JpegStream:
    """The parts of a JPEG.

    Attributes:
        frame_marker: The start-of-frame marker, which names the coding process.
        precision: The bits per sample.
        size: (width, height).
        component_ids: One byte for each component.
        sampling_factors: One byte for each component: horizontal, then vertical, in 4 bits each.
        restart_interval: The number of minimum coded units (MCUs) between restart markers, or 0.
        applications: The marker and payload of each APPn segment.
    """

    frame_marker: int = 0
    precision: int = 0
    size: tuple[int, int] = (0, 0)
    component_ids: bytes = b""
    sampling_factors: bytes = b""
    restart_interval: int = 0
    applications: list[tuple[int, bytes]] = field(default_factory=list)
    scans: list[Scan] = field(default_factory=list)

    @property
    def is_lossless(self) -> bool:
        """Whether samples are predicted, not transformed."""
        return self.frame_marker == 0xC3

    @property
    def is_progressive(self) -> bool:
        """Whether each scan holds only some bits of some coefficients."""
        return self.frame_marker in (0xC2, 0xCA)

    @property
    def is_subsampled(self) -> bool:
        """Whether the components differ in resolution."""
        return len(set(self.sampling_factors)) > 1

    @property
    def mcu_size(self) -> tuple[int, int]:
        """The (width, height) in pixels of a minimum coded unit in a scan of all components."""
        block_size = 1 if self.is_lossless else 8
        factors = self.sampling_factors if len(self.sampling_factors) > 1 else b"\x11"
        return block_size * max(f >> 4 for f in factors), block_size * max(f & 15 for f in factors)

    def find_payloads(self, marker: int, prefix: bytes) -> list[bytes]:
        """Return what follows `prefix` in each APPn segment with that `marker` and `prefix`."""
        return [
            payload.removeprefix(prefix)
            for segment_marker, payload in self.applications
            if segment_marker == marker and payload.startswith(prefix)
        ]


def parse_stream(content: bytes) -> JpegStream:
    """Parse `content` up to the scan that completes the image, so an end marker is optional.

    Raises:
        ImageError: If scans are missing, or the coding process is unsupported.
    """
    stream, header, offset = JpegStream(), b"", 2
    pending = set[tuple[int, int]]()  # the (component, coefficient) pairs that lack their last bit
    while (match := _MARKER.search(content, offset)) and match[0][1] != _END_OF_IMAGE:
        marker = match[0][1]
        offset = match.end() + int.from_bytes(content[match.end() : match.end() + 2])
        payload = content[match.end() + 2 : offset]
        if marker in _UNSUPPORTED_FRAME_MARKERS:
            raise ImageError(
                f"the JPEG coding process SOF{marker - 0xC0} is not supported; export it as PNG"
            )
        if APP0 <= marker <= APP14:
            stream.applications.append((marker, payload))
        elif marker in _TABLE_MARKERS:
            if marker == _RESTART_INTERVAL:
                stream.restart_interval = int.from_bytes(payload)
            header += encode_segment(marker, payload)
        elif marker in _FRAME_MARKERS:
            _parse_frame(stream, marker, payload)
            pending = set(product(stream.component_ids, _COEFFICIENTS))
            header += encode_segment(marker, payload)
        elif marker == _START_OF_SCAN:
            if not (stream.is_progressive or stream.is_lossless):
                payload = payload[:-3] + b"\x00\x3f\x00"  # unused, and wrong in some cameras' files
            end = match.start() if (match := _MARKER.search(content, offset)) else len(content)
            data = content[offset:end].rstrip(b"\xff")
            stream.scans.append(Scan(header + encode_segment(marker, payload), data))
            header, offset = b"", end
            pending -= _list_completed_coefficients(stream, payload)
            if not pending:
                return stream
    raise ImageError(DAMAGED_MESSAGE)


def encode_segment(marker: int, payload: bytes) -> bytes:
    """Return a marker segment with its length field."""
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def build_stream(scans: Sequence[Scan], color_transform: int) -> bytes:
    """Return a JPEG of `scans`, whose only APPn segment states Adobe's `color_transform` code."""
    adobe = encode_segment(APP14, b"Adobe\x00\x64\x00\x00\x00\x00" + bytes([color_transform]))
    parts = (part for scan in scans for part in (scan.header, scan.data))
    return b"".join([b"\xff\xd8", adobe, *parts, b"\xff\xd9"])


def _parse_frame(stream: JpegStream, marker: int, payload: bytes) -> None:
    stream.precision, height, width = struct.unpack_from(">BHH", payload)
    stream.frame_marker, stream.size = marker, (width, height)
    stream.component_ids, stream.sampling_factors = payload[6::3], payload[7::3]


def _list_completed_coefficients(stream: JpegStream, scan_header: bytes) -> set[tuple[int, int]]:
    component_ids, (first, last, bit_positions) = scan_header[1:-3:2], scan_header[-3:]
    if not stream.is_progressive:
        return set(product(component_ids, _COEFFICIENTS))
    return set() if bit_positions & 0x0F else set(product(component_ids, range(first, last + 1)))
