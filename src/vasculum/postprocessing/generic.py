"""The default post-processing of a mask, a keypoint and a scalar."""

from functools import cache

import cv2
import numpy as np

from vasculum.io.masks import remove_short_components
from vasculum.postprocessing.base import (
    OutputPrediction,
    PredictionContext,
    RawOutput,
    apply_sigmoid,
)

_HEATMAP_BLUR = 1 / 256  # sigma, as a fraction of the frame's longer side
_PEAK_MARGIN = 1 / 64  # likewise


def threshold_mask(raw: RawOutput, context: PredictionContext) -> OutputPrediction[np.ndarray]:
    """Threshold the probability at the image's resolution, and remove short components."""
    # `context` holds the result, so a closure over it would be a reference cycle, and each image's
    # arrays would stay in memory until the garbage collector ran.
    threshold, image = raw.config.threshold, context.image
    candidates = raw.transform.inverse_threshold(raw.probability, threshold)
    if raw.masks_background:
        candidates &= image.fov_mask
    min_length = raw.config.shortest_piece * image.fov.diameter / raw.transform.zoom
    mask = remove_short_components(candidates, min_length)

    @cache
    def get_probability() -> np.ndarray:
        probability = raw.transform.inverse_transform(raw.probability)
        if raw.masks_background:
            probability *= image.fov_mask
        # Removed components are lowered, so that thresholding the map reproduces the mask.
        probability[candidates ^ mask] *= 0.999 * threshold
        return probability

    return OutputPrediction(mask, get_probability)


def locate_peak(raw: RawOutput, context: PredictionContext) -> OutputPrediction[complex | None]:
    """Return the heatmap's peak as x + iy, or None if it is too low or at the field's edge."""
    logits, (height, width) = raw.logits[0], raw.transform.shape
    inside = cv2.resize(raw.preprocessed.fov_mask, logits.shape[::-1])
    sigma = _HEATMAP_BLUR * max(logits.shape)
    smoothed = cv2.GaussianBlur(apply_sigmoid(logits) * inside, (0, 0), sigma)
    _, confidence, _, (x, y) = cv2.minMaxLoc(smoothed)
    # A peak at the boundary may be the slope towards a point beyond it.
    margin = round(_PEAK_MARGIN * max(logits.shape))
    neighborhood = np.pad(inside, margin)[y : y + 2 * margin + 1, x : x + 2 * margin + 1]
    if confidence < raw.config.threshold or not neighborhood.all():
        return OutputPrediction(None)
    # The centroid of the peak is finer than the logits' stride.
    _, components = cv2.connectedComponents((smoothed > confidence / 2).view(np.uint8))
    moments = cv2.moments((smoothed - confidence / 2) * (components == components[y, x]))
    column = (moments["m10"] / moments["m00"] + 0.5) * width / logits.shape[1] - 0.5
    row = (moments["m01"] / moments["m00"] + 0.5) * height / logits.shape[0] - 0.5
    return OutputPrediction(raw.transform.inverse_point(complex(column, row)))


def read_probability(raw: RawOutput, context: PredictionContext) -> OutputPrediction[float]:
    """Return the probability of a scalar's logit."""
    return OutputPrediction(apply_sigmoid(raw.logits[0]).item())
