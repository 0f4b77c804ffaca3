"""Read and compare the files in v1/, which scripts/generate_release_fixtures.py writes."""

import csv
import json
import lzma
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

FIXTURE_DIRECTORY = Path(__file__).parent / "v1"
REFERENCE_DIRECTORY = FIXTURE_DIRECTORY / "reference"
TASKS = ("vessels", "arteries-veins", "disc")
FUTURE_VERSION = 99

type Row = dict[str, Any]


def copy_fixture(name: str, directory: Path) -> Path:
    """Copy the fixture directory `name` into `directory`, and return the copy's path."""
    return shutil.copytree(FIXTURE_DIRECTORY / name, directory / name)


def get_model_options() -> dict[str, Path]:
    """Return the arguments of `vasculum.measure` that select the three fixture models."""
    names = ("model", "artery_vein_model", "disc_model")
    return {
        name: FIXTURE_DIRECTORY / "models" / task for name, task in zip(names, TASKS, strict=True)
    }


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def set_future_version(path: Path) -> None:
    path.write_text(json.dumps(read_json(path) | {"format_version": FUTURE_VERSION}))


def read_image(path: Path, mode: str = "L") -> np.ndarray:
    with Image.open(path) as image:
        return np.array(image.convert(mode))


def read_files(directory: Path, pattern: str = "*") -> dict[Path, tuple[int, bytes]]:
    """Return the modification time and content of each file that matches `pattern`."""
    paths = (path for path in directory.rglob(pattern) if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def read_table(path: Path) -> list[Row]:
    open_file = lzma.open if path.suffix == ".xz" else open
    with open_file(path, "rt", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_report_rows(directory: Path) -> list[list[Any]]:
    """Return the cells of the report's first block of rows, which is JSON in a function call."""
    script = (directory / "report" / "table" / "rows-0.js").read_text()
    return json.loads(script[script.index("[") : script.rindex("]") + 1])


def parse_cell(column: str, text: str) -> Any:
    """Return a number or text, without the wording of `message` and `made_with`."""
    if column == "message":
        return bool(text)
    if column == "made_with":
        return re.findall(r"\b[0-9a-f]*\d[0-9a-f]*\b", text)  # method and model versions
    try:
        return float(text)
    except ValueError:
        return text


def assert_tables_match(
    actual_path: Path, expected_path: Path, tolerance: float = 0, ignored_pattern: str = ""
) -> None:
    """Compare each expected column, with a relative `tolerance`. New columns are permitted.

    The values of a column whose whole name matches `ignored_pattern` may differ.
    """
    actual_rows, expected_rows = read_table(actual_path), read_table(expected_path)
    assert len(actual_rows) == len(expected_rows)
    columns = list(expected_rows[0])
    assert [column for column in actual_rows[0] if column in columns] == columns
    for index, (actual_row, expected_row) in enumerate(
        zip(actual_rows, expected_rows, strict=True)
    ):
        for column in (name for name in columns if not re.fullmatch(ignored_pattern, name)):
            actual, expected = (
                parse_cell(column, row[column]) for row in (actual_row, expected_row)
            )
            if isinstance(expected, float) and actual != expected:
                expected = pytest.approx(expected, rel=tolerance, abs=tolerance / 1000)
            assert actual == expected, (
                f"{actual_path.name}[{index}, {column}]: {actual} != {expected}"
            )


def assert_masks_match(actual_path: Path, expected_path: Path, tolerance: float) -> None:
    """Allow as many differing pixels as `tolerance` times the expected foreground's area."""
    actual, expected = read_image(actual_path, "RGB"), read_image(expected_path, "RGB")
    assert actual.shape == expected.shape
    assert expected.any(), f"{expected_path} has no foreground"
    difference = (actual != expected).any(axis=2).sum() / expected.any(axis=2).sum()
    assert difference <= tolerance, f"{actual_path} differs by {difference:.5f} of its foreground"
