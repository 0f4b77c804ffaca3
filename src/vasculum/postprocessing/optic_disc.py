"""Selects the optic disc and the cup among the connected components of a network's output."""

import cv2
import numpy as np

from vasculum.errors import ImageError
from vasculum.morphometry.disc_geometry import keep_largest_component
from vasculum.postprocessing.base import (
    OutputPrediction,
    PredictionContext,
    RawOutput,
    apply_sigmoid,
)

_DIAMETER_RANGE = (0.02, 0.5)  # of the field of view's, from the widest field to the narrowest
_MAX_CANDIDATES = 6
_NEIGHBORHOOD_RADIUS = 1.5  # in the radii of a candidate
_MIN_VESSEL_FRACTION = 0.05  # in that neighborhood; few have under 0.12
_MIN_MEAN_PROBABILITY = 0.75
_MIN_CONFIDENT_PROBABILITY = 0.84  # discs in pathological myopia reach it
_MIN_ROUNDNESS = 0.3  # area over that of the enclosing circle; half a disc must pass


def select_disc(raw: RawOutput, context: PredictionContext) -> OutputPrediction[np.ndarray]:
    """Return the (H, W) boolean disc, which is empty if no candidate is plausible.

    The vessels decide among candidates: an exudate may look like a disc and be larger, but no wide
    vessels leave it.
    """
    fov_mask, threshold = raw.preprocessed.fov_mask, raw.config.threshold
    probability = raw.probability * fov_mask
    above = (probability >= threshold).view(np.uint8)
    contours, _ = cv2.findContours(above, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    candidates = [
        cv2.drawContours(np.zeros_like(above), [contour], 0, (1,), cv2.FILLED)
        for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:_MAX_CANDIDATES]
    ]
    scores = [_score_candidate(each, raw, context) for each in candidates]
    if not any(scores):
        return OutputPrediction(np.zeros(context.image.fov.shape, bool))
    region = cv2.dilate(candidates[np.argmax(scores)], np.ones((5, 5), np.uint8))
    return OutputPrediction(_restore_region(raw, probability * region, context.image.fov_mask))


def select_cup(raw: RawOutput, context: PredictionContext) -> OutputPrediction[np.ndarray]:
    """Return the (H, W) boolean cup: the largest component inside the disc."""
    probability = raw.probability * raw.preprocessed.fov_mask
    return OutputPrediction(_restore_region(raw, probability, context["disc"]))


def measure_confident_disc(raw: RawOutput) -> float:
    """Return the largest component's diameter in frame pixels; 0 unless it is clearly a disc."""
    probability = apply_sigmoid(raw.logits[0])
    inside = cv2.resize(raw.preprocessed.fov_mask, probability.shape[::-1]).view(bool)
    component = keep_largest_component((probability >= raw.config.threshold) & inside)
    if not component.any() or probability[component].mean() < _MIN_CONFIDENT_PROBABILITY:
        return 0.0
    stride = raw.transform.shape[0] / len(probability)
    return float(2 * stride * np.sqrt(np.count_nonzero(component) / np.pi))


def clip_to_disc(mask: np.ndarray, context: PredictionContext) -> np.ndarray:
    """Return the part of an (H, W) boolean `mask` that lies inside the disc."""
    return mask & context["disc"]


def validate_disc(mask: np.ndarray, context: PredictionContext) -> np.ndarray:
    """Return a user's disc `mask`, or raise `ImageError` if its size or shape is implausible."""
    diameter = context.image.fov.diameter
    if mask.any() and not _has_disc_shape(keep_largest_component(mask), diameter):
        raise ImageError("the disc mask is too small or thin; fill the disc with white")
    return mask


def _restore_region(raw: RawOutput, probability: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Threshold (h, w) `probability` at the image's size; keep the largest component in `bounds`.

    Only the window that can exceed the threshold is resampled, as it is a small part of the image.
    """
    mask, threshold = np.zeros(bounds.shape, bool), raw.config.threshold
    x, y, width, height = cv2.boundingRect((probability >= threshold).view(np.uint8))
    first = raw.transform.inverse_point(complex(x - 1, y - 1))
    last = raw.transform.inverse_point(complex(x + width, y + height))
    left, top = max(0, int(first.real)), max(0, int(first.imag))
    window = np.s_[top : max(0, int(last.imag) + 2), left : max(0, int(last.real) + 2)]
    if width and mask[window].size:
        origin = raw.transform.forward_point(complex(left, top))
        step = raw.transform.forward_point(complex(left + 1, top + 1)) - origin
        matrix = np.array([[step.real, 0, origin.real], [0, step.imag, origin.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = mask[window].shape[::-1]
        values = cv2.warpAffine(probability, matrix, size, None, flags, cv2.BORDER_REPLICATE)
        mask[window] = keep_largest_component((values >= threshold) & bounds[window])
    return mask


def _has_disc_shape(component: np.ndarray, fov_diameter: float) -> bool:
    pixels = cv2.findNonZero(component.view(np.uint8))
    is_round = len(pixels) > _MIN_ROUNDNESS * np.pi * cv2.minEnclosingCircle(pixels)[1] ** 2
    relative_diameter = 2 * np.sqrt(len(pixels) / np.pi) / fov_diameter
    return is_round and _DIAMETER_RANGE[0] < relative_diameter < _DIAMETER_RANGE[1]


def _score_candidate(component: np.ndarray, raw: RawOutput, context: PredictionContext) -> float:
    """Return a score that is higher for a likelier disc, and 0 for an implausible one."""
    area, mean_probability = cv2.countNonZero(component), cv2.mean(raw.probability, component)[0]
    is_disc_shaped = _has_disc_shape(component, max(component.shape))
    if not is_disc_shaped or mean_probability <= _MIN_MEAN_PROBABILITY:
        return 0.0
    (x, y), radius = cv2.minEnclosingCircle(cv2.findNonZero(component))
    center = raw.transform.inverse_point(complex(x, y))
    radius = _NEIGHBORHOOD_RADIUS * abs(
        raw.transform.inverse_point(complex(x + radius, y)) - center
    )
    left, top = (max(0, int(each - radius)) for each in (center.real, center.imag))
    window = np.s_[top : int(center.imag + radius) + 1, left : int(center.real + radius) + 1]
    neighborhood = np.zeros(context.image.fov_mask[window].shape, np.uint8)
    origin = round(center.real) - left, round(center.imag) - top
    cv2.circle(neighborhood, origin, round(radius), (1,), cv2.FILLED)
    neighborhood &= context.image.fov_mask[window]
    vessel_fraction = cv2.mean(context.vessel_mask[window].view(np.uint8), neighborhood)[0]
    if vessel_fraction <= _MIN_VESSEL_FRACTION:
        return 0.0
    return float(mean_probability**2 * vessel_fraction * np.sqrt(area))
