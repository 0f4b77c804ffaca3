import json
import shutil

import numpy as np
import pytest
from eye_phantoms import SIZE, draw_eye
from helpers import assert_no_image_in_cycles, load_image, read_csv_rows, run_command, save_image
from PIL import Image

import vasculum
from vasculum.comparison import runner
from vasculum.executors.local import open_thread_executor
from vasculum.io.av_labels import encode_av_colors

METADATA = """image,Participant,eye,visit
before.png,Ada,OD,1
after.png,Ada,OD,2
stranger.png,Ada,OD,3
"""


@pytest.fixture(scope="module")
def measured_study(tmp_path_factory, quick_model):
    """One eye before and after its arteries narrow by 10%, and another eye filed with them."""
    root = tmp_path_factory.mktemp("study")
    eyes = {
        "before": draw_eye(0),
        "after": draw_eye(0, 1.1 * np.exp(0.1j), 40 + 5j, artery_scale=0.9),
        "stranger": draw_eye(1),
    }
    for name, (rgb, labels) in eyes.items():
        rgb[4:24, 4:44] = 255  # a name in the corner
        save_image(root / f"photos/{name}.png", rgb)
        save_image(root / f"masks/vessels/{name}.png", labels > 0)
        save_image(root / f"masks/arteries-veins/{name}.png", encode_av_colors(labels))
    (root / "metadata.csv").write_text(METADATA)
    measure_study(root, quick_model)
    vasculum.compare(root / "out", workers=1)
    shutil.copytree(root, root.with_name("pristine_study"))
    return root


@pytest.fixture
def study(measured_study, monkeypatch):
    """The study as it was first compared. Pairs run in a thread, which starts faster."""
    shutil.rmtree(measured_study)
    shutil.copytree(measured_study.with_name("pristine_study"), measured_study)
    monkeypatch.setattr(runner, "open_process_executor", open_thread_executor)
    return measured_study


def measure_study(root, model, **options):
    inputs = {"masks": root / "masks", "metadata": root / "metadata.csv", "model": model}
    vasculum.measure(root / "photos", root / "out", workers=1, **inputs, **options)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def get_codes(row):
    return row["reason_codes"].split()


def test_tables_recover_the_narrowing_and_reject_the_other_eye(study):
    same, other = read_csv_rows(study / "out/comparison/changes.csv")
    assert list(same.values())[:2] == ["before.png", "after.png"]
    assert list(same.values())[5:9] == ["Ada", "right", "1", "2"]
    assert float(same["artery_caliber_change_percent"]) == pytest.approx(-10, abs=1.5)
    assert float(same["artery_caliber_change_high"]) < 0
    assert float(same["vein_caliber_change_percent"]) == pytest.approx(0, abs=1.5)
    assert float(same["magnification"]) == pytest.approx(1.1, abs=0.005)
    assert (other["status"], get_codes(other)[0]) == ("failed", "not_registered")
    assert (other["artery_caliber_change_percent"], other["picture"]) == ("", "")
    vessels = read_csv_rows(study / "out/comparison/vessels.csv")
    assert len(vessels) == int(same["artery_count"]) + int(same["vein_count"])


def test_picture_has_two_aligned_frames_without_the_corner_text(study):
    row = read_csv_rows(study / "out/comparison/changes.csv")[0]
    with Image.open(study / "out" / row["picture"]) as picture:
        first = np.array(picture.convert("RGB"), float)
        picture.seek(1)
        second = np.array(picture.convert("RGB"), float)
    assert max(first[:30, :50].max(), second[:30, :50].max()) < 10
    center = np.s_[SIZE // 4 : -SIZE // 4, SIZE // 4 : -SIZE // 4, 1]
    assert np.corrcoef(first[center].ravel(), second[center].ravel())[0, 1] > 0.9


def test_photograph_that_may_contain_text_is_not_shown(study, monkeypatch):
    monkeypatch.setattr("vasculum.transforms.image.FundusImage.may_contain_text", True)
    shutil.rmtree(study / "out/comparison")
    row = vasculum.compare(study / "out").rows[0]
    assert (get_codes(row)[-1], row["picture"]) == ("may_contain_text", None)
    assert not list((study / "out").rglob("*.webp"))


def test_repeated_call_compares_nothing_even_without_photographs(study, monkeypatch):
    expected = read_files(study / "out/comparison")
    shutil.rmtree(study / "photos")
    monkeypatch.setattr(runner, "compare_pair", None)
    vasculum.compare(study / "out")
    assert read_files(study / "out/comparison") == expected


def test_unreachable_photographs_give_numbers_and_later_a_picture(study):
    shutil.rmtree(study / "out/comparison")
    (study / "photos").rename(study / "elsewhere")
    row = vasculum.compare(study / "out").rows[0]
    assert "photograph_unreachable" in get_codes(row)
    assert (row["status"], row["picture"], row["focus_correction_percent"]) == (
        "flagged",
        None,
        None,
    )
    assert row["artery_caliber_change_percent"] == pytest.approx(-10, abs=1.5)
    (study / "elsewhere").rename(study / "photos")
    assert (study / "out" / vasculum.compare(study / "out").rows[0]["picture"]).is_file()


def test_edited_and_damaged_masks_are_noticed(study):
    path = study / "out/arteries-veins/after.png"
    save_image(path, load_image(path).max(axis=2, keepdims=True) * np.array([0, 0, 1], np.uint8))
    (study / "out/vessels/stranger.png").write_bytes(b"damaged")
    edited, damaged = vasculum.compare(study / "out").rows
    assert (edited["artery_count"], edited["avr_change_percent"]) == (0, None)
    assert "few_arteries" in get_codes(edited)
    assert get_codes(damaged)[0] == "invalid_mask"
    assert "the follow-up: the vessels mask" in damaged["message"]
    assert str(study) not in damaged["message"]


def test_exception_fails_only_its_pair_and_is_retried(study, monkeypatch):
    next((study / "out").rglob("*.webp")).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(runner, "compare_pair", lambda _: 1 / 0)
        rows = vasculum.compare(study / "out").rows
    assert [get_codes(row)[0] for row in rows] == ["internal_error", "not_registered"]
    assert vasculum.compare(study / "out").rows[0]["picture"]


def test_edited_table_is_kept(study):
    (study / "out/comparison/changes.csv").write_text("my notes")
    assert len(read_csv_rows(vasculum.compare(study / "out").changes_path)) == 2
    assert (study / "out/comparison/changes.edited-1.csv").read_text() == "my notes"


def test_foreign_or_later_comparison_directory_is_refused(study):
    (path := study / "out/comparison/format.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(vasculum.UsageError, match="format version 99"):
        vasculum.compare(study / "out")
    path.unlink()
    with pytest.raises(vasculum.UsageError, match="was not written by this command"):
        vasculum.compare(study / "out")


def test_invalid_pairs_lose_nothing(study):
    expected = read_files(study / "out/comparison")
    (study / "pairs.csv").write_text("baseline,follow_up\nbefore,unknown\n")
    with pytest.raises(vasculum.UsageError, match="'unknown' is not an image"):
        vasculum.compare(study / "out", pairs=study / "pairs.csv")
    assert read_files(study / "out/comparison") == expected


def test_forgotten_photograph_leaves_no_trace(study, quick_model):
    (study / "photos/after.png").unlink()
    measure_study(study, quick_model, forget_missing=True)
    files = read_files(study / "out/comparison")
    assert [path.suffix for path in files] == [".json", ".json"]  # the format, and the other pair
    assert b"after" not in b"".join(files.values())


def test_removed_metadata_leaves_no_trace(study, quick_model):
    (study / "metadata.csv").write_text("image,age\nbefore.png,50\nafter.png,51\nstranger.png,52\n")
    measure_study(study, quick_model)
    texts = [
        x for path, x in read_files(study / "out/comparison").items() if path.suffix != ".webp"
    ]
    assert b"Ada" not in b"".join(texts)
    with pytest.raises(vasculum.UsageError, match="no column participant"):
        vasculum.compare(study / "out")


def test_command_exits_with_1_for_a_failed_pair(study):
    completed = run_command("compare", study / "out")
    assert completed.returncode == 1
    assert "1 failed" in completed.stderr


def test_directory_without_results_is_refused(tmp_path):
    with pytest.raises(vasculum.UsageError, match="holds no measurements"):
        vasculum.compare(tmp_path)
    assert not list(tmp_path.iterdir())


def test_to_pandas(study):
    pytest.importorskip("pandas")
    comparison = vasculum.compare(study / "out")
    assert comparison.to_pandas()["artery_caliber_change_percent"].isna().tolist() == [False, True]
    assert set(comparison.to_pandas("vessels")["vessels"]) == {"artery", "vein"}


def test_comparing_leaves_no_image_in_reference_cycles(study):
    shutil.rmtree(study / "out/comparison")
    with assert_no_image_in_cycles():
        assert vasculum.compare(study / "out").rows[0]["artery_count"] > 0
