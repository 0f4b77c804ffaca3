"""Clicks and strokes on drawn vessels."""

import numpy as np
import pytest

from vasculum.io.av_labels import ARTERY, CROSSING, VEIN
from vasculum.reviewing.changes import RefusalError, StrokeChange, VesselChange
from vasculum.reviewing.mask_edits import draw_ellipse, edit_vessel, paint_stroke


@pytest.fixture
def labels():
    """An artery along y = 200, with a branch down x = 100, and a vein that crosses at x = 300."""
    labels = np.zeros((400, 400), np.uint8)
    labels[196:205, 20:380] = labels[200:350, 98:103] = ARTERY
    labels[50:350, 297:304] = VEIN
    labels[196:205, 297:304] = CROSSING
    return labels


def click_vessel(labels, kind, point, **options):
    return edit_vessel(labels, VesselChange(type=kind, point=point, tolerance=4, **options), 400)


def test_swap_follows_vessel_through_junctions_and_spares_branch(labels):
    swapped = click_vessel(labels, "swap", (200, 207))
    assert set(swapped[200, 20:90]) | set(swapped[200, 110:380]) == {VEIN}
    assert set(swapped[210:350, 100]) == {ARTERY}
    assert np.array_equal(swapped > 0, labels > 0)


def test_single_segment_stops_at_junction(labels):
    swapped = click_vessel(labels, "swap", (50, 200), is_single_segment=True)
    assert (swapped[200, 50], swapped[200, 200]) == (VEIN, ARTERY)


def test_deleting_branch_keeps_whole_trunk(labels):
    deleted = click_vessel(labels, "delete", (100, 300))
    assert not deleted[207:, :200].any()
    assert deleted[196:205, 20:380].all()


def test_deleting_vein_keeps_crossed_artery(labels):
    expected = np.where(labels == VEIN, 0, np.where(labels == CROSSING, ARTERY, labels))
    assert np.array_equal(click_vessel(labels, "delete", (300, 100)), expected)


def test_deleting_speck_touches_nothing_else(labels):
    speckled = labels.copy()
    speckled[20:22, 20:22] = ARTERY
    assert np.array_equal(click_vessel(speckled, "delete", (20, 20)), labels)


@pytest.mark.parametrize("point", [(200, 100), (-500, -500), (900, 900)])
def test_click_beside_vessels_is_refused(labels, point):
    with pytest.raises(RefusalError, match="no vessel"):
        click_vessel(labels, "swap", point)


@pytest.mark.parametrize("diameter", [1, 3, 7])
def test_stroke_has_its_diameter_and_makes_crossing(labels, diameter):
    points = [(200, 100), (200, 390)]
    stroke = StrokeChange(type="stroke", paint="vein", points=points, diameter=diameter)
    fov_mask = np.broadcast_to(np.arange(400)[:, None] < 300, labels.shape)
    painted = paint_stroke(labels, stroke, fov_mask)
    assert np.count_nonzero(painted[150, 150:250]) == diameter
    assert painted[[150, 200, 350], 200].tolist() == [VEIN, CROSSING, 0]


def test_ellipse_fills_its_box():
    rows, columns = np.nonzero(draw_ellipse((100, 100), (69.5, 19.5, 9.5, 59.5)))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (10, 20, 69, 59)
    assert len(rows) == pytest.approx(np.pi * 30 * 20, rel=0.01)
