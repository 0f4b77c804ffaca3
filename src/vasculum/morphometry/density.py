"""Vessel density, and the box-counting dimension."""

import cv2
import numpy as np

from vasculum.morphometry.zones import Region

# The grids, as base-2 logarithms of the number of boxes along a side of the region's square.
_FOV_LEVELS, _ZONE_LEVELS = range(2, 10), range(3, 8)
FINE_LEVELS = range(5, 9)  # without the coarse grids, in which nearly every box holds a vessel
_MIN_LEVEL_COUNT = 3


def compute_density_and_dimension(
    mask: np.ndarray, region: Region, levels: range | None = None
) -> tuple[float, float]:
    """Return the fraction of `region` that the (H, W) booleans `mask` cover, and their dimension.

    Both are NaN in an empty region. The dimension is also NaN without vessels, or in a tiny region.
    `levels` replaces the default grids of the field of view or of a zone.
    """
    vessels = mask[region.window] & region.mask
    if not (pixel_count := np.count_nonzero(vessels)):
        return 0.0 if region.area else np.nan, np.nan
    levels = levels or (_FOV_LEVELS if region.annulus is None else _ZONE_LEVELS)
    return pixel_count / region.area, _compute_box_dimension(vessels, region, levels)


def _compute_box_dimension(vessels: np.ndarray, region: Region, levels: range) -> float:
    left, top, side = region.square
    levels = range(levels.start, min(levels.stop, int(np.log2(side)) + 1))  # no box under a pixel
    if len(levels) < _MIN_LEVEL_COUNT:
        return np.nan
    grid_size = 2 ** levels[-1]
    boxes: np.ndarray = vessels.view(np.uint8)
    for window, origin in zip(region.window, (top, left), strict=True):
        positions = np.arange(len(boxes)) + (window.start + 0.5 - origin)
        box_indices = (positions * (grid_size / side)).astype(int).clip(0, grid_size - 1)
        boxes = cv2.transpose(_pool_rows(boxes, box_indices, grid_size))
    box_counts = []
    for _ in levels:
        box_counts.append(np.count_nonzero(boxes))
        boxes = boxes[::2] | boxes[1::2]
        boxes = boxes[:, ::2] | boxes[:, 1::2]
    return float(np.polyfit(levels, np.log2(box_counts[::-1]), 1)[0])


def _pool_rows(pixels: np.ndarray, box_indices: np.ndarray, box_count: int) -> np.ndarray:
    """Return `box_count` rows, each the union of the rows of `pixels` with its sorted index."""
    indices, starts, counts = np.unique(box_indices, return_index=True, return_counts=True)
    # Whole rows at a time: `np.bitwise_or.reduceat` would iterate along the columns.
    unions = pixels[starts]
    for offset in range(1, counts.max()):
        unions |= pixels[starts + np.minimum(offset, counts - 1)]
    pooled = np.zeros((box_count, pixels.shape[1]), np.uint8)
    pooled[indices] = unions
    return pooled
