"""Metrics of a keypoint, such as the fovea, with the optic disc as the unit of distance."""

import math

import numpy as np

from vasculum.metrics.accumulators import REGIONS, MetricCounts, ScoredPrediction
from vasculum.metrics.topology import compute_fov_diameter

KEYPOINT_METRICS = {
    "hit_rate": "Hit rate",
    "detection_rate": "Detection rate",
    "error_px": "Error (pixels)",
    "error_dd": "Error (disc diameters)",
}
NOMINAL_DISC_DIAMETER = 0.13  # of the field of view's: about 6 degrees of 45


class KeypointGroundTruth:
    """One image's labelled point.

    Args:
        point: x + iy in pixels.
        fov_mask: (H, W) booleans. It gives the disc's size unless `disc` does.
        disc: The image's (H, W) boolean disc label, if it has one. A predicted disc would make the
            tolerance depend on the model.
    """

    def __init__(
        self, point: complex, fov_mask: np.ndarray, disc: np.ndarray | None = None
    ) -> None:
        self._point = point
        if disc is not None and disc.any():
            self._disc_diameter_px = 2 * math.sqrt(np.count_nonzero(disc) / math.pi)
        else:
            self._disc_diameter_px = NOMINAL_DISC_DIAMETER * compute_fov_diameter(fov_mask)

    def count_prediction(self, prediction: ScoredPrediction) -> dict[str, MetricCounts]:
        """Return hits, detections, images, and the error in pixels and in disc diameters."""
        is_detected = prediction.value is not None
        error_px = abs(prediction.value - self._point) if is_detected else 0.0
        error_dd = error_px / self._disc_diameter_px
        counts = [is_detected and error_dd <= 0.5, is_detected, 1, error_px, error_dd]
        return dict.fromkeys(REGIONS, MetricCounts(np.array(counts, np.float64)))


def compute_keypoint_metrics(counts: np.ndarray, _: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the metrics of (..., 5) counts. An undetected point is a miss, and has no error."""
    hits, detections, images, error_px, error_dd = np.moveaxis(counts, -1, 0)
    with np.errstate(invalid="ignore"):
        values = hits / images, detections / images, error_px / detections, error_dd / detections
    return dict(zip(KEYPOINT_METRICS, values, strict=True))
