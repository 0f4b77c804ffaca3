"""Metrics of a compact region, such as the optic disc or cup."""

import numpy as np

from vasculum.metrics.accumulators import REGIONS, MetricCounts, ScoredPrediction
from vasculum.metrics.overlap import compute_confusion, compute_overlap_metrics


class RegionGroundTruth:
    """One image's (H, W) boolean label and field of view."""

    def __init__(self, label: np.ndarray, fov_mask: np.ndarray) -> None:
        self.label = label
        self._regions = dict(zip(REGIONS, (fov_mask, None), strict=True))

    def count_prediction(self, prediction: ScoredPrediction) -> dict[str, MetricCounts]:
        """Return TP, FP, FN and TN for each region."""
        return {
            name: MetricCounts(
                compute_confusion(prediction.value, self.label, region).astype(float)
            )
            for name, region in self._regions.items()
        }

    def get_display_mask(self, prediction: ScoredPrediction) -> np.ndarray:
        """Return the boolean mask that figures compare with `label`."""
        mask: np.ndarray = prediction.value
        return mask


def compute_region_metrics(counts: np.ndarray, _: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the metrics of (..., 4) counts that do not depend on the background's size."""
    metrics = compute_overlap_metrics(counts)
    return {name: metrics[name] for name in ("dice", "sensitivity", "precision", "jaccard")}
