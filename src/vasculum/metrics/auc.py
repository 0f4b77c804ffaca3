"""Areas under curves from histograms of probabilities, in place of sorting every pixel.

Bins follow the bits of a float32 outward from 0.5, so they grow finer towards 0 and 1, where a
network's probabilities concentrate. A histogram is (2, bins): negatives, then positives.
"""

import numpy as np

_DROPPED_BITS = 13  # of the mantissa's 23, which leaves 1,024 bins for each power of two
_BINS_PER_SIDE = 2**15  # on either side of 0.5; they reach down to 2 ** -33
_BIN_OFFSET = (int(np.float32(0.5).view(np.int32)) >> _DROPPED_BITS) - _BINS_PER_SIDE
BIN_COUNT = 2 * _BINS_PER_SIDE
_CHUNK_SIZE = 2**16  # pixels at a time, to stay in the CPU's cache


def quantize_probability(probability: np.ndarray) -> np.ndarray:
    """Return each probability's bin, as uint16. A higher probability never has a lower bin."""
    flat = np.ascontiguousarray(probability, np.float32).reshape(-1)
    bins = np.empty(flat.shape, np.uint16)
    for start in range(0, len(flat), _CHUNK_SIZE):
        chunk = flat[start : start + _CHUNK_SIZE]
        index = np.minimum(chunk, 1 - chunk).view(np.int32) >> _DROPPED_BITS
        index -= _BIN_OFFSET
        lower = index.clip(0, _BINS_PER_SIDE - 1, out=index).astype(np.uint16)
        # From 0.5 on the order is reversed, which flipping all 16 bits does.
        bins[start : start + _CHUNK_SIZE] = lower ^ ((chunk >= 0.5) * np.uint16(BIN_COUNT - 1))
    return bins.reshape(probability.shape)


def compute_histograms(
    bins: np.ndarray, label: np.ndarray, fov_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the histogram of `bins` by boolean `label` inside `fov_mask`, and that of all."""
    flat_bins = bins.reshape(-1)
    classes = (label.view(np.uint8) + np.uint8(2) * fov_mask.view(np.uint8)).reshape(-1)
    counts = np.zeros(4 * BIN_COUNT, np.int64)
    for start in range(0, len(classes), 16 * _CHUNK_SIZE):
        chunk = slice(start, start + 16 * _CHUNK_SIZE)
        indices = classes[chunk] * np.intp(BIN_COUNT) + flat_bins[chunk]
        counts += np.bincount(indices, minlength=4 * BIN_COUNT)
    outside, inside = counts.reshape(2, 2, BIN_COUNT)
    return inside, inside + outside


def coarsen_histogram(histogram: np.ndarray) -> np.ndarray:
    """Merge bins 32 at a time, which is small enough to keep for every image."""
    return histogram.reshape(2, -1, 32).sum(axis=2)


def accumulate_positives(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (..., bins) false and true positives as the threshold falls through the bins."""
    cumulative = np.cumsum(histogram[..., ::-1], axis=-1, dtype=np.float64)
    return cumulative[..., 0, :], cumulative[..., 1, :]


def compute_areas(histogram: np.ndarray) -> dict[str, np.ndarray]:
    """Return `auc` and `pr_auc` (average precision) of (..., 2, bins); NaN if a class is absent."""
    fp, tp = accumulate_positives(histogram)
    fp_steps, tp_steps = histogram[..., 0, ::-1], histogram[..., 1, ::-1]
    with np.errstate(invalid="ignore"):
        pair_count = tp[..., -1] * fp[..., -1]
        precision = tp / np.maximum(tp + fp, 1)
        return {
            "auc": (fp_steps * (tp - tp_steps / 2)).sum(axis=-1) / pair_count,
            "pr_auc": (tp_steps * precision).sum(axis=-1) / tp[..., -1],
        }


def compute_confusion_at(histogram: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return (N, 4) counts of TP, FP, FN and TN at N `thresholds`, each rounded to its bin."""
    fp, tp = (cumulative[::-1] for cumulative in accumulate_positives(histogram))
    index = quantize_probability(thresholds)
    return np.column_stack([tp[index], fp[index], tp[0] - tp[index], fp[0] - fp[index]])
