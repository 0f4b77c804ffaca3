"""What an output declares: its label encoding, loss, post-processing and metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vasculum.io.masks import binarize_mask, max_over_channels
from vasculum.metrics.scorings import KEYPOINT_SCORING, REGION_SCORING, SCALAR_SCORING, Scoring
from vasculum.outputs.registry import OutputKind
from vasculum.postprocessing.base import OutputPrediction, PredictionContext, RawOutput
from vasculum.postprocessing.generic import locate_peak, read_probability, threshold_mask
from vasculum.transforms.targets import (
    TargetEncoder,
    encode_keypoint_target,
    encode_mask_target,
    encode_scalar_target,
)

type Postprocessor[V] = Callable[[RawOutput, PredictionContext], OutputPrediction[V]]


@dataclass(frozen=True, kw_only=True)
class OutputSpec[V]:
    """An output whose labels and predictions are values of type `V`, in the image's coordinates.

    Attributes:
        encode_target: Turns a label into a training target and its weights.
        loss: The key of its loss function in `training.losses`, which needs PyTorch.
        postprocess: Turns the network's logits into a prediction.
        scoring: Compares predictions with labels.
        dependencies: The other outputs that `postprocess` reads.
        has_threshold: Whether `postprocess` applies the card's threshold.
    """

    kind: ClassVar[OutputKind]
    encode_target: TargetEncoder[V]
    loss: str
    postprocess: Postprocessor[V]
    scoring: Scoring
    dependencies: tuple[str, ...] = ()
    has_threshold: bool = True


@dataclass(frozen=True, kw_only=True)
class MaskOutput(OutputSpec[np.ndarray]):
    """An (H, W) array of booleans or of class codes, stored as a PNG.

    Attributes:
        decode: Turns the (H, W) or (H, W, 3) pixels of a file into the mask.
        encode: Turns the mask into the pixels of its file.
        max_coverage: The largest fraction of the field of view that a valid mask marks.
        adapt_override: Fits a user's mask to the other outputs, or raises `ImageError`.
    """

    kind: ClassVar[OutputKind] = "mask"
    encode_target: TargetEncoder[np.ndarray] = encode_mask_target
    loss: str = "segmentation"
    postprocess: Postprocessor[np.ndarray] = threshold_mask
    scoring: Scoring = REGION_SCORING
    decode: Callable[[np.ndarray], np.ndarray] = lambda p: binarize_mask(max_over_channels(p))
    encode: Callable[[np.ndarray], np.ndarray] = lambda mask: mask
    max_coverage: float = 0.6
    adapt_override: Callable[[np.ndarray, PredictionContext], np.ndarray] = lambda mask, _: mask


@dataclass(frozen=True, kw_only=True)
class KeypointOutput(OutputSpec[complex | None]):
    """A point x + iy in pixels, or None if it is not visible. It is learnt as a heatmap."""

    kind: ClassVar[OutputKind] = "keypoint"
    encode_target: TargetEncoder[complex | None] = encode_keypoint_target
    loss: str = "heatmap"
    postprocess: Postprocessor[complex | None] = locate_peak
    scoring: Scoring = KEYPOINT_SCORING


@dataclass(frozen=True, kw_only=True)
class ScalarOutput(OutputSpec[float]):
    """A probability from 0 to 1 for the whole image."""

    kind: ClassVar[OutputKind] = "scalar"
    encode_target: TargetEncoder[float] = encode_scalar_target
    loss: str = "classification"
    postprocess: Postprocessor[float] = read_probability
    scoring: Scoring = SCALAR_SCORING
