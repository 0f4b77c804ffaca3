"""Metrics against known values and scikit-learn, and their bootstrap intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from scipy.special import expit
from skimage.morphology import skeletonize
from sklearn import metrics

from vasculum.metrics import auc, bootstrap
from vasculum.metrics.accumulators import (
    STORED_COUNT_LENGTH,
    MetricCounts,
    ScoredPrediction,
    VesselGroundTruth,
    compute_vessel_metrics,
)
from vasculum.metrics.topology import extract_centerline, select_near_points


def score_mask(mask, label, fov_mask=None, probability=None, region="fov"):
    truth = VesselGroundTruth(label, np.ones_like(label) if fov_mask is None else fov_mask)
    bins = None if probability is None else auc.quantize_probability(probability)
    counted = truth.count_prediction(ScoredPrediction(mask, bins))[region]
    values = compute_vessel_metrics(counted.counts, counted.histogram)
    return {name: float(value) for name, value in values.items()}


def estimate_sensitivity(sensitivities, pixel_counts, groups):
    accumulator = bootstrap.MetricAccumulator(compute_vessel_metrics)
    for fraction, count in zip(sensitivities, pixel_counts, strict=True):
        counts = [fraction * count, 0, (1 - fraction) * count, 9, *[1] * 10]
        accumulator.add_image(MetricCounts(np.array(counts)))
    return accumulator.compute_estimates(bootstrap.sample_bootstrap_weights(groups))


def test_metrics_of_known_confusion():
    label, mask, fov_mask = np.zeros((3, 4, 6), bool)
    label[0, :5] = mask[0, :3] = mask[2, 0] = mask[3, 5] = fov_mask[:, :5] = True
    # Inside the field: TP 3, FN 2, FP 1, TN 14. Outside it: FP 1, TN 3.
    expected = {
        "dice": 6 / 9,
        "jaccard": 3 / 6,
        "sensitivity": 3 / 5,
        "specificity": 14 / 15,
        "precision": 3 / 4,
        "accuracy": 17 / 20,
        "mcc": 40 / np.sqrt(4 * 5 * 15 * 16),
        "cldice": 2 * (3 / 4) * (3 / 5) / (3 / 4 + 3 / 5),
        "component_error": 1,
    }
    inside, whole = (score_mask(mask, label, fov_mask, region=r) for r in ("fov", "whole_image"))
    assert {name: inside[name] for name in expected} == pytest.approx(expected)
    assert (whole["dice"], whole["accuracy"], whole["component_error"]) == (6 / 10, 20 / 24, 2)
    assert (inside["centerline_f1"], whole["centerline_f1"]) == pytest.approx((6 / 9, 6 / 10))
    assert np.isnan(inside["auc"])


@pytest.mark.parametrize("sharpness", [0.05, 1, 8])
@pytest.mark.parametrize("levels", [None, 255, 65535])
def test_metrics_match_scikit_learn(sharpness, levels):
    rng = np.random.default_rng(0)
    label, fov_mask = rng.random((300, 300)) < 0.1, rng.random((300, 300)) < 0.7
    probability = expit(sharpness * rng.normal(2.0 * label - 1.5, 1)).astype(np.float32)
    if levels:
        probability = np.rint(probability * levels) / levels
    mask = probability >= 0.5
    y_true, y_score, y_pred = label[fov_mask], probability[fov_mask], mask[fov_mask]
    expected = {
        "dice": metrics.f1_score(y_true, y_pred),
        "jaccard": metrics.jaccard_score(y_true, y_pred),
        "sensitivity": metrics.recall_score(y_true, y_pred),
        "specificity": metrics.recall_score(~y_true, ~y_pred),
        "accuracy": metrics.accuracy_score(y_true, y_pred),
        "mcc": metrics.matthews_corrcoef(y_true, y_pred),
        "auc": metrics.roc_auc_score(y_true, y_score),
    }
    actual = score_mask(mask, label, fov_mask, probability)
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    # Bins are coarsest near 0.5, which is where an underconfident model's precision changes most.
    tolerance = 3e-3 if sharpness < 1 else 2e-4
    average_precision = metrics.average_precision_score(y_true, y_score)
    assert actual["pr_auc"] == pytest.approx(average_precision, abs=tolerance)


@given(arrays(np.float32, 50, elements=st.floats(0, 1, width=32)))
def test_quantization_preserves_order(probability):
    assert (np.diff(auc.quantize_probability(np.sort(probability)).astype(int)) >= 0).all()


@given(arrays(bool, (9, 12)), st.integers(0, 5), st.integers(0, 5))
def test_centerline_is_skeleton_of_whole_mask(mask, before, after):
    mask = np.pad(mask, ((before, after), (after, before)))
    np.testing.assert_array_equal(extract_centerline(mask), np.flatnonzero(skeletonize(mask)))


def test_topology_metrics_detect_break_that_dice_misses():
    label = np.zeros((600, 600), bool)
    label[100:121, 50:550] = label[300, 50:550] = label[400:402, 50:550] = True
    mask = label.copy()
    mask[300, 100:350] = False
    actual = score_mask(mask, label)
    assert actual["dice"] > 0.98
    assert actual["thin_sensitivity"] == pytest.approx(0.75, abs=0.01)
    assert actual["cldice"] == pytest.approx(2 * (5 / 6) / (1 + 5 / 6), abs=0.01)
    assert actual["centerline_f1"] == pytest.approx(2 * (5 / 6) / (1 + 5 / 6), abs=0.01)
    assert actual["component_error"] == 1


@pytest.mark.parametrize(
    ("size", "offset", "half_width", "expected"),
    [(400, 1, 0, 1), (400, 2, 0, 0), (800, 2, 0, 1), (800, 3, 0, 0), (800, 0, 2, 1)],
)
def test_centerline_f1_tolerance_follows_field_diameter(size, offset, half_width, expected):
    label, mask = np.zeros((2, size, size), bool)
    fov_mask = np.hypot(*np.ogrid[-size // 2 : size // 2, -size // 2 : size // 2]) < size / 2
    row = size // 2
    label[row, 50:-50] = True
    mask[row + offset - half_width : row + offset + half_width + 1, 50:-50] = True
    actual = score_mask(mask, label, fov_mask)  # the tolerance is 1.2 or 2.4 pixels
    assert actual["centerline_f1"] == pytest.approx(expected, abs=0.005)
    assert actual["dice"] < 0.34


@given(st.sets(st.integers(0, 107)), st.sets(st.integers(0, 107)), st.integers(0, 30))
def test_near_points_match_pairwise_distances(first, second, squared_radius):
    points, targets = (np.array(sorted(each), np.intp) for each in (first, second))
    radius = np.sqrt(squared_radius + 0.5)
    distances = cdist(*(np.column_stack(np.divmod(each, 12)) for each in (points, targets)))
    expected = points[(distances <= radius).any(axis=1)]
    assert np.array_equal(select_near_points(points, targets, 12, radius), expected)


def test_stored_counts_give_every_metric_but_centerline_f1():
    counts = np.arange(20.0, 34)
    full, stored = (compute_vessel_metrics(c, None) for c in (counts, counts[:STORED_COUNT_LENGTH]))
    np.testing.assert_equal(stored, full | {"centerline_f1": np.nan})


def test_empty_prediction_scores_zero_and_empty_image_is_undefined():
    label, empty = np.eye(9, dtype=bool), np.zeros((9, 9), bool)
    missed, undefined = score_mask(empty, label), score_mask(empty, empty)
    names = ("dice", "cldice", "centerline_f1")
    assert [missed[name] for name in names] == [0, 0, 0]
    assert np.isnan([undefined[name] for name in names]).all()
    assert undefined["accuracy"] == 1


def test_pooling_weights_pixels_and_mean_weights_images():
    summary = bootstrap.summarize_estimates(estimate_sensitivity([1, 0], [30, 10], ["a", "b"]))
    assert summary["pooled"]["sensitivity"] == 0.75
    assert summary["per_image_mean"]["sensitivity"] == 0.5


def test_interval_has_normal_width_and_resamples_people():
    def compute_width(values, groups):
        estimates = estimate_sensitivity(values, np.ones(len(values)), groups)
        return np.ptp(bootstrap.compute_interval(estimates["pooled"]["sensitivity"]))

    values = np.random.default_rng(0).normal(0.7, 0.05, 100)
    people = [f"{number:03}" for number in range(100)]
    width = compute_width(values, people)
    assert width == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert compute_width(np.tile(values, 4), people * 4) == pytest.approx(width)


def test_paired_interval_detects_constant_gain():
    values = np.linspace(0.5, 0.9, 10)
    better, worse = (
        estimate_sensitivity(each, np.ones(10), list("abcdefghij"))
        for each in (values + 0.01, values)
    )
    summary = bootstrap.summarize_estimates(bootstrap.subtract_estimates(better, worse))
    assert summary["intervals"]["pooled"]["sensitivity"] == pytest.approx([0.01, 0.01])
