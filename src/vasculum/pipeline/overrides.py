"""Loads and validates the masks that a user supplies in place of predicted ones."""

import os

import numpy as np

from vasculum.errors import ImageError, error_context
from vasculum.io.masks import check_label_coverage, check_same_size, mask_to_uint8, read_array
from vasculum.io.readers import convert_to_array
from vasculum.outputs.registry import get_mask_output
from vasculum.transforms.image import FundusImage, ImageSource
from vasculum.utils.filesystem import expand_path


def load_override(image: FundusImage, name: str, source: ImageSource) -> np.ndarray:
    """Return a user's (H, W) mask of the output `name`, from a file or from pixels.

    Raises:
        ImageError: If it cannot be decoded, has another size than `image`, or marks too much.
        UsageError: If `name` is not a mask output.
    """
    spec = get_mask_output(name)
    path = expand_path(source) if isinstance(source, str | os.PathLike) else None
    # Without the directory's name, as the message goes into tables that get shared.
    subject = f"the {name} mask {path.name}" if path else f"the {name} mask"
    with error_context(subject):
        pixels = read_array(path) if path else _validate_pixels(convert_to_array(source))  # type: ignore[arg-type]
        check_same_size(pixels.shape[1::-1], image.fov.shape[::-1])
        mask = spec.decode(pixels)
    coverage = np.count_nonzero((mask > 0) & image.fov_mask) / np.count_nonzero(image.fov_mask)
    check_label_coverage(subject, coverage, spec.max_coverage)
    return mask


def _validate_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return an array as (H, W) or (H, W, 3) numbers, as a file would be decoded."""
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif":
        raise ImageError(f"expected an image, not {pixels.dtype} of shape {pixels.shape}")
    pixels = mask_to_uint8(pixels) if pixels.dtype == bool else pixels
    if pixels.ndim == 3:
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels.max(axis=2)
    return pixels
