"""Locates the retina by its texture and color, among a screenshot's flat panels and text."""

import cv2
import numpy as np

from vasculum.io.masks import max_over_channels
from vasculum.transforms.geometry import Box, expand_box

_MAX_FLAT_RANGE = 1  # gray levels within 3 x 3 pixels of a thumbnail
_MIN_FLAT_FRACTION = 0.05
_MIN_RED_EXCESS = 20  # of a retina's red over its blue, in gray levels
_MIN_RADIUS = 0.05  # of the thumbnail's longer side
# Each is a disk's radius over that of the largest one inside the content. An opening with the first
# detaches text and previews; one with the second also separates two adjoining fields of view.
_OPENING_RADII = (0.5, 0.9)


def has_flat_panels(thumbnail: np.ndarray) -> bool:
    """Return whether parts of an RGB `thumbnail` are exactly uniform, which no retina is."""
    ranges = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((11, 11), np.uint8))
    return bool((max_over_channels(ranges) == 0).mean() > _MIN_FLAT_FRACTION)


def find_content(thumbnail: np.ndarray) -> np.ndarray:
    """Return uint8 that is 1 in the textured or reddish regions of an RGB `thumbnail`."""
    kernel = np.ones((3, 3), np.uint8)
    ranges = max_over_channels(cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, kernel))
    content = cv2.morphologyEx((ranges > _MAX_FLAT_RANGE).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    content = cv2.erode(content, kernel)  # the gradient extends a pixel beyond an edge
    return _fill_regions(content | _find_reddish_pixels(thumbnail))


def list_content_boxes(thumbnail: np.ndarray) -> list[Box]:
    """Return candidate boxes around the retina in an RGB `thumbnail`, the most inclusive first."""
    # A block of text may be thicker than the retina, but is not reddish.
    masks = find_content(thumbnail), _fill_regions(_find_reddish_pixels(thumbnail))
    return list(dict.fromkeys(box for mask in masks for box in _list_core_boxes(mask)))


def _find_reddish_pixels(thumbnail: np.ndarray) -> np.ndarray:
    return (cv2.subtract(thumbnail[..., 0], thumbnail[..., 2]) > _MIN_RED_EXCESS).view(np.uint8)


def _fill_regions(content: np.ndarray) -> np.ndarray:
    # Lines go before holes are filled, or a window's frame would fill the window.
    content = cv2.morphologyEx(content, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    contours, _ = cv2.findContours(content, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(content, contours, -1, (1,), cv2.FILLED)


def _list_core_boxes(content: np.ndarray) -> list[Box]:
    """Return a box for each of `_OPENING_RADII` around the thickest part of `content`."""
    padded = cv2.copyMakeBorder(content, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    distances = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    _, max_radius, _, peak = cv2.minMaxLoc(distances)
    if max_radius < _MIN_RADIUS * max(content.shape):
        return []
    boxes = []
    for radius in (round(fraction * max_radius) for fraction in _OPENING_RADII):
        *_, (left, top, width, height) = cv2.floodFill(
            (distances > radius).view("u1"), None, peak, (2,)
        )
        core = left, top, left + width, top + height
        boxes.append(expand_box(core, radius, (0, 0, content.shape[1], content.shape[0])))
    return boxes
