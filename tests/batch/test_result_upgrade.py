"""Result directories of format version 1, and of earlier default models."""

import shutil

import pytest
from batch_helpers import execute_sql, find_text, read_measurements, write_text
from helpers import ROOT, read_results

import vasculum
from vasculum import UsageError, VasculumError
from vasculum.batch import schema
from vasculum.batch.database import open_database


@pytest.fixture
def cohort(tmp_path):
    return shutil.copytree(ROOT / "tests/compatibility/v1/cohort", tmp_path / "cohort")


def test_migration_moves_paths_out_of_result_directory(cohort):
    directory = cohort / "results"
    (stored_path,) = execute_sql(directory, "SELECT source FROM inputs WHERE image LIKE 'left/%'")[
        0
    ]
    root = stored_path.decode().removesuffix("/photos/left/supplied.png")
    execute_sql(directory, f"UPDATE stages SET message = 'cannot read {root}/photos/a.png'")
    execute_sql(directory, r"UPDATE inputs SET source = 'C:\jdoe\edited.png' WHERE image LIKE 'e%'")
    with open_database(directory) as database:
        paths = {record.image: record.path for record in database.list_inputs()}
        assert database.get_segmentation("corrupt.png").message == "cannot read a.png"
        assert find_text(directory, root) == []
    assert bytes(paths["left/supplied.png"]) == stored_path
    assert paths["edited.png"] is None
    assert find_text(directory, "jdoe") == []
    assert execute_sql(directory, "PRAGMA user_version") == [(2,)]


def test_failed_migration_leaves_version_1(cohort, monkeypatch):
    directory = cohort / "results"
    expected_rows = execute_sql(directory, "SELECT * FROM inputs")
    monkeypatch.setattr(schema, "_V1_COPY_STATEMENTS", ["SELECT * FROM missing_table"])
    with pytest.raises(VasculumError), open_database(directory):
        pass
    assert execute_sql(directory, "PRAGMA user_version") == [(1,)]
    assert execute_sql(directory, "SELECT * FROM inputs") == expected_rows


def test_migration_isolates_damaged_rows(cohort):
    directory = cohort / "results"
    execute_sql(directory, "UPDATE notes SET note = '[4' WHERE image = 'edited.png'")
    execute_sql(directory, "UPDATE measurements SET basis = '{' WHERE image = 'edited.png'")
    with open_database(directory) as database:
        assert database.get_annotation("edited.png").is_damaged
        assert "damaged" in database.get_measurement("edited.png").error
        assert database.get_annotation("predicted.png").cells["patient"] == "0012"
        assert database.get_measurement("predicted.png").error == ""


def test_migrated_edit_of_other_photograph_stays_flagged(cohort, quick_model, threaded_workers):
    directory = cohort / "results"
    execute_sql(
        directory,
        """UPDATE measurements SET basis = json_set(basis, '$[1].vessels[2]', 'other')
        WHERE image = 'edited.png'""",
    )
    vasculum.measure(cohort / "photos/edited.png", directory, model=quick_model, overwrite=True)
    message = read_measurements(directory)["edited.png"]["message"]
    assert "your vessels mask was edited on an earlier version of the photograph" in message


def test_results_of_former_default_models_are_kept_until_overwrite(
    cohort, quick_model, threaded_workers, monkeypatch
):
    directory, path = cohort / "default-results", cohort / "photos/predicted.png"
    with pytest.raises(UsageError, match="not of the model quick"):
        vasculum.measure(path, directory, model=quick_model)
    for module in ("api.measurement", "api.segmentation", "batch.compatibility"):
        monkeypatch.setattr(f"vasculum.{module}.DEFAULT_MODEL", quick_model)
    stored_row = read_measurements(directory)["predicted.png"]

    table = write_text(cohort / "ages.csv", "image,age\npredicted,54\n")
    assert vasculum.measure(path, directory, metadata=table).already_done == 1
    assert vasculum.segment(path, directory).already_done == 1
    row = read_measurements(directory)["predicted.png"]
    assert row.items() >= (stored_row | {"age": "54"}).items()
    with pytest.raises(UsageError, match=r"edited\.png needs new results.*--overwrite"):
        vasculum.measure([path, cohort / "photos/edited.png"], directory)

    assert vasculum.measure(path, directory, overwrite=True).already_done == 0
    assert read_results(directory)["predicted.png"]["model"] == "quick"
    assert read_measurements(directory)["predicted.png"]["age"] == "54"
    assert vasculum.measure([path, cohort / "photos/edited.png"], directory).already_done == 1
