"""The field of view that an image is scored in. It is the same for every model."""

import numpy as np

from vasculum.datasets.records import Example
from vasculum.errors import ImageError, error_context
from vasculum.io.masks import check_same_size, read_mask
from vasculum.transforms.image import FundusImage


def load_scoring_fov(
    example: Example, shape: tuple[int, ...], image: FundusImage | None
) -> np.ndarray:
    """Return the data set's own (H, W) boolean mask if it has one, or else the detected field.

    Args:
        example: The example to score.
        shape: Its image's shape.
        image: Its image, if that is already decoded.

    Raises:
        ImageError: If the data set's mask is unreadable, empty, or of another size.
    """
    if example.fov_path is None:
        return (image or example.load_image()).fov_mask
    with error_context(example.fov_path):
        fov_mask = read_mask(example.fov_path)
        check_same_size(fov_mask.shape[::-1], shape[1::-1])
        if not fov_mask.any():
            raise ImageError("the mask of the field of view is empty; it should be white inside")
    return fov_mask
