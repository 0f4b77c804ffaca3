"""Metrics of a confusion matrix. The foreground is the positive class; 0 / 0 is NaN."""

import numpy as np


def compute_confusion(
    mask: np.ndarray, label: np.ndarray, region: np.ndarray | None = None
) -> np.ndarray:
    """Return TP, FP, FN and TN of boolean arrays of one shape, within `region` if it is given."""
    total = label.size if region is None else np.count_nonzero(region)
    if region is not None:
        mask, label = mask & region, label & region
    predicted, actual, tp = (np.count_nonzero(pixels) for pixels in (mask, label, mask & label))
    return np.array([tp, predicted - tp, actual - tp, total - predicted - actual + tp])


def compute_overlap_metrics(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the (...) metrics of (..., 4) `counts` of TP, FP, FN and TN, by name."""
    tp, fp, fn, tn = np.moveaxis(counts.astype(np.float64), -1, 0)
    with np.errstate(invalid="ignore"):
        return {
            "dice": 2 * tp / (2 * tp + fp + fn),
            "jaccard": tp / (tp + fp + fn),
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "precision": tp / (tp + fp),
            "accuracy": (tp + tn) / (tp + fp + fn + tn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }
