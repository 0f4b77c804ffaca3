"""Resuming, naming and protecting the files of a result directory, through the Python API."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from batch_helpers import execute_sql, write_text
from helpers import copy_model, load_image, read_results, save_image

import vasculum
from vasculum import UsageError, VasculumError
from vasculum.batch import table_files


@pytest.fixture
def other_model(quick_model, tmp_path):
    return copy_model(quick_model, tmp_path / "other", name="other", threshold=0.9)


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*.png")}


def test_colliding_names_get_distinct_rows_and_masks(segment, retina, tmp_path, output_directory):
    names = ["p1.2020.left.bmp", "p1.2020.right.bmp", "a.bmp", "a.png", "A.png", "a.png.png"]
    names += ["x/1.bmp", "y/1.bmp", '=1+1 "q", é 眼.bmp', "-2.bmp", "[red]two\nlines.bmp"]
    for index, name in enumerate(names):
        save_image(tmp_path / "photos" / name, retina[: 600 - index])
    assert segment(tmp_path / "photos", output_directory).ok == len(names)

    rows = read_results(output_directory)
    assert len({row["mask"].casefold() for row in rows.values()}) == len(names)
    assert rows["p1.2020.left.bmp"]["mask"] == "vessels/p1.2020.left.png"
    for index, name in enumerate(names):
        row = rows[f"'{name}" if name[0] in "=-" else name]
        assert load_image(output_directory / row["mask"]).shape == (600 - index, 600)


def test_only_new_changed_or_missing_work_is_done(segment, photos, retina, output_directory):
    segment(photos, output_directory)
    masks, times = output_directory / "vessels", get_modification_times(output_directory)
    shutil.copy(photos / "a.png", photos / "copy.tmp")
    (photos / "copy.tmp").replace(photos / "a.png")
    assert segment(photos, output_directory).already_done == 2
    assert get_modification_times(output_directory) == times

    save_image(photos / "b.png", retina[::-1])
    save_image(photos / "c.png", retina)
    assert segment(photos, output_directory).already_done == 1
    assert np.array_equal(load_image(masks / "b.png") > 0, segment(retina[::-1]).mask)

    (masks / "a.png").unlink()
    (masks / "c.png").write_bytes(b"")
    assert segment(photos, output_directory).already_done == 1
    assert np.array_equal(load_image(masks / "a.png"), load_image(masks / "c.png"))


def test_change_with_equal_size_and_mtime_is_detected(segment, retina, tmp_path, output_directory):
    path = save_image(tmp_path / "a.bmp", retina)
    segment(path, output_directory)
    status = path.stat()
    os.utime(save_image(path, retina[::-1]), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert segment(path, output_directory).already_done == 0


def test_later_runs_keep_rows_and_names(segment, photos, retina, tmp_path, output_directory):
    segment(photos, output_directory)
    first_mask = load_image(output_directory / "vessels/a.png")
    save_image(tmp_path / "visit2/a.png", retina[:500])
    save_image(tmp_path / "visit2/c.png", retina[:400])
    segment(tmp_path / "visit2", output_directory)
    expected_images = {"a.png", "b.png", "visit2/a.png", "visit2/c.png"}
    assert set(read_results(output_directory)) == expected_images
    assert np.array_equal(load_image(output_directory / "vessels/a.png"), first_mask)

    assert segment([photos, tmp_path / "visit2"], output_directory).already_done == 4
    moved, visit = photos.rename(tmp_path / "moved"), (tmp_path / "visit2").rename(tmp_path / "v2")
    save_image(moved / "b.png", retina[:450])
    output_directory = output_directory.rename(tmp_path / "out2")
    assert segment(moved, output_directory).already_done == 1
    assert segment(visit, output_directory).already_done == 2
    segment(save_image(moved / "left/new.png", retina), output_directory)
    assert set(read_results(output_directory)) == expected_images | {"left/new.png"}
    assert load_image(output_directory / "vessels/b.png").shape == (450, 600)


def test_unreachable_file_keeps_its_results(segment, photos, tmp_path, output_directory):
    listed = f"@{write_text(tmp_path / 'list.txt', f'{photos}/a.png\n{photos}/b.png\n')}"
    segment(listed, output_directory)
    (photos / "a.png").rename(tmp_path / "away")
    assert segment(listed, output_directory, overlay=True).failed == 1
    assert (output_directory / "vessels/a.png").exists()
    (tmp_path / "away").rename(photos / "a.png")
    assert segment(listed, output_directory, overlay=True).ok == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_input_that_becomes_fifo_fails_alone(segment, photos, output_directory):
    segment(photos, output_directory)
    (photos / "a.png").unlink()
    os.mkfifo(photos / "a.png")
    summary = segment([photos / "a.png", photos / "b.png"], output_directory)
    assert (summary.ok, summary.failed) == (1, 1)
    assert read_results(output_directory)["a.png"]["message"].endswith("earlier results are kept")


def test_other_model_needs_overwrite_and_keeps_edits(
    segment, other_model, photos, output_directory
):
    segment(photos, output_directory, probability=True, overlay=True)
    edited_path = save_image(output_directory / "vessels/a.png", np.eye(600, dtype=bool))
    edited_content = edited_path.read_bytes()
    mask, overlay = (load_image(output_directory / f"{x}/b.png") for x in ("vessels", "overlay"))
    for model in (other_model, None):
        with pytest.raises(UsageError, match=r"results of the model quick .* --overwrite"):
            segment(photos, output_directory, model=model)

    segment(photos, output_directory, model=other_model, overwrite=True)
    rows = read_results(output_directory)
    assert edited_path.read_bytes() == edited_content
    assert rows["a.png"]["status"] == "flagged"
    assert "was edited" in rows["a.png"]["message"]
    assert rows["b.png"]["model"] == "other"
    assert load_image(output_directory / "vessels/b.png").sum() < mask.sum()
    assert not np.array_equal(load_image(output_directory / "overlay/b.png"), overlay)


def test_model_none_selects_default(segment, photos, output_directory):
    segment(photos / "a.png", output_directory, model=None)
    version = read_results(output_directory)["a.png"]["model_version"]
    assert version == vasculum.load_model().card.version


def test_foreign_files_are_kept(segment, photos, output_directory):
    label = save_image(output_directory / "vessels/a.png", np.eye(600, dtype=bool)).read_bytes()
    (output_directory / "results.csv").write_text("my notes")
    summary = segment(photos, output_directory, overwrite=True)
    assert (summary.ok, summary.failed) == (1, 1)
    assert (output_directory / "vessels/a.png").read_bytes() == label
    assert (output_directory / "results.edited-1.csv").read_text() == "my notes"


def test_corrupted_input_loses_its_mask_and_is_retried(segment, photos, retina, output_directory):
    segment(photos, output_directory)
    (photos / "a.png").write_bytes(b"junk")
    assert segment(photos, output_directory).failed == 1
    assert not (output_directory / "vessels/a.png").exists()
    save_image(photos / "a.png", retina)
    assert segment(photos, output_directory).ok == 2


@pytest.mark.parametrize("subdirectory", ["results", "."])
def test_outputs_inside_input_directory_are_not_inputs(subdirectory, segment, photos):
    segment(photos, photos / subdirectory, overlay=True)
    assert segment(photos, photos / subdirectory).already_done == 2
    assert set(read_results(photos / subdirectory)) == {"a.png", "b.png"}
    with pytest.raises(UsageError, match="among the inputs"):
        segment(photos / subdirectory / "vessels", photos / subdirectory)


def test_run_resumes_after_full_disk(segment, photos, output_directory, monkeypatch):
    write_bytes = Path.write_bytes

    def write_until_full(path, content):
        if not list(output_directory.glob("vessels/*.png")):
            return write_bytes(path, content)
        write_bytes(path, content[:50])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(VasculumError, match="No space left"):
        patch.setattr(Path, "write_bytes", write_until_full)
        segment(photos, output_directory)
    assert [path.name for path in (output_directory / "vessels").iterdir()] == ["a.png"]
    summary = segment(photos, output_directory)
    assert (summary.ok, summary.already_done) == (2, 1)


def test_locked_table_is_written_to_spare_file(segment, photos, output_directory, monkeypatch):
    segment(photos / "a.png", output_directory)
    write_atomic = table_files.write_atomic

    def write_unless_locked(path, content):
        if path.name == "results.csv":
            raise PermissionError(errno.EACCES, "used by another process")
        write_atomic(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(table_files, "write_atomic", write_unless_locked)
        table = segment(photos, output_directory).table
    assert table == output_directory / "results.new.csv"
    assert "b.png" in table.read_text()
    assert segment(photos, output_directory).already_done == 2
    assert len(read_results(output_directory)) == 2
    names = sorted(path.name for path in output_directory.iterdir())
    assert names == ["journal.sqlite", "results.csv", "vessels"]


def test_later_or_damaged_database_is_refused(segment, photos, output_directory):
    output_directory.mkdir()
    execute_sql(output_directory, "PRAGMA user_version = 99")
    with pytest.raises(UsageError, match="format version 99"):
        segment(photos, output_directory)
    (output_directory / "journal.sqlite").write_bytes(b"junk" * 100)
    with pytest.raises(UsageError, match="damaged"):
        segment(photos, output_directory)


def test_scheduler_without_tls_needs_flag(segment, photos, output_directory, monkeypatch):
    def refuse_connection(*_, **__):
        raise OSError("the mock refuses")

    monkeypatch.setattr("vasculum.executors.cluster.Client", refuse_connection)
    address = "tcp://scheduler.invalid:8786"
    with pytest.raises(UsageError, match="not encrypted"):
        segment(photos, output_directory, scheduler=address)
    assert not output_directory.exists()
    with pytest.raises(UsageError, match="the mock refuses"):
        segment(photos, output_directory, scheduler=address, allow_insecure_scheduler=True)
