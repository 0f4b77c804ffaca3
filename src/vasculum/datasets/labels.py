"""Reads mask labels from files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from vasculum.errors import ImageError, error_context
from vasculum.io.masks import check_same_size, read_array
from vasculum.outputs.registry import get_mask_output

type Shape = tuple[int, ...]

_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class LabelFormat:
    """How a public data set stores a mask, where that differs from the output's own encoding.

    Attributes:
        read: Returns the mask in a file, given the image's (H, W). It must be picklable. None
            stands for the output's `decode`.
        is_raster: Whether the file is an image of the photograph's size.
        skips_empty: Whether an empty mask means that the image was not labelled.
    """

    read: Callable[[Path, Shape], np.ndarray] | None = None
    is_raster: bool = True
    skips_empty: bool = False


DEFAULT_FORMAT = LabelFormat()


def read_mask_label(
    path: Path, output_name: str, shape: Shape, label_format: LabelFormat = DEFAULT_FORMAT
) -> np.ndarray:
    """Return the (H, W) mask of the output `output_name` for an image of `shape`.

    Raises:
        ImageError: If `path` cannot be decoded or has another size. The message starts with it.
    """
    with error_context(path):
        if label_format.read:
            mask = label_format.read(path, shape[:2])
        else:
            mask = get_mask_output(output_name).decode(read_array(path))
        check_same_size(mask.shape[::-1], shape[1::-1])
    return mask


def read_contour_mask(path: Path, shape: Shape, delimiter: str | None = None) -> np.ndarray:
    """Return the (H, W) boolean interior of a polygon, stored as one `x`, `y` pair a line.

    Args:
        path: A text file of pixel coordinates.
        shape: The image's (H, W).
        delimiter: What separates `x` from `y`; by default whitespace.

    Raises:
        ImageError: If the file holds anything else, or fewer than three points.
    """
    message = f"invalid contour; expected three or more lines of `x{delimiter or ''} y`"
    try:
        points = np.loadtxt(path, delimiter=delimiter, ndmin=2)
    except (OSError, ValueError) as error:
        raise ImageError(message) from error
    if points.shape[1] != 2 or len(points) < 3 or not (np.abs(points) < 1e6).all():
        raise ImageError(message)
    vertices = np.rint(2**_SUBPIXEL_BITS * points).astype(np.int32)
    canvas = np.zeros(shape, np.uint8)
    return cv2.fillPoly(canvas, [vertices], (1,), shift=_SUBPIXEL_BITS).view(bool)
