"""The regions that are measured: the field of view, and annuli around the optic disc."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from vasculum.morphometry.polylines import Polylines

ZONES = {"b": (2, 3), "c": (2, 5)}  # inner and outer radius, in disc radii


class Annulus(NamedTuple):
    """A ring, in pixels."""

    center: complex
    inner_radius: float
    outer_radius: float


@dataclass(frozen=True, eq=False)
class Region:
    """The field of view, or the part of an annulus inside it.

    Attributes:
        window: The image's rows and columns that contain it.
        mask: Its pixels within `window`, as booleans.
        square: The left, top and side of the square that box counting subdivides.
        annulus: None for the field of view.
        visible_fraction: The fraction of the annulus that lies in the field of view.
    """

    window: tuple[slice, slice]
    mask: np.ndarray
    square: tuple[float, float, float]
    annulus: Annulus | None = None
    visible_fraction: float = 1.0

    @cached_property
    def area(self) -> int:
        """The number of its pixels."""
        return int(np.count_nonzero(self.mask))

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return which of the complex `points`, all in the field of view, lie in the region."""
        if self.annulus is None:
            return np.ones(points.shape, bool)
        distances = np.abs(points - self.annulus.center)
        return (distances >= self.annulus.inner_radius) & (distances <= self.annulus.outer_radius)


def create_fov_region(fov_mask: np.ndarray) -> Region:
    """Return the region of the (H, W) booleans `fov_mask`."""
    left, top, width, height = cv2.boundingRect(fov_mask.view(np.uint8))
    window, side = np.s_[top : top + height, left : left + width], max(width, height)
    square = left + (width - side) / 2, top + (height - side) / 2, side
    return Region(window, fov_mask[window], square)


def create_zone_region(fov_mask: np.ndarray, annulus: Annulus) -> Region:
    """Return the part of `annulus` that lies in the (H, W) booleans `fov_mask`."""
    center, inner, outer = annulus
    center_yx = np.array([center.imag, center.real])
    start = np.ceil(center_yx - outer).astype(int).clip(0, fov_mask.shape)
    stop = np.ceil(center_yx + outer).astype(int).clip(0, fov_mask.shape)
    window = slice(start[0], stop[0]), slice(start[1], stop[1])
    dy, dx = (
        (np.arange(start[axis], stop[axis]) - center_yx[axis]).astype("f4") for axis in (0, 1)
    )
    squared_distances = dy[:, None] ** 2 + dx**2
    mask = squared_distances >= np.float32(inner**2)
    mask &= squared_distances <= np.float32(outer**2)
    is_within_image = (stop - start).min() >= 2 * outer - 1
    full_area = np.count_nonzero(mask) if is_within_image else np.pi * (outer**2 - inner**2)
    mask &= fov_mask[window]
    square = center.real + 0.5 - outer, center.imag + 0.5 - outer, 2 * outer
    visible_fraction = min(1.0, np.count_nonzero(mask) / max(full_area, 1))
    return Region(window, mask, square, annulus, visible_fraction)


def compute_circle_visibility(fov_mask: np.ndarray, center: complex, radius: float) -> float:
    """Return the fraction of a circle that lies in the (H, W) booleans `fov_mask`."""
    points = center + radius * np.exp(1j * np.radians(np.arange(360)))
    return float(sample_mask(fov_mask, points).mean())


def sample_mask(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (H, W) booleans `mask` at (N,) complex `points`; false outside the image."""
    x, y = points.real[None].astype(np.float32), points.imag[None].astype(np.float32)
    return cv2.remap(mask.view(np.uint8), x, y, cv2.INTER_NEAREST)[0] > 0


def clip_curves(curves: Sequence[np.ndarray], region: Region) -> list[tuple[int, slice]]:
    """Return a curve's index and a span of its points for each part of `curves` in `region`."""
    lines = Polylines.from_lines(curves)
    # A false entry before each line keeps its runs apart from those of the previous line.
    is_inside = np.insert(region.contains_points(lines.points), lines.first_indices, False)
    offsets = lines.first_indices + np.arange(len(curves))
    runs = np.flatnonzero(np.diff(is_inside, append=False)).reshape(-1, 2)
    indices = offsets.searchsorted(runs[:, 0], side="right") - 1
    spans = runs - offsets[indices, None]
    return [
        (index, slice(*span)) for index, span in zip(indices.tolist(), spans.tolist(), strict=True)
    ]
