"""How each kind of prediction is counted against its label, and the metrics of those counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from vasculum.metrics.accumulators import (
    VESSEL_METRICS,
    MetricCounts,
    ScoredPrediction,
    VesselGroundTruth,
    compute_vessel_metrics,
)
from vasculum.metrics.av_metrics import AV_METRICS, ArteryVeinGroundTruth, compute_av_metrics
from vasculum.metrics.keypoint_metrics import (
    KEYPOINT_METRICS,
    NOMINAL_DISC_DIAMETER,
    KeypointGroundTruth,
    compute_keypoint_metrics,
)
from vasculum.metrics.region_metrics import RegionGroundTruth, compute_region_metrics
from vasculum.metrics.scalar_metrics import (
    MIN_POSITIVE_LABEL,
    ScalarGroundTruth,
    compute_scalar_metrics,
)

# From (..., N) counts and optional (..., 2, bins) histograms to (...) metrics, the main one first.
type MetricFunction = Callable[[np.ndarray, np.ndarray | None], dict[str, np.ndarray]]

METRIC_TITLES = VESSEL_METRICS | AV_METRICS | KEYPOINT_METRICS


class GroundTruth(Protocol):
    """One image's label, ready to be compared with any number of predictions."""

    def count_prediction(self, prediction: ScoredPrediction) -> dict[str, MetricCounts]:
        """Return the counts in each of `REGIONS`."""


@runtime_checkable
class MaskGroundTruth(GroundTruth, Protocol):
    """A ground truth whose errors can be drawn.

    Attributes:
        label: The (H, W) boolean foreground.
    """

    label: np.ndarray

    def get_display_mask(self, prediction: ScoredPrediction) -> np.ndarray:
        """Return the boolean mask that figures compare with `label`."""


@dataclass(frozen=True)
class Scoring:
    """How an output is scored.

    Attributes:
        create_ground_truth: Takes a label, the (H, W) boolean field of view, and by keyword those
            of `reference_outputs` that the image has labels for.
        compute_metrics: Turns counts, summed over any images, into metrics.
        uses_probability: Whether a mask's probability map is scored too.
        uses_fov: False passes None as the field of view, so that no image need be decoded.
        reference_outputs: Other outputs whose labels inform the score.
        note: What an evaluation's protocol must state about the metrics.
    """

    create_ground_truth: Callable[..., GroundTruth]
    compute_metrics: MetricFunction
    uses_probability: bool = False
    uses_fov: bool = True
    reference_outputs: tuple[str, ...] = ()
    note: str = ""


VESSEL_SCORING = Scoring(VesselGroundTruth, compute_vessel_metrics, uses_probability=True)
REGION_SCORING = Scoring(RegionGroundTruth, compute_region_metrics)
AV_SCORING = Scoring(ArteryVeinGroundTruth, compute_av_metrics)
KEYPOINT_SCORING = Scoring(
    KeypointGroundTruth,
    compute_keypoint_metrics,
    reference_outputs=("disc",),
    note="A hit lies within one disc radius; without a disc label, the disc's diameter is taken as "
    f"{NOMINAL_DISC_DIAMETER} of the field's.",
)
SCALAR_SCORING = Scoring(
    ScalarGroundTruth,
    compute_scalar_metrics,
    uses_fov=False,
    note=f"Labels of {MIN_POSITIVE_LABEL} or more are the positive class.",
)
