"""The SQLite file that records every input and output of a result directory."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from vasculum.batch.input_roots import InputRoots
from vasculum.batch.records import (
    DAMAGED_MEASUREMENT,
    Annotation,
    InputRecord,
    MeasuredImage,
    MeasurementRecord,
    OverlayMode,
    Provenance,
    SegmentationRecord,
    parse_annotation,
    parse_provenance,
)
from vasculum.batch.reviews import ReviewTable
from vasculum.batch.schema import FORMAT_VERSION, upgrade_schema
from vasculum.errors import UsageError, VasculumError
from vasculum.reasons import parse_reason, serialize_reason
from vasculum.utils.storage import check_format_version

DATABASE_FILE = "journal.sqlite"

_MEASUREMENT_COLUMNS = "provenance, error, features, segments"
_ANNOTATION_COLUMNS = "option_scale, table_scale, cells, replaced_digest"


class ResultDatabase:
    """Typed access to the tables in `schema`. Changes persist once `commit` is called."""

    def __init__(self, connection: sqlite3.Connection, roots: InputRoots) -> None:
        self.roots, self._execute = roots, connection.execute
        self.commit, self.rollback = connection.commit, connection.rollback
        self.reviews = ReviewTable(connection)
        self._execute(
            "CREATE TABLE IF NOT EXISTS options (name TEXT PRIMARY KEY, value ANY) STRICT"
        )

    def get_assumed_disc_diameter(self) -> float | None:
        """Return the directory's `--disc-diameter-microns`, if it has been given."""
        row = self._execute(
            "SELECT value FROM options WHERE name = 'disc_diameter_microns'"
        ).fetchone()
        return row[0] if row and isinstance(row[0], float) else None

    def set_assumed_disc_diameter(self, microns: float) -> None:
        """Replace the directory's `--disc-diameter-microns`, and commit."""
        self._execute("REPLACE INTO options VALUES ('disc_diameter_microns', ?)", [microns])
        self.commit()

    def erase_deleted_data(self) -> None:
        """Commit, and rebuild the file and its write-ahead log without any deleted value."""
        self._execute("DELETE FROM table_cache")
        self.commit()
        self._execute("VACUUM")
        self._execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def list_inputs(self, only_image: str | None = None) -> list[InputRecord]:
        """Return every input, sorted by `image`, or the one of `only_image` if it exists."""
        condition, values = ("", []) if only_image is None else ("WHERE image = ?", [only_image])
        query = f"""SELECT image, name, root_id, relative_path, sha256, stat_signature
            FROM inputs {condition} ORDER BY image"""
        return [
            InputRecord(image, name, root_id, root and root / os.fsdecode(relative_path), *content)
            for image, name, root_id, relative_path, *content in self._execute(query, values)
            for root in [self.roots.get_path(root_id)]
        ]

    def has_name_key(self, name_key: str) -> bool:
        """Return whether an input has `name_key`."""
        return bool(self._execute("SELECT 1 FROM inputs WHERE name_key = ?", [name_key]).fetchone())

    def add_input(self, record: InputRecord, name_key: str, path: Path) -> None:
        """Insert a new input at `path`, whose content is not known yet."""
        values = [record.image, record.name, name_key]
        self._execute("INSERT INTO inputs VALUES (?, ?, ?, '', x'', '', '')", values)
        self.set_input_path(record, path)

    def set_input_path(self, record: InputRecord, path: Path) -> None:
        """Update the absolute `path` of an input, in `record` too."""
        record.path = path
        record.root_id, relative_path = self.roots.split_path(record.image, path)
        query = "UPDATE inputs SET root_id = ?, relative_path = ? WHERE image = ?"
        self._execute(query, [record.root_id, os.fsencode(relative_path), record.image])

    def set_input_content(self, record: InputRecord, sha256: str, stat_signature: str) -> None:
        """Update the content of an input, in `record` too."""
        record.sha256, record.stat_signature = sha256, stat_signature
        query = "UPDATE inputs SET sha256 = ?, stat_signature = ? WHERE image = ?"
        self._execute(query, [sha256, stat_signature, record.image])

    def delete_input(self, image: str) -> None:
        """Delete an input with its results, its annotation and its reviews."""
        for table in ("reviews", "annotations", "measurements", "segmentations", "inputs"):
            self._execute(f"DELETE FROM {table} WHERE image = ?", [image])

    def get_segmentation(self, image: str) -> SegmentationRecord | None:
        """Return the row of `image`, if it has one."""
        row = self._execute("SELECT * FROM segmentations WHERE image = ?", [image]).fetchone()
        return row and _parse_segmentation(*row[1:])

    def set_segmentation(self, image: str, record: SegmentationRecord | None) -> None:
        """Replace the row of `image`; None deletes it."""
        self._execute("DELETE FROM segmentations WHERE image = ?", [image])
        if record:
            values = [image, *record[:2], " ".join(record.layers), record.status]
            values += [serialize_reason(record.message), record.overlay_mode]
            self._execute("INSERT INTO segmentations VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def iter_segmentations(self) -> Iterator[tuple[str, str, SegmentationRecord]]:
        """Yield the `image`, the `name` and the record of each row, sorted by `image`."""
        query = "SELECT name, s.* FROM segmentations s JOIN inputs USING (image) ORDER BY image"
        for name, image, *values in self._execute(query):
            yield image, name, _parse_segmentation(*values)

    def list_vessel_models(self) -> list[tuple[str, str]]:
        """Return the name and version of each model that has vessel masks in the directory."""
        query = "SELECT DISTINCT model, model_version FROM segmentations WHERE layers != ''"
        return self._execute(query).fetchall()

    def has_measurements(self) -> bool:
        """Return whether `measure` has written any row."""
        return bool(self._execute("SELECT 1 FROM measurements").fetchone())

    def get_measurement(self, image: str) -> MeasurementRecord | None:
        """Return the measurements of `image`, if it has a row."""
        query = f"SELECT {_MEASUREMENT_COLUMNS} FROM measurements WHERE image = ?"
        row = self._execute(query, [image]).fetchone()
        return row and _parse_measurement(*row)

    def set_measurement(self, image: str, record: MeasurementRecord) -> None:
        """Replace the measurements of `image`."""
        provenance = record.provenance.to_json() if record.provenance else ""
        values = [image, provenance, serialize_reason(record.error), *record[2:]]
        self._execute("REPLACE INTO measurements VALUES (?, ?, ?, ?, ?)", values)

    def clear_measurement(self, image: str, reason: str) -> None:
        """Empty the measurements of `image`, if it has a row, and fail the row with `reason`."""
        query = """UPDATE measurements
            SET provenance = '', error = ?, features = x'', segments = x'' WHERE image = ?"""
        self._execute(query, [serialize_reason(reason), image])

    def iter_provenances(self) -> Iterator[tuple[str, Provenance]]:
        """Yield each `image` that has measurements, with their provenance."""
        query = "SELECT image, provenance FROM measurements WHERE length(features) > 0"
        for image, text in self._execute(query):
            if provenance := parse_provenance(text):
                yield image, provenance

    def iter_measured_images(self, image: str | None = None) -> Iterator[MeasuredImage]:
        """Yield the source of each row of `measurements.csv`, sorted, or of `image` alone."""
        condition, parameters = ("", []) if image is None else ("WHERE image = ?", [image])
        query = f"""SELECT image, overlay_mode, {_MEASUREMENT_COLUMNS}, {_ANNOTATION_COLUMNS}
            FROM measurements LEFT JOIN annotations USING (image)
            LEFT JOIN segmentations USING (image) {condition} ORDER BY image"""
        disc_diameter = self.get_assumed_disc_diameter()
        for key, overlay_mode, *values in self._execute(query, parameters):
            values.append(disc_diameter)
            measurement, annotation = _parse_measurement(*values[:4]), parse_annotation(*values[4:])
            yield MeasuredImage(key, measurement, annotation, overlay_mode or "")

    def get_annotation(self, image: str) -> Annotation:
        """Return the annotation of `image`, which may be empty."""
        query = f"SELECT {_ANNOTATION_COLUMNS} FROM annotations WHERE image = ?"
        row = self._execute(query, [image]).fetchone()
        values: list[Any] = [*(row or [None] * 4), self.get_assumed_disc_diameter()]
        return parse_annotation(*values)

    def set_annotation(self, image: str, annotation: Annotation) -> None:
        """Replace the annotation of `image`."""
        cells = "damaged" if annotation.is_damaged else json.dumps(annotation.cells)
        values = [image, *annotation.scales, cells, annotation.replaced_digest]
        self._execute("REPLACE INTO annotations VALUES (?, ?, ?, ?, ?)", values)

    def get_written_files(self, path: str) -> dict[str, str]:
        """Return the stat signature, by SHA-256, of each file that a run wrote at `path`."""
        query = "SELECT sha256, stat_signature FROM written_files WHERE path = ?"
        return dict(self._execute(query, [path]))

    def announce_writes(self, files: Iterable[tuple[str, str]]) -> None:
        """Commit each path and SHA-256 before its file exists, so that a kill cannot orphan it."""
        for file in files:
            self._execute("INSERT OR IGNORE INTO written_files VALUES (?, ?, '')", file)
        self.commit()

    def confirm_write(self, path: str, sha256: str, stat_signature: str) -> None:
        """Record the file at `path`. An earlier content that returns is then the user's choice."""
        self.delete_written_files(path)
        self._execute("INSERT INTO written_files VALUES (?, ?, ?)", [path, sha256, stat_signature])

    def delete_written_files(self, path: str) -> None:
        """Delete the records of `path`."""
        self._execute("DELETE FROM written_files WHERE path = ?", [path])

    def get_cached_table(self, name: str) -> tuple[str, str]:
        """Return the digest and the problems of the CSV file `name`; both are "" if it has none."""
        query = "SELECT digest, problems FROM table_cache WHERE name = ?"
        return self._execute(query, [name]).fetchone() or ("", "")

    def set_cached_table(self, name: str, digest: str, problems: str) -> None:
        """Replace the digest and the problems of the CSV file `name`, and commit."""
        self._execute("REPLACE INTO table_cache VALUES (?, ?, ?)", [name, digest, problems])
        self.commit()


def _parse_segmentation(
    model: str, version: str, layers: str, status: str, message: str, mode: OverlayMode
) -> SegmentationRecord:
    return SegmentationRecord(
        model, version, tuple(layers.split()), status, parse_reason(message), mode
    )


def _parse_measurement(
    text: str, error: str, features: bytes, segments: bytes
) -> MeasurementRecord:
    provenance = parse_provenance(text)
    if not error and not (provenance and features):
        return DAMAGED_MEASUREMENT
    return MeasurementRecord(provenance, parse_reason(error), features, segments)


@contextmanager
def open_database(directory: Path) -> Iterator[ResultDatabase]:
    """Open, create or migrate the database in `directory`, and lock out every other process.

    Raises:
        UsageError: If it is locked, damaged, or of a later format version.
        VasculumError: If it cannot be written.
    """
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / DATABASE_FILE
    try:
        with closing(sqlite3.connect(path, timeout=0.2)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            # The exclusive lock ends with the process, and lets the write-ahead log work without
            # shared memory, which network file systems lack.
            connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; BEGIN EXCLUSIVE; COMMIT;"
            )
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            check_format_version(directory, version, FORMAT_VERSION)
            database = ResultDatabase(connection, InputRoots(directory))
            if version < FORMAT_VERSION:
                upgrade_schema(connection, version, database.roots)
            if version == 1:
                database.erase_deleted_data()
            yield database
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            raise UsageError(f"Another run is writing to {directory}. Wait for it.") from error
        if code.startswith(
            ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_CONSTRAINT", "SQLITE_ERROR")
        ):
            raise UsageError(
                f"{path} is damaged: {error}. Restore it, or choose another output directory."
            ) from error
        raise VasculumError(
            f"{path} cannot be written: {error}. Check the free space and the directory's "
            "permissions, then repeat the command to resume."
        ) from error
