"""The optic nerve head: the disc's shape and orientation, the cup, and the rim between them."""

import cv2
import numpy as np

from vasculum.morphometry.disc_geometry import keep_largest_component
from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.schema import QUADRANTS
from vasculum.reasons import Reason

_RAY_COUNT = 180
_RAY_STEP = 0.5  # pixels


def add_disc_shape(features: ImageFeatures, disc_mask: np.ndarray, cup_mask: np.ndarray) -> None:
    """Add `DISC_SHAPE_QUANTITIES` to `features`, which holds the landmarks.

    Args:
        features: Nothing is added without a disc, and no shape if the field's edge cuts it.
        disc_mask: (H, W) booleans; the largest component counts.
        cup_mask: (H, W) booleans; the largest component inside the disc counts.
    """
    center, fovea = features.get_point("disc"), features.get_point("fovea")
    if center is None:
        return
    if fovea is not None:
        offset = fovea - center
        features.add_values(disc_fovea_angle=np.degrees(np.arctan2(offset.imag, abs(offset.real))))
    if "disc_height" not in features.values:
        return

    left, top, width, height = cv2.boundingRect(disc_mask.view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    disc = keep_largest_component(np.ascontiguousarray(disc_mask[window]))
    cup = keep_largest_component(cup_mask[window] & disc)
    # Without a fovea, the horizontal stands in for the disc-fovea axis.
    eye = features.values.get("eye")
    temporal_direction = fovea - center if fovea is not None else -1 if eye == "right" else 1
    ovality, long_axis = fit_ellipse(disc)
    features.add_values(disc_ovality=ovality)
    if fovea is not None:
        axis = align_with_eye(np.array(long_axis), temporal_direction)
        features.add_values(
            disc_torsion=np.degrees(np.arctan2(axis.real * np.sign(axis.imag), abs(axis.imag)))
        )
    if not cup.any():
        features.notes.append(Reason("no_cup", "no optic cup was found"))
        return

    _add_cup(features, disc, cup)
    rim_widths = _measure_rim_widths(disc & ~cup, center - complex(left, top), temporal_direction)
    if fovea is None and not eye:
        del rim_widths["temporal"], rim_widths["nasal"]
    features.add_values(
        **{f"rim_width_{quadrant}": value for quadrant, value in rim_widths.items()}
    )


def fit_ellipse(mask: np.ndarray) -> tuple[float, complex]:
    """Return the short over the long axis, and the long axis's direction, from second moments."""
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    # A pixel is a unit square, whose own second moment is 1/12.
    total = moments["mu20"] + moments["mu02"] + moments["m00"] / 6
    anisotropy = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
    ratio = np.sqrt((total - abs(anisotropy)) / (total + abs(anisotropy)))
    return float(ratio), complex(np.exp(0.5j * np.angle(anisotropy)))


def align_with_eye(offsets: np.ndarray, temporal_direction: complex) -> np.ndarray:
    """Return complex image `offsets` as temporal + i * superior, in either eye."""
    rotated: np.ndarray = offsets * (abs(temporal_direction) / temporal_direction)
    return rotated.conjugate() if temporal_direction.real > 0 else rotated


def classify_quadrants(offsets: np.ndarray, temporal_direction: complex) -> np.ndarray:
    """Return the index in `QUADRANTS` of each of the complex image `offsets` from a center."""
    aligned = align_with_eye(offsets, temporal_direction)
    is_vertical = np.abs(aligned.imag) > np.abs(aligned.real)
    is_negative = np.where(is_vertical, aligned.imag, aligned.real) < 0
    indices: np.ndarray = 2 * is_negative.view(np.uint8) + is_vertical
    return indices


def _add_cup(features: ImageFeatures, disc: np.ndarray, cup: np.ndarray) -> None:
    disc_width, disc_height = cv2.boundingRect(disc.view(np.uint8))[2:]
    cup_width, cup_height = cv2.boundingRect(cup.view(np.uint8))[2:]
    features.add_values(
        cup_width=cup_width,
        cup_height=cup_height,
        cup_disc_ratio_vertical=cup_height / disc_height,
        cup_disc_ratio_horizontal=cup_width / disc_width,
        cup_disc_ratio_area=cup.sum() / disc.sum(),
    )


def _measure_rim_widths(
    rim: np.ndarray, center: complex, temporal_direction: complex
) -> dict[str, float]:
    """Return each quadrant's mean length within `rim` of the rays from `center`."""
    directions = np.exp(2j * np.pi * np.arange(_RAY_COUNT) / _RAY_COUNT) * temporal_direction
    directions /= abs(temporal_direction)
    distances = np.arange(_RAY_STEP / 2, np.hypot(*rim.shape), _RAY_STEP)
    points = (center + directions[:, None] * distances).astype(np.complex64)
    samples = cv2.remap(rim.astype("f4"), points.real.copy(), points.imag.copy(), cv2.INTER_LINEAR)
    lengths = samples.sum(axis=1) * _RAY_STEP
    indices = classify_quadrants(directions, temporal_direction)
    return {name: float(lengths[indices == index].mean()) for index, name in enumerate(QUADRANTS)}
