"""Whole vessels, the trunks that the equivalents use, and the rows that list them."""

from functools import cache

import numpy as np
import pytest
from phantoms import Pose, create_arc, create_ray, paint_av_colors

from vasculum.io.av_labels import ARTERY, VEIN, decode_av_colors
from vasculum.morphometry.caliber import (
    BRANCHING_COEFFICIENTS,
    compute_equivalent,
    compute_standard_error,
)
from vasculum.morphometry.disc_geometry import measure_disc
from vasculum.morphometry.features import Landmarks, compute_features
from vasculum.morphometry.polylines import compute_length
from vasculum.morphometry.segments import extract_segments
from vasculum.morphometry.tortuosity import compute_mean_tortuosity
from vasculum.morphometry.trunks import Trunk, find_trunks
from vasculum.morphometry.vessels import Vessel, trace_vessels
from vasculum.postprocessing.artery_vein import label_vessels
from vasculum.transforms.image import FundusImage

POSE = Pose(10)


def trace_phantom(*lines):
    return trace_vessels(extract_segments(POSE.draw_lines(*lines), 1000), 1000)


def measure_trunk_widths(vessels):
    trunks = find_trunks(vessels, complex(POSE(0)), 50, (1.5, 4), POSE.draw_ellipse(0, 500))
    return [trunk.width for trunk in trunks]


def create_fork(radius):
    daughters = [(create_ray(25, 0, 200, radius), 9), (create_ray(-30, 0, 200, radius), 8)]
    return [(create_ray(0, 30, radius), 11), *daughters]


@cache
def measure_spokes(count=6, center=0, fovea=None, width_method="mask", mask_factor=1):
    """Measure arteries of 7, 8, ... pixels and veins of 10, 11, ... around a disc of radius 50."""

    def draw_spokes(degrees, width, factor):
        rays = [create_ray(degrees + 60 * index, 55, 300, center) for index in range(count)]
        return POSE.draw_lines(
            *((each, factor * (width + index)) for index, each in enumerate(rays))
        )

    image = FundusImage(POSE.render_image(draw_spokes(5, 7, 1) | draw_spokes(25, 10, 1)))
    arteries, veins = (
        draw_spokes(*each, mask_factor) & image.fov_mask for each in [(5, 7), (25, 10)]
    )
    disc = measure_disc(POSE.draw_ellipse(center, 50), image.fov_mask)
    return compute_features(
        image,
        arteries | veins,
        extract_segments(arteries | veins, image.fov.diameter),
        decode_av_colors(paint_av_colors(arteries, veins)),
        Landmarks(disc, fovea and complex(POSE(fovea))),
        with_segments=False,
        width_method=width_method,
    )


def get_codes(features):
    return {note.code for note in features.notes}


def test_vessel_continues_through_crossing_branch_and_gap():
    trunk = [(create_ray(0, -300, 100), 10), (create_ray(0, 125, 300), 10)]
    vessels = trace_phantom(
        *trunk, (create_ray(70, -100, 100), 8), (create_ray(50, 0, 90, -200), 5)
    )
    lengths = sorted(compute_length(vessel.points) for vessel in vessels)
    assert lengths == pytest.approx([82, 200, 600], abs=6)
    assert sum(any(vessel.is_branch) for vessel in vessels) == 1


def test_closed_loop_is_one_vessel():
    assert len(trace_phantom((create_arc(0, 100, 0, 360), 8))) == 1


def test_side_branch_does_not_change_tortuosity():
    arch, branch = (create_arc(0, 150, 180, 360), 10), (create_ray(-80, 150, 250), 5)
    longest = max(trace_phantom(arch, branch), key=lambda vessel: len(vessel.points))
    arc_chord = compute_mean_tortuosity([longest.points], 1000).arc_chord
    assert arc_chord == pytest.approx(np.pi / 2, rel=0.01)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (create_fork(120), [11]),
        (create_fork(70), [9, 8]),
        ([(create_ray(0, 30, 300), 10), (create_ray(60, 0, 150, 130), 4)], [10]),
        ([(create_ray(0, 30, 110), 10), (create_ray(0, 135, 300), 10)], [10]),
        ([(create_ray(0, 170, 300), 10)], []),
        ([(create_ray(0, 30, 85), 10)], []),
    ],
    ids=["late bifurcation", "early bifurcation", "side branch", "gap", "fragment", "stub"],
)
def test_trunk_widths(lines, expected):
    assert measure_trunk_widths(trace_phantom(*lines)) == pytest.approx(expected, rel=0.03)


def test_daughters_linked_to_each_other_are_both_measured():
    points = POSE(80 + np.linspace(-200, 200, 267) * 1j)
    vessel = Vessel(points, np.where(np.arange(267) < 133, 9.0, 7.0), (False, False))
    assert measure_trunk_widths([vessel]) == [9, 7]


def test_top4_equivalents():
    values = measure_spokes().values
    crae, crve = 0.88**2 * np.sqrt(446), 0.95**2 * np.sqrt(734)  # of 9 to 12, and of 12 to 15
    assert values["crae_top4"] == pytest.approx(crae, rel=0.02)
    assert values["crve_top4"] == pytest.approx(crve, rel=0.02)
    assert values["avr_top4"] == pytest.approx(crae / crve, rel=0.02)


@pytest.mark.parametrize(("zone", "used_count"), [("top4", 4), ("b", 6), ("c", 6)])
@pytest.mark.parametrize(("vessel_class", "name"), [("artery", "crae"), ("vein", "crve")])
def test_used_rows_reproduce_equivalent(zone, used_count, vessel_class, name):
    features = measure_spokes()
    rows = [
        r for r in features.vessel_widths if (r["zone"], r["vessel_class"]) == (zone, vessel_class)
    ]
    assert [(row["rank"], row["used"]) for row in rows] == [
        (n, n <= used_count) for n in range(1, 7)
    ]
    widths = [row["width"] for row in rows if row["used"]]
    expected = compute_equivalent(widths, BRANCHING_COEFFICIENTS[vessel_class])
    assert features.values[f"{name}_{zone}"] == expected
    radii = np.abs(np.array(rows[0]["points"]) @ (1, 1j) - POSE(0))
    expected_radii = {"top4": (75, 200), "b": (100, 150), "c": (100, 250)}[zone]
    assert tuple(radii[[0, -1]]) == pytest.approx(expected_radii, abs=2)


def test_three_vessels_give_no_top4_equivalent():
    features = measure_spokes(count=3)
    assert not [name for name in features.values if "top4" in name]
    assert {"no_top4_artery", "no_top4_vein"} <= get_codes(features)


def test_truncated_zones_keep_only_top4():
    features = measure_spokes(center=420)
    assert "avr_top4" in features.values
    assert not [name for name in features.values if name.startswith(("crae_b", "avr_b", "avr_c"))]
    assert not [row for row in features.vessel_widths if row["used"] and row["zone"] != "top4"]
    assert "zone_truncated" in get_codes(features)


def test_disc_at_edge_gives_no_top4_equivalent():
    features = measure_spokes(center=475)
    assert "avr_top4" not in features.values
    assert "top4_truncated" in get_codes(features)


def test_image_widths_ignore_wide_mask():
    values = measure_spokes(width_method="image", mask_factor=1.3).values
    assert values["width_method"] == "image"
    for name in ("crae_top4", "crve_b", "width"):
        assert values[name] == pytest.approx(measure_spokes().values[name], rel=0.05)


@pytest.mark.parametrize(
    ("spread", "quality", "expected"), [(0, 1, 0.02), (0, 0, 0.11), (1, 1, 0.0324)]
)
def test_standard_error(spread, quality, expected):
    # Each width has 4 independent observations, so a relative error of 5% at a spread of 1.
    trunk = Trunk(np.zeros(48, complex), 10 + spread * np.resize([1, -1], 48), 10)
    error = compute_standard_error([trunk] * 4, 0.88, quality)
    assert error / 15.488 == pytest.approx(expected, rel=0.01)


def test_posterior_pole_density():
    # The circle passes through the disc's center, so a spoke at the angle a has a chord of
    # 2 R cos(a), less the 55 pixels before its start.
    widths, angles = np.array([7, 8, 12, 10, 15]), np.radians([5, 65, -55, 25, -35])
    area = widths @ (2 * 140 * np.cos(angles) - 55 + widths * np.pi / 8)
    values = measure_spokes(fovea=140).values
    assert values["vessel_density_posterior"] == pytest.approx(area / np.pi / 140**2, rel=0.02)
    assert 1.4 < values["fractal_dimension_posterior"] < 1.9  # bars wider than most boxes


def test_truncated_posterior_pole_is_empty():
    features = measure_spokes(fovea=400)
    assert "vessel_density_posterior" not in features.values
    assert "posterior_truncated" in get_codes(features)


def test_adjacent_artery_and_vein_keep_their_classes():
    vessels, logits = np.zeros((100, 400), bool), np.full((100, 400), 2, np.float32)
    vessels[40:58, 20:380], logits[52:] = True, -1.2
    no_crossings = np.zeros_like(vessels)
    labels = label_vessels(vessels, extract_segments(vessels, 1000), logits, 1000, no_crossings)
    np.testing.assert_array_equal(labels[40:58, 200], [ARTERY] * 12 + [VEIN] * 6)
