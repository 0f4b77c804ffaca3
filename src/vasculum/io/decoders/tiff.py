"""TIFF, through tifffile with the codecs and the libtiff of imagecodecs."""

import io
from itertools import islice
from typing import cast

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from vasculum.errors import ImageError
from vasculum.io.bit_depth import convert_to_uint8, invert_samples
from vasculum.io.color import convert_cmyk
from vasculum.io.decoders.base import RawImage
from vasculum.io.files import DAMAGED_MESSAGE
from vasculum.io.limits import check_size
from vasculum.io.orientation import apply_orientation, orient_size, resolve_orientation

_MAX_PAGE_COUNT = 64  # the number searched for the full-resolution image
_GRAY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
_COLOR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)

tifffile.logger().disabled = True  # its warnings quote the header


def decode_image(content: bytes, min_size: int | None = None) -> RawImage:
    """Decode the largest page at full size. Three gray pages of that size are red, green, blue."""
    with TiffFile(io.BytesIO(content)) as tiff:
        pages = _select_pages(tiff)
        planes = [_decode_page(page, content) for page in pages]
        return RawImage(
            planes[0] if len(planes) == 1 else np.dstack(planes),
            _get_bit_depth(pages[0]),
            _read_orientation(pages[0]),
            pages[0].iccprofile,
        )


def read_size(content: bytes) -> tuple[int, int]:
    """Return the upright (width, height)."""
    with TiffFile(io.BytesIO(content)) as tiff:
        page = _select_pages(tiff)[0]
        return orient_size((page.imagewidth, page.imagelength), _read_orientation(page))


def _select_pages(tiff: TiffFile) -> list[TiffPage]:
    """Return the first page of the largest size, or one page for each color channel."""
    pages = cast(list[TiffPage], list(islice(tiff.pages, _MAX_PAGE_COUNT)))
    pages += cast(list[TiffPage], list(islice(pages[0].pages or (), _MAX_PAGE_COUNT)))  # SubIFDs
    largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    check_size(largest.imagewidth, largest.imagelength)
    planes = [page for page in pages if page.shape == largest.shape]
    if len(planes) == 1 or largest.samplesperpixel > 1 or largest.photometric not in _GRAY:
        return [largest]
    axes = tiff.series[0].axes
    if len(planes) == 3 and "T" not in axes:
        return planes
    if "C" in axes:
        raise ImageError(f"the TIFF has {len(planes)} pages of channels; export it as RGB or gray")
    return [largest]


def _decode_page(page: TiffPage, content: bytes) -> np.ndarray:
    _check_supported(page)
    _check_segments(page, content)
    is_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == 1
    if page.photometric in _COLOR and page.photometric != PHOTOMETRIC.RGB and not is_jpeg:
        return _decode_to_rgb(page, content)
    pixels = _decode_samples(page, content)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colormap = cast(np.ndarray, page.colormap)
        shift = 8 if colormap.max() > 255 else 0  # some writers store 8-bit entries
        return (colormap.T >> shift).astype(np.uint8).take(pixels[..., 0], axis=0)
    if page.bitspersample < 8:
        pixels = pixels * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return convert_cmyk(convert_to_uint8(pixels[..., :4]), page.iccprofile)
    # Scientific software writes color as three gray samples.
    if page.photometric in _COLOR or page.samplesperpixel == 3:
        return pixels[..., :3]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        gray = pixels[..., 0] if pixels.dtype.kind == "u" else convert_to_uint8(pixels[..., 0])
        return invert_samples(gray, _get_bit_depth(page))
    return pixels[..., 0]


def _decode_samples(page: TiffPage, content: bytes) -> np.ndarray:
    """Return the (H, W, samples) values of `page`."""
    # These have no checksum, and tifffile pads a short strip with zeros where libtiff raises.
    is_unchecked = page.compression in (COMPRESSION.LZW, COMPRESSION.PACKBITS)
    suits_libtiff = page.bitspersample in (1, 8, 16, 32) and not page.is_subifd
    if is_unchecked and suits_libtiff and page.photometric != PHOTOMETRIC.SEPARATED:
        samples = imagecodecs.tiff_decode(content, index=page.index)
    else:
        samples = page.asarray(maxworkers=1)
    planes = samples.reshape(page.shaped)[:, 0]  # (planes, H, W, interleaved samples)
    return np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def _decode_to_rgb(page: TiffPage, content: bytes) -> np.ndarray:
    """Convert YCbCr or CIELAB samples, which tifffile neither upsamples nor converts."""
    rgb = imagecodecs.tiff_decode(content, index=page.index, asrgb=True)[..., :3]
    # Undo libtiff's flips: it never transposes, so it applies half of an orientation.
    orientation = resolve_orientation(page.tags.valueof("Orientation"), None)
    return apply_orientation(rgb, (orientation - 1) % 4 + 1)


def _check_supported(page: TiffPage) -> None:
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        unsupported = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.photometric not in (*_GRAY, *_COLOR, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        unsupported = f"color model {getattr(page.photometric, 'name', page.photometric)}"
    elif page.dtype is None or page.dtype.kind == "c" or page.samplesperpixel > 5:
        unsupported = f"layout of {page.samplesperpixel} samples of {page.bitspersample} bits"
    else:
        return
    raise ImageError(f"the TIFF {unsupported} is not supported; export it as uncompressed RGB")


def _check_segments(page: TiffPage, content: bytes) -> None:
    """Refuse missing strips or tiles, which the decoders would fill in silently."""
    if not page.dataoffsets or len(page.dataoffsets) < np.prod(page.chunked):
        raise ImageError(DAMAGED_MESSAGE)
    for offset, byte_count in zip(page.dataoffsets, page.databytecounts, strict=False):
        end = offset + byte_count
        is_jpeg = page.compression == COMPRESSION.JPEG and byte_count > 0
        if end > len(content) or (is_jpeg and content.rfind(b"\xff\xd9", offset, end) < 0):
            raise ImageError(DAMAGED_MESSAGE)


def _get_bit_depth(page: TiffPage) -> int:
    """Return the depth of the sample type, or of a MaxSampleValue that states a narrower one."""
    max_value = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    is_full_scale = max_value > 255 and max_value.bit_count() == max_value.bit_length()
    return max_value.bit_length() if is_full_scale else page.bitspersample


def _read_orientation(page: TiffPage) -> int:
    return resolve_orientation(page.tags.valueof("Orientation"), page.tags.valueof("XMP"))
