"""Classifies vessels as arteries or veins, from a network's logits and the vessel graph."""

from itertools import combinations

import cv2
import numpy as np

from vasculum.io.av_labels import ARTERY, CROSSING, UNDECIDED, VEIN, fill_from_nearest
from vasculum.morphometry.segments import (
    BranchesByNode,
    Segment,
    compute_median_width,
    group_branches_by_node,
)
from vasculum.postprocessing.base import OutputPrediction, PredictionContext, RawOutput

# Lengths, as fractions of the field of view's diameter.
_DIRECTION_LENGTH = 0.015  # over which a branch's direction is fitted
_UNIT_LENGTH = 0.02  # a segment's evidence grows with the square root of its length in these units
_MAX_LABEL_DISTANCE = 0.006  # between a user's labels and the vessels
_MAX_CROSSING_LENGTH = 0.04

_WORKING_DIAMETER = 1024  # pixels; a larger field of view is classified at this size
_MIN_COLLINEARITY = 0.7  # the cosine between each of two branches and the line that joins them
_VEIN_FRACTION_RANGE, _MIN_SEGMENTS_FOR_BIAS = (0.44, 0.58), 30
_ITERATION_COUNT = 10
_BIFURCATION_COUPLING, _COLLINEAR_COUPLING = 0.4, 1.2  # logits
# The most that a segment's belief adds to a pixel's logit. A network with a logit for each class
# separates an artery and a vein that share one segment, and a large shift would merge them again.
_MAX_SHIFT_ONE_LOGIT, _MAX_SHIFT_TWO_LOGITS = 1.5, 0.75
_MIN_DECIDED_LOGIT = 0.03
_MIN_CROSSING_LOGIT = 0.5  # of both classes


def classify_vessels(raw: RawOutput, context: PredictionContext) -> OutputPrediction[np.ndarray]:
    """Return (H, W) uint8 class codes for the pixels of the vessel mask."""
    diameter = context.image.fov.diameter
    transform = raw.transform.resize_source(min(1, _WORKING_DIAMETER / diameter))
    crossings = None
    if len(raw.logits) == 1:  # artery against vein
        logits = raw.logits[0]
    else:  # artery and vein, both of which are high at a crossing
        logits = (raw.logits[0] - raw.logits[1]) / 2
        crossings = (
            transform.inverse_transform(raw.upsample(raw.logits.min(axis=0))) > _MIN_CROSSING_LOGIT
        )
    logits = transform.inverse_transform(raw.upsample(logits))
    labels = label_vessels(context.vessel_mask, context.segments, logits, diameter, crossings)
    return OutputPrediction(labels)


def label_vessels(
    vessels: np.ndarray,
    segments: list[Segment],
    logits: np.ndarray,
    fov_diameter: float,
    crossings: np.ndarray | None = None,
) -> np.ndarray:
    """Return (H, W) uint8 class codes, smoothed along the vessel graph.

    Args:
        vessels: (H, W) booleans.
        segments: The segments of `vessels`.
        logits: Artery against vein, covering the whole image at any resolution.
        fov_diameter: In pixels.
        crossings: Booleans of the shape of `logits`, where the network finds both classes; None
            for a network with one logit, whose bias is then corrected. The graph adds the
            crossings that join two branches of one class.
    """
    scale = complex(logits.shape[1] / vessels.shape[1], logits.shape[0] / vessels.shape[0])
    if segments:
        indices = [_to_indices(segment.points, scale, logits.shape) for segment in segments]
        lengths = np.array([segment.length for segment in segments]) / (_UNIT_LENGTH * fov_diameter)
        segment_logits = np.array([logits[each].clip(-4, 4).mean() for each in indices])
        bias = _estimate_bias(segment_logits, lengths) if crossings is None else 0
        max_shift = _MAX_SHIFT_ONE_LOGIT if crossings is None else _MAX_SHIFT_TWO_LOGITS
        evidence, logits = (segment_logits - bias) * np.sqrt(lengths), logits - np.float32(bias)
        branches = group_branches_by_node(segments)
        beliefs = _propagate_av_logits(evidence, branches, _DIRECTION_LENGTH * fov_diameter)
        centerline_beliefs = np.zeros(logits.shape, np.float32)
        for each, belief in zip(indices, beliefs.clip(-max_shift, max_shift), strict=True):
            centerline_beliefs[each] = belief or 1e-9
        logits = logits + fill_from_nearest(centerline_beliefs)[0]
    codes = np.where(logits > 0, np.uint8(ARTERY), np.uint8(VEIN))
    codes[np.abs(logits) < _MIN_DECIDED_LOGIT] = UNDECIDED
    if crossings is not None:
        codes[crossings] = CROSSING
    labels = cv2.resize(codes, vessels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for vessel_class, sign in [(ARTERY, 1), (VEIN, -1)] if segments else ():
        at_mixed_nodes = [
            branch
            for incident in branches.values()
            if any(sign * beliefs[index] < 0 for index, _ in incident)
            for index, branch in incident
            if sign * beliefs[index] > 0
        ]
        _label_crossings(labels, vessel_class, at_mixed_nodes, fov_diameter)
    labels *= vessels
    return labels


def transfer_av_labels(
    user_labels: np.ndarray, vessels: np.ndarray, fov_diameter: float
) -> np.ndarray:
    """Return class codes for the mask `vessels` from a map whose own may be slightly offset."""
    labels = user_labels * vessels
    if (unlabelled := vessels & (user_labels == 0)).any():
        nearest, distances = fill_from_nearest(user_labels)
        max_distance = max(1.5, _MAX_LABEL_DISTANCE * fov_diameter)
        is_near = distances[unlabelled] <= max_distance
        labels[unlabelled] = np.where(is_near, nearest[unlabelled], UNDECIDED)
    return labels


def _estimate_bias(logits: np.ndarray, lengths: np.ndarray) -> float:
    """Return the smallest offset of `logits` that gives veins a plausible share of `lengths`.

    On a camera with unfamiliar colors, a network is biased towards one class throughout.
    """
    if len(logits) < _MIN_SEGMENTS_FOR_BIAS:
        return 0.0
    order = logits.argsort()
    fractions = (lengths[order].cumsum() - lengths[order] / 2) / lengths.sum()
    return float(np.clip(0, *np.interp(_VEIN_FRACTION_RANGE, fractions, logits[order])))


def _propagate_av_logits(
    logits: np.ndarray, branches: BranchesByNode, direction_length: float
) -> np.ndarray:
    """Smooth per-segment `logits` by loopy belief propagation on the vessel graph.

    A bifurcation couples all of its branches; a crossing couples only the collinear ones.
    """
    edges = []
    for incident in (incident for incident in branches.values() if len(incident) > 2):
        directions = [(index, branch.fit_direction(direction_length)) for index, branch in incident]
        base_coupling = _BIFURCATION_COUPLING if len(incident) == 3 else 0
        for (a, direction_a), (b, direction_b) in combinations(directions, 2):
            collinearity = max(0, -(direction_a / direction_b).real) ** 4
            edges.append((a, b, _COLLINEAR_COUPLING * collinearity + base_coupling))
    if not edges:
        return logits
    first, second, strength = (np.array(column) for column in zip(*edges, strict=True))
    source, target = np.append(first, second), np.append(second, first)
    coupling, messages = np.tanh(np.tile(strength, 2)), np.zeros(len(source))
    for _ in range(_ITERATION_COUNT):
        beliefs = logits + np.bincount(target, messages, len(logits))
        outgoing = beliefs[source] - np.roll(messages, len(first))
        messages = (messages + 2 * np.arctanh(coupling * np.tanh(outgoing / 2))) / 2
    return logits + np.bincount(target, messages, len(logits))


def _label_crossings(
    labels: np.ndarray, vessel_class: int, branches: list[Segment], fov_diameter: float
) -> None:
    """Connect collinear `branches` of `vessel_class`; set overlaps in `labels` to `CROSSING`."""
    if not branches:
        return
    starts = np.array([branch.points[branch.outside_junction.argmax()] for branch in branches])
    directions = np.array([b.fit_direction(_DIRECTION_LENGTH * fov_diameter) for b in branches])
    gaps = starts[:, None] - starts
    collinearity = np.cos(np.angle(gaps * directions[:, None].conj()))
    collinearity = np.minimum(collinearity, collinearity.T)
    collinearity[(gaps == 0) | (np.abs(gaps) >= _MAX_CROSSING_LENGTH * fov_diameter)] = 0
    for a, b in enumerate(collinearity.argmax(axis=1)):
        width = np.fmin.reduce([compute_median_width(branches[i].widths) for i in (a, b)])
        if a < b and collinearity[a, b] > _MIN_COLLINEARITY and width > 0:
            ends = np.array([(starts[index].real, starts[index].imag) for index in (a, b)])
            left, top = (ends.min(axis=0) - width).clip(0).astype(int)
            right, bottom = (ends.max(axis=0) + width + 2).astype(int)
            window, length = labels[top:bottom, left:right], abs(gaps[b, a])
            rows, columns = np.indices(window.shape)
            # The real part runs along the connecting line, and the imaginary part across it.
            offsets = (columns + left + 1j * (rows + top) - starts[a]) / gaps[b, a] * length
            on_line = (np.abs(offsets.imag) <= max(width / 2, 0.75)) & (offsets.real >= 0)
            window[on_line & (offsets.real <= length) & (window != vessel_class)] = CROSSING


def _to_indices(
    points: np.ndarray, scale: complex, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (points.imag + 0.5) * scale.imag, (points.real + 0.5) * scale.real
    return rows.astype(int).clip(0, shape[0] - 1), columns.astype(int).clip(0, shape[1] - 1)
