"""The files of `summary/`, their formats, and what happens to them later."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from helpers import ROOT, make_synthetic_dataset
from summary_helpers import get_exclusions, read_summary_files, read_summary_table, select_cells

import vasculum
from vasculum import UsageError, errors
from vasculum.batch.annotations import AnnotationUpdate
from vasculum.batch.database import open_database
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.metadata import MetadataRow
from vasculum.batch.missing_inputs import forget_missing_inputs


def test_text_stays_text_in_every_format(add, summarize, directory):
    add("=a.jpg", "0012", note="=1+1", city="Łódź\n'=x")
    summary = summarize(parquet=True)
    columns = ["participant", "image", "note", "city"]
    (row,) = read_summary_table(directory, "participants.csv")
    assert [row[column] for column in columns] == ["0012", "'=a.jpg", "'=1+1", "Łódź\n'=x"]
    for name in summary.tables:
        frame = pd.read_parquet(directory / f"summary/{name}.parquet")
        pd.testing.assert_frame_equal(frame, summary.to_pandas(name))
    frame = summary.to_pandas()
    assert frame.loc[0, columns].tolist() == ["0012", "=a.jpg", "=1+1", "Łódź\n'=x"]
    assert frame[["crae_b_dd", "avr_b"]].dtypes.tolist() == [float, float]
    run = vasculum.Summary(1, 0, 0, 0, 0, directory / "measurements.csv")
    assert run.to_pandas().loc[0, [*columns, "crae_b_px"]].tolist() == [*frame.loc[0, columns], 10]


def test_dictionary_describes_every_column(add, summarize, directory):
    add("a.jpg", "a", scale=15.0, visit="1", age="50")
    summarize()
    rows = {(x["table"], x["column"]): x for x in read_summary_table(directory, "dictionary.csv")}
    assert set(rows) == {
        (path.stem, column)
        for path in (directory / "summary").glob("*.csv")
        for column in read_summary_table(directory, path.name)[0]
    }
    assert all(row["meaning"] for row in rows.values())
    units = [rows["eyes", name]["unit"] for name in ("crae_b_dd", "crae_b_um", "avr_b")]
    assert units == ["disc diameters", "µm", "ratio"]


def test_edited_files_are_kept(add, summarize, directory):
    add("a.jpg", "a")
    summarize(parquet=True)
    for text in ("first", "second"):
        for name in ("methods.md", "eyes.csv", "notes.txt"):
            (directory / "summary" / name).write_text(text)
        summarize(eye_rule="mean")
    files = read_summary_files(directory)
    kept = {name: content for name, content in files.items() if content in (b"first", b"second")}
    assert kept == {
        "eyes.edited-1.csv": b"first",
        "eyes.edited-2.csv": b"second",
        "methods.edited-1.md": b"first",
        "methods.edited-2.md": b"second",
        "notes.txt": b"second",
    }
    assert "eyes.parquet" not in files
    summarize(eye_rule="mean")
    assert read_summary_files(directory) == files


@pytest.mark.parametrize("removed", ["image", "metadata"])
def test_removed_data_leaves_summary(add, summarize, directory, caplog, removed):
    add("a.jpg", "a", name="Jane Doe")
    summarize(parquet=True)
    (directory / "summary/methods.md").write_text("edited")
    with open_database(directory) as database:
        store = MaskStore(directory, database)
        if removed == "image":
            forget_missing_inputs(store, database.list_inputs(), True)
        else:
            rows = {"a.jpg": MetadataRow(None, {"participant": "a"})}
            AnnotationUpdate(store).apply_values(["a.jpg"], None, rows, False)
    assert read_summary_files(directory) == {"methods.md": b"edited"}
    assert "methods.md has your changes" in caplog.text


def test_damaged_row_fails_alone(add, summarize, directory):
    add("a.jpg", "a")
    add("b.jpg", "b")
    summarize()
    with closing(sqlite3.connect(directory / "journal.sqlite", autocommit=True)) as connection:
        connection.execute("UPDATE measurements SET features = x'00' WHERE image = 'a.jpg'")
    assert get_exclusions(summarize()) == {"a.jpg": "failed", "b.jpg": None}


def test_edited_measurements_table_is_not_read(add, summarize, directory):
    add("a.jpg", "a")
    summarize()
    (directory / "measurements.csv").write_text("edited")
    assert select_cells(summarize(), "eyes", "crae_b_dd") == [(0.1,)]
    assert (directory / "measurements.edited-1.csv").read_text() == "edited"


def test_version_1_directory_is_summarized(tmp_path):
    directory = shutil.copytree(ROOT / "tests/compatibility/v1/cohort/results", tmp_path / "v1")
    summary = vasculum.summarize(directory, participant_column="patient")
    rows = select_cells(summary, "photographs", "patient", "exclusion")
    unknown_eyes = [("0014", "unknown_eye"), ("0012", "unknown_eye")]
    assert rows == [("0015", "failed"), ("0013", None), *unknown_eyes]
    assert "(version 88ae8d599b42) for disc" in summary.methods
    assert "Masks were corrected manually for 1 photograph." in summary.methods

    shutil.copy(directory / "disc/predicted.png", directory / "vessels/predicted.png")
    with pytest.raises(UsageError, match=r"Edits to 1 mask are not measured yet.*predicted\.png"):
        vasculum.summarize(directory, participant_column="patient")


def test_directory_without_measurements_is_refused(add, summarize, directory):
    with pytest.raises(UsageError, match="does not exist"):
        summarize()
    assert not directory.exists()
    add("a.jpg", "a", state="unmeasured")
    with pytest.raises(UsageError, match="holds no measurements"):
        summarize()


def test_missing_extra_gives_one_line(add, summarize, monkeypatch):
    add("a.jpg", "a")
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=r"\A--parquet needs the tables extra: .*\Z"):
        summarize(parquet=True)
    with pytest.raises(UsageError, match=r"\Ato_pandas\(\) needs the tables extra: .*\Z"):
        summarize().to_pandas()


def test_evaluation_converts_to_pandas(tmp_path):
    dataset = make_synthetic_dataset(tmp_path / "data", range(2))
    frame = vasculum.evaluate(dataset, predictions=dataset / "vessels").to_pandas()
    assert frame.query("region == 'fov'")["dice"].tolist() == [1, 1]
