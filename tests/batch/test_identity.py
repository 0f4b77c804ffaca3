"""Metadata, scales and edits belong to a photograph's content, not to its path."""

import os
import shutil

import pytest
from batch_helpers import read_column, read_measurements, write_text
from helpers import load_image, read_results, save_image

import vasculum
from vasculum import UsageError
from vasculum.batch import planner

METADATA = "image,microns_per_pixel,name\nleft/a.png,18,Abbott\nright/a.png,19,Zapata\n"


def edit_mask(path):
    pixels = load_image(path)
    pixels[: len(pixels) // 3] = 0
    return save_image(path, pixels).read_bytes()


def replace_photograph(path):
    save_image(path, load_image(path) // 4 * 3)


def move_study_image(directory, source, target):
    """Rename a photograph with its supplied masks."""
    for parent in [directory / "photos", *(directory / "masks").iterdir()]:
        (parent / source).rename(parent / target)


def test_replaced_photograph_inherits_nothing(measure, output_directory, tmp_path, capsys):
    mask_path, path = output_directory / "vessels/left/a.png", tmp_path / "photos/left/a.png"
    edited_content, original_content = edit_mask(mask_path), path.read_bytes()
    measure(metadata=write_text(tmp_path / "t.csv", METADATA), microns_per_pixel=17)

    replace_photograph(path)
    assert measure().already_done == 2
    row, log = read_measurements(output_directory)["left/a.png"], capsys.readouterr().err
    assert (row["name"], row["microns_per_pixel"]) == ("", "")
    assert "edited" not in row["message"]
    assert read_column(output_directory, "name")["right/a.png"] == "Zapata"
    assert "Replacing the results of changed files: left/a.png." in log
    assert "do not inherit the metadata and the scale" in log
    (detached_path,) = output_directory.glob("detached-edits/*/vessels.png")
    assert detached_path.read_bytes() == edited_content
    assert str(detached_path) in log

    path.write_bytes(original_content)
    measure()
    assert mask_path.read_bytes() == edited_content
    assert "your edited vessels mask" in read_column(output_directory, "message")["left/a.png"]
    assert not (output_directory / "detached-edits").exists()


def test_unchanged_row_for_replaced_photograph_is_flagged(measure, output_directory, tmp_path):
    def is_flagged(**options):
        measure(**options)
        row = read_measurements(output_directory)["left/a.png"]
        return (row["status"], "for another photograph" in row["message"]) == ("flagged", True)

    table = write_text(tmp_path / "t.csv", METADATA)
    assert not is_flagged(metadata=table)
    replace_photograph(tmp_path / "photos/left/a.png")
    assert is_flagged(metadata=table)
    assert is_flagged(metadata=table)
    corrected = write_text(tmp_path / "corrected.csv", METADATA.replace("Abbott", "Miller"))
    assert not is_flagged(metadata=corrected)
    assert not is_flagged(metadata=table, overwrite=True)


def test_metadata_of_unprocessed_photograph_is_not_inherited(
    measure, output_directory, tmp_path, monkeypatch
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    path = (tmp_path / "photos/left/a.png").copy(tmp_path / "photos/new.png")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("vasculum.batch.runner.execute_requests", raise_interrupt)
        measure(metadata=write_text(tmp_path / "t.csv", "image,name\nnew,Abbott\n"))
    path.write_bytes(b"another file")
    measure()
    assert read_column(output_directory, "name")["new.png"] == ""


def test_file_that_changes_during_run_fails(segment, photos, output_directory, monkeypatch):
    plan_jobs = planner.JobPlanner.plan_jobs

    def plan_and_replace(*arguments):
        replace_photograph(photos / "a.png")
        return plan_jobs(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(planner.JobPlanner, "plan_jobs", plan_and_replace)
        segment(photos / "a.png", output_directory)
    assert "changed during the run" in read_results(output_directory)["a.png"]["message"]
    assert segment(photos / "a.png", output_directory).ok == 1


def test_renamed_photograph_keeps_metadata_and_edits(measure, output_directory, tmp_path):
    edited_content = edit_mask(output_directory / "vessels/right/a.png")
    measure(metadata=write_text(tmp_path / "t.csv", METADATA))
    expected_row = read_measurements(output_directory)["right/a.png"]
    move_study_image(tmp_path, "right/a.png", "right/b.png")
    measure()
    old_row, new_row = (read_measurements(output_directory)[f"right/{x}.png"] for x in "ab")
    assert new_row == expected_row | {"image": "right/b.png"}
    assert (output_directory / "vessels/right/b.png").read_bytes() == edited_content
    assert (old_row["status"], old_row["avr_b"], old_row["name"]) == ("failed", "", "")
    assert old_row["message"] == "its file is gone, and right/b.png is the same photograph"


def test_swapped_photographs_swap_metadata(measure, output_directory, tmp_path):
    measure(metadata=(table := write_text(tmp_path / "t.csv", METADATA)))
    move_study_image(tmp_path, "left/a.png", "swap")
    move_study_image(tmp_path, "right/a.png", "left/a.png")
    move_study_image(tmp_path, "swap", "right/a.png")
    measure()
    names = read_column(output_directory, "name")
    assert (names["left/a.png"], names["right/a.png"]) == ("Zapata", "Abbott")
    measure(metadata=table)
    assert "for another photograph" in read_column(output_directory, "message")["left/a.png"]


def test_path_in_other_letter_case_is_one_row(segment, photos, tmp_path, output_directory):
    """Links stand in for a file system that ignores case."""
    (tmp_path / "PHOTOS").symlink_to(photos)
    (photos / "A.PNG").symlink_to("a.png")
    segment([photos / "a.png", photos / "b.png"], output_directory)
    respelled = [tmp_path / "PHOTOS/A.PNG", tmp_path / "PHOTOS/b.png"]
    assert segment(respelled, output_directory).already_done == 2
    assert segment([photos, tmp_path / "PHOTOS"], output_directory).ok == 2
    assert list(read_results(output_directory)) == ["a.png", "b.png"]


@pytest.mark.parametrize("state", ["renamed", "empty", "dangling link", "unreadable"])
def test_unreachable_root_is_not_forgotten(
    state, segment, photos, tmp_path, output_directory, monkeypatch
):
    card = tmp_path / "card"
    if state == "dangling link":
        (photos / "linked").symlink_to(card)
    card.mkdir()
    (photos / "b.png").move_into(card)
    segment([photos] if state == "dangling link" else [photos, card], output_directory)
    card.rename(tmp_path / "unmounted")
    if state in ("empty", "unreadable"):
        card.mkdir()
    if state == "unreadable":
        (card / "notes.txt").touch()
        scandir = os.scandir  # permissions do not apply to root, who may run the tests

        def deny_card(path):
            if path == card:
                raise PermissionError(13, "Permission denied")
            return scandir(path)

        monkeypatch.setattr(os, "scandir", deny_card)

    with pytest.raises(UsageError, match=r"(?s)cannot tell whether.*\(1 photograph\)"):
        segment(photos, output_directory, forget_missing=True)
    assert [row["status"] for row in read_results(output_directory).values()] == ["ok", "ok"]
    assert len(list(output_directory.glob("vessels/**/*.png"))) == 2
    segment(photos, output_directory, forget_unreachable=True)
    assert len(read_results(output_directory)) == 1


def test_deleted_subdirectory_is_forgotten(measure, output_directory, tmp_path):
    shutil.rmtree(tmp_path / "photos/right")
    measure(forget_missing=True)
    assert list(read_measurements(output_directory)) == ["left/007.png", "left/a.png"]
    assert not (output_directory / "vessels/right").exists()
    assert vasculum.report(output_directory).is_file()
