"""Fields of view that are much narrower or wider than those that the model was trained on."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import compute_dice

import vasculum
from vasculum.inference.model import Model
from vasculum.transforms.scale_estimation import estimate_zoom, measure_widest_vessels

DISC_CROP, CENTER_CROP = np.s_[180:370, 30:220], np.s_[100:500, 100:500]


def draw_stripes(*widths):
    rows = np.concatenate([np.abs(np.arange(60) - 30) < width / 2 for width in widths])
    return np.repeat(rows[:, None], 200, axis=1)


def mirror_outward(rgb):
    return np.pad(rgb, ((400, 400), (400, 400), (0, 0)), "reflect")


@pytest.fixture(scope="module")
def adaptive_model():
    return vasculum.load_model()


@pytest.fixture(scope="module")
def fixed_model(adaptive_model):
    card = adaptive_model.card.model_copy(update={"vessel_widths": []})
    return Model(replace(adaptive_model.bundle, card=card))


@pytest.fixture(scope="module")
def reference(retina):
    return vasculum.measure(retina)


def test_widest_vessels_determine_zoom():
    mask = draw_stripes(3, 3, 3, 19)
    assert measure_widest_vessels(mask) == pytest.approx(19, abs=0.5)
    assert estimate_zoom(mask, [5, 20]) == estimate_zoom(mask, []) == 1
    assert estimate_zoom(mask, [4, 9]) == pytest.approx(6 / 19, rel=0.03)
    assert estimate_zoom(mask, [25, 36], zoom=0.5) == pytest.approx(0.5 * 30 / 19, rel=0.03)
    assert estimate_zoom(draw_stripes(1), [25, 36]) == 2.5
    assert estimate_zoom(draw_stripes(0), [5, 20]) == 1


def test_disc_crop_gives_vessels_of_whole_image(adaptive_model, fixed_model, reference, retina):
    adapted, fixed = (
        compute_dice(model.segment(retina[DISC_CROP]).mask, reference.mask[DISC_CROP])
        for model in (adaptive_model, fixed_model)
    )
    assert adapted > 0.94
    assert 1 - adapted < 0.7 * (1 - fixed)


def test_wide_field_gives_vessels_of_usual_field(adaptive_model, fixed_model, reference, retina):
    wide = mirror_outward(retina[CENTER_CROP])
    adapted, fixed = (
        compute_dice(model.segment(wide).mask[400:800, 400:800], reference.mask[CENTER_CROP])
        for model in (adaptive_model, fixed_model)
    )
    assert adapted > 0.85
    assert adapted > fixed + 0.05


def test_usual_field_is_not_zoomed(adaptive_model, fixed_model, retina):
    adapted, fixed = (model.segment(retina).probability for model in (adaptive_model, fixed_model))
    assert np.array_equal(adapted, fixed)


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda rgb: rgb[135:415, 15:295], id="disc crop"),
        pytest.param(lambda rgb: rgb[..., 1], id="red-free"),
        pytest.param(lambda rgb: mirror_outward(rgb[170:430, 35:560]), id="wide field"),
    ],
)
def test_disc_diameter_is_within_3_percent_of_whole_image(transform, reference, retina):
    result = vasculum.measure(transform(retina))
    assert result["disc_diameter_px"] == pytest.approx(reference["disc_diameter_px"], rel=0.03)
