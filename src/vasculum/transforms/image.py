"""A decoded photograph with its field of view: the input of the pipeline."""

import os
from functools import cached_property

import numpy as np
from PIL.Image import Image

from vasculum.errors import error_context
from vasculum.io.metadata import ImageMetadata
from vasculum.io.readers import convert_to_array, convert_to_rgb, read_image
from vasculum.transforms.fov import detect_fov
from vasculum.transforms.geometry import Box
from vasculum.transforms.input_spec import InputSpec
from vasculum.transforms.preprocessing import (
    PreprocessedImage,
    ResizeTransform,
    compute_transform,
    preprocess_image,
)
from vasculum.transforms.text_detection import detect_text
from vasculum.utils.filesystem import expand_path

ImageSource = str | os.PathLike[str] | np.ndarray | Image
_MAX_BOX_COVERAGE = 0.99  # a field of view that covers more is rectangular


class FundusImage:
    """An image whose field of view, and each preprocessed copy, are computed once.

    Attributes:
        rgb: (H, W, 3) uint8, upright.
        metadata: What the image's file states about it.
        fov: The field of view.
    """

    def __init__(self, rgb: np.ndarray, metadata: ImageMetadata | None = None) -> None:
        self.rgb, self.metadata, self.fov = rgb, metadata or ImageMetadata(), detect_fov(rgb)
        self._cache: dict[tuple[Box, Box, tuple[int, int], float], PreprocessedImage] = {}

    @cached_property
    def fov_mask(self) -> np.ndarray:
        """(H, W) booleans that are true inside the field of view."""
        return self.fov.render_mask()

    @cached_property
    def may_contain_text(self) -> bool:
        """Whether burned-in text could remain after masking with the field of view.

        Only a circle is known to exclude the corners and panels in which devices print text.
        """
        return (
            self.metadata.has_burned_in_text
            or not self.fov.is_round
            or self.fov.box_coverage > _MAX_BOX_COVERAGE
            or detect_text(self.rgb, self.fov)
        )

    def preprocess(
        self, spec: InputSpec, zoom: float = 1.0
    ) -> tuple[ResizeTransform, PreprocessedImage]:
        """Return the mapping into the frame of `spec`, scaled by `zoom`, and the image in it."""
        transform = compute_transform(spec, self.fov, zoom)
        key = transform.source, transform.target, transform.shape, zoom
        if key not in self._cache:
            self._cache[key] = preprocess_image(self.rgb, transform)
        return transform, self._cache[key]


def load_image(source: ImageSource) -> FundusImage:
    """Load a file, a Pillow image, or an array of gray, RGB or RGBA pixels.

    Raises:
        ImageError: If `source` cannot be decoded. The message starts with its path.
    """
    if isinstance(source, str | os.PathLike):
        with error_context(path := expand_path(source)):
            decoded = read_image(path)
        return FundusImage(decoded.rgb, decoded.metadata)
    return FundusImage(convert_to_rgb(convert_to_array(source)))
