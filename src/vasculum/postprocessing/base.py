"""The input and the result of every post-processing function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import cv2
import numpy as np

from vasculum.postprocessing.config import OutputConfig
from vasculum.transforms.image import FundusImage
from vasculum.transforms.preprocessing import PreprocessedImage, ResizeTransform

if TYPE_CHECKING:
    from vasculum.morphometry.segments import Segment

MAX_LOGIT = 60  # keeps the exponential finite in float32


@dataclass(frozen=True, eq=False)
class RawOutput:
    """One output of a network, in the network's frame.

    Attributes:
        logits: (C, h / stride, w / stride) float32; (C, 1, 1) for a scalar.
        config: The card's settings for this output.
        transform: The mapping between the image and the frame.
        preprocessed: The image in the frame.
        masks_background: Whether the logits outside the field of view are untrained.
    """

    logits: np.ndarray
    config: OutputConfig
    transform: ResizeTransform
    preprocessed: PreprocessedImage
    masks_background: bool

    def upsample(self, plane: np.ndarray) -> np.ndarray:
        """Return a 2-D `plane` of the logits' size at the frame's (h, w)."""
        is_full_size = plane.shape == self.transform.shape
        return plane if is_full_size else cv2.resize(plane, self.transform.shape[::-1])

    @cached_property
    def probability(self) -> np.ndarray:
        """The first channel's (h, w) float32 probabilities."""
        return apply_sigmoid(self.upsample(self.logits[0]))


@dataclass(frozen=True, eq=False)
class OutputPrediction[V]:
    """One output in the image's own coordinates.

    Attributes:
        value: The mask, point or number.
        get_probability: Returns the (H, W) float32 map that gives a mask when thresholded.
    """

    value: V
    get_probability: Callable[[], np.ndarray] | None = None


class PredictionContext(Protocol):
    """The image and its other outputs, whether predicted or supplied."""

    image: FundusImage

    def __getitem__(self, name: str) -> Any:
        """Return the value of the output `name`."""

    @property
    def vessel_mask(self) -> np.ndarray:
        """The (H, W) boolean vessels inside the field of view."""

    @property
    def segments(self) -> list[Segment]:
        """The segments of `vessel_mask`."""


def apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the float32 probabilities of (h, w) float32 `logits`."""
    return 1 / (1 + cv2.exp(-logits.clip(-MAX_LOGIT, MAX_LOGIT)))
