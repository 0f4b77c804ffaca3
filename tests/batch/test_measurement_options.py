"""Reason codes, width methods, scales and regions in a result directory."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from batch_helpers import read_column, read_measurements, write_text
from helpers import read_csv_rows, save_image
from phantoms import Pose
from PIL import Image

import vasculum
from vasculum import UsageError
from vasculum.morphometry.caliber import compute_equivalent
from vasculum.reasons import Reason, join_reasons


def test_reasons_are_joined_by_importance():
    warnings = [Reason("avr_high", "c"), Reason("ungradable", "b")]
    reason = join_reasons(warnings, [Reason("no_scale"), "old", Reason("no_disc", "d")])
    reason = pickle.loads(pickle.dumps(reason))
    assert reason == "b; c; d; old"
    assert reason.code == "ungradable avr_high no_disc no_scale uncoded"
    with pytest.raises(ValueError, match="unknown"):
        Reason("unknown")


def test_status_and_codes_agree_between_tables(measure, tmp_path, caplog):
    (tmp_path / "photos/broken.png").write_text("text")
    (tmp_path / "masks/disc/left/a.png").write_text("text")
    caplog.set_level("INFO", "vasculum")
    measure(metadata=write_text(tmp_path / "m.csv", "image,eye\n007.png,R\n"))
    measurements = read_measurements(tmp_path / "out")
    assert measurements["broken.png"]["reason_codes"] == "unreadable_image"
    assert measurements["left/a.png"]["reason_codes"] == "invalid_mask"
    assert {"supplied_mask", "no_scale"} <= set(measurements["right/a.png"]["reason_codes"].split())
    for row in read_csv_rows(tmp_path / "out/results.csv"):
        expected = measurements[row["image"]]
        assert row["status"] == expected["status"]
        assert row["status"] == "ok" or row["reason_codes"] == expected["reason_codes"]
    assert "Values in 4 rows: density 2, tortuosity 2, " in caplog.text


def test_directory_keeps_one_width_method(measure, tmp_path, caplog):
    assert set(read_column(tmp_path / "out", "width_method").values()) == {"mask"}
    with pytest.raises(UsageError, match="must be mask or image, not 'edge'"):
        measure(width_method="edge")
    with pytest.raises(UsageError, match="--width-method mask"):
        measure(width_method="image")
    measure(tmp_path / "photos/right/a.png", width_method="image", overwrite=True)
    assert "mixes width methods" in caplog.text
    assert measure(width_method="image", overwrite=True).already_done == 1
    assert measure().already_done == 3
    assert set(read_column(tmp_path / "out", "width_method").values()) == {"image"}


def test_vessel_widths_reproduce_equivalents(measured_study):
    vessels = read_csv_rows(measured_study / "out/vessel_widths.csv")
    for image, row in read_measurements(measured_study / "out").items():
        for zone in ("b", "top4"):
            key = image, "artery", zone, "true"
            widths = [
                float(vessel["width_px"])
                for vessel in vessels
                if (vessel["image"], vessel["vessel_class"], vessel["zone"], vessel["used"]) == key
            ]
            assert float(f"{compute_equivalent(widths, 0.88):.6g}") == float(row[f"crae_{zone}_px"])


def test_axial_length_corrects_scale(measure, tmp_path):
    table = write_text(tmp_path / "m.csv", "image;Axial length (mm)\n007;26,218\nleft/a;NA\n")
    assert measure(metadata=table, microns_per_pixel=18).already_done == 3
    rows = read_measurements(tmp_path / "out")
    long_eye, other = rows["left/007.png"], rows["left/a.png"]
    assert (long_eye["microns_per_pixel"], long_eye["scale_source"]) == ("19.8", "axial_length")
    assert (other["microns_per_pixel"], other["scale_source"]) == ("18.0", "option")
    assert float(long_eye["disc_diameter_um"]) == pytest.approx(1980, rel=0.005)
    with pytest.raises(UsageError, match="axial_length '240'"):
        measure(metadata=write_text(table, "image,axial_length\n007,240\n"))


def test_assumed_disc_scales_rows_without_other_scale(measure, tmp_path):
    assert measure(disc_diameter_microns=1850).already_done == 3
    measure(
        metadata=write_text(tmp_path / "m.csv", "image,um/px,axial_length\n007,17,\nleft/a,,27")
    )
    rows = read_measurements(tmp_path / "out")
    assert [row["scale_source"] for row in rows.values()] == ["metadata", *["disc_diameter"] * 2]
    assert rows["left/a.png"]["disc_diameter_um"] == "1850.0"
    with pytest.raises(UsageError, match=r"--disc-diameter-microns .* not 1\.8"):
        measure(disc_diameter_microns=1.8)


def test_regions_follow_scale(retina, quick_model, threaded_workers, tmp_path):
    save_image(tmp_path / "a.png", retina, compress_level=1)

    def measure_retina(**options):
        vasculum.measure(
            tmp_path / "a.png", tmp_path / "out", model=quick_model, workers=1, **options
        )
        rows = read_csv_rows(tmp_path / "out/regions.csv")
        assert len(rows) == 3 * 13
        return float(rows[-1]["grid_microns_per_pixel"])

    grid_scale = measure_retina(regions=True)
    disc_diameter = float(read_column(tmp_path / "out", "disc_diameter_px")["a.png"])
    assert grid_scale == pytest.approx(1800 / disc_diameter, rel=1e-4)
    assert measure_retina(microns_per_pixel=round(grid_scale) + 1) == round(grid_scale) + 1


def test_supplied_cup_is_measured(measure, tmp_path):
    save_image(tmp_path / "masks/cup/left/a.png", Pose().draw_ellipse(0, 20, 30))
    assert measure().already_done == 2
    row = read_measurements(tmp_path / "out")["left/a.png"]
    assert (row["cup_disc_ratio_vertical"], row["cup_disc_ratio_horizontal"]) == ("0.6", "0.4")
    assert "your own cup mask" in row["message"]


def test_notebook_hides_photograph_that_may_contain_text(retina, quick_model):
    def get_shown_fraction(measurement):
        return np.array(Image.open(io.BytesIO(measurement._repr_png_()))).any(axis=2).mean()

    result = vasculum.measure(retina, model=quick_model)
    with_text = replace(result, may_contain_text=True)
    assert get_shown_fraction(result) > 0.6
    assert get_shown_fraction(with_text) < 0.3
    assert np.array_equal(with_text.overlay(), result.overlay())
