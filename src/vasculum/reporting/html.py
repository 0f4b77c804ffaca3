"""Writes the page and its table.

A page opened from disk may run scripts, but cannot fetch. So the table is stored as scripts, by
column and again by block of rows, and the page loads only those that it needs.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import batched
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from vasculum.errors import UsageError
from vasculum.reporting.labels import SECTIONS, ZONE_LABELS, describe_column
from vasculum.reporting.layers import get_layer_settings
from vasculum.reporting.view_data import DETAILS_COLUMN, HIDDEN_COLUMNS
from vasculum.utils.filesystem import write_atomic

_GENERATOR_TAG = b'<meta name="generator" content="vasculum">'
_ROWS_PER_BLOCK = 250
_LIBRARY = "vendor/leaflet-1.9.4"
# Each script adds one object to the namespace `vasculum`. On loading, it uses only earlier ones.
_BASE_SCRIPTS = (
    *("dom", "cells", "address", "table", "statistics", "histograms", "query", "grid"),
    *("viewport", "layers", "values", "pairs", "viewer"),
)
_REPORT_SCRIPTS = ("exclusions",)
_REVIEW_SCRIPTS = ("server", "brush", "ellipse", "tools", "review")
_FINAL_SCRIPTS = ("controls", "main")


def write_table(
    directory: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Replace `directory` with the scripts of a table, and return what `encode_table` does."""
    if directory.exists():
        shutil.rmtree(directory)
    directory.mkdir(parents=True)
    return encode_table(
        columns, rows, lambda name, script: write_atomic(directory / name, script), directory
    )


def encode_table(
    columns: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    write_chunk: Callable[[str, str], None],
    spool_directory: Path,
) -> list[dict[str, Any]]:
    """Encode a table as scripts, holding one block or column in memory.

    Args:
        columns: The names of its columns.
        rows: Its cells by column name.
        write_chunk: Receives each script's file name and content.
        spool_directory: Where to keep a temporary file, which has no name.

    Returns:
        For each of `columns`, its `name` and whether it is `numeric` or `empty`.
    """

    def write_array(name: str, array: str) -> None:
        write_chunk(f"{name}.js", f'vasculum.table.receiveChunk("{name}",{array})')

    column_types: list[set[type]] = [set() for _ in columns]
    spans: list[list[tuple[int, int]]] = [[] for _ in columns]  # offsets and lengths in the spool
    cell_rows = ([convert_cell(row.get(name)) for name in columns] for row in rows)
    with TemporaryFile(dir=spool_directory) as spool:
        for block_index, block in enumerate(batched(cell_rows, _ROWS_PER_BLOCK, strict=False)):
            write_array(f"rows-{block_index}", _to_javascript(block))
            for index, cells in enumerate(zip(*block, strict=True)):
                if columns[index] != DETAILS_COLUMN:  # which is large, and read only by row
                    column_types[index] |= {type(cell) for cell in cells if cell not in (None, "")}
                    elements = _to_javascript(cells)[1:-1].encode()
                    spans[index].append((spool.tell(), spool.write(elements)))
        for index, column_spans in enumerate(spans):
            parts = []
            for offset, length in column_spans:
                spool.seek(offset)
                parts.append(spool.read(length).decode())
            write_array(f"column-{index}", f"[{','.join(parts)}]")
    return [
        {"name": name, "numeric": bool(types) and str not in types, "empty": not types}
        for name, types in zip(columns, column_types, strict=True)
    ]


def write_page(path: Path, settings: Mapping[str, Any]) -> None:
    """Write the static page."""
    write_atomic(path, render_page(settings))


def render_page(settings: Mapping[str, Any], is_review: bool = False) -> str:
    """Return the page, with its styles and scripts inline. They read `vasculum.settings`."""
    columns = [
        column
        | describe_column(column["name"], settings["kind"], settings["main"])._asdict()
        | {"hidden": column["name"] in HIDDEN_COLUMNS}
        for column in settings["columns"]
    ]
    layout = {"columns": columns, "sections": SECTIONS, "zoneLabels": ZONE_LABELS}
    all_settings = {**settings, **get_layer_settings(), **layout, "rowsPerBlock": _ROWS_PER_BLOCK}
    names = (*_BASE_SCRIPTS, *(_REVIEW_SCRIPTS if is_review else _REPORT_SCRIPTS), *_FINAL_SCRIPTS)
    # In strict mode, a block keeps each script's declarations private.
    scripts = [
        '"use strict";',
        f"const vasculum = {{ settings: {_to_javascript(all_settings)} }};",
        *(f"{{\n{_read_asset(f'{name}.js')}}}" for name in names),
    ]
    styles = (_read_asset(f"{name}.css") for name in (_LIBRARY, "page", "viewer", "review"))
    license_comment = f"/*\n{_read_asset('vendor/leaflet-LICENSE.txt')}*/\n"
    parts = {
        "styles": "\n".join(styles),
        "library": license_comment + _read_asset(f"{_LIBRARY}.min.js"),
        "scripts": "\n".join(scripts),
    }
    return re.sub(r"/\* (\w+) \*/", lambda match: parts[match[1]], _read_asset("index.html"))


def read_page_id(path: Path) -> str | None:
    """Return the report id in the page at `path`, or None if there is no page or no id.

    Raises:
        UsageError: If `path` is another program's page, which must not be overwritten.
    """
    if not path.exists() or not (content := path.read_bytes()):  # a power cut leaves empty files
        return None
    if _GENERATOR_TAG not in content:
        raise UsageError(f"{path} was not written by vasculum report. Move it, and run again.")
    match = re.search(rb'"id":"([0-9a-f]{32})"', content)
    return match[1].decode() if match else None


def convert_cell(cell: Any) -> Any:
    """Spell a boolean as the CSV tables do, which makes its column one to group by."""
    return str(cell).lower() if isinstance(cell, bool) else cell


def _read_asset(name: str) -> str:
    return files("vasculum.reporting").joinpath("assets", name).read_text("utf-8")


def _to_javascript(value: Any) -> str:
    """Return `value` as an ASCII literal in which no text can close the script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
