"""Reads every n-th pixel of a mask file without holding all of it in memory.

A 100-megapixel RGB mask takes 300 MB once decoded, and neither OpenCV nor Pillow decodes part of a
PNG. So the stream is inflated here, a strip of rows at a time, and Pillow unfilters each strip.
"""

import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin

from vasculum.errors import ImageError
from vasculum.io.limits import check_size
from vasculum.io.readers import read_pixels

_MAX_PIXEL_COUNT = 9_000_000
_STRIP_ROW_COUNT = 128
_STREAMED_MODES = ("L", "LA", "P", "RGB", "RGBA")  # those with one byte a sample


def read_subsampled_pixels(path: Path, min_size: int) -> tuple[np.ndarray, tuple[int, int]]:
    """Return a mask file's (h, w) or (h, w, 3) pixels, and its full width and height.

    A large file is subsampled as far as leaves its longer side at least `min_size` pixels. Unlike
    averaging, that keeps the file's own values, which its output's decoder needs.

    Raises:
        ImageError: If the file cannot be decoded.
    """
    try:
        with PngImagePlugin.PngImageFile(path) as header:
            check_size(*header.size)
            stride = _compute_stride(header.size, min_size)
            if stride > 1 and _is_streamable(header):
                return _subsample_png(header, stride), header.size
    except SyntaxError:
        pass  # another format under a .png name, which `read_pixels` may know
    except (OSError, ValueError, zlib.error) as error:
        raise ImageError(f"the mask cannot be decoded: {error}") from error
    pixels = read_pixels(path)
    height, width = pixels.shape[:2]
    stride = _compute_stride((width, height), min_size)
    samples = pixels[stride // 2 :: stride, stride // 2 :: stride]
    return np.ascontiguousarray(samples), (width, height)


def _compute_stride(size: tuple[int, int], min_size: int) -> int:
    stride = math.ceil(math.sqrt(math.prod(size) / _MAX_PIXEL_COUNT))
    return max(1, min(stride, max(size) // min_size, min(size)))


def _is_streamable(header: Image.Image) -> bool:
    assert isinstance(header, PngImagePlugin.PngImageFile)
    is_reordered = "interlace" in header.info or "exif" in header.info
    stored_modes = [tile.args for tile in header.tile]
    return header.mode in _STREAMED_MODES and stored_modes == [header.mode] and not is_reordered


def _subsample_png(header: PngImagePlugin.PngImageFile, stride: int) -> np.ndarray:
    assert header.fp
    header.fp.seek(header.tile[0].offset - 8)  # the first IDAT chunk's length and type
    row_byte_count = 1 + header.width * len(header.getbands())  # each row starts with its filter
    strips = _inflate_strips(header.fp, stride * _STRIP_ROW_COUNT * row_byte_count)
    previous_row, samples = bytes(row_byte_count), []
    for start in range(0, header.height, stride * _STRIP_ROW_COUNT):
        size = header.width, 1 + min(stride * _STRIP_ROW_COUNT, header.height - start)
        # Filters refer to the row above, so each strip starts with that row, unfiltered.
        filtered_rows = previous_row + next(strips, b"")
        if len(filtered_rows) != size[1] * row_byte_count:
            raise ValueError("its image data has the wrong length")
        stream = zlib.compress(filtered_rows, level=0)
        rows = np.asarray(Image.frombytes(header.mode, size, stream, "zip", header.mode))
        previous_row = b"\0" + rows[-1].tobytes()
        samples.append(rows[1 + stride // 2 :: stride, stride // 2 :: stride].copy())
    pixels = np.concatenate(samples)
    if header.mode == "P" and header.palette:
        palette = np.frombuffer(bytes(header.palette.palette).ljust(768, b"\0"), np.uint8)
        return palette.reshape(-1, 3)[pixels]
    if pixels.ndim == 2:
        return pixels
    return np.ascontiguousarray(pixels[..., 0] if header.mode == "LA" else pixels[..., :3])


def _inflate_strips(file: IO[bytes], strip_byte_count: int) -> Iterator[bytes]:
    decompressor, strip = zlib.decompressobj(), bytearray()
    while (chunk_header := file.read(8))[4:] == b"IDAT":
        compressed = file.read(int.from_bytes(chunk_header[:4]))
        file.read(4)  # the chunk's CRC
        while inflated := decompressor.decompress(compressed, strip_byte_count - len(strip)):
            strip += inflated
            compressed = decompressor.unconsumed_tail
            if len(strip) == strip_byte_count:
                yield bytes(strip)
                strip.clear()
    if decompressor.eof:
        yield bytes(strip)
