"""How well a mask preserves the vessel network: centerlines, thin vessels and components.

A set of points is a sorted array of flat indices into the (H, W) image.
"""

import math

import cv2
import numpy as np

from vasculum.transforms.geometry import compute_enclosing_diameter

# Both are fractions of the field of view's diameter.
THIN_VESSEL_WIDTH = 0.005  # up to 2 pixels in DRIVE, and 16 in HRF
CENTERLINE_TOLERANCE = 0.003  # 1.6 pixels in DRIVE, and 10 in HRF


def compute_fov_diameter(fov_mask: np.ndarray) -> float:
    """Return the diameter in pixels of the circle around a non-empty (H, W) boolean mask."""
    pixels = fov_mask.view(np.uint8)
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return compute_enclosing_diameter(np.concatenate(contours)[:, 0])


def extract_centerline(mask: np.ndarray) -> np.ndarray:
    """Return the points of a mask's skeleton: scikit-image's, as in the published clDice."""
    from skimage.morphology import skeletonize  # slow to import, and only scoring needs it

    # Each of its passes visits every pixel, so the empty margins are left out.
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = np.nonzero(skeletonize(mask[top : top + height, left : left + width]))
    return (rows + top) * mask.shape[1] + columns + left


def select_thin_points(centerline: np.ndarray, mask: np.ndarray, max_width_px: float) -> np.ndarray:
    """Return the points of `centerline` at which `mask` is narrower than `max_width_px`."""
    distances = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return centerline[2 * distances.reshape(-1)[centerline] - 1 < max_width_px]


def select_near_points(
    points: np.ndarray, targets: np.ndarray, image_width: int, max_distance_px: float
) -> np.ndarray:
    """Return the `points` that have one of `targets` within the Euclidean `max_distance_px`."""
    # A binary search in each row within reach is several times as fast as a distance transform.
    radius, columns = int(max_distance_px), points % image_width
    is_near = np.zeros(len(points), bool)
    targets = np.append(targets, np.iinfo(np.intp).max)
    for row_offset in range(-radius, radius + 1):
        half_width = int(math.sqrt(max_distance_px**2 - row_offset**2))
        centers = points + row_offset * image_width
        first = centers - np.minimum(columns, half_width)
        last = centers + np.minimum(image_width - 1 - columns, half_width)
        is_near |= targets[np.searchsorted(targets, first)] <= last
    return points[is_near]


def count_components(mask: np.ndarray, region: np.ndarray | None) -> int:
    """Count the 8-connected components of `mask`, within `region` if it is given."""
    inside = mask if region is None else mask & region
    return cv2.connectedComponents(inside.view(np.uint8), connectivity=8)[0] - 1


def select_region_points(points: np.ndarray, region: np.ndarray | None) -> np.ndarray:
    """Return the `points` in the (H, W) boolean `region`; all of them if it is None."""
    return points if region is None else points[region.reshape(-1)[points]]


def count_covered_points(
    points: np.ndarray, mask: np.ndarray, region: np.ndarray | None
) -> tuple[int, int]:
    """Return how many of the `points` in `region` lie in `mask`, and how many there are."""
    points = select_region_points(points, region)
    return len(select_region_points(points, mask)), len(points)


def compute_f1(
    correct: np.ndarray, predicted: np.ndarray, recalled: np.ndarray, actual: np.ndarray
) -> np.ndarray:
    """Return the harmonic mean of `correct / predicted` and `recalled / actual`.

    It is 0 if only one of `predicted` and `actual` is 0, and NaN if both are.
    """
    with np.errstate(invalid="ignore"):
        precision, recall = correct / predicted, recalled / actual
        f1 = np.nan_to_num(2 * precision * recall / (precision + recall))
    return np.where(predicted + actual > 0, f1, np.nan)
