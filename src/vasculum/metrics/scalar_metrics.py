"""Metrics of one probability for each image, such as its quality, as a binary classifier."""

import numpy as np

from vasculum.metrics import auc
from vasculum.metrics.accumulators import REGIONS, MetricCounts, ScoredPrediction
from vasculum.metrics.overlap import compute_confusion, compute_overlap_metrics

MIN_POSITIVE_LABEL = 0.5


class ScalarGroundTruth:
    """One image's label from 0 to 1. It is positive from `MIN_POSITIVE_LABEL` on."""

    def __init__(self, value: float, fov_mask: np.ndarray | None = None) -> None:
        self._label = np.array([value >= MIN_POSITIVE_LABEL])

    def count_prediction(self, prediction: ScoredPrediction) -> dict[str, MetricCounts]:
        """Return TP, FP, FN and TN at the prediction's threshold, and its histogram."""
        probability = np.array([prediction.value])
        counts = compute_confusion(probability >= prediction.threshold, self._label)
        histogram = np.zeros((2, auc.BIN_COUNT), np.uint8)
        histogram[int(self._label[0]), auc.quantize_probability(probability)] = 1
        return dict.fromkeys(REGIONS, MetricCounts(counts.astype(float), histogram))


def compute_scalar_metrics(
    counts: np.ndarray, histogram: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return the metrics of (..., 4) counts and (..., 2, bins) histograms; NaN where undefined."""
    undefined = np.full(counts.shape[:-1], np.nan)
    area = undefined if histogram is None else auc.compute_areas(histogram)["auc"]
    metrics = compute_overlap_metrics(counts)
    return {"auc": area} | {key: metrics[key] for key in ("sensitivity", "specificity", "accuracy")}
