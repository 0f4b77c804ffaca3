"""Locates a mask's two edges along the normals of a line, with subpixel precision."""

import cv2
import numpy as np

_PROFILE_OFFSETS = np.linspace(-1, 1, 49, dtype=np.float32)  # in units of the search radius
# The samples at which the vessel is sought: the central half, nearest to the center first.
_SEED_ORDER = np.abs(_PROFILE_OFFSETS).argsort(kind="stable")[
    : np.count_nonzero(np.abs(_PROFILE_OFFSETS) < 0.5)
]
_CHUNK_SIZE = 2048  # profiles; this fits the CPU's cache, and OpenCV's limit is 32,767


def measure_mask_chords(
    mask: np.ndarray, points: np.ndarray, tangents: np.ndarray, search_radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Measure the chord of `mask` along the normal at each point.

    Args:
        mask: (H, W) uint8 of 0 and 255.
        points: (N,) complex.
        tangents: (N,) complex unit vectors. The normal is `1j * tangent`.
        search_radii: (N,) distances in pixels within which both edges must lie.

    Returns:
        (N,) chord lengths, and (N,) offsets of the chords' midpoints along the normals, in pixels.
        Both are NaN where an edge was not found.
    """
    centers, radii = points.astype(np.complex64), (1j * tangents * search_radii).astype("c8")
    edges = np.empty((2, len(points)))
    for start in range(0, len(points), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        x = centers.real[chunk] + radii.real[chunk] * _PROFILE_OFFSETS[:, None]
        y = centers.imag[chunk] + radii.imag[chunk] * _PROFILE_OFFSETS[:, None]
        edges[:, chunk] = _find_edges(cv2.remap(mask, x, y, cv2.INTER_LINEAR))
    left, right = (2 * edges / (len(_PROFILE_OFFSETS) - 1) - 1) * search_radii
    return right - left, (right + left) / 2


def _find_edges(profiles: np.ndarray) -> np.ndarray:
    """Return the (2, N) fractional indices of the edges around the center of (49, N) `profiles`."""
    is_outside, columns = profiles <= 127, np.arange(profiles.shape[1])
    seeds = _SEED_ORDER[is_outside[_SEED_ORDER].argmin(axis=0)].astype(np.int8)
    indices, last = np.arange(len(profiles), dtype=np.int8)[:, None], len(profiles) - 1
    # The nearest outside sample on each side of the seed; out of range if there is none.
    before = ((is_outside & (indices < seeds)) * (indices + 1)).max(axis=0) - 1
    after = last + 1 - ((is_outside & (indices > seeds)) * (last + 1 - indices)).max(axis=0)
    is_found = ~is_outside[seeds, columns] & (before >= 0) & (after <= last)
    outer = np.array([before, after], int).clip(0, last)
    inward = np.array([[1], [-1]])
    low = profiles[outer, columns].astype(np.float32)
    high = profiles[(outer + inward).clip(0, last), columns]
    fractions = (127.5 - low) / np.maximum(high - low, 1)
    return np.where(is_found, outer + inward * fractions, np.nan)
