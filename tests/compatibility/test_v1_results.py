"""Version 1 result directories reopen at another path."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from release_fixtures import (
    FIXTURE_DIRECTORY,
    FUTURE_VERSION,
    assert_tables_match,
    copy_fixture,
    get_model_options,
    read_files,
    read_report_rows,
    read_table,
)

import vasculum

STORED_RESULTS = FIXTURE_DIRECTORY / "cohort" / "results"
TABLE_NAMES = ("measurements.csv", "results.csv", "segments.csv")


@pytest.fixture
def result_directory(tmp_path):
    return copy_fixture("cohort", tmp_path) / "results"


def repeat_measure(result_directory, **options):
    """Measure without `metadata` or a scale, so that both must come from the database."""
    return vasculum.measure(
        result_directory.parent / "photos",
        result_directory,
        masks=result_directory.parent / "masks",
        segments=True,
        workers=1,
        **get_model_options(),
        **options,
    )


def delete_tables(result_directory):
    for path in result_directory.glob("*.csv"):
        path.unlink()


def assert_report_matches_measurements(result_directory, expected_path):
    report_rows = {row[0]: row for row in read_report_rows(result_directory)}
    expected_rows = read_table(expected_path)
    assert list(report_rows) == [row["image"] for row in expected_rows]
    for expected in expected_rows:
        cells = report_rows[expected["image"]]
        assert expected["status"] in cells
        if expected["status"] != "failed":
            assert pytest.approx(float(expected["vessel_density"]), rel=1e-5) in cells


@pytest.mark.parametrize("tables", ["kept", "deleted"])
def test_repeated_measure_recomputes_nothing(tables, result_directory):
    masks = read_files(result_directory, "*.png")
    if tables == "deleted":
        delete_tables(result_directory)

    summary = repeat_measure(result_directory)

    assert (summary.ok, summary.flagged, summary.failed, summary.already_done) == (3, 0, 1, 3)
    assert read_files(result_directory, "*.png") == masks
    assert sorted(path.name for path in result_directory.glob("*.csv")) == [
        *TABLE_NAMES,
        "vessel_widths.csv",
    ]
    for name in TABLE_NAMES:
        assert_tables_match(result_directory / name, STORED_RESULTS / name)


def test_metadata_and_scales_are_restored_from_database(result_directory):
    delete_tables(result_directory)
    repeat_measure(result_directory)
    columns = ("patient", "camera", "scale_source", "microns_per_pixel")
    rows = {
        row["image"]: tuple(row[column] for column in columns)
        for row in read_table(result_directory / "measurements.csv")
    }
    assert rows["predicted.png"] == ("0012", "Canon", "metadata", "41.5")
    assert rows["edited.png"] == ("0013", "Topcon", "option", "40.0")
    assert rows["left/supplied.png"] == ("0014", "Zeiß", "metadata", "39.25")


def test_edited_mask_survives_reprocessing(result_directory):
    """`overwrite` redoes an earlier method's rows, this one from its edited vessel mask."""
    summary = repeat_measure(result_directory, overwrite=True)
    assert summary.already_done == 0
    name = "vessels/edited.png"
    assert (result_directory / name).read_bytes() == (STORED_RESULTS / name).read_bytes()
    actual, expected = (
        {row["image"]: row["vessel_density"] for row in read_table(directory / "measurements.csv")}
        for directory in (result_directory, STORED_RESULTS)
    )
    assert float(actual["edited.png"]) == pytest.approx(float(expected["edited.png"]), rel=1e-5)


@pytest.mark.parametrize("derived_files", ["kept", "deleted"])
def test_report_shows_stored_rows(derived_files, result_directory):
    if derived_files == "deleted":
        delete_tables(result_directory)
        shutil.rmtree(result_directory / "report")
        (result_directory / "index.html").unlink()
    else:
        (result_directory / "report/table/rows-0.js").write_text("")
    assert vasculum.report(result_directory).is_file()
    assert_report_matches_measurements(result_directory, STORED_RESULTS / "measurements.csv")


def test_results_of_default_models_open_unchanged(tmp_path):
    """This must also hold once the bundled models that wrote the directory are replaced."""
    result_directory = copy_fixture("cohort/default-results", tmp_path)
    stored_files = read_files(result_directory, "*.csv") | read_files(result_directory, "*.png")
    assert vasculum.report(result_directory).is_file()
    assert_report_matches_measurements(result_directory, result_directory / "measurements.csv")
    assert stored_files.items() <= read_files(result_directory).items()


@pytest.mark.parametrize("open_results", [repeat_measure, vasculum.report])
def test_future_database_version_is_refused(open_results, result_directory):
    with closing(sqlite3.connect(result_directory / "journal.sqlite")) as connection:
        connection.execute(f"PRAGMA user_version = {FUTURE_VERSION}")
    with pytest.raises(vasculum.UsageError):
        open_results(result_directory)
