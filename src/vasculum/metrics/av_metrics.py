"""Metrics of arteries and veins. Pixels labelled as a crossing or as undecided are left out."""

import numpy as np

from vasculum.io.av_labels import ARTERY, VEIN
from vasculum.metrics.accumulators import REGIONS, MetricCounts, ScoredPrediction
from vasculum.metrics.overlap import compute_confusion, compute_overlap_metrics

AV_METRICS = {
    "dice": "Dice",
    "artery_dice": "Artery Dice",
    "vein_dice": "Vein Dice",
    "kind_accuracy": "Artery/vein accuracy",
}


class ArteryVeinGroundTruth:
    """One image's (H, W) class codes and boolean field of view."""

    def __init__(self, classes: np.ndarray, fov_mask: np.ndarray) -> None:
        self._classes = classes
        self.label = (classes == ARTERY) | (classes == VEIN)
        is_scored = self.label | (classes == 0)
        self._regions = dict(zip(REGIONS, (is_scored & fov_mask, is_scored), strict=True))

    def count_prediction(self, prediction: ScoredPrediction) -> dict[str, MetricCounts]:
        """Return the confusions of arteries and of veins, and the labelled pixels found at all."""
        classes = prediction.value
        # A false vessel that is given no single class is a false positive of both.
        is_false_for_both = (classes > 0) & (classes != ARTERY) & (classes != VEIN) & ~self.label
        arteries, veins = (
            (is_false_for_both | (classes == code), self._classes == code)
            for code in (ARTERY, VEIN)
        )
        by_region = {}
        for name, region in self._regions.items():
            counts = [
                *compute_confusion(*arteries, region),
                *compute_confusion(*veins, region),
                np.count_nonzero((classes > 0) & self.label & region),
            ]
            by_region[name] = MetricCounts(np.array(counts, np.float64))
        return by_region

    def get_display_mask(self, prediction: ScoredPrediction) -> np.ndarray:
        """Return a boolean mask for figures, in which a vessel of the wrong class is missed."""
        classes: np.ndarray = prediction.value
        return (classes > 0) & ((self._classes == 0) | (self.label & (classes == self._classes)))


def compute_av_metrics(counts: np.ndarray, _: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the metrics of (..., 9) counts. `dice` is the mean of the arteries' and the veins'."""
    artery, vein = (
        compute_overlap_metrics(counts[..., start : start + 4])["dice"] for start in (0, 4)
    )
    with np.errstate(invalid="ignore"):
        accuracy = (counts[..., 0] + counts[..., 4]) / counts[..., 8]
    return dict(zip(AV_METRICS, ((artery + vein) / 2, artery, vein, accuracy), strict=True))
