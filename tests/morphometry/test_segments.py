"""Lengths, widths, tortuosity and branching of phantoms, in every pose."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from phantoms import POSES, Pose, create_arc, create_ray
from skimage.morphology import thin

from vasculum.morphometry.angles import compute_temporal_angle, find_bifurcations
from vasculum.morphometry.polylines import Polylines, resample_and_smooth
from vasculum.morphometry.segments import Segment, compute_median_width, extract_segments
from vasculum.morphometry.skeletonization import skeletonize_mask
from vasculum.morphometry.tortuosity import compute_mean_tortuosity, compute_tortuosities

in_every_pose = pytest.mark.parametrize("pose", POSES, ids=str)
X = np.linspace(0, 400, 800)
S_CURVE = np.append(create_arc(-50, 50, 180, 0), create_arc(50, 50, 180, 360))
# The points, length, arc over chord, total curvature and Grisan's density.
CURVES = {
    "half circle": (create_arc(0, 80, 0, 180), 251.33, 1.5708, np.pi, 0),
    "arch": (create_arc(0, 150, 180, 360), 471.24, 1.5708, np.pi, 0),
    "S": (S_CURVE, 314.16, 1.5708, 2 * np.pi, 1.817e-3),
    "sine": (X - 200 + 20j * np.sin(2 * np.pi * X / 200), 436.95, 1.0924, 4.488, 6.34e-4),
}


def extract_phantom(pose, *lines):
    return extract_segments(pose.draw_lines(*lines), 1000 * pose.scale)


@in_every_pose
@pytest.mark.parametrize("width", [5, 8, 12])
def test_straight_bar(pose, width):
    mask = pose.draw_lines((create_ray(0, -300, 300, origin=0.3j), width))
    (segment,) = extract_segments(mask, 1000 * pose.scale)
    # At 0° and 45°, pixels can only represent some widths, so the reference is the mask's area.
    area_width = (mask.sum() - np.pi * (width * pose.scale / 2) ** 2) / (600 * pose.scale)
    assert compute_median_width(segment.widths) == pytest.approx(area_width, rel=0.02)
    assert compute_median_width(segment.widths) == pytest.approx(width * pose.scale, abs=0.5)
    (tortuosity,) = compute_tortuosities([segment.points], 1000 * pose.scale)
    assert tortuosity.length == pytest.approx(600 * pose.scale, rel=0.01)
    assert tortuosity.arc_chord == pytest.approx(1, abs=0.001)
    assert tortuosity.hart < 2e-3
    assert tortuosity.grisan < 1e-6


@pytest.mark.parametrize("degrees", [0, 22.5, 30, 45])
def test_bar_with_square_ends_keeps_length(degrees):
    rows, columns = np.ogrid[:1024, :1024]
    rotated = (columns + 1j * rows - 511.5 - 511.5j) / np.exp(1j * np.radians(degrees))
    (segment,) = extract_segments((abs(rotated.real) < 300) & (abs(rotated.imag) < 6), 1000)
    assert segment.length == pytest.approx(600, rel=0.01)
    assert compute_median_width(segment.widths) == pytest.approx(12, rel=0.02)


@in_every_pose
@pytest.mark.parametrize("name", CURVES)
def test_curve_tortuosity(pose, name):
    points, length, arc_chord, total_curvature, grisan = CURVES[name]
    (segment,) = extract_phantom(pose, (points, 8))
    (tortuosity,) = compute_tortuosities([segment.points], 1000 * pose.scale)
    assert tortuosity.length == pytest.approx(length * pose.scale, rel=0.01)
    assert tortuosity.arc_chord == pytest.approx(arc_chord, rel=0.005)
    mean = compute_mean_tortuosity([segment.points], 1000 * pose.scale)
    assert mean == pytest.approx(tortuosity, rel=0.01)
    assert tortuosity.hart * pose.scale == pytest.approx(total_curvature / length, rel=0.1)
    assert tortuosity.grisan * pose.scale == pytest.approx(grisan, rel=0.1)
    assert compute_median_width(segment.widths) == pytest.approx(8 * pose.scale, rel=0.02)


def test_sparse_points_are_resampled():
    points = CURVES["sine"][0][np.linspace(0, 799, 60).astype(int)]
    lines, _ = resample_and_smooth(Polylines.from_lines([points]), 1000)
    (tortuosity,) = compute_tortuosities([lines.points], 1000)
    assert tortuosity.arc_chord == pytest.approx(1.0924, rel=0.005)


def test_batched_lines_do_not_affect_each_other():
    def measure_curves(curves):
        lines, _ = resample_and_smooth(Polylines.from_lines(curves), 1000)
        return compute_tortuosities(lines.split_values(lines.points), 1000)

    curves = [S_CURVE, np.array([0, 1 + 1j]), CURVES["sine"][0], np.array([5, 9, 9, 9 + 4j])]
    expected = [measure_curves([curve])[0] for curve in curves]
    np.testing.assert_allclose(measure_curves(curves), expected, rtol=1e-9, atol=1e-12)


def test_degenerate_curves_have_no_tortuosity():
    curves = [np.empty(0, complex), np.array([0, 3j]), np.zeros(4, complex), np.arange(5) * 1j]
    expected = [[0, np.nan, np.nan, np.nan]] * 3 + [[4, 1, 0, 0]]
    np.testing.assert_array_equal(compute_tortuosities(curves, 1000), expected)


@in_every_pose
def test_bifurcation_widths_and_angle(pose):
    segments = extract_phantom(
        pose,
        (create_ray(180, 0, 200), 12),
        (create_ray(35, 0, 200), 9.52),
        (create_ray(-35, 0, 200), 9.52),
    )
    widths = sorted(compute_median_width(segment.widths) / pose.scale for segment in segments)
    assert widths == pytest.approx([9.52, 9.52, 12], abs=0.5)
    for disc_center, expected in [
        (None, 70),
        (pose(-300), 70),
        (pose(create_ray(35, 0, 300)[1]), 145),  # at a daughter's end, which makes that the parent
        (pose(create_ray(35, 0, 450)[1]), 70),  # too far from the tree to give it a root
    ]:
        (bifurcation,) = find_bifurcations(segments, disc_center, 1000 * pose.scale)
        assert bifurcation.degrees == pytest.approx(expected, abs=3)


@in_every_pose
def test_binary_tree_topology(pose):
    lines, tips = [(create_ray(0, -400, -250), 8)], [(-250, 0)]
    for length, turn in [(220, 40), (140, 30), (80, 25)]:
        children = [
            (create_ray(angle + sign * turn, 0, length, tip), angle + sign * turn)
            for tip, angle in tips
            for sign in (1, -1)
        ]
        lines += [(line, 8) for line, _ in children]
        tips = [(line[1], angle) for line, angle in children]
    segments = extract_phantom(pose, *lines)
    assert len(segments) == 15
    assert len(find_bifurcations(segments, pose(-450), 1000 * pose.scale)) == 7


@in_every_pose
def test_crossing_is_not_bifurcation(pose):
    segments = extract_phantom(pose, (create_ray(0, -200, 200), 8), (create_ray(80, -200, 200), 8))
    assert len(segments) == 4
    assert find_bifurcations(segments, None, 1000 * pose.scale) == []


@in_every_pose
def test_closed_loop_is_one_segment(pose):
    (loop,) = extract_phantom(pose, (create_arc(0, 100, 0, 360), 8))
    assert loop.length == pytest.approx(628.3 * pose.scale, rel=0.01)
    assert np.isnan(compute_tortuosities([loop.points], 1000 * pose.scale)[0].arc_chord)


def test_spurs_specks_and_light_reflex_are_ignored():
    mask = Pose().draw_lines(
        (create_ray(0, -300, 300), 14),
        (create_ray(90, 0, 11, origin=100), 4),
        (create_ray(0, 0, 2, 90j), 4),
    )
    mask[511:513, 400:405] = False
    (segment,) = extract_segments(mask, 1000)
    assert compute_median_width(segment.widths) == pytest.approx(14, rel=0.02)


@pytest.mark.parametrize("size", [0, 1, 3])
def test_mask_without_vessels_has_no_segments(size):
    assert extract_segments(np.pad(np.ones((size, size), bool), 50), 1000) == []


def test_one_pixel_line_stays_connected_in_large_image():
    mask = cv2.line(np.zeros((3500, 3500), np.uint8), (300, 400), (3000, 2100), 1).view(bool)
    (segment,) = extract_segments(mask, 3400)
    assert segment.length == pytest.approx(np.hypot(2700, 1700), rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_random_mask_gives_finite_segments(seed):
    noise = np.random.default_rng(seed).random((200, 200), np.float32)
    segments = extract_segments(cv2.GaussianBlur(noise, (0, 0), 0.3 + seed) > 0.5, 200)
    assert segments
    assert all(np.isfinite(segment.points).all() for segment in segments)
    assert not any((segment.widths <= 0).any() for segment in segments)


@in_every_pose
def test_temporal_angle_uses_widest_temporal_vessels(pose):
    lines = [(60, 10), (-60, 10), (20, 5), (-85, 5), (150, 16)]
    segments = extract_phantom(
        pose, *((create_ray(angle + 8, 60, 300), width) for angle, width in lines)
    )
    angle = compute_temporal_angle(segments, pose(0), pose(create_ray(8, 0, 250)[1]))
    assert angle == pytest.approx(120, abs=2)
    assert np.isnan(compute_temporal_angle([], pose(0), pose(250)))


@pytest.mark.parametrize(("seed", "width"), [(0, 120), (1, 126), (2, 127), (0, 62)])
def test_skeleton_matches_scikit_image(seed, width):
    noise = np.random.default_rng(seed).random((90, width), np.float32)
    mask = np.pad(cv2.GaussianBlur(noise, (0, 0), 0.5 + 2 * seed) > 0.5, 1)
    np.testing.assert_array_equal(skeletonize_mask(mask), thin(mask))


def test_parallel_segments_do_not_lengthen_path_to_disc():
    def create_segment(start, end, *vertices):
        points = np.concatenate([np.linspace(a, b, 20) for a, b in pairwise(vertices)])
        return Segment(start, end, points, np.ones(len(points)), np.ones(len(points), bool))

    # From the disc at 0, the node at 200 is 200 away through the loop, and 283 by the detour.
    segments = [
        create_segment(0, 1, 0, 100),
        create_segment(0, 1, 0, 50 - 30j, 100),
        create_segment(1, 2, 100, 200),
        create_segment(0, 3, 0, 100 + 100j),
        create_segment(3, 2, 100 + 100j, 200),
        create_segment(2, 4, 200, 300),
    ]
    angles = dict(find_bifurcations(segments, 0, 1000))
    assert angles[200] == pytest.approx(135)
