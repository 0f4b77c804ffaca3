"""The quadrants and the ETDRS grid of a phantom."""

import numpy as np
import pytest
from phantoms import Pose, create_arc

from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.segments import extract_segments
from vasculum.morphometry.subfields import add_subfields
from vasculum.morphometry.vessel_features import VesselSet
from vasculum.morphometry.vessels import trace_vessels

DISC, FOVEA = 150, -100


def measure_subfields(pose, lines, microns_per_pixel, fovea=FOVEA):
    mask, fov_diameter = pose.draw_lines(*lines), 1000.0
    features = ImageFeatures({"field_diameter": fov_diameter, "disc_diameter": 90.0})
    for name, point in {"disc": pose(DISC), "fovea": pose(fovea)}.items():
        features.add_values(**{f"{name}_x": point.real, f"{name}_y": point.imag})
    segments = extract_segments(mask, fov_diameter)
    vessels = VesselSet("", mask, segments, trace_vessels(segments, fov_diameter), None)
    add_subfields(features, [vessels], pose.draw_ellipse(0, 500), microns_per_pixel)
    return {row["region"]: row for row in features.regions}


@pytest.mark.parametrize("pose", [Pose(), Pose(22.5, mirrored=True)])
def test_arcs_fall_into_their_regions(pose):
    """At 10 µm a pixel, the rings end 50, 150 and 300 pixels from the fovea."""
    lines = [(create_arc(FOVEA, 100, 200, 340), 6), (create_arc(DISC, 250, 40, 120), 10)]
    rows = measure_subfields(pose, lines, 10)
    assert len(rows) == 13
    inner = rows["etdrs_inner_superior"]
    assert inner["density"] == pytest.approx(2 * 100 * 6 / (150**2 - 50**2), rel=0.02)
    assert inner["width"] == pytest.approx(6, abs=0.5)
    assert inner["tortuosity_arc_chord"] == pytest.approx(np.pi / 2 / np.sqrt(2), rel=0.01)
    assert inner["visible"] == pytest.approx(1, abs=0.01)
    assert rows["inferior"]["width"] == pytest.approx(10, abs=0.5)
    assert rows["temporal"]["width"] == pytest.approx(6, abs=0.5)
    for name in ("superior", "etdrs_center", "etdrs_inner_inferior", "etdrs_outer_temporal"):
        assert (rows[name]["density"], rows[name]["reason_codes"]) == (0, "too_few_vessels")


def test_grid_without_scale_assumes_typical_disc():
    rows = measure_subfields(Pose(), [], None, fovea=-490)
    assert rows["etdrs_center"]["grid_microns_per_pixel"] == 20
    assert rows["etdrs_outer_nasal"]["visible"] == pytest.approx(1, abs=0.02)
    outside = rows["etdrs_outer_temporal"]
    assert (outside["visible"], outside["reason_codes"]) == (0, "zone_outside")
    assert "density" not in outside
