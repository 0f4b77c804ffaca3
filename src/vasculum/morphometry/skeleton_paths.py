"""Traces a mask's skeleton as ordered paths between junctions and end points."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import cv2
import numpy as np

from vasculum.io.masks import mask_to_uint8
from vasculum.morphometry.polylines import compute_length
from vasculum.morphometry.skeletonization import skeletonize_mask

_WORKING_DIAMETER = 1400  # pixels; a larger field of view is thinned at this size
_MIN_BRANCH_LENGTH = 0.01  # beyond the edge of the parent vessel
_MAX_HOLE_PERIMETER = 0.02  # the central light reflex leaves such holes in a vessel


@dataclass(frozen=True, eq=False)
class SkeletonPath:
    """Skeleton pixels from the node `start` to the node `end`.

    Attributes:
        points: (N,) complex, in the image's pixels.
        radii: (N,) approximate distances to the mask's edge, in pixels.
    """

    start: int
    end: int
    points: np.ndarray
    radii: np.ndarray

    @cached_property
    def length(self) -> float:
        return compute_length(self.points)

    def reverse_direction(self) -> SkeletonPath:
        """Return the same path from `end` to `start`."""
        return SkeletonPath(self.end, self.start, self.points[::-1], self.radii[::-1])


def trace_paths(mask: np.ndarray, fov_diameter: float) -> list[SkeletonPath]:
    """Return the pruned paths of an (H, W) uint8 mask of 0 and 255.

    No node has degree 2, except the single node of a closed loop.
    """
    small, pixel_size = _downscale_mask(mask, fov_diameter)
    small = cv2.copyMakeBorder(small, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    _fill_holes(small, _MAX_HOLE_PERIMETER * fov_diameter / pixel_size.real)
    chains = _trace_pixel_chains(skeletonize_mask(small))
    indices = np.fromiter(chain.from_iterable(pixels for *_, pixels in chains), int)
    y, x = np.divmod(indices, small.shape[1])
    points = (x - 0.5) * pixel_size.real - 0.5 + 1j * ((y - 0.5) * pixel_size.imag - 0.5)
    distances = cv2.distanceTransform(small, cv2.DIST_L2, cv2.DIST_MASK_5)
    radii = (distances.take(indices) - 0.5) * pixel_size.real
    bounds = pairwise(np.cumsum([0, *(len(pixels) for *_, pixels in chains)]).tolist())
    paths = _merge_series(
        [
            SkeletonPath(start, end, points[first:stop], radii[first:stop])
            for (start, end, _), (first, stop) in zip(chains, bounds, strict=True)
        ]
    )
    for _ in range(2):  # pruning the tips of a forked spur leaves its stem
        paths = _merge_series(_prune_spurs(paths, _MIN_BRANCH_LENGTH * fov_diameter))
    return _merge_series(_merge_overlapping_junctions(paths))


def count_degrees(paths: list[SkeletonPath]) -> Counter[int]:
    """Return the number of path ends at each node."""
    return Counter([node for path in paths for node in (path.start, path.end)])


def _downscale_mask(mask: np.ndarray, fov_diameter: float) -> tuple[np.ndarray, complex]:
    """Return `mask` at the working size, and the size of one of its pixels as x + iy."""
    height, width = mask.shape
    if (factor := _WORKING_DIAMETER / fov_diameter) >= 1:
        return mask, 1 + 1j
    size = max(1, round(width * factor)), max(1, round(height * factor))
    while mask.shape[1] > 3 * size[0]:
        mask = cv2.pyrDown(mask)
    # Blurring before, and a low threshold after, keep a line of one pixel connected.
    small = cv2.resize(cv2.blur(mask, (3, 3)) if factor < 0.7 else mask, size)
    return mask_to_uint8(small > 25), complex(width / size[0], height / size[1])


def _fill_holes(mask: np.ndarray, max_perimeter: float) -> None:
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, contour in enumerate(contours):
        if hierarchy[0, index, 3] >= 0 and cv2.arcLength(contour, closed=True) < max_perimeter:
            cv2.drawContours(mask, [contour], 0, (255,), cv2.FILLED)


def _trace_pixel_chains(skeleton: np.ndarray) -> list[tuple[int, int, list[int]]]:
    """Return the two nodes and the flat pixel indices of each chain between junction clusters."""
    width = skeleton.shape[1]
    window = (np.arange(-1, 2)[:, None] * width + np.arange(-1, 2)).ravel()
    pixels = np.flatnonzero(skeleton.view(bool))
    junction_pixels = pixels[skeleton.take(pixels + window[:, None]).sum(axis=0) > 3]
    junctions = np.zeros_like(skeleton)
    junctions.put(junction_pixels, 1)
    node_count, nodes = cv2.connectedComponents(junctions)
    node_pixels = dict(
        zip(nodes.take(junction_pixels).tolist(), junction_pixels.tolist(), strict=True)
    )
    lines = skeleton - junctions
    contours, hierarchy = cv2.findContours(lines, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return []

    pixels = np.concatenate(contours)[:, 0] @ (1, width)
    bounds = np.cumsum([0, *map(len, contours)])
    tips = np.flatnonzero(lines.take(pixels + window[:, None]).sum(axis=0) < 3)
    adjacent_nodes = [
        [node for node in row if node] for row in nodes.take(pixels[tips, None] + window).tolist()
    ]
    pixel_list, tip_bounds, chains = pixels.tolist(), tips.searchsorted(bounds).tolist(), []
    for index in np.flatnonzero(hierarchy[0, :, 3] < 0).tolist():  # not the inner side of a loop
        free_node, first, last = (
            node_count + 2 * index,
            tip_bounds[index],
            tip_bounds[index + 1] - 1,
        )
        if last < first:
            loop = pixel_list[bounds[index] : bounds[index + 1]]
            chains.append((free_node, free_node, [*loop, loop[0]]))
            continue
        # The contour of a line runs from one tip to the other, and back.
        line = pixel_list[tips[first] : tips[last] + 1]
        start_nodes = adjacent_nodes[first][:1]
        end_nodes = adjacent_nodes[last][1:2] if first == last else adjacent_nodes[last][:1]
        line[:0] = [node_pixels[node] for node in start_nodes]
        line += [node_pixels[node] for node in end_nodes]
        start, end = next(iter(start_nodes), free_node), next(iter(end_nodes), free_node + 1)
        chains.append((start, end, line))
    return chains


def _merge_series(paths: list[SkeletonPath]) -> list[SkeletonPath]:
    """Concatenate the two paths at each node of degree 2."""
    remaining = dict(enumerate(paths))
    incident: dict[int, list[int]] = defaultdict(list)
    for index, path in remaining.items():
        incident[path.start].append(index)
        incident[path.end].append(index)
    for node, indices in incident.items():
        if len(indices) == 2 and indices[0] != indices[1]:
            kept, dropped = indices
            head, tail = remaining[kept], remaining.pop(dropped)
            head = head if head.end == node else head.reverse_direction()
            tail = tail if tail.start == node else tail.reverse_direction()
            points = np.concatenate([head.points, tail.points[1:]])
            radii = np.concatenate([head.radii, tail.radii[1:]])
            remaining[kept] = SkeletonPath(head.start, tail.end, points, radii)
            incident[tail.end][incident[tail.end].index(dropped)] = kept
    return list(remaining.values())


def _prune_spurs(paths: list[SkeletonPath], min_length: float) -> list[SkeletonPath]:
    degrees = count_degrees(paths)

    def is_spur(path: SkeletonPath) -> bool:
        is_leaf = min(degrees[path.start], degrees[path.end]) == 1 or path.start == path.end
        return is_leaf and path.length < min_length + max(path.radii[0], path.radii[-1])

    return [path for path in paths if not is_spur(path)]


def _merge_overlapping_junctions(paths: list[SkeletonPath]) -> list[SkeletonPath]:
    """Contract the paths between overlapping junctions: thinning splits a crossing into two."""
    degrees, kept = count_degrees(paths), []
    parents: dict[int, int] = {}

    def find_root(node: int) -> int:
        while node in parents:
            node = parents[node]
        return node

    for path in paths:
        joins_junctions = min(degrees[path.start], degrees[path.end]) > 2
        if not joins_junctions or path.length > path.radii[0] + path.radii[-1] + 2:
            kept.append(path)
        elif find_root(path.start) != find_root(path.end):
            parents[find_root(path.start)] = find_root(path.end)
    return [
        SkeletonPath(find_root(path.start), find_root(path.end), path.points, path.radii)
        for path in kept
    ]
