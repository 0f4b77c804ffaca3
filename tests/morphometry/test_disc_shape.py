"""The cup, the rim and the disc's shape of phantoms, and the checks of plausibility."""

import numpy as np
import pytest
from phantoms import POSES, Pose

from vasculum.morphometry.disc_shape import add_disc_shape
from vasculum.morphometry.plausibility import check_plausibility, compute_tree_fraction
from vasculum.morphometry.records import ImageFeatures

IDENTITY = Pose()


def measure_shape(pose, disc, cup, fovea=-250, **values):
    center = complex(pose(0))
    features = ImageFeatures({"disc_x": center.real, "disc_y": center.imag, "disc_height": 1})
    features.add_values(**values)
    if fovea is not None:
        features.add_values(fovea_x=pose(fovea).real, fovea_y=pose(fovea).imag)
    add_disc_shape(features, disc, cup)
    return features


def test_cup_disc_ratios_ignore_stray_components():
    stray = IDENTITY.draw_ellipse(300j, 10)
    disc, cup = IDENTITY.draw_ellipse(0, 50, 55) | stray, IDENTITY.draw_ellipse(0, 20, 33) | stray
    values = measure_shape(IDENTITY, disc, cup).values
    assert (values["cup_width"], values["cup_height"]) == (40, 66)
    ratios = [values[f"cup_disc_ratio_{name}"] for name in ("vertical", "horizontal", "area")]
    assert ratios == pytest.approx([0.6, 0.4, 0.24], abs=0.003)


@pytest.mark.parametrize("pose", [*POSES[:4], POSES[5]])
def test_rim_widths_follow_disc_fovea_axis(pose):
    offset = -12 - 6j  # temporal and superior
    values = measure_shape(pose, pose.draw_ellipse(0, 50), pose.draw_ellipse(offset, 25)).values
    for name, degrees in {"nasal": 0, "inferior": 90, "temporal": 180, "superior": 270}.items():
        along = offset / np.exp(1j * np.radians(degrees + np.linspace(-45, 45, 91)))
        expected = 50 - (along.real + np.sqrt(25**2 - along.imag**2)).mean()
        assert values[f"rim_width_{name}"] / pose.scale == pytest.approx(expected, abs=0.4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("torsion", [-20, 0, 35])
def test_ovality_torsion_and_fovea_angle(torsion, mirrored):
    fovea, angle = -250 + 25j, 5.71
    disc = Pose(-angle - torsion).draw_ellipse(0, 42, 60)
    disc = np.ascontiguousarray(disc[:, ::-1]) if mirrored else disc
    values = measure_shape(Pose(mirrored=mirrored), disc, disc, fovea).values
    assert values["disc_ovality"] == pytest.approx(0.7, abs=0.005)
    assert values["disc_torsion"] == pytest.approx(torsion, abs=0.5)
    assert values["disc_fovea_angle"] == pytest.approx(angle, abs=0.01)


def test_missing_cup_leaves_ratios_empty():
    disc = IDENTITY.draw_ellipse(0, 50)
    features = measure_shape(IDENTITY, disc, np.zeros_like(disc))
    assert "cup_disc_ratio_vertical" not in features.values
    assert [note.code for note in features.notes] == ["no_cup"]


def test_temporal_rim_without_fovea_needs_laterality():
    masks = IDENTITY.draw_ellipse(0, 50), IDENTITY.draw_ellipse(-12, 25)
    right, left, unknown = (
        measure_shape(IDENTITY, *masks, None, eye=eye).values for eye in ("right", "left", None)
    )
    assert right["rim_width_temporal"] < right["rim_width_nasal"]
    assert left["rim_width_nasal"] == pytest.approx(right["rim_width_temporal"], abs=0.3)
    assert "rim_width_temporal" not in unknown
    assert unknown["rim_width_superior"] == pytest.approx(right["rim_width_superior"], abs=0.3)


def test_tree_fraction_excludes_short_components():
    vessels = np.zeros((500, 500), bool)
    vessels[10:14, :300] = vessels[50:54, :50] = vessels[90:94, :50] = True
    assert compute_tree_fraction(vessels, 500) == 0.75
    assert compute_tree_fraction(np.zeros_like(vessels), 500) == 0


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ({}, []),
        ({"disc_ovality": 0.58, "avr_top4": 0.85, "tree_fraction": 0.85}, []),
        ({"disc_ovality": 0.4}, ["disc_not_round"]),
        ({"disc_fovea_distance": 370, "disc_diameter": 100}, []),
        ({"disc_fovea_distance": 120, "disc_diameter": 100}, ["disc_fovea_distance"]),
        ({"disc_fovea_distance": 550, "disc_diameter": 100}, ["disc_fovea_distance"]),
        ({"avr_top4": 1.02}, ["avr_high"]),
        ({"tree_fraction": 0.5}, ["tree_fragmented"]),
    ],
)
def test_implausible_values_are_flagged(values, codes):
    assert [warning.code for warning in check_plausibility(ImageFeatures(values))] == codes
