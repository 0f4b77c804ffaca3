"""Detection of the field of view."""

import cv2
import numpy as np
import pytest
from fov_samples import (
    CIRCLE,
    compress_jpeg,
    create_screenshot,
    draw_text,
    fill_background,
    normalize_locally,
)
from helpers import compute_dice
from hypothesis import given
from hypothesis import strategies as st

from vasculum.datasets.loading import load_datasets
from vasculum.io.masks import read_mask
from vasculum.transforms.fov import detect_fov
from vasculum.transforms.fov_checks import check_fov
from vasculum.transforms.image import FundusImage, load_image

NOISE = np.random.default_rng(0).integers(0, 70, (600, 600, 3))
BANDED_CIRCLE = CIRCLE & (np.abs(np.arange(600) - 300) < 220)[:, None]
SCREENSHOT_CIRCLE = np.pad(CIRCLE, ((70, 50), (200, 280)))
CROP, FULL_CROP = np.s_[150:450, 40:500], np.ones((300, 460), bool)
FADE = np.linspace(0, 1.3, 600).clip(0, 1)[None, :, None] ** 3


def pad_image(values, fill=0, padding=((60, 150), (210, 40))):
    return np.pad(values, padding + ((0, 0),) * (values.ndim - 2), constant_values=fill)


def squeeze_image(values):
    return cv2.resize(values.astype(np.uint8), (450, 600), interpolation=cv2.INTER_NEAREST)


def place_in_lens_barrel(rgb):
    room = np.linspace((120, 90, 80), (160, 120, 100), 810)[:, None].repeat(850, axis=1)
    room = cv2.circle(room.astype(np.uint8), (510, 360), 325, (28, 28, 30), -1)
    return fill_background(pad_image(rgb), room, pad_image(CIRCLE))


def remove_color(rgb):
    return rgb[..., [1, 1, 1]]


# Each has a function of the image, and the expected mask.
CASES = {
    "black": (fill_background, CIRCLE),
    "white": (lambda rgb: fill_background(rgb, 255), CIRCLE),
    "gray": (lambda rgb: fill_background(rgb, 128), CIRCLE),
    "noisy": (lambda rgb: fill_background(rgb, NOISE), CIRCLE),
    "text across boundary": (
        lambda rgb: draw_text(fill_background(rgb), (5, 50), scale=1.2, thickness=3),
        CIRCLE,
    ),
    "dark": (lambda rgb: fill_background(rgb // 10), CIRCLE),
    "one side black": (
        lambda rgb: fill_background(rgb * FADE) + (NOISE // 24).astype(np.uint8),
        CIRCLE,
    ),
    "red-free": (lambda rgb: fill_background(remove_color(rgb)), CIRCLE),
    "clipped by image": (lambda rgb: fill_background(rgb)[90:-90], CIRCLE[90:-90]),
    "clipped within image": (lambda rgb: fill_background(rgb, 20, BANDED_CIRCLE), BANDED_CIRCLE),
    "only corners": (lambda rgb: fill_background(rgb)[70:-70, 70:-70], CIRCLE[70:-70, 70:-70]),
    "half": (lambda rgb: fill_background(rgb)[:, :350], CIRCLE[:, :350]),
    "oval": (lambda rgb: squeeze_image(fill_background(rgb)), squeeze_image(CIRCLE) > 0),
    "white page": (
        lambda rgb: compress_jpeg(pad_image(fill_background(rgb), 255)),
        pad_image(CIRCLE),
    ),
    "small": (
        lambda rgb: pad_image(fill_background(rgb), padding=((900, 1500),) * 2),
        np.pad(CIRCLE, (900, 1500)),
    ),
    "lens barrel": (place_in_lens_barrel, pad_image(CIRCLE)),
    "no boundary": (lambda rgb: rgb[CROP], FULL_CROP),
    "no boundary, red-free": (lambda rgb: remove_color(rgb[CROP]), FULL_CROP),
    "no boundary, padded": (lambda rgb: pad_image(rgb[CROP]), pad_image(FULL_CROP)),
    "normalized": (lambda rgb: compress_jpeg(fill_background(normalize_locally(rgb), 128)), CIRCLE),
    "normalized with halo": (lambda rgb: normalize_locally(fill_background(rgb)), CIRCLE),
    "light screenshot": (
        lambda rgb: create_screenshot(fill_background(rgb), 235),
        SCREENSHOT_CIRCLE,
    ),
    "dark screenshot": (lambda rgb: create_screenshot(fill_background(rgb), 40), SCREENSHOT_CIRCLE),
    "red-free screenshot": (
        lambda rgb: create_screenshot(fill_background(remove_color(rgb)), 200),
        SCREENSHOT_CIRCLE,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fov_matches_expected_mask(case, retina):
    transform, expected = CASES[case]
    image = FundusImage(np.ascontiguousarray(transform(retina)))
    assert compute_dice(image.fov_mask, expected) > 0.99
    assert len(check_fov(image)) == (1 if case == "oval" else 0)


@pytest.mark.parametrize(
    "case", ["black", "clipped by image", "half", "small", "normalized", "light screenshot"]
)
def test_diameter_is_that_of_unclipped_circle(case, retina):
    fov = detect_fov(np.ascontiguousarray(CASES[case][0](retina)))
    assert fov.is_circular
    assert fov.diameter == pytest.approx(560, rel=0.01)


@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 12), st.integers(0, 99))
def test_any_image_has_fov_within_bounds(height, width, block_count, seed):
    levels = np.array([0, 128 if seed % 2 else 255], np.uint8)
    blocks = np.random.default_rng(seed).choice(levels, (block_count, block_count, 3))
    image = FundusImage(cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST))
    left, top, right, bottom = image.fov.box
    assert 0 <= left < right <= width
    assert 0 <= top < bottom <= height
    assert image.fov_mask.shape == (height, width)
    assert len(check_fov(image)) <= 1


@pytest.mark.parametrize(
    "name", ["DRIVE", "STARE", "CHASE_DB1", pytest.param("HRF", marks=pytest.mark.full)]
)
def test_fov_matches_public_masks_without_warnings(name, data_directory):
    (dataset,) = load_datasets([data_directory / name], ("train", "test"))
    for example in dataset.examples:
        image = example.load_image()
        assert compute_dice(image.fov_mask, read_mask(example.fov_path)) > 0.99
        assert check_fov(image) == []
        assert not image.may_contain_text


def test_phone_image_gives_lens_and_crop_gives_whole_image(data_directory):
    directory = data_directory / "unlabelled" / "odd"
    phone_image = load_image(directory / "synthetic_phone_frame.jpg")
    assert phone_image.fov.diameter == pytest.approx(505, abs=6)
    assert load_image(directory / "synthetic_no_border.jpg").fov_mask.all()


@pytest.mark.parametrize("quarter_turns", range(4))
def test_thin_margin_at_image_edge_is_excluded(quarter_turns, retina):
    rgb = fill_background(retina, NOISE // 8)[90:-90]
    rgb[:3] = NOISE[:3] // 3
    image = FundusImage(np.ascontiguousarray(np.rot90(rgb, quarter_turns)))
    mask = np.rot90(image.fov_mask, -quarter_turns)
    assert not mask[:3].any()
    assert mask[6, 200:400].all()
    assert mask[-1, 200:400].all()
