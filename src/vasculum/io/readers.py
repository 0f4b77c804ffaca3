"""Turns a file, a Pillow image or an array into upright pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps

from vasculum.errors import ImageError
from vasculum.io.bit_depth import convert_to_uint8
from vasculum.io.color import convert_cmyk, convert_to_srgb
from vasculum.io.decoders.base import Decoder, RawImage
from vasculum.io.files import DAMAGED_MESSAGE, decompress_gzip, read_file
from vasculum.io.limits import check_size
from vasculum.io.metadata import ImageMetadata
from vasculum.io.orientation import apply_orientation, orient_size
from vasculum.io.signatures import FORMAT_NAMES, identify_decoder
from vasculum.utils.filesystem import hash_bytes


class DecodedImage(NamedTuple):
    """An upright (H, W, 3) uint8 sRGB image, its metadata, and the SHA-256 of its file."""

    rgb: np.ndarray
    metadata: ImageMetadata
    sha256: str


def read_image(path: Path, max_size: int | None = None) -> DecodedImage:
    """Read and decode an image file.

    Args:
        path: A file in any supported format, optionally gzipped. Its suffix is ignored.
        max_size: Downscale to at most this many pixels on the longer side. JPEG and JPEG 2000 are
            then decoded at a reduced size. `metadata`, including its `size`, still describes the
            full resolution.

    Raises:
        ImageError: If the file is unreadable, damaged, unsupported or too large.
    """
    content = read_file(path)
    image = _decode_content(content, max_size)
    size = image.full_size or (image.pixels.shape[1], image.pixels.shape[0])
    metadata = replace(image.metadata, size=orient_size(size, image.orientation))
    return DecodedImage(_render_rgb(image, max_size), metadata, hash_bytes(content))


def read_rgb(path: Path) -> np.ndarray:
    """Return the (H, W, 3) uint8 pixels that `read_image` returns."""
    return _render_rgb(_decode_content(read_file(path)))


def read_pixels(path: Path) -> np.ndarray:
    """Return a file's upright (H, W) or (H, W, 3) values at their stored depth, as labels need.

    Raises:
        ImageError: As `read_image` does.
    """
    return _orient_pixels(_decode_content(read_file(path)))


def read_image_size(path: Path) -> tuple[int, int]:
    """Return a file's upright (width, height), without decoding it where the format allows.

    Raises:
        ImageError: As `read_image` does, though damaged pixel data may go unnoticed.
    """
    content = decompress_gzip(read_file(path))
    with _open_decoder(content) as decoder:
        size = decoder.read_size(content)
    check_size(*size)
    return size


def convert_to_array(image: np.ndarray | Image.Image) -> np.ndarray:
    """Return an array unchanged, and a Pillow image as its file is read: upright gray or sRGB."""
    if not isinstance(image, Image.Image):
        return np.asarray(image)
    raw = _decode_pillow_image(image)
    is_rgb = raw.pixels.ndim == 3
    has_stated_depth = raw.bit_depth is not None and 8 < raw.bit_depth < 16
    return _render_rgb(raw) if is_rgb or has_stated_depth else _orient_pixels(raw)


def convert_to_rgb(pixels: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """Return gray, RGB or RGBA `pixels` of any depth as contiguous (H, W, 3) uint8 RGB.

    Args:
        pixels: (H, W) or (H, W, 1 to 4) integers or floats; see `convert_to_uint8`.
        bit_depth: The bits per sample that the file states.

    Raises:
        ImageError: If the shape, the type or the range of `pixels` is not an image's.
    """
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or pixels.dtype.kind not in "uif":
        raise ImageError(
            "expected numbers of shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    check_size(pixels.shape[1], pixels.shape[0])
    pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    pixels = np.ascontiguousarray(convert_to_uint8(pixels, bit_depth))
    return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def hash_pixels(rgb: np.ndarray) -> str:
    """Return an ID of `rgb` that a renamed or losslessly converted copy of its file shares."""
    return hash_bytes(np.ascontiguousarray(rgb).data)[:16]


@contextmanager
def _open_decoder(content: bytes) -> Iterator[Decoder]:
    """Yield the decoder for `content`, and report its library's exceptions as damage."""
    if (name := identify_decoder(content)) is None:
        raise ImageError(f"the file is not in a supported image format; expected {FORMAT_NAMES}")
    decoder = cast(Decoder, import_module(f"vasculum.io.decoders.{name}"))
    try:
        yield decoder
    except ImageError, MemoryError:
        raise
    except NotImplementedError, ImportError:
        raise ImageError(
            "there is no decoder for this variant of the format; export it uncompressed"
        ) from None
    except Exception:  # of any type; not chained, since its message may quote the header
        raise ImageError(DAMAGED_MESSAGE) from None


def _decode_content(content: bytes, min_size: int | None = None) -> RawImage:
    content = decompress_gzip(content)
    with _open_decoder(content) as decoder:
        return decoder.decode_image(content, min_size)


def _decode_pillow_image(image: Image.Image) -> RawImage:
    # Pillow cuts 16-bit color to 8 bits and hides damage, so decode a file that it only opened.
    is_unread = isinstance(image, ImageFile.ImageFile) and image.tile and not image.decoderconfig
    if is_unread and image.tell() == 0 and (file := getattr(image, "fp", None)):
        file.seek(0)
        if identify_decoder(content := file.read()):
            return _decode_content(content)
    icc_profile = image.info.get("icc_profile")
    upright = ImageOps.exif_transpose(image)
    if upright.mode == "CMYK":
        return RawImage(convert_cmyk(np.asarray(upright), icc_profile))
    if upright.mode in ("I", "F") or upright.mode.startswith("I;"):
        return RawImage(np.array(upright))
    return RawImage(np.array(upright.convert("RGB")), icc_profile=icc_profile)


def _orient_pixels(image: RawImage) -> np.ndarray:
    return np.ascontiguousarray(apply_orientation(image.pixels, image.orientation))


def _render_rgb(image: RawImage, max_size: int | None = None) -> np.ndarray:
    rgb = convert_to_rgb(image.pixels, image.bit_depth)
    size = image.full_size or (rgb.shape[1], rgb.shape[0])
    if max_size and max(size) > max_size:
        width, height = (max(round(side * max_size / max(size)), 1) for side in size)
        rgb = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    convert_to_srgb(rgb, image.icc_profile)
    return _orient_pixels(replace(image, pixels=rgb))
