"""The database's tables, and the migration from format version 1."""

import json
import os
import sqlite3
from pathlib import Path

from vasculum.batch.input_roots import InputRoots, redact_directories
from vasculum.batch.records import Origin, Provenance

FORMAT_VERSION = 2

# The classes in `records` describe the columns.
_TABLES = {
    "inputs": """(
        image TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        name_key TEXT NOT NULL UNIQUE,  -- equal for names that are one file on Windows or macOS
        root_id TEXT NOT NULL,
        relative_path BLOB NOT NULL,    -- as the file system's bytes
        sha256 TEXT NOT NULL,
        stat_signature TEXT NOT NULL
    ) STRICT""",
    "segmentations": """(  -- has a row only while all of the image's files are in place
        image TEXT PRIMARY KEY REFERENCES inputs,
        model TEXT NOT NULL,
        model_version TEXT NOT NULL,
        layers TEXT NOT NULL,
        status TEXT NOT NULL,
        message TEXT NOT NULL,
        overlay_mode TEXT NOT NULL
    ) STRICT""",
    "measurements": """(
        image TEXT PRIMARY KEY REFERENCES inputs,
        provenance TEXT NOT NULL,
        error TEXT NOT NULL,
        features BLOB NOT NULL,
        segments BLOB NOT NULL
    ) STRICT""",
    "annotations": """(
        image TEXT PRIMARY KEY REFERENCES inputs,
        option_scale REAL,
        table_scale REAL,
        cells TEXT NOT NULL,
        replaced_digest TEXT NOT NULL
    ) STRICT""",
    "written_files": """(  -- what a run wrote at a path, or was about to write
        path TEXT NOT NULL,
        sha256 TEXT NOT NULL,
        stat_signature TEXT NOT NULL,
        PRIMARY KEY (path, sha256)
    ) STRICT, WITHOUT ROWID""",
    "table_cache": """(  -- the CSV files that are slow to build, as they were last written
        name TEXT PRIMARY KEY,
        digest TEXT NOT NULL,   -- of its source rows, and of its file
        problems TEXT NOT NULL  -- the status and message of its rows that are not ok
    ) STRICT""",
}

_V1_TABLES = ("inputs", "stages", "outputs", "measurements", "notes", "tables")
_V1_ORIGIN_KINDS = {"model": "predicted", "masks": "supplied", "edited": "edited"}
_V1_COPY_STATEMENTS = (
    """INSERT INTO segmentations
       SELECT image, model, model_version, layers, status, redact(message), '' FROM v1_stages""",
    """INSERT INTO measurements
       SELECT image, convert_basis(basis, source_sha256),
           iif(m.status = 'failed', redact(m.message), ''),
           CAST(measured AS BLOB), CAST(segments AS BLOB)
       FROM v1_measurements m LEFT JOIN v1_stages USING (image)""",
    """INSERT INTO annotations
       SELECT image, note ->> 0, note ->> 1, coalesce(note -> 2, '{}'), ''
       FROM v1_notes WHERE json_valid(note)""",
    """INSERT INTO annotations
       SELECT image, NULL, NULL, 'damaged', '' FROM v1_notes WHERE NOT json_valid(note)""",
    "INSERT INTO written_files SELECT path, sha256, '' FROM v1_outputs",
)


def upgrade_schema(connection: sqlite3.Connection, version: int, roots: InputRoots) -> None:
    """Bring a new database (`version` 0) or one of version 1 to `FORMAT_VERSION`, atomically."""
    connection.execute("BEGIN")
    if version == 1:
        for table in _V1_TABLES:
            connection.execute(f"ALTER TABLE {table} RENAME TO v1_{table}")
    for table, definition in _TABLES.items():
        connection.execute(f"CREATE TABLE {table} {definition}")
    if version == 1:
        _copy_v1_rows(connection, roots)
        for table in _V1_TABLES:
            connection.execute(f"DROP TABLE v1_{table}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    connection.commit()


def _copy_v1_rows(connection: sqlite3.Connection, roots: InputRoots) -> None:
    """Copy all but the absolute paths, in `source` and `stamps`, and the cached tables."""
    query = """SELECT image, name, name_key, source, ifnull(source_sha256, ''),
        ifnull(source_stamp, '') FROM v1_inputs LEFT JOIN v1_stages USING (image)"""
    for image, name, name_key, source, *content in connection.execute(query):
        if (path := Path(os.fsdecode(source))).is_absolute():
            root_id, relative_path = roots.split_path(image, path)
        else:  # written on another operating system
            root_id, relative_path = "", image
        connection.execute(
            "INSERT INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?)",
            [image, name, name_key, root_id, os.fsencode(relative_path), *content],
        )
    connection.create_function("redact", 1, redact_directories)
    connection.create_function("convert_basis", 2, _convert_v1_basis)
    for statement in _V1_COPY_STATEMENTS:
        connection.execute(statement)


def _convert_v1_basis(basis: str, source_sha256: str | None) -> str:
    """Convert `[method, {mask: [kind, version, checksum of an edit's photograph]}]`."""
    try:
        method_version, masks = json.loads(basis)
        origins = {}
        for name, (kind, version, *rest) in masks.items():
            is_from_other_image = bool(source_sha256) and rest not in ([], [""], [source_sha256])
            origins[name] = Origin(_V1_ORIGIN_KINDS[kind], version, "", is_from_other_image)  # type: ignore[arg-type]
    except ValueError, TypeError, AttributeError, KeyError:
        return ""
    return Provenance(method_version, origins).to_json()
