"""Removed data, the owner's paths and burned-in text stay out of a result directory."""

import csv
import shutil

import cv2
import numpy as np
import pytest
from batch_helpers import find_text, read_column, write_text
from helpers import copy_model, load_image, read_results, save_image

import vasculum
from vasculum.batch import processing, runner
from vasculum.batch.input_roots import redact_directories
from vasculum.batch.path_digests import PathDigests


def test_replaced_metadata_is_erased_from_every_file(
    measure, output_directory, tmp_path, monkeypatch
):
    for index in range(80):  # enough rows to split the database's pages
        (tmp_path / f"photos/{index}.jpg").touch()
    lines = [f"{index}.jpg,{index},Surname{index:03}{'x' * index}" for index in range(80)]
    measure(metadata=write_text(tmp_path / "t.csv", "\n".join(["image,id,name", *lines])))
    table = output_directory / "measurements.csv"
    for delimiter in ";,":  # the first becomes `.edited-1`; the second is still in place
        measure()
        header, *rows = csv.reader(table.read_text("utf-8-sig").splitlines())
        with table.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter)
            writer.writerows([[*header, "grade"], *([*row, "my grade"] for row in rows)])
    vasculum.report(output_directory)
    assert len(find_text(output_directory, "Surname")) >= 5

    leaks_during_run = []

    def search_database(*_):
        leaks_during_run.extend(x for x in find_text(output_directory, "Surname") if "journal" in x)

    monkeypatch.setattr(runner, "_run_jobs", search_database)
    lines = [line.rpartition(",")[0] for line in lines]
    measure(metadata=write_text(tmp_path / "t.csv", "\n".join(["image,id", *lines])))
    assert leaks_during_run == []
    assert find_text(output_directory, "Surname") == []
    assert read_column(output_directory, "id")["79.jpg"] == "79"
    for number in (1, 2):
        edited_text = (output_directory / f"measurements.edited-{number}.csv").read_text()
        assert edited_text.count("my grade") == 83


def test_forgotten_photograph_is_erased_from_every_file(
    segment, quick_model, photos, retina, tmp_path, output_directory, capsys
):
    other_model = copy_model(quick_model, tmp_path / "other", name="other", threshold=0.9)
    (photos / "Jane Doe").mkdir()
    (photos / "b.png").rename(photos / "Jane Doe/left.png")
    save_image(photos / "c.png", retina[::-1])
    segment(photos, output_directory, overlay=True)
    vasculum.report(output_directory)
    table, edited_mask = output_directory / "results.csv", output_directory / "vessels/c.png"
    table.write_text(table.read_text().replace("a.png,ok", "a.png,checked"))
    save_image(edited_mask, ~load_image(edited_mask))
    shutil.rmtree(photos / "Jane Doe")
    (photos / "c.png").unlink()
    segment(photos, output_directory, model=other_model, overwrite=True)
    assert len(read_results(output_directory)) == 3
    assert "the table mixes models" in capsys.readouterr().err

    segment(photos, output_directory, model=other_model, forget_missing=True)
    assert list(read_results(output_directory)) == ["a.png"]
    assert edited_mask.exists()
    assert find_text(output_directory, "Jane Doe") == []
    assert "a.png,checked" in (output_directory / "results.edited-1.csv").read_text()
    assert (output_directory / "report/photographs/a.jpg").exists()


def test_shared_directory_has_no_paths_and_still_works(
    measure, output_directory, tmp_path, monkeypatch
):
    def raise_with_path(path):
        raise RuntimeError(f"cannot map {path}")

    (tmp_path / "photos/bad.jpg").touch()
    with monkeypatch.context() as patch:
        patch.setattr(processing, "read_image", raise_with_path)
        measure()
    assert "cannot map bad.jpg" in read_column(output_directory, "message")["bad.jpg"]
    preview = vasculum.report(output_directory).parent / "report/photographs/left/a.jpg"
    assert preview.exists()
    for name in (tmp_path.name, tmp_path.parent.name, "photos"):
        assert find_text(output_directory, name) == []

    received = (tmp_path / "photos").rename(tmp_path / "received")
    vasculum.report(output_directory)
    assert preview.exists()
    summary = measure(received)
    assert (summary.already_done, summary.failed) == (3, 1)
    assert len(read_results(output_directory)) == 4


def test_path_code_resolves_only_where_directory_exists(tmp_path):
    (directory := tmp_path / "Doe" / "visit 1").mkdir(parents=True)
    code = PathDigests().encode_path(directory)
    assert "Doe" not in code
    assert code != PathDigests().encode_path(directory)
    assert PathDigests().resolve_code(code) == directory
    directory.rmdir()
    assert PathDigests().resolve_code(code) is None


def test_known_path_resolves_below_unlistable_directory(tmp_path, monkeypatch):
    def deny_listing(path):
        raise PermissionError(13, "Permission denied")

    code, digests = PathDigests().encode_path(tmp_path), PathDigests()
    monkeypatch.setattr("os.listdir", deny_listing)
    assert digests.resolve_code(code) is None
    digests.add_known_paths([tmp_path / "out"])
    assert digests.resolve_code(code) == tmp_path


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cannot open '/home/j doe/study/a.jpg' now", "cannot open 'a.jpg' now"),
        (r"OSError('C:\\Users\\jdoe\\a.jpg')", "OSError('a.jpg')"),
        (r"\\server\share\a.jpg: broken", "a.jpg: broken"),
        (
            "vessels/left/a.png has 4 µm / px, or 3 / 4",
            "vessels/left/a.png has 4 µm / px, or 3 / 4",
        ),
    ],
)
def test_redact_directories(message, expected):
    assert redact_directories(message) == expected


def test_overlay_omits_photograph_that_may_contain_text(
    segment, quick_model, retina, tmp_path, output_directory
):
    def get_visible_fraction():
        overlay, mask = (load_image(output_directory / x / "a.png") for x in ("overlay", "vessels"))
        assert overlay[mask > 0, 2].min() > 170
        return overlay[mask == 0].any(axis=1).mean()

    rimless = np.ascontiguousarray(retina[100:500, 100:500])
    cv2.putText(rimless, "Jane Doe", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    path = save_image(tmp_path / "photos/a.png", rimless)
    vasculum.measure(path, output_directory, overlay=True, model=quick_model)
    assert get_visible_fraction() == 0
    assert "--show-unmasked" in read_results(output_directory)["a.png"]["message"]
    assert "--show-unmasked" in read_column(output_directory, "message")["a.png"]

    segment(path, output_directory, overlay=True, show_unmasked=True)
    assert get_visible_fraction() > 0.99
    assert "--show-unmasked" not in read_column(output_directory, "message")["a.png"]
    segment(path, output_directory, overlay=True)
    assert get_visible_fraction() == 0
