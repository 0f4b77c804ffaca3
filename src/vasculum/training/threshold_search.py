"""Counts one prediction against its label at many thresholds, and chooses the best of them.

Counts are (..., 4) true positives, false positives, false negatives and true negatives.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vasculum.datasets.records import Example
from vasculum.evaluation.scoring_fov import load_scoring_fov
from vasculum.inference.predictor import Prediction
from vasculum.io.av_labels import ARTERY, VEIN
from vasculum.metrics import auc
from vasculum.metrics.overlap import compute_confusion, compute_overlap_metrics
from vasculum.outputs.registry import get_output
from vasculum.transforms.targets import HEATMAP_SIGMA

FINE_THRESHOLDS = np.arange(5, 96) / 100  # for a probability map, where one histogram gives all
_COARSE_THRESHOLDS = np.arange(1, 10) / 10  # where each needs its own post-processing
_MAX_KEYPOINT_ERROR = 3 * HEATMAP_SIGMA  # of the field of view's diameter: about a disc's radius


def list_candidate_thresholds(initial: float) -> np.ndarray:
    """Return the thresholds that `count_at_thresholds` tries."""
    return np.union1d(_COARSE_THRESHOLDS, [initial])


def count_probabilities(prediction: Prediction, example: Example, name: str) -> np.ndarray:
    """Return the counts of the mask output `name`'s probability map, at `FINE_THRESHOLDS`."""
    return _count_map(prediction.get_probability(name), *_read_label(prediction, example, name))


def count_at_thresholds(prediction: Prediction, example: Example, name: str) -> np.ndarray:
    """Return the counts of the post-processed output `name`, at `list_candidate_thresholds`."""
    raw, (label, region) = prediction.get_raw(name), _read_label(prediction, example, name)
    counts = []
    for threshold in list_candidate_thresholds(raw.config.threshold).tolist():
        config = raw.config.model_copy(update={"threshold": threshold})
        value = get_output(name).postprocess(replace(raw, config=config), prediction).value
        counts.append(_count_value(name, value, threshold, label, region))
    return np.array(counts)


def count_prediction(prediction: Prediction, example: Example, name: str) -> np.ndarray:
    """Return the counts of the output `name` as a user gets it."""
    threshold = prediction.get_raw(name).config.threshold
    return _count_value(name, prediction[name], threshold, *_read_label(prediction, example, name))


def count_gray_agreement(color: Prediction, gray: Prediction, name: str) -> np.ndarray:
    """Return the Dice between the mask of `color` and that of `gray` at `FINE_THRESHOLDS`."""
    mask = color.get_probability(name) >= color.get_raw(name).config.threshold
    return compute_score(name, _count_map(gray.get_probability(name), mask, color.image.fov_mask))


def compute_score(name: str, counts: np.ndarray) -> np.ndarray:
    """Return the F1 of `counts`; for a scalar, balanced accuracy, which is NaN for one class."""
    metrics = compute_overlap_metrics(counts)
    if get_output(name).kind == "scalar":
        return (metrics["sensitivity"] + metrics["specificity"]) / 2
    return np.nan_to_num(metrics["dice"])


def choose_threshold(
    name: str, candidates: np.ndarray, counts: Sequence[np.ndarray], initial: float
) -> float:
    """Return the candidate with the best mean score; among equals, the nearest to `initial`.

    Args:
        name: The output.
        candidates: (T,) thresholds.
        counts: (T, 4) for each data set.
        initial: The threshold so far.
    """
    scores = np.nan_to_num(compute_score(name, np.array(counts))).mean(axis=0)
    best = candidates[scores == scores.max()]
    return float(best[np.abs(best - initial).argmin()])


def _read_label(prediction: Prediction, example: Example, name: str) -> tuple[Any, np.ndarray]:
    """Return the label and the region to score. Vessel classes become arteries against veins."""
    shape = prediction.image.rgb.shape[:2]
    label = example.read_label(name, shape)
    region = load_scoring_fov(example, shape, prediction.image)
    if isinstance(label, np.ndarray) and label.dtype != bool:
        return label == ARTERY, region & ((label == ARTERY) | (label == VEIN))
    return label, region


def _count_value(
    name: str, value: Any, threshold: float, label: Any, region: np.ndarray
) -> np.ndarray:
    kind = get_output(name).kind
    if kind == "scalar":
        return compute_confusion(np.array([value >= threshold]), np.array([label >= 0.5]))
    if kind == "keypoint":  # a point in the wrong place is both a false positive and a miss
        max_error = _MAX_KEYPOINT_ERROR * 2 * np.sqrt(np.count_nonzero(region) / np.pi)
        is_found, is_visible = value is not None, label is not None
        is_hit = is_found and is_visible and abs(value - label) <= max_error
        return np.array([is_hit, is_found and not is_hit, is_visible and not is_hit, 0], int)
    if value.dtype != bool:
        value, region = value == ARTERY, region & ((value == ARTERY) | (value == VEIN))
    return compute_confusion(value, label, region)


def _count_map(probability: np.ndarray, label: np.ndarray, region: np.ndarray) -> np.ndarray:
    histogram, _ = auc.compute_histograms(auc.quantize_probability(probability), label, region)
    return auc.compute_confusion_at(histogram, FINE_THRESHOLDS)
