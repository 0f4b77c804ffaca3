"""Metrics over a set of images, with 95% bootstrap intervals over people."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vasculum.metrics import auc
from vasculum.metrics.accumulators import MetricCounts
from vasculum.metrics.scorings import MetricFunction

RESAMPLE_COUNT = 1000
AVERAGES = {"pooled": "pooled pixels", "per_image_mean": "mean over images"}

# By average and then by metric: the value itself, followed by that of each resample.
type Estimates = dict[str, dict[str, np.ndarray]]


def sample_bootstrap_weights(groups: Sequence[str]) -> np.ndarray:
    """Return how often each image is drawn in each resample of its `groups`, such as people.

    The seed is fixed, so every model is scored on the same resamples and differences are paired.

    Returns:
        (1 + `RESAMPLE_COUNT`, images), whose first row is all ones. For one group, that row alone.
    """
    unique_groups, group_indices = np.unique(groups, return_inverse=True)
    count = len(unique_groups)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT)
    return np.vstack([np.ones(count), *([draws] if count > 1 else [])])[:, group_indices]


@dataclass
class MetricAccumulator:
    """Collects the counts of one prediction source in one region, image by image."""

    compute_metrics: MetricFunction
    counts: list[np.ndarray] = field(default_factory=list)
    per_image: list[dict[str, np.ndarray]] = field(default_factory=list)
    _coarse_histograms: list[np.ndarray] = field(default_factory=list)
    _histogram: np.ndarray = field(default_factory=lambda: np.zeros((2, auc.BIN_COUNT), np.int64))

    def add_image(self, image_counts: MetricCounts) -> None:
        """Append one image."""
        self.counts.append(image_counts.counts)
        self.per_image.append(self.compute_metrics(image_counts.counts, image_counts.histogram))
        if image_counts.histogram is not None:
            self._histogram += image_counts.histogram
            self._coarse_histograms.append(auc.coarsen_histogram(image_counts.histogram))

    @property
    def histogram(self) -> np.ndarray | None:
        """The pooled histogram; None if any image came without probabilities."""
        return self._histogram if len(self._coarse_histograms) == len(self.counts) else None

    def compute_estimates(self, weights: np.ndarray) -> Estimates:
        """Return the metrics under each row of `weights`, from `sample_bootstrap_weights`."""
        histograms = None
        if self.histogram is not None:
            histograms = np.tensordot(weights, np.array(self._coarse_histograms, float), 1)
        pooled, means = self.compute_metrics(weights @ np.array(self.counts), histograms), {}
        for name in pooled:
            values = np.array([metrics[name] for metrics in self.per_image])
            with np.errstate(invalid="ignore"):
                means[name] = weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values))
        # The coarse histograms give an area's spread, and the fine one its value.
        for name, area in auc.compute_areas(self._histogram).items():
            if name in pooled:
                pooled[name] = (pooled[name] + (area - pooled[name][0])).clip(0, 1)
                means[name] = pooled[name] if histograms is None else means[name]
        return {"pooled": pooled, "per_image_mean": means}


def subtract_estimates(first: Estimates, second: Estimates) -> Estimates:
    """Return the metrics of `first` minus those of `second`, resample by resample."""
    return {
        average: {name: values - second[average][name] for name, values in metrics.items()}
        for average, metrics in first.items()
    }


def summarize_estimates(estimates: Estimates) -> dict[str, Any]:
    """Return the values by average, and their `intervals`, as `scores.json` holds them."""
    summary: dict[str, Any] = {
        average: {name: convert_to_json(values[0]) for name, values in metrics.items()}
        for average, metrics in estimates.items()
    }
    summary["intervals"] = {
        average: {name: compute_interval(values) for name, values in metrics.items()}
        for average, metrics in estimates.items()
    }
    return summary


def convert_to_json(value: float | np.ndarray) -> float | None:
    """Return `value` as a float, or None if it is NaN."""
    return None if np.isnan(value) else float(value)


def compute_interval(estimate: np.ndarray) -> list[float] | None:
    """Return the 95% interval of a value that is followed by its resamples, if any is defined."""
    resampled = estimate[1:]
    defined = resampled[~np.isnan(resampled)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else None
