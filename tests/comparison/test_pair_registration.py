import cv2
import numpy as np
import pytest
from eye_phantoms import CENTER, FOV_DIAMETER, SIZE, create_tree, draw_eye

from vasculum.comparison.changes import LogChange, estimate_change, summarize_changes
from vasculum.comparison.matching import MatchedVessel, match_vessels
from vasculum.comparison.profiles import refine_changes
from vasculum.comparison.registration import register_trees


@pytest.fixture(scope="module")
def baseline():
    return create_tree(draw_eye(0)[1] > 0)


@pytest.mark.parametrize(
    ("magnification", "degrees", "shift"), [(1, 0, 150 + 10j), (1.3, -12, 20j), (0.8, 170, 0)]
)
def test_known_transform_is_recovered_without_a_width_change(
    baseline, magnification, degrees, shift
):
    factor = magnification * np.exp(1j * np.radians(degrees))
    follow_up = create_tree(draw_eye(0, factor, shift)[1] > 0)
    registration = register_trees(baseline, follow_up)
    assert registration.is_accepted
    assert registration.magnification == pytest.approx(magnification, rel=0.005)
    assert registration.rotation_degrees == pytest.approx(degrees, abs=0.2)
    positions = CENTER + np.array([0, -80, 60j])
    expected = (positions - CENTER) * factor + CENTER + shift
    assert registration.transform.map_positions(positions) == pytest.approx(expected, abs=1)
    change = estimate_change(match_vessels(baseline.points, follow_up.points, registration))
    assert change.value == pytest.approx(0, abs=0.02)


def test_quadratic_distortion_is_recovered(baseline):
    y, x = np.indices((SIZE, SIZE), np.float32)
    bent_y = y + 12 * ((x - SIZE / 2) / (SIZE / 2)) ** 2
    bent = cv2.remap(baseline.mask.astype(np.float32), x, bent_y, cv2.INTER_LINEAR) > 0.5
    transform = register_trees(baseline, create_tree(bent)).transform
    positions = CENTER + np.array([-128, 0, 128])
    assert transform.map_positions(positions) == pytest.approx(positions - [3j, 0, 3j], abs=0.5)


def test_other_mirrored_and_empty_trees_are_rejected(baseline):
    masks = [draw_eye(seed)[1] > 0 for seed in (1, 2)]
    for mask in [*masks, baseline.mask[:, ::-1].copy(), np.zeros_like(baseline.mask)]:
        registration = register_trees(baseline, create_tree(mask))
        assert not (registration and registration.is_accepted)


def test_vessels_that_one_photograph_lacks_cause_no_change(baseline):
    partial = baseline.mask.copy()
    partial[: SIZE // 2] = False
    follow_up = create_tree(partial)
    vessels = match_vessels(baseline.points, follow_up.points, register_trees(baseline, follow_up))
    assert min(vessel.baseline.positions.imag.min() for vessel in vessels) > SIZE // 2 - 2
    assert estimate_change(vessels).value == pytest.approx(0, abs=0.003)


@pytest.mark.parametrize(("blur", "artery_scale"), [(1.5, 1.0), (0.8, 0.9)])
def test_blur_change_follows_focus_and_not_caliber(baseline, blur, artery_scale):
    rgb, labels = draw_eye(0, blur=blur, artery_scale=artery_scale)
    follow_up = create_tree(labels > 0)
    registration = register_trees(baseline, follow_up)
    vessels = match_vessels(baseline.points, follow_up.points, registration)
    _, change = refine_changes(draw_eye(0)[0], rgb, vessels, registration)
    assert change * FOV_DIAMETER == pytest.approx(blur - 0.8, abs=0.1)


def test_fitted_profiles_show_a_narrowing_that_the_masks_miss(baseline):
    registration = register_trees(baseline, baseline)
    vessels = match_vessels(baseline.points, baseline.points, registration)
    photographs = draw_eye(0)[0], draw_eye(0, artery_scale=0.8)[0]
    refined, _ = refine_changes(*photographs, vessels, registration)
    expected = np.log(0.8) / 2
    changes = [vessel.log_change for vessel in refined]
    assert np.quantile(changes, [0.25, 0.75]) == pytest.approx([expected, 0], abs=0.02)


def test_one_merged_vessel_does_not_move_the_change():
    vessels = [
        MatchedVessel(None, None, 50, 10, width, np.log(width / 10)) for width in [9] * 8 + [18]
    ]
    assert estimate_change(vessels).value == pytest.approx(np.log(0.9))
    assert estimate_change(vessels[:4]) is None


def test_interval_includes_the_error_between_photographs():
    artery, vein = LogChange(np.log(0.9), 0), LogChange(np.log(1.2), 0)
    corrected, uncorrected = (summarize_changes(artery, vein, flag) for flag in (True, False))
    assert corrected["avr_change_percent"] == -25
    assert uncorrected["artery_caliber_change_low"] < corrected["artery_caliber_change_low"] < -12
    assert uncorrected["artery_caliber_change_high"] > corrected["artery_caliber_change_high"] > -8
