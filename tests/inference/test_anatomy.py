"""The default model's arteries and veins, disc, cup, fovea, laterality and quality."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from helpers import requires_cuda

import vasculum
from vasculum.inference.predictor import Predictor
from vasculum.io.readers import read_rgb
from vasculum.models.repository import open_bundle
from vasculum.morphometry.disc_geometry import measure_disc
from vasculum.transforms.image import FundusImage

SIZE_COLUMNS = ("vessel_density", "width_px", "artery_width_px", "disc_diameter_px")
DEGRADATIONS = {
    "blur": lambda rgb, level: cv2.GaussianBlur(rgb, (0, 0), 0.1 + 2 * level),
    "darkness": lambda rgb, level: rgb * 0.25**level,
    "glare": lambda rgb, level: rgb + 60 * level * (rgb.max(axis=2, keepdims=True) > 20),
}


@pytest.fixture(scope="module")
def measurement(retina):
    return vasculum.measure(retina)


def predict_outputs(rgb):
    return Predictor.from_bundle(open_bundle("fast")).predict(FundusImage(rgb))


def find_disc(rgb):
    prediction = predict_outputs(rgb)
    return measure_disc(prediction["disc"], prediction.image.fov_mask)


def test_landmarks_of_left_eye(measurement):
    assert measurement.status == "ok"
    assert measurement["gradable"]
    assert (measurement["eye"], measurement["centring"]) == ("left", "macula")
    assert (measurement["fovea_x"], measurement["fovea_y"]) == pytest.approx((297, 298), abs=8)


def test_quick_model_finds_same_landmarks(measurement, quick_model, retina):
    result = vasculum.measure(retina, model=quick_model)
    assert result.status == "ok"
    for column in ("disc_x", "disc_y", "fovea_x", "fovea_y"):
        assert result[column] == pytest.approx(measurement[column], abs=4), column


def test_mirror_image_is_right_eye_of_same_size(measurement, retina):
    mirrored = vasculum.measure(retina[:, ::-1])
    assert mirrored["eye"] == "right"
    assert mirrored["disc_x"] == pytest.approx(599 - measurement["disc_x"], abs=2)
    for column in SIZE_COLUMNS:
        assert mirrored[column] == pytest.approx(measurement[column], rel=0.05), column


def test_rotated_image_has_no_laterality(retina):
    result = vasculum.measure(np.rot90(retina))
    assert result["fovea_x"] is not None
    assert result["eye"] is None


@pytest.mark.parametrize(("step", "expected"), [(1, "left"), (-1, "right")])
def test_fovea_out_of_view_is_empty_and_disc_gives_laterality(step, expected, retina):
    result = vasculum.measure(retina[130:420, :240][:, ::step])
    assert (result["fovea_x"], result["fovea_y"]) == (None, None)
    assert result["eye"] == expected


def test_arteries_are_narrower_than_veins(measurement):
    assert measurement["artery_width_px"] < measurement["vein_width_px"]
    assert 0.6 < measurement["avr_b"] < 0.9


def test_every_vessel_pixel_has_a_class(measurement):
    assert np.array_equal(measurement.arteries_veins.any(axis=2), measurement.mask)


def test_artery_vein_scores_on_sample_image(data_directory, tmp_path):
    (tmp_path / "split.csv").write_text("image,part\n01_test,test\n")
    scores = vasculum.evaluate(data_directory / "RITE", split=tmp_path / "split.csv")
    assert scores["fov"]["pooled"]["dice"] > 0.78
    assert scores["fov"]["pooled"]["kind_accuracy"] > 0.93


def test_cup_lies_inside_disc(measurement):
    assert 0.05 < measurement.cup.sum() / measurement.disc.sum() < 0.5
    assert not (measurement.cup & ~measurement.disc).any()


def test_cup_is_clipped_to_supplied_disc(measurement, quick_model, retina):
    disc = np.roll(measurement.disc, 35, axis=1)
    cup = vasculum.measure(retina, model=quick_model, masks={"disc": disc}).cup
    assert (measurement.cup & ~disc).any()
    assert cup.any()
    assert not (cup & ~disc).any()


def test_macula_crop_has_no_disc_or_cup(retina):
    prediction = predict_outputs(retina[100:500, 170:570])
    assert not prediction["disc"].any()
    assert not prediction["cup"].any()


def test_large_exudate_is_not_taken_for_disc(data_directory):
    disc = find_disc(read_rgb(data_directory / "unlabelled/IDRiD/IDRiD_10.jpg"))
    assert abs(disc.center - (550 + 950j)) < 100
    assert 400 < disc.diameter < 650


def test_saturated_red_channel_keeps_disc_diameter(measurement, retina):
    saturated = (retina * np.array([1.45, 1.3, 1])).clip(0, 255).astype(np.uint8)
    assert find_disc(saturated).diameter == pytest.approx(measurement["disc_diameter_px"], rel=0.06)


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_quality_falls_with_degradation(degradation, retina):
    copies = (DEGRADATIONS[degradation](retina.astype(np.float32), level) for level in range(4))
    scores = [predict_outputs(each.clip(0, 255).astype(np.uint8))["quality"] for each in copies]
    assert all(better > worse for better, worse in pairwise(scores)), scores
    assert scores[0] > 0.9
    assert scores[-1] < 0.5


def test_ungradable_image_is_flagged(retina):
    result = vasculum.measure(cv2.GaussianBlur(retina, (0, 0), 4))
    assert not result["gradable"]
    assert result.status == "flagged"
    assert "too poor to show its vessels" in result.message


@requires_cuda
def test_cuda_measurements_match_cpu(measurement, retina):
    result = vasculum.measure(retina, device="cuda")
    for column in SIZE_COLUMNS:
        assert result[column] == pytest.approx(measurement[column], rel=0.02), column
