"""Finds the image that a cell of a user's table names."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from vasculum.datasets.matching import RankedIndex, normalize_name, normalize_stem

# Three zeros after the separator could be thousands.
_INTEGER = re.compile(r"(\d{1,100})([.,]00?)?")
_ABSOLUTE_PATH = re.compile(r"(file:|[a-z]:)?/")


class _Entry[T](NamedTuple):
    item: T
    path: str
    depth: int  # the number of path components in the image's own name


class NameIndex[T]:
    """Images by name, by any tail of their paths, and by number."""

    def __init__(self) -> None:
        self._index = RankedIndex[_Entry[T]]()

    def add_item(self, item: T, names: Sequence[str], paths: Sequence[str]) -> None:
        """Register an image.

        Args:
            item: What `look_up` returns for it.
            names: Its exact names. The first is relative to the root of the inputs.
            paths: POSIX paths, any tail of which names it. The first is that of its file.
        """
        tails = [tail for path in paths for tail in _list_tails(normalize_name(path))]
        stems = [normalize_stem(tail) for tail in tails]
        numbers = [normalize_integer(stem) for stem in stems if stem.isdecimal()]
        entry = _Entry(item, paths[0], names[0].count("/") + 1)
        self._index.add_item(entry, [names, map(normalize_name, names), tails, stems, numbers])

    def look_up(self, cell: str) -> list[T]:
        """Return the images that match `cell` in the most exact way in which any does."""
        name = normalize_name(cell).removeprefix("./")
        stem = normalize_stem(name)
        keys = [[cell], [name], [name], [stem], [normalize_integer(stem)]]
        entries = next(self._index.find_matches(keys), [])
        if not entries and _ABSOLUTE_PATH.match(name) and not os.path.exists(cell):
            entries = self._find_moved(cell)
        return [entry.item for entry in entries]

    def _find_moved(self, cell: str) -> list[_Entry[T]]:
        """Match an absolute path from another machine by its longest tail that is ours too."""
        components = cell.replace("\\", "/").split("/")
        for depth in range(len(components) - 1, 0, -1):
            tail = normalize_name("/".join(components[-depth:]))
            keys = [[], [], [tail], [normalize_stem(tail)]]
            if entries := next(self._index.find_matches(keys), None):
                return [
                    entry
                    for entry in entries
                    if depth >= entry.depth and not _has_sibling(entry.path, components, depth)
                ]
        return []


def normalize_integer(text: str) -> str:
    """Return `7` for an integer as spreadsheets write it (`007`, `7.0`); else `text` itself."""
    return str(int(match[1])) if (match := _INTEGER.fullmatch(text)) else text


def _list_tails(path: str) -> list[str]:
    components = path.split("/")
    return ["/".join(components[start:]) for start in range(len(components))]


def _has_sibling(path: str, components: list[str], depth: int) -> bool:
    """Tell whether `components` name a sibling of a directory of `path`, as visit2 of visit1."""
    parent = "/".join(path.split("/")[: -depth - 1])
    return bool(name := components[-depth - 1]) and os.path.isdir(f"{parent}/{name}")
