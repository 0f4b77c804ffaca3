"""Reads result directories."""

import sqlite3
from contextlib import closing

from helpers import read_csv_rows

STUDY_IMAGES = ("left/007.png", "left/a.png", "right/a.png")


def read_measurements(directory):
    return {row["image"]: row for row in read_csv_rows(directory / "measurements.csv")}


def read_column(directory, title):
    return {image: row.get(title, "") for image, row in read_measurements(directory).items()}


def find_text(directory, text):
    """Return the relative paths under `directory` that have `text` in their name or content."""
    return [
        name
        for path in directory.rglob("*")
        if text in (name := path.relative_to(directory).as_posix())
        or (path.is_file() and text.encode() in path.read_bytes())
    ]


def execute_sql(directory, statement):
    with closing(sqlite3.connect(directory / "journal.sqlite", autocommit=True)) as connection:
        return connection.execute(statement).fetchall()


def write_text(path, text):
    path.write_text(text, "utf-8")
    return path
