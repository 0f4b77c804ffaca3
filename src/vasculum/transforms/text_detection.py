"""Detects lines of burned-in text on the retina, where masking the background leaves them."""

import cv2
import numpy as np

from vasculum.transforms.fov import FieldOfView
from vasculum.transforms.geometry import fill_contour, get_box_size, get_box_slices

_WORKING_SIZE = 768  # lengths below are in pixels at this size
_STROKE_KERNEL = np.ones((7, 7), np.uint8)  # wider than a stroke
_MIN_STROKE_CONTRAST = 70  # gray levels
_SPACE_KERNEL = np.ones((1, 15), np.uint8)  # wider than the space between two letters
_MIN_LINE_HEIGHT, _MIN_LINE_ASPECT_RATIO, _MIN_STROKE_COUNT = 4, 2.5, 5


def detect_text(rgb: np.ndarray, fov: FieldOfView) -> bool:
    """Return whether `fov` contains a horizontal line of thin strokes with a high contrast."""
    scale = min(1, _WORKING_SIZE / max(get_box_size(fov.box)))
    size = [max(1, round(scale * side)) for side in get_box_size(fov.box)]
    red, green, _ = cv2.split(cv2.resize(rgb[get_box_slices(fov.box)], size))
    fov_mask = fill_contour((fov.contour - fov.box[:2]) * scale, red.shape)
    # Light text stands out most in green, and dark text in red, where vessels are faint.
    is_light = cv2.morphologyEx(green, cv2.MORPH_TOPHAT, _STROKE_KERNEL) > _MIN_STROKE_CONTRAST
    # On a dark retina, black text has less contrast, but more than any vessel in proportion.
    min_contrasts = cv2.add(red, red).clip(_MIN_STROKE_CONTRAST // 2, _MIN_STROKE_CONTRAST)
    is_dark = cv2.morphologyEx(red, cv2.MORPH_BLACKHAT, _STROKE_KERNEL) > min_contrasts
    return _has_text_line(fov_mask & is_light) or _has_text_line(fov_mask & is_dark)


def _has_text_line(strokes: np.ndarray) -> bool:
    lines = cv2.morphologyEx(strokes, cv2.MORPH_CLOSE, _SPACE_KERNEL)
    for contour in cv2.findContours(lines, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        is_line = height >= _MIN_LINE_HEIGHT and width >= _MIN_LINE_ASPECT_RATIO * height
        # Unlike a line of text, an oblique vessel fills little of its bounding box.
        if is_line and lines[top : top + height, left : left + width].mean() > 0.5:
            row = strokes[top + height // 2, left : left + width]
            if np.count_nonzero(row[1:] > row[:-1]) >= _MIN_STROKE_COUNT:
                return True
    return False
