"""Encodes labels as training targets in a network's frame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vasculum.io.av_labels import ARTERY, UNDECIDED, VEIN, fill_from_nearest, select_vessel_class
from vasculum.io.masks import mask_to_uint8
from vasculum.transforms.preprocessing import ResizeTransform

HEATMAP_SIGMA = 0.02  # of the field of view's diameter


class Target(NamedTuple):
    """What a network should output, as uint8 in which 255 stands for 1.

    Attributes:
        values: (h, w, C) probabilities; (1, 1, C) for a scalar.
        weight: (h, w) weights of the loss; (1, 1) for a scalar.
    """

    values: np.ndarray
    weight: np.ndarray


# The last argument tells whether resampling may give fractional values.
type TargetEncoder[V] = Callable[[V, ResizeTransform, bool], Target]


def encode_mask_target(mask: np.ndarray, transform: ResizeTransform, is_soft: bool) -> Target:
    """Return one channel for an (H, W) boolean `mask`, weighted by the field of view."""
    values = transform.forward(mask_to_uint8(mask), nearest=not is_soft)
    return Target(values[..., None], 255 * transform.render_fov_mask())


def encode_av_target(labels: np.ndarray, transform: ResizeTransform, is_soft: bool) -> Target:
    """Return an artery and a vein channel, both 1 at a crossing, weighted by labelled vessels."""
    is_labelled = (labels != 0) & (labels != UNDECIDED)
    weight = transform.forward(mask_to_uint8(is_labelled)) * transform.render_fov_mask()
    is_artery, is_vein = (
        transform.forward(mask_to_uint8(select_vessel_class(labels, code))) > weight // 2
        for code in (ARTERY, VEIN)
    )
    # Classes are extended outward, so that augmentation interpolates no background into them.
    codes = fill_from_nearest((is_artery + np.uint8(2) * is_vein) * (weight > 63))[0]
    return Target(np.dstack([mask_to_uint8(codes & bit > 0) for bit in (1, 2)]), weight)


def encode_keypoint_target(
    point: complex | None, transform: ResizeTransform, is_soft: bool
) -> Target:
    """Return a Gaussian heatmap around `point`, which is x + iy; all zeros if it is None."""
    heatmap = np.zeros(transform.shape)
    if point is not None:
        center = transform.forward_point(point)
        radius = HEATMAP_SIGMA * transform.fov.diameter
        sigma = abs(transform.forward_point(point + radius) - center)
        rows, columns = np.ogrid[: transform.shape[0], : transform.shape[1]]
        heatmap = np.exp(-((columns - center.real) ** 2 + (rows - center.imag) ** 2) / sigma**2 / 2)
    values = np.rint(255 * heatmap).astype(np.uint8)
    return Target(values[..., None], 255 * transform.render_fov_mask())


def encode_scalar_target(value: float, transform: ResizeTransform, is_soft: bool) -> Target:
    """Return a single pixel for a `value` from 0 to 1."""
    return Target(np.full((1, 1, 1), round(255 * value), np.uint8), np.full((1, 1), 255, np.uint8))
