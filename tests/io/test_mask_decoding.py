"""Masks and artery/vein labels in the encodings that annotation tools write."""

import cv2
import numpy as np
import pytest
from helpers import save_image
from PIL import Image

from vasculum import ImageError
from vasculum.io.av_labels import ARTERY, CROSSING, UNDECIDED, VEIN, decode_av_colors
from vasculum.io.masks import (
    binarize_mask,
    decode_cup_mask,
    decode_disc_mask,
    is_binary_mask,
    read_array,
    read_mask,
)

ROWS, COLUMNS = np.ogrid[:160, :200]
DISC, CUP = np.hypot(ROWS - 80, COLUMNS - 90) < 58, np.hypot(ROWS - 75, COLUMNS - 100) < 26


def draw_disc_and_cup(background, rim, cup, dtype=np.uint8):
    return np.array([background, rim, cup], dtype)[DISC.astype(int) + CUP]


def save_with_palette(path, mask):
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette([3, 3, 3, 253, 253, 253])
    image.save(path)


MASK_WRITERS = {
    "255.png": save_image,
    "01.png": lambda path, m: save_image(path, m.astype(np.uint8)),
    "01-16.tif": lambda path, m: save_image(path, m.astype(np.uint16)),
    "classes.png": lambda path, m: save_image(path, (m * (1 + np.arange(60) % 2)).astype(np.uint8)),
    "bit.png": lambda path, m: Image.fromarray(m).save(path),
    "bit.tif": lambda path, m: Image.fromarray(m).save(path, compression="group4"),
    "bit.pbm": lambda path, m: Image.fromarray(m).save(path),
    "palette.gif": save_with_palette,
    "palette.png": save_with_palette,
    "palette.tif": save_with_palette,
    "rgb.png": lambda path, m: save_image(path, m[..., None] * np.uint8([255, 255, 255])),
    "red.png": lambda path, m: save_image(path, m[..., None] * np.uint8([128, 0, 0])),
    "soft.png": lambda path, m: save_image(path, cv2.GaussianBlur(m * np.uint8(255), (3, 3), 0.5)),
    "lossy.jpg": lambda path, m: save_image(path, m, quality=90),
    "float.npy": lambda path, m: np.save(path, m.astype(float)),
    "bool.npy": np.save,
}


@pytest.mark.parametrize("name", MASK_WRITERS)
@pytest.mark.parametrize("is_empty", [False, True])
def test_encodings_give_same_mask(name, is_empty, tmp_path):
    mask = np.zeros((40, 60), bool)
    mask[5:30, 10:14] = mask[20:23, 10:50] = not is_empty
    MASK_WRITERS[name](tmp_path / name, mask)
    assert np.array_equal(read_mask(tmp_path / name), mask)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (np.uint8([[0, 1, 1, 255]]), "0, 1 and 255"),
        (draw_disc_and_cup(0, 127, 255), "0, 127 and 255"),
        (draw_disc_and_cup(0, 0.5, 1, float), "0, 0.5 and 1"),
    ],
)
def test_level_below_threshold_is_refused(values, levels):
    with pytest.raises(ImageError, match=f"has the levels {levels};"):
        binarize_mask(values)


def test_smooth_probability_map_is_thresholded():
    values = cv2.GaussianBlur(DISC * np.uint8(255), (0, 0), 8)
    assert np.array_equal(binarize_mask(values), values > 127)
    assert np.array_equal(decode_disc_mask(values), values > 127)


@pytest.mark.parametrize(
    "levels",
    [
        (0, 127, 255),
        (0, 128, 255),
        (0, 255, 128),
        (255, 128, 0),
        (0, 1, 2),
        (0, 2, 1),
        ((0, 0, 0), (255, 0, 0), (0, 255, 0)),
    ],
)
def test_disc_and_cup_are_split_by_nesting(levels):
    pixels = draw_disc_and_cup(*levels)
    assert np.array_equal(decode_disc_mask(pixels), DISC)
    assert np.count_nonzero(decode_cup_mask(pixels) != CUP) < 0.005 * CUP.sum()


@pytest.mark.parametrize("levels", [(0, 127, 255), (0, 255, 127), (255, 128, 0)])
def test_disc_and_cup_survive_jpeg(levels, tmp_path):
    pixels = read_array(save_image(tmp_path / "a.jpg", draw_disc_and_cup(*levels), quality=85))
    assert np.count_nonzero(decode_disc_mask(pixels) != DISC) < 0.01 * DISC.sum()
    assert np.count_nonzero(decode_cup_mask(pixels) != CUP) < 0.01 * CUP.sum()


def test_single_level_is_disc_or_cup():
    assert np.array_equal(decode_disc_mask(DISC * np.uint8(255)), DISC)
    assert np.array_equal(decode_cup_mask(CUP.astype(np.uint8)), CUP)
    assert not decode_cup_mask(np.zeros((9, 9, 3), np.uint8)).any()


def test_levels_that_are_not_nested_are_refused():
    pixels = DISC * np.uint8(255)
    pixels[10:30, 170:190] = 128
    with pytest.raises(ImageError, match="levels 0, 128 and 255"):
        decode_disc_mask(pixels)


def test_binary_mask_differs_from_probabilities(tmp_path):
    lossy = read_array(save_image(tmp_path / "a.jpg", DISC, quality=75))
    assert is_binary_mask(lossy, is_lossy=True)
    assert is_binary_mask(DISC.astype(np.float32), is_lossy=False)
    assert is_binary_mask(draw_disc_and_cup(0, 1, 2), is_lossy=False)
    assert not is_binary_mask(cv2.GaussianBlur(lossy, (0, 0), 3), is_lossy=True)


def test_av_colors_are_decoded():
    pixels = np.zeros((3, 5, 3), np.uint8)
    pixels[0] = [(255, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 255), (255, 255, 255)]
    assert decode_av_colors(pixels)[0].tolist() == [ARTERY, VEIN, CROSSING, CROSSING, UNDECIDED]


@pytest.mark.parametrize(
    ("colors", "expected"),
    [
        (((0, 0, 0), (255, 0, 0), (255, 255, 0)), r"contains RGB \(255, 255, 0\)"),
        (((255, 255, 255), (255, 0, 0), (0, 0, 255)), "only 0% of it is black"),
        (((0, 0, 0), (100, 0, 0), (0, 0, 100)), "brightest value is 100"),
        (((0, 0, 0), (0, 255, 0), (255, 0, 0)), "appear to be green"),
        ((0, 128, 255), "gray image"),
    ],
)
def test_other_av_color_codes_are_refused(colors, expected):
    with pytest.raises(ImageError, match=expected):
        decode_av_colors(draw_disc_and_cup(*colors))
