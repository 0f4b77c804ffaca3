"""`measure` on a result directory: supplied and edited masks, scales, and damaged rows."""

import shutil
from unittest.mock import ANY

import numpy as np
import pytest
from batch_helpers import STUDY_IMAGES, execute_sql, read_column, read_measurements, write_text
from helpers import copy_model, load_image, read_csv_rows, read_results, run_command, save_image
from phantoms import Pose, create_ray

import vasculum
from vasculum import UsageError
from vasculum.batch.reviews import Review
from vasculum.io.tabular import encode_csv
from vasculum.models.repository import open_bundle, select_bundles
from vasculum.morphometry import METHOD_VERSION
from vasculum.pipeline import MEASURED_MASKS, MEASURED_OUTPUTS

SUPPLIED_LAYERS = ("vessels", "arteries-veins", "disc")


def test_supplied_masks_are_measured_and_copied(measure, output_directory, tmp_path):
    rows = read_measurements(output_directory)
    assert [float(rows[image]["crae_b_px"]) for image in STUDY_IMAGES] == pytest.approx(
        [1.7484 * width for width in (6, 8, 10)], rel=0.02
    )
    assert rows["left/a.png"]["crae_b_um"] == rows["left/a.png"]["scale_source"] == ""
    assert "measured from your own vessels mask" in rows["left/a.png"]["message"]
    for layer in SUPPLIED_LAYERS:
        copy, source = (d / layer / "left/007.png" for d in (output_directory, tmp_path / "masks"))
        assert np.array_equal(load_image(copy), load_image(source))
    with pytest.raises(UsageError, match="a mask of yours for vessels"):
        measure(masks=None)
    with pytest.raises(UsageError, match="holds results of your own masks"):
        vasculum.segment(tmp_path / "photos", output_directory)

    shutil.copy(tmp_path / "masks/vessels/right/a.png", tmp_path / "masks/vessels/left/a.png")
    assert measure().already_done == 2
    densities = read_column(output_directory, "vessel_density")
    assert densities["left/a.png"] == densities["right/a.png"]


def test_edited_mask_changes_only_its_row_and_is_kept(measure, output_directory):
    previous_rows = read_measurements(output_directory)
    vessels_path, disc_path = (output_directory / x / "left/a.png" for x in ("vessels", "disc"))
    edited = load_image(vessels_path)
    edited[Pose().draw_lines((create_ray(5, 40, 320), 20))] = 0
    save_image(vessels_path, np.dstack([edited] * 3))  # as a paint program saves it
    assert measure(overwrite=True).already_done == 2
    rows = read_measurements(output_directory)
    changed_row = rows.pop("left/a.png")
    assert (changed_row["artery_count_b"], changed_row["crae_b_px"]) == ("5", "")
    assert "measured from your edited vessels mask" in changed_row["message"]
    assert rows.items() <= previous_rows.items()
    assert load_image(vessels_path).ndim == 3
    assert measure().already_done == 3

    save_image(disc_path, edited[:100])
    assert measure().failed == 1
    assert "1024 x 100" in read_column(output_directory, "message")["left/a.png"]
    disc_path.unlink()
    vessels_path.unlink()
    assert measure().failed == 0
    assert read_measurements(output_directory) == previous_rows


def test_every_measured_mask_is_written_and_editable(measure, output_directory):
    for name in MEASURED_MASKS:
        path = output_directory / name / "left/a.png"
        save_image(path, load_image(path), compress_level=0)
    assert measure().already_done == 2
    row = read_measurements(output_directory)["left/a.png"]
    for name in MEASURED_MASKS:
        assert f"measured from your edited {name} mask" in row["message"]
        assert f"{name} yours" in row["made_with"]


def test_scale_needs_no_measuring_and_persists(measure, output_directory, tmp_path):
    assert measure(microns_per_pixel=18).already_done == 3
    measure(tmp_path / "photos/right/a.png", microns_per_pixel=20)
    measure()
    rows = read_measurements(output_directory)
    assert [float(rows[image]["disc_diameter_um"]) for image in STUDY_IMAGES] == pytest.approx(
        [1800, 1800, 2000], rel=0.005
    )
    with pytest.raises(UsageError, match="makes the optic disc 2 µm across"):
        measure(microns_per_pixel=0.018)
    assert read_measurements(output_directory) == rows
    measure(overwrite=True)
    assert read_measurements(output_directory) == rows


def test_one_scale_for_two_cameras_is_refused(measured_study, quick_model, tmp_path):
    for directory in ("photos", *(f"masks/{layer}" for layer in SUPPLIED_LAYERS)):
        pixels = load_image(measured_study / directory / "left/a.png")
        save_image(tmp_path / directory / "large.png", pixels)
        save_image(tmp_path / directory / "small.png", pixels[::2, ::2])
    arguments = ["measure", "photos", "-o", "out", "--masks", "masks", "--segments"]
    arguments += ["--model", quick_model]
    process = run_command(*arguments, "--microns-per-pixel", 18, cwd=tmp_path)
    assert process.returncode == 2
    assert "one scale cannot fit small.png" in process.stderr
    assert set(read_column(tmp_path / "out", "width_um").values()) == {""}

    (tmp_path / "cameras.csv").write_text("image,microns_per_pixel\nlarge,18\nsmall,36\n")
    process = run_command(*arguments, "--metadata", "cameras.csv", cwd=tmp_path)
    assert process.returncode == 0
    assert "2 already done" in process.stderr
    veins = [
        row for row in read_csv_rows(tmp_path / "out/segments.csv") if row["vessels"] == "vein"
    ]
    assert [float(row["width_um"]) for row in veins] == pytest.approx([12 * 18] * 12, rel=0.05)
    assert [float(row["length_dd"]) for row in veins] == pytest.approx([2.45] * 12, rel=0.02)


def test_mask_from_other_subdirectory_is_refused(measured_study, tmp_path, output_directory):
    save_image(tmp_path / "masks/disc/right/a.png", Pose().draw_ellipse(0, 50))
    inputs = [measured_study / "photos/left/a.png", measured_study / "photos/left/007.png"]
    with pytest.raises(UsageError, match="none is named after a photograph"):
        vasculum.measure(inputs, output_directory, masks=tmp_path / "masks")
    with pytest.raises(UsageError, match="has none of the subdirectories"):
        vasculum.measure(inputs, output_directory, masks=tmp_path / "masks/disc")


def test_measure_extends_segment_and_new_mask_invalidates_row(
    segment, retina, quick_model, tmp_path, output_directory
):
    photos, options = tmp_path / "photos", {"model": quick_model, "workers": 1}
    save_image(photos / "a.png", retina)
    (photos / "empty.jpg").touch()
    segment(photos, output_directory, overlay=True)
    mask = (output_directory / "vessels/a.png").read_bytes()
    summary = vasculum.measure(photos, output_directory, **options)
    assert (summary.ok, summary.failed, summary.table.name) == (1, 1, "measurements.csv")
    assert (output_directory / "vessels/a.png").read_bytes() == mask
    assert (output_directory / "overlay/a.png").exists()
    rows, single = read_measurements(output_directory), vasculum.measure(retina, model=quick_model)
    assert "is empty" in rows["empty.jpg"]["message"]
    assert rows["empty.jpg"]["message"] == read_results(output_directory)["empty.jpg"]["message"]
    (tmp_path / "single.csv").write_bytes(encode_csv(list(single), [single.row]))
    (expected_row,) = read_csv_rows(tmp_path / "single.csv")
    assert (
        rows["a.png"]
        == {"image": "a.png", "duplicate_of": "", "made_with": ANY, **Review().get_cells()}
        | expected_row
    )
    bundles = select_bundles(MEASURED_OUTPUTS, open_bundle(quick_model))
    assert rows["a.png"]["made_with"].split(", ") == [
        f"method {METHOD_VERSION}",
        *(f"{name} {bundle.card.version}" for name, bundle in bundles.items()),
    ]

    segment(photos, output_directory, probability=True)
    assert read_measurements(output_directory) == rows
    assert (output_directory / "disc/a.png").exists()
    other_model = copy_model(bundles["disc"].directory, tmp_path / "disc", threshold=0.61)
    with pytest.raises(UsageError, match="another model for disc"):
        vasculum.measure(photos, output_directory, disc_model=other_model, **options)

    save_image(photos / "a.png", retina[:, ::-1])
    segment(photos, output_directory)
    assert read_column(output_directory, "status")["a.png"] == "failed"
    assert not (output_directory / "disc/a.png").exists()


@pytest.mark.parametrize("function", [vasculum.segment, vasculum.measure])
def test_model_without_vessels_is_refused(function, quick_model, photos, tmp_path):
    model = copy_model(quick_model, tmp_path / "disc", task="disc", additional_outputs={})
    with pytest.raises(UsageError, match="is a model for disc, not for vessels"):
        function(photos, tmp_path / "out", model=model)


def test_masks_may_be_supplied_inside_result_directory(
    measured_study, quick_model, threaded_workers, tmp_path, output_directory
):
    def measure_in_place(inputs, **options):
        options |= {"masks": output_directory, "model": quick_model, "workers": 1}
        return vasculum.measure(inputs, output_directory, **options)

    path = (measured_study / "photos/left/a.png").copy(tmp_path / "a.png")
    for layer, suffix in [("vessels", "tif"), ("arteries-veins", "png"), ("disc", "png")]:
        mask = load_image(measured_study / "masks" / layer / "left/a.png")
        save_image(output_directory / layer / f"a.{suffix}", mask)
    assert measure_in_place(path).failed == 0
    row = read_measurements(output_directory)["a.png"]
    assert "vessels yours, arteries-veins yours, disc yours" in row["made_with"]
    assert measure_in_place(path).already_done == 1

    path.rename(tmp_path / "away.png")
    (tmp_path / "empty.png").touch()
    measure_in_place(
        f"@{write_text(tmp_path / 'list.txt', 'empty.png\n' + str(path))}", segments=True
    )
    kept_row = read_measurements(output_directory)["a.png"]
    assert (kept_row["status"], kept_row["width_px"]) == ("failed", row["width_px"])


def test_table_is_rebuilt_only_if_changed(measure, output_directory, monkeypatch):
    path = output_directory / "measurements.csv"
    summary, content = measure(), path.read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr("vasculum.batch.csv_export.build_rows")
        assert measure() == summary
    path.write_text("mine")
    measure()
    assert path.read_bytes() == content
    assert (output_directory / "measurements.edited-1.csv").read_text() == "mine"


@pytest.mark.parametrize("assignment", ["features = x'00ff'", "provenance = '[2, 7'"])
def test_damaged_measurement_fails_its_row_until_remeasured(assignment, measure, output_directory):
    expected_rows = read_measurements(output_directory)
    statement = f"UPDATE measurements SET {assignment} WHERE image = 'left/a.png'"
    execute_sql(output_directory, statement)
    vasculum.report(output_directory)
    table = "".join(path.read_text() for path in output_directory.glob("report/table/rows-*"))
    assert table.count("its stored measurements are damaged; run measure") == 1
    assert measure().already_done == 2
    assert read_measurements(output_directory) == expected_rows


def test_damaged_metadata_flags_its_row_until_given_again(measure, output_directory, tmp_path):
    table = write_text(tmp_path / "visits.csv", "image,age\n007,54\n")
    measure(metadata=table)
    expected_rows = read_measurements(output_directory)
    execute_sql(output_directory, "UPDATE annotations SET cells = CAST(x'ff7b' AS TEXT)")
    measure()
    row = read_measurements(output_directory)["left/007.png"]
    assert row["status"] == "flagged"
    assert "its stored metadata is damaged" in row["message"]
    measure(metadata=table)
    assert read_measurements(output_directory) == expected_rows
