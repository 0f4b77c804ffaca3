"""The table rows of phantoms with known equivalents and landmarks."""

from functools import cache

import numpy as np
import pytest
from phantoms import POSES, Pose, create_ray, paint_av_colors

import vasculum
from vasculum import ImageError, UsageError
from vasculum.io.av_labels import decode_av_colors
from vasculum.morphometry.caliber import compute_equivalent
from vasculum.morphometry.disc_geometry import measure_disc
from vasculum.morphometry.features import Landmarks, compute_features
from vasculum.morphometry.pixel_spacing import Scale
from vasculum.morphometry.segments import extract_segments
from vasculum.morphometry.table_rows import build_rows
from vasculum.transforms.image import FundusImage

IDENTITY = Pose()


def create_spokes(width, first_degrees, count=6):
    return [(create_ray(first_degrees + 60 * index, 55, 300), width) for index in range(count)]


@cache
def create_image(scale):
    return FundusImage(Pose(scale=scale).render_image())


def measure_phantom(arteries, veins, pose=IDENTITY, disc=None, scale=None, **landmarks):
    """Return the image's row and the segments' rows."""
    image, arteries, veins = (
        create_image(pose.scale),
        pose.draw_lines(*arteries),
        pose.draw_lines(*veins),
    )
    geometry = measure_disc(pose.draw_ellipse(0, 50) if disc is None else disc, image.fov_mask)
    features = compute_features(
        image,
        arteries | veins,
        extract_segments(arteries | veins, image.fov.diameter),
        decode_av_colors(paint_av_colors(arteries, veins)),
        Landmarks(geometry, **landmarks),
        with_segments=True,
    )
    return build_rows(features, scale)


@pytest.mark.parametrize(
    ("widths", "crae", "crve"),
    [
        ([1] * 6, 1.7484, 2.1376),
        ([1] * 5, 1.6516, 1.9783),
        ([1] * 4, 1.5488, 1.8050),
        ([50, 120, 88, 10, 90, 60, 86], 149.537, 182.634),
    ],
)
def test_knudtson_formula(widths, crae, crve):
    assert compute_equivalent(widths, 0.88) == pytest.approx(crae, rel=5e-5)
    assert compute_equivalent(widths, 0.95) == pytest.approx(crve, rel=5e-5)


@pytest.mark.parametrize("pose", POSES, ids=str)
def test_six_arteries_and_six_veins(pose):
    scale = Scale(18 / pose.scale, "option")
    row, segments = measure_phantom(create_spokes(8, 5), create_spokes(12, 35), pose, scale=scale)
    for zone in "bc":
        assert row[f"crae_{zone}_px"] == pytest.approx(13.99 * pose.scale, rel=0.02)
        assert row[f"crve_{zone}_um"] == pytest.approx(25.65 * 18, rel=0.02)
        assert row[f"avr_{zone}"] == pytest.approx(0.545, rel=0.02)
        assert (row[f"artery_count_{zone}"], row[f"zone_{zone}_visible"]) == (6, 1)
        assert row[f"crae_{zone}_few_px"] is None
    assert row["vein_width_b_dd"] == pytest.approx(0.12, rel=0.02)
    assert row["width_px"] == pytest.approx(10 * pose.scale, rel=0.02)
    assert row["vessel_density_b"] == pytest.approx(120 * 50 / 39270, rel=0.02)
    assert (row["bifurcations"], row["bifurcation_angle"]) == (0, None)
    assert (row["status"], row["scale_source"]) == ("ok", "option")
    assert [segment["vessels"] for segment in segments].count("vein") == 6


def test_five_arteries_fill_only_few_columns():
    row, _ = measure_phantom(create_spokes(8, 5, count=5), create_spokes(12, 35))
    assert (row["crae_b_px"], row["avr_b"], row["artery_count_b"]) == (None, None, 5)
    assert row["crae_b_few_px"] == pytest.approx(1.6516 * 8, rel=0.02)
    assert row["avr_b_few"] == pytest.approx(1.6516 * 8 / 25.65, rel=0.02)
    assert "crae_b needs six arteries across zone B, and has 5" in row["message"]
    assert row["crve_b_px"] == pytest.approx(25.65, rel=0.02)
    assert row["crve_b_um"] is None


def test_bifurcating_vessel_is_measured_on_trunk():
    node = create_ray(5, 0, 125)[1]
    tree = [
        (create_ray(5, 55, 125), 10),
        (create_ray(30, 0, 90, node), 7),
        (create_ray(-20, 0, 90, node), 7),
    ]
    interrupted = [(create_ray(125, 55, 130), 10), (create_ray(125, 143, 300), 10)]
    row, _ = measure_phantom([*tree, *interrupted, *create_spokes(10, 185, count=3)], [])
    assert (row["artery_count_b"], row["artery_bifurcations_b"]) == (5, 1)
    assert row["crae_b_few_px"] == pytest.approx(16.516, rel=0.02)


@pytest.mark.parametrize(
    ("arteries", "expected"),
    [
        ([(create_ray(65, 55, 112), 10), (create_ray(65, 130, 300), 10)], 1),
        ([(create_ray(65, 55, 118), 8), (create_ray(65, 132, 300), 8)], 1),
        ([(create_ray(degrees, -70, 150, origin=125), 8) for degrees in (15, -15)], 2),
    ],
    ids=["gap near inner edge", "gap in middle", "crossing"],
)
def test_vessel_count_in_zone(arteries, expected):
    assert measure_phantom(arteries, [])[0]["artery_count_b"] == expected


def test_artery_crossing_vein_is_not_bifurcation():
    vein = create_ray(60, -150, 150, origin=260 + 45j)
    row, segments = measure_phantom([(create_ray(10, 120, 400), 8)], [(vein, 12)])
    assert row["bifurcations"] == 0
    assert row["artery_width_px"] == pytest.approx(8, rel=0.02)
    assert [segment["vessels"] for segment in segments].count("artery") == 1


def test_empty_masks_give_zero_density():
    row, segments = measure_phantom([], [], fovea=IDENTITY(250))
    assert (row["vessel_density"], row["width_px"], row["vein_count_b"]) == (0, None, 0)
    assert "too few vessels to measure in the field, zone B, zone C" in row["message"]
    assert segments == []


def test_truncated_disc_is_completed_as_circle():
    disc = IDENTITY.draw_ellipse(480, 50) & IDENTITY.draw_ellipse(0, 500)
    row, _ = measure_phantom(create_spokes(8, 5), [], disc=disc)
    assert row["disc_x"] == pytest.approx(IDENTITY(480).real, abs=1)
    assert row["disc_diameter_px"] == pytest.approx(100, abs=1)
    assert row["disc_width_px"] is None
    assert "edge cuts the optic disc" in row["message"]


def test_mostly_hidden_disc_is_not_used():
    disc = IDENTITY.draw_ellipse(510, 50) & IDENTITY.draw_ellipse(0, 500)
    row, _ = measure_phantom(create_spokes(8, 5), [], disc=disc)
    assert row["disc_x"] is None
    assert "hides most of the optic disc" in row["message"]


def test_disc_drawn_beyond_fov_is_used():
    row, _ = measure_phantom(create_spokes(8, 5), [], disc=IDENTITY.draw_ellipse(350 + 350j, 50))
    assert row["zone_b_visible"] == pytest.approx(0.47, abs=0.02)


def test_ragged_disc_flags_row():
    row, _ = measure_phantom(
        [], [], disc=IDENTITY.draw_ellipse(0, 50) | IDENTITY.draw_ellipse(80, 35)
    )
    assert row["status"] == "flagged"
    assert "outline is ragged" in row["message"]


@pytest.mark.parametrize(("mirrored", "laterality"), [(False, "right"), (True, "left")])
def test_fovea_columns_and_temporal_angles(mirrored, laterality):
    pose = Pose(mirrored=mirrored)
    arcades = [
        [(create_ray(174.29 + side * angle, 55, 300), 8) for side in (1, -1)] for angle in (60, 75)
    ]
    row, _ = measure_phantom(*arcades, pose, fovea=pose(-250 + 25j), laterality=laterality)
    assert complex(row["fovea_x"], row["fovea_y"]) == pose(-250 + 25j)
    assert row["disc_fovea_distance_px"] == pytest.approx(251.25, abs=0.01)
    assert (row["status"], row["eye"], row["centring"]) == ("ok", laterality, "disc")
    assert row["artery_temporal_angle"] == pytest.approx(120, abs=2)
    assert row["vein_temporal_angle"] == pytest.approx(150, abs=2)


@pytest.mark.parametrize("degrees", [-2, 20, 182, 160])
def test_fovea_level_with_or_below_disc_is_ok(degrees):
    row, _ = measure_phantom(
        [], [], fovea=IDENTITY(create_ray(degrees, 0, 250)[1]), laterality="left"
    )
    assert (row["status"], row["eye"]) == ("ok", "left")


@pytest.mark.parametrize(("degrees", "elevation"), [(-7, 7), (187, 7), (-90, 90)])
def test_fovea_above_disc_flags_row(degrees, elevation):
    row, _ = measure_phantom(
        [], [], fovea=IDENTITY(create_ray(degrees, 0, 250)[1]), laterality="left"
    )
    assert (row["status"], row["eye"]) == ("flagged", None)
    assert f"{elevation}° above the optic disc, so the image may be upside down" in row["message"]


def test_fovea_is_reported_without_disc():
    row, _ = measure_phantom([], [], disc=IDENTITY.draw_lines(), fovea=400 + 500j)
    assert (row["fovea_x"], row["fovea_y"], row["disc_x"]) == (400, 500, None)


def test_missing_fovea_is_noted():
    row, _ = measure_phantom([], [])
    assert (row["status"], row["fovea_x"], row["eye"]) == ("ok", None, None)
    assert "no fovea was found" in row["message"]


@pytest.mark.parametrize("border", [0, 200])
def test_density_ignores_border(border):
    fov_mask, bar = (
        IDENTITY.draw_ellipse(0, 400),
        IDENTITY.draw_lines((create_ray(0, -500, 500), 10)),
    )
    padding = (border, 0), (0, border)
    rgb = np.pad(IDENTITY.render_image(bar) * fov_mask[..., None], (*padding, (0, 0)))
    bar = np.pad(bar, padding)
    row = vasculum.measure(rgb, masks={"vessels": bar, "disc": np.zeros_like(bar)})
    assert row["vessel_density"] == pytest.approx(0.01592, rel=0.01)
    assert (row["crae_b_px"], row["width_dd"], row["eye"]) == (None, None, None)
    assert "no optic disc was found" in row["message"]


def test_av_mask_sets_classes_but_not_geometry():
    vessels = IDENTITY.draw_lines(*create_spokes(8, 5))
    av_mask = paint_av_colors(
        IDENTITY.draw_lines(*create_spokes(3, 5.5)),
        IDENTITY.draw_lines((create_ray(35, 55, 300), 20)),
    )
    masks = {"vessels": vessels, "arteries-veins": av_mask, "disc": IDENTITY.draw_ellipse(0, 50)}
    row = vasculum.measure(IDENTITY.render_image(vessels), masks=masks)
    assert row["artery_width_px"] == pytest.approx(8, rel=0.02)
    assert row["vein_density"] == 0


def test_implausible_scale_is_rejected():
    masks = {"disc": IDENTITY.draw_ellipse(0, 50)}
    with pytest.raises(UsageError, match="makes the optic disc 10 µm across"):
        vasculum.measure(IDENTITY.render_image(), masks=masks, microns_per_pixel=0.1)


def test_invalid_masks_are_rejected():
    vessels, rgb = IDENTITY.draw_lines(*create_spokes(8, 5)), IDENTITY.render_image()
    for masks, expected in [
        ({"vessels": ~vessels}, "inverted"),
        ({"disc": IDENTITY.draw_ellipse(0, 50) & ~IDENTITY.draw_ellipse(9, 47)}, "fill the disc"),
        ({"vessels": vessels[:500]}, "1024 x 500"),
        ({"arteries-veins": vessels}, "gray image"),
        ({"arteries-veins": vessels[..., None] * np.array([255, 255, 0], "u1")}, "label colors"),
    ]:
        with pytest.raises(ImageError, match=expected):
            vasculum.measure(rgb, masks=masks)
