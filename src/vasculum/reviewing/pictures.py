"""Draws the page's pictures on request, at full resolution. None is written to disk."""

import io
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from vasculum.batch.records import InputRecord
from vasculum.errors import ImageError
from vasculum.io.av_labels import UNDECIDED
from vasculum.io.masks import mask_to_uint8
from vasculum.io.readers import read_image_size, read_pixels
from vasculum.outputs.registry import get_mask_output
from vasculum.reporting.layers import draw_layer, encode_layer
from vasculum.reporting.manifest import PreviewCell
from vasculum.reporting.previews import THUMBNAIL_SIZE, draw_thumbnail, encode_jpeg, load_photograph
from vasculum.transforms.image import FundusImage
from vasculum.utils.filesystem import get_stat_signature
from vasculum.visualization import mask_background

_OUTLINE_SIZE = 2400  # an outline at full resolution would be slow to draw, and no more useful
_ELLIPSE_MASKS = ("disc", "cup")


class PictureSource:
    """Draws photographs; with `show_unmasked`, even those that may contain burned-in text."""

    def __init__(self, show_unmasked: bool) -> None:
        self._show_unmasked = show_unmasked
        self._load_cached = lru_cache(2)(load_photograph)  # one image, or a pair

    def load_image(self, record: InputRecord) -> FundusImage | None:
        """Return the photograph at full size, or None if it has moved or changed."""
        return self._load_cached(record.path, sys.maxsize, record.sha256) if record.sha256 else None

    def describe_preview(self, record: InputRecord, mask_paths: Mapping[str, Path]) -> PreviewCell:
        """Return the `_picture` cell of an image with the existing files `mask_paths`."""
        image, size = self.load_image(record) if mask_paths else None, (1, 1)
        if image:
            size = image.rgb.shape[1], image.rgb.shape[0]
        elif mask_paths:
            with suppress(ImageError):
                size = read_image_size(next(iter(mask_paths.values())))
        is_shown, content_id = self._is_shown(image), record.content_id if mask_paths else None
        return PreviewCell(*size, is_shown, tuple(mask_paths), content_id, bool(image) > is_shown)

    def encode_photograph(self, record: InputRecord) -> bytes | None:
        """Return a JPEG that is black outside the field of view, or None if it is not shown."""
        image = self.load_image(record)
        if not (image and self._is_shown(image)):
            return None
        return encode_jpeg(mask_background(image.rgb, image.fov_mask))

    def encode_thumbnail(self, record: InputRecord, vessels_path: Path) -> bytes:
        """Return a JPEG of whichever of the photograph and its vessels can be shown."""
        image, rgb, vessels = (
            load_photograph(record.path, THUMBNAIL_SIZE, record.sha256),
            None,
            None,
        )
        if image and self._is_shown(image):
            rgb = mask_background(image.rgb, image.fov_mask)
        with suppress(ImageError, OSError):
            vessels = mask_to_uint8(_read_mask("vessels", vessels_path))
        return encode_jpeg(draw_thumbnail(rgb, vessels))

    def _is_shown(self, image: FundusImage | None) -> bool:
        return image is not None and (self._show_unmasked or not image.may_contain_text)


def encode_mask_layer(name: str, path: Path) -> bytes:
    """Return the mask file of the output `name` as a transparent PNG.

    Raises:
        ImageError: If it is invalid.
    """
    mask = _read_mask(name, path)
    if name in _ELLIPSE_MASKS:
        return encode_layer(draw_layer(name, mask, _OUTLINE_SIZE))
    # A palette makes a quarter as many bytes to compress as RGBA.
    codes = np.arange(UNDECIDED + 1, dtype=np.uint8)[None]
    picture, file = Image.fromarray(mask.view(np.uint8)), io.BytesIO()
    picture.putpalette(draw_layer(name, codes, codes.size).tobytes(), "RGBA")
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def find_boxes(mask_paths: Mapping[str, Path]) -> dict[str, list[float] | None]:
    """Return the left, top, right and bottom edge of the disc and of the cup; None if empty."""
    paths = {name: path for name, path in mask_paths.items() if name in _ELLIPSE_MASKS}
    return {name: _find_box(name, path, get_stat_signature(path)) for name, path in paths.items()}


@lru_cache(8)
def _find_box(name: str, path: Path, stat_signature: str) -> list[float] | None:
    """`stat_signature` only keys the cache."""
    with suppress(ImageError):
        x, y, width, height = cv2.boundingRect(_read_mask(name, path).view(np.uint8))
        if width:
            return [x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5]
    return None


def _read_mask(name: str, path: Path) -> np.ndarray:
    return get_mask_output(name).decode(read_pixels(path))
