"""Version 1 evaluation directories open, and their scores can be recomputed."""

import pytest
from release_fixtures import (
    FIXTURE_DIRECTORY,
    copy_fixture,
    read_json,
    read_report_rows,
    set_future_version,
)

import vasculum

STORED_SCORES = read_json(FIXTURE_DIRECTORY / "evaluation" / "scores.json")


def test_evaluation_report_shows_stored_scores(tmp_path):
    evaluation_directory = copy_fixture("evaluation", tmp_path)
    assert vasculum.report(evaluation_directory).is_file()
    report_rows = {row[0]: row for row in read_report_rows(evaluation_directory)}
    images = STORED_SCORES["results"][0]["per_image"]
    assert list(report_rows) == [image["image"] for image in images]
    for image in images:
        assert pytest.approx(image["fov"]["dice"], rel=1e-5) in report_rows[image["image"]]
    assert list((evaluation_directory / "report").rglob("*.jpg"))


def test_repeated_evaluation_gives_stored_scores(tmp_path):
    scores = vasculum.evaluate(
        FIXTURE_DIRECTORY / "dataset",
        FIXTURE_DIRECTORY / "models/vessels",
        output=copy_fixture("evaluation", tmp_path),
    )
    for region in ("fov", "whole_image"):
        expected = STORED_SCORES[region]["pooled"]
        actual = {name: scores[region]["pooled"][name] for name in expected}
        assert actual == pytest.approx(expected, abs=0.002)


def test_stored_pixel_hashes_identify_training_images():
    with pytest.raises(vasculum.UsageError):
        vasculum.evaluate(
            FIXTURE_DIRECTORY / "dataset", FIXTURE_DIRECTORY / "models/vessels", part="train"
        )


def test_future_evaluation_version_is_refused(tmp_path):
    evaluation_directory = copy_fixture("evaluation", tmp_path)
    set_future_version(evaluation_directory / "scores.json")
    with pytest.raises(vasculum.UsageError):
        vasculum.report(evaluation_directory)
