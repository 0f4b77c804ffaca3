"""Reads the pairs of `vasculum compare`, as the page shows them beside each of their images."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from vasculum.batch.result_directory import (
    COMPARISON_DIRECTORY,
    COMPARISON_TABLES,
    PAIR_FILE_PATTERN,
    PAIRS_DIRECTORY,
)
from vasculum.io.tabular import read_table
from vasculum.reporting.labels import format_label

_IMAGE_COLUMNS = ("baseline", "followup")  # as `read_table` normalizes their titles
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")  # which `write_csv` adds
_CHANGE_NAMES = ("artery_caliber", "vein_caliber", "avr")


def read_pairs(directory: Path) -> dict[str, list[dict[str, Any]]]:
    """Return each `image`'s partners: their `image` and `role`, the `changes` and the `picture`."""
    path, pairs = directory / COMPARISON_DIRECTORY / COMPARISON_TABLES[0], defaultdict(list)
    for _, row in read_table(path, _IMAGE_COLUMNS, {}) if path.is_file() else ():
        picture = row.get("picture") or ""
        is_pair_file = re.fullmatch(f"{PAIRS_DIRECTORY}/{PAIR_FILE_PATTERN}", picture)
        pair = {"changes": _list_changes(row), "picture": picture if is_pair_file else None}
        baseline, follow_up = (_FORMULA_GUARD.sub("", row[name]) for name in _IMAGE_COLUMNS)
        pairs[baseline].append(pair | {"image": follow_up, "role": "follow-up"})
        pairs[follow_up].append(pair | {"image": baseline, "role": "baseline"})
    return dict(pairs)


def _list_changes(row: dict[str, str]) -> list[tuple[str, str, str]]:
    """Return the column, the label and the text of each line that describes a pair."""
    status = ": ".join(filter(None, [row.get("status"), row.get("message")]))
    lines = [("status", "Comparison", status)]
    for name in (f"{name}_change" for name in _CHANGE_NAMES):
        with suppress(KeyError, ValueError, TypeError):  # the pair has no such change
            change, low, high = (float(row[f"{name}_{x}"]) for x in ("percent", "low", "high"))
            text = f"{change:+.1f}% ({low:+.1f} to {high:+.1f})"
            lines.append((f"{name}_percent", format_label(name), text))
    return lines
