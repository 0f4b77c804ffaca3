"""Zones, box counting and the disc's geometry."""

import numpy as np
import pytest
from phantoms import Pose, create_ray

from vasculum.morphometry.density import compute_density_and_dimension
from vasculum.morphometry.disc_geometry import keep_largest_component, measure_disc
from vasculum.morphometry.polylines import compute_length
from vasculum.morphometry.segments import extract_segments
from vasculum.morphometry.zones import Annulus, clip_curves, create_fov_region, create_zone_region

FULL_MASK = np.ones((1024, 1024), bool)
ROWS, COLUMNS = np.indices(FULL_MASK.shape)


@pytest.mark.parametrize("shift", [0, 37])
@pytest.mark.parametrize(
    ("mask", "expected"),
    [(ROWS == 300, 1), (FULL_MASK, 2), (ROWS & COLUMNS == 0, np.log2(3))],
    ids=["line", "square", "Sierpinski triangle"],
)
def test_fractal_dimension(mask, expected, shift):
    mask, fov_mask = (np.pad(each, ((shift, 0), (shift, 5))) for each in (mask, FULL_MASK))
    _, dimension = compute_density_and_dimension(mask, create_fov_region(fov_mask))
    assert dimension == pytest.approx(expected)


def test_filled_circle_density_and_dimension():
    region = create_fov_region(FULL_MASK)
    density, dimension = compute_density_and_dimension(Pose().draw_ellipse(0, 400), region)
    assert density == pytest.approx(np.pi * 400**2 / 1024**2, rel=0.001)
    assert 1.8 < dimension < 2


@pytest.mark.parametrize(("outer_radius", "expected"), [(150, 39270), (250, 164934)])
def test_zone_area(outer_radius, expected):
    region = create_zone_region(FULL_MASK, Annulus(500 + 500j, 100, outer_radius))
    assert region.area == pytest.approx(expected, rel=0.01)


def test_zone_visible_fraction():
    at_image_edge = create_zone_region(FULL_MASK, Annulus(-0.5 + 500j, 100, 150))
    at_fov_edge = create_zone_region(COLUMNS < 500, Annulus(499.5 + 500j, 100, 250))
    assert at_image_edge.visible_fraction == pytest.approx(0.5, abs=0.005)
    assert at_fov_edge.visible_fraction == pytest.approx(0.5, abs=0.005)


def test_curve_reentering_zone_gives_two_spans():
    pose = Pose()
    (segment,) = extract_segments(pose.draw_lines((create_ray(0, -300, 300, origin=40j), 8)), 1000)
    spans = clip_curves([segment.points], create_zone_region(FULL_MASK, Annulus(pose(0), 100, 150)))
    lengths = [compute_length(segment.points[span]) for _, span in spans]
    assert lengths == pytest.approx([np.sqrt(150**2 - 40**2) - np.sqrt(100**2 - 40**2)] * 2, abs=3)


def test_disc_ignores_hole_and_smaller_component():
    pose = Pose()
    expected = pose.draw_ellipse(30 + 20j, 50, 55)
    mask = expected & ~pose.draw_ellipse(30 + 20j, 20, 33) | pose.draw_ellipse(-300, 20)
    np.testing.assert_array_equal(keep_largest_component(mask), expected)
    disc = measure_disc(mask, FULL_MASK)
    assert (disc.width, disc.height, disc.hidden_fraction) == (100, 110, 0)
    assert disc.diameter == pytest.approx(104.9, abs=1)
    assert disc.center == pytest.approx(pose(30 + 20j), abs=0.01)


def test_empty_mask_has_no_disc():
    assert measure_disc(~FULL_MASK, FULL_MASK) is None
    assert not keep_largest_component(~FULL_MASK).any()
