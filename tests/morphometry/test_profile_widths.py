"""Widths from the photograph, on rendered vessels of known width."""

import cv2
import numpy as np
import pytest

from vasculum.morphometry.profile_widths import fit_profile_widths
from vasculum.morphometry.segments import compute_median_width, extract_segments

SIZE, FOV_DIAMETER = 256, 1000
ROWS, COLUMNS = np.indices((SIZE, SIZE))
DISTANCES = ((COLUMNS - SIZE / 2 + 1j * (ROWS - SIZE / 2)) * np.exp(-0.4j)).imag


def render_vessel(width, blur, has_neighbor=False):
    """Return a noisy JPEG of a vessel with a central reflex, on a sloping background."""
    absorbance = 0.35 * (width / 2 + 0.5 - abs(DISTANCES)).clip(0, 1)
    absorbance *= 1 - 0.15 * np.exp(-((8 * DISTANCES / width) ** 2))
    if has_neighbor:
        absorbance += 0.35 * (4.5 - abs(DISTANCES - width / 2 - 8)).clip(0, 1)
    green = cv2.GaussianBlur((100 + ROWS / 5) * np.exp(-absorbance), (0, 0), blur)
    green += np.random.default_rng(0).normal(0, 2, green.shape)
    rgb = (green[..., None] * (1.5, 1, 0.5)).round().astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], 1)


def fit_width(rgb, mask_width):
    segments = extract_segments(abs(DISTANCES) < mask_width / 2, FOV_DIAMETER)
    (segment,) = fit_profile_widths(segments, rgb, FOV_DIAMETER)
    return compute_median_width(segment.widths)


@pytest.mark.parametrize("mask_factor", [0.8, 1, 1.3])
@pytest.mark.parametrize("blur", [0.5, 2])
@pytest.mark.parametrize("width", [6, 10, 20])
def test_rendered_width_is_independent_of_mask(width, blur, mask_factor):
    actual = fit_width(render_vessel(width, blur), mask_factor * width)
    assert actual == pytest.approx(width, rel=0.05)


@pytest.mark.parametrize("blur", [0.5, 1.5])
@pytest.mark.parametrize("width", [8, 14])
def test_narrowing_under_unchanged_mask(width, blur):
    before, after = (fit_width(render_vessel(each, blur), width) for each in (width, 0.9 * width))
    assert 1 - after / before == pytest.approx(0.1, abs=0.01)


def test_neighboring_vessel_is_excluded():
    assert fit_width(render_vessel(10, 1, has_neighbor=True), 13) == pytest.approx(10, rel=0.05)


def test_invisible_vessel_has_no_width():
    assert np.isnan(fit_width(np.full((SIZE, SIZE, 3), 100, np.uint8), 10))
