"""Reduces a prediction to counts that add up over images, and those of vessels to metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vasculum.metrics import auc, topology
from vasculum.metrics.overlap import compute_confusion, compute_overlap_metrics

REGIONS = {"fov": "inside the field of view", "whole_image": "on the whole image"}
VESSEL_METRICS = {
    "dice": "Dice",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "precision": "Precision",
    "jaccard": "Jaccard",
    "mcc": "MCC",
    "cldice": "clDice",
    "centerline_f1": "Centerline F1",
    "thin_sensitivity": "Thin sensitivity",
    "component_error": "Component error",
}

# Experiments stack the stored counts of runs from any version, so their length must not change.
STORED_COUNT_LENGTH = 12


def get_decimals(metric: str, fraction_decimals: int = 4) -> int:
    """Return the decimals to print: 1 for counts and pixels, else `fraction_decimals`."""
    return 1 if metric in ("component_error", "error_px") else fraction_decimals


@dataclass(frozen=True)
class ScoredPrediction:
    """A prediction in the form in which it is scored.

    Attributes:
        value: The output's value: a mask, a keypoint or a scalar.
        bins: For a mask, the (H, W) `auc.quantize_probability` of its probabilities, if known.
        threshold: The one that gave the mask, or that a scalar is compared with, if any.
    """

    value: Any
    bins: np.ndarray | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class MetricCounts:
    """The additive statistics of one image in one region.

    Attributes:
        counts: (N,) float64, whose meaning the ground truth's class defines.
        histogram: (2, `auc.BIN_COUNT`) counts of probabilities, if the prediction has them.
    """

    counts: np.ndarray
    histogram: np.ndarray | None = None


class VesselGroundTruth:
    """One image's (H, W) boolean vessels and field of view, analyzed once for all predictions."""

    def __init__(self, label: np.ndarray, fov_mask: np.ndarray) -> None:
        self.label, self._fov_mask = label, fov_mask
        self._regions = dict(zip(REGIONS, (fov_mask, None), strict=True))
        diameter = topology.compute_fov_diameter(fov_mask)
        self._tolerance_px = topology.CENTERLINE_TOLERANCE * diameter
        self._centerline = topology.extract_centerline(label)
        self._thin_points = topology.select_thin_points(
            self._centerline, label, topology.THIN_VESSEL_WIDTH * diameter
        )
        self._component_counts = {
            name: topology.count_components(label, region) for name, region in self._regions.items()
        }

    def count_prediction(self, prediction: ScoredPrediction) -> dict[str, MetricCounts]:
        """Return 14 counts for each region, in the order that `compute_mask_metrics` reads."""
        mask, bins = prediction.value, prediction.bins
        centerline = topology.extract_centerline(mask)
        near_points = [
            topology.select_near_points(points, targets, mask.shape[1], self._tolerance_px)
            for points, targets in ((centerline, self._centerline), (self._centerline, centerline))
        ]
        histograms = (
            (None, None)
            if bins is None
            else auc.compute_histograms(bins, self.label, self._fov_mask)
        )
        by_region = {}
        for (name, region), histogram in zip(self._regions.items(), histograms, strict=True):
            counts = [
                *compute_confusion(mask, self.label, region),
                *topology.count_covered_points(centerline, self.label, region),
                *topology.count_covered_points(self._centerline, mask, region),
                *topology.count_covered_points(self._thin_points, mask, region),
                abs(topology.count_components(mask, region) - self._component_counts[name]),
                1,
                *(len(topology.select_region_points(points, region)) for points in near_points),
            ]
            by_region[name] = MetricCounts(np.array(counts, np.float64), histogram)
        return by_region

    def get_display_mask(self, prediction: ScoredPrediction) -> np.ndarray:
        """Return the boolean mask that figures compare with `label`."""
        mask: np.ndarray = prediction.value
        return mask


def compute_vessel_metrics(
    counts: np.ndarray, histogram: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return each of `MASK_METRICS` as a (...) array, with NaN where it is undefined.

    Args:
        counts: (..., 14) sums of `VesselGroundTruth`'s counts. The first `STORED_COUNT_LENGTH`
            alone give everything but `centerline_f1`.
        histogram: (..., 2, bins) counts of probabilities; None gives no areas under curves.
    """
    columns = np.moveaxis(counts, -1, 0)
    correct, predicted, recalled, actual = columns[4:8]  # points of the two centerlines
    thin_recalled, thin_count, component_error, image_count = columns[8:12]
    metrics = compute_overlap_metrics(counts[..., :4])
    metrics["cldice"] = topology.compute_f1(correct, predicted, recalled, actual)
    if len(columns) > STORED_COUNT_LENGTH:
        metrics["centerline_f1"] = topology.compute_f1(columns[12], predicted, columns[13], actual)
    with np.errstate(invalid="ignore"):
        metrics["thin_sensitivity"] = thin_recalled / thin_count
        metrics["component_error"] = component_error / image_count
    if histogram is not None:
        metrics |= auc.compute_areas(histogram)
    return {name: metrics.get(name, np.full(counts.shape[:-1], np.nan)) for name in VESSEL_METRICS}
