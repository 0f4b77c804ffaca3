"""Compositions of a 600 x 600 fundus image: backgrounds, screenshots and local normalization."""

import cv2
import numpy as np

CIRCLE = np.hypot(*(np.indices((600, 600)) - 299.5)) < 280


def fill_background(rgb, color=0, mask=CIRCLE):
    return np.where(mask[..., None], rgb, color).astype(np.uint8)


def compress_jpeg(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels)[1], cv2.IMREAD_COLOR)


def draw_text(rgb, origin, color=(255, 255, 255), scale=0.6, thickness=1):
    text = "Doe, Jane 1950-01-01"
    return cv2.putText(np.array(rgb), text, origin, 0, scale, color, thickness, cv2.LINE_AA)


def normalize_locally(rgb):
    return cv2.addWeighted(rgb, 4, cv2.GaussianBlur(rgb, (0, 0), 10), -4, 128)


def create_screenshot(rgb, level):
    """Return a viewer's window, with panels of the gray `level`, and `rgb` at (200, 70)."""
    window = np.full((720, rgb.shape[1] + 480, 3), level, np.uint8)
    window[:40], window[40:, -260:] = (30, 80, 150), level + 15
    cv2.rectangle(window, (180, 55), (rgb.shape[1] + 212, 690), (128, 128, 128), 2)
    window[70:670, 200:-280] = rgb
    window = draw_text(window, (10, 28))
    for top in range(60, 600, 160):
        window[top : top + 130, 20:150] = cv2.resize(rgb, (130, 130), interpolation=cv2.INTER_AREA)
        window = draw_text(window, (window.shape[1] - 250, top + 20), (255 - level,) * 3)
    return compress_jpeg(window)
