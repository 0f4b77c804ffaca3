"""Warnings about several or oval fields of view, and text that masking would leave."""

import cv2
import numpy as np
import pytest
from fov_samples import create_screenshot, draw_text, fill_background

from vasculum.io.metadata import ImageMetadata
from vasculum.transforms.fov_checks import check_fov, estimate_axis_ratio
from vasculum.transforms.image import FundusImage, load_image

MONTAGES = {
    "side by side": lambda rgb: np.hstack([rgb, rgb[:, ::-1]]),
    "stacked": lambda rgb: np.vstack([rgb, rgb // 2]),
    "stacked and clipped": lambda rgb: np.vstack([rgb[90:-90]] * 2),
    "touching": lambda rgb: np.hstack([rgb[:, 20:-20]] * 2),
    "stereo pair": lambda rgb: np.hstack([rgb[:, 110:-110], rgb[:, 100:-120]]),
    "two by two": lambda rgb: np.tile(rgb[20:-20, 20:-20], (2, 2, 1)),
    "two ovals": lambda rgb: np.hstack([rgb[:, 20:-20:2]] * 2),
    "two crops": lambda rgb: np.hstack([rgb[150:450, 100:500]] * 2),
    "screenshot": lambda rgb: create_screenshot(np.hstack([rgb, rgb[:, ::-1]]), 235),
}


@pytest.fixture(scope="module")
def circular_image(retina):
    return fill_background(retina)


@pytest.mark.parametrize("name", MONTAGES)
def test_several_fovs_are_flagged(name, circular_image):
    (warning,) = check_fov(FundusImage(np.ascontiguousarray(MONTAGES[name](circular_image))))
    assert "several fields of view" in warning


@pytest.mark.parametrize("name", ["100_r2.jpg", "16_r1.jpg", "48_r1.jpg"])
def test_ultra_widefield_image_has_one_fov(name, data_directory):
    assert check_fov(load_image(data_directory / "unlabelled" / "ultra-widefield" / name)) == []


@pytest.mark.parametrize("rows", [np.s_[:], np.s_[90:-90]], ids=["whole", "clipped"])
@pytest.mark.parametrize("x_scale", [0.67, 0.92, 1.07, 1.33])
def test_oval_fov_is_flagged(x_scale, rows, circular_image):
    image = FundusImage(cv2.resize(circular_image[rows], None, fx=x_scale, fy=1))
    assert estimate_axis_ratio(image.fov) == pytest.approx(max(x_scale, 1 / x_scale), rel=0.01)
    (warning,) = check_fov(image)
    assert "field of view is oval" in warning


def test_nearly_circular_fov_is_not_flagged(circular_image):
    assert check_fov(FundusImage(cv2.resize(circular_image, None, fx=1.02, fy=1))) == []


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        pytest.param(lambda rgb: rgb, False, id="circle"),
        pytest.param(lambda rgb: draw_text(rgb, (2, 14), scale=0.4), False, id="text in corner"),
        pytest.param(lambda rgb: create_screenshot(rgb, 235), False, id="screenshot"),
        pytest.param(lambda rgb: draw_text(rgb, (90, 80)), True, id="text across boundary"),
        pytest.param(lambda rgb: draw_text(rgb, (200, 500), thickness=2), True, id="bold text"),
        pytest.param(lambda rgb: draw_text(rgb, (200, 500), (0, 0, 0)), True, id="black text"),
        pytest.param(
            lambda rgb: draw_text(rgb // 4, (200, 500), (0, 0, 0), thickness=2),
            True,
            id="black text on dark retina",
        ),
        pytest.param(lambda rgb: rgb[150:450, 100:500], True, id="no boundary"),
        pytest.param(
            lambda rgb: np.pad(rgb[150:450, 100:500], ((50, 50), (50, 50), (0, 0))),
            True,
            id="rectangle",
        ),
        pytest.param(
            lambda rgb: create_screenshot(cv2.resize(rgb[150:450, 150:450], (600, 600)), 40),
            True,
            id="zoomed screenshot",
        ),
    ],
)
def test_may_contain_text(transform, expected, circular_image):
    image = FundusImage(np.ascontiguousarray(transform(circular_image)))
    assert image.may_contain_text is expected


def test_header_states_burned_in_text(circular_image):
    assert FundusImage(circular_image, ImageMetadata(has_burned_in_text=True)).may_contain_text
