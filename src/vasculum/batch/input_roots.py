"""Keeps the user's paths out of result directories, which get shared.

An input's path is split into a root directory and a relative path that its `image` shows anyway.
The database stores the root as salted digests, from which a machine that has the directory finds it
again. Elsewhere, inputs are recognized by content.
"""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from vasculum.batch.path_digests import PathDigests

_INTERNAL_PREFIX = "./"  # starts the id of a root inside the result directory, followed by its path
# An absolute POSIX, drive or UNC path up to its last separator, which a repr may have doubled.
_DIRECTORY_PATTERN = re.compile(r"""(?<![^\s'"(\[=])(\w:)?[\\/]+(?!\s)([^\\/'"\n]+[\\/]+)+""")


class InputRoots:
    """Maps between the input roots of `result_directory` and their ids."""

    def __init__(self, result_directory: Path) -> None:
        self._result_directory = Path(os.path.abspath(result_directory))
        self._digests = PathDigests()
        self._digests.add_known_paths([self._result_directory, Path.cwd()])
        self._paths: dict[str, Path | None] = {}
        self._ids: dict[Path, str] = {}
        self._given_directories: set[Path] = set()
        self._is_boundary = cache(lambda path: os.path.islink(path) or os.path.ismount(path))

    def add_given_directories(self, directories: Iterable[Path]) -> None:
        """Make each of the absolute `directories` the root of the inputs that are found in it."""
        self._given_directories.update(directories)
        self._digests.add_known_paths(self._given_directories)

    def get_path(self, root_id: str) -> Path | None:
        """Return the root with `root_id`, or None if it cannot be found on this machine."""
        if root_id not in self._paths:
            if root_id.startswith(_INTERNAL_PREFIX):
                path: Path | None = self._result_directory / root_id
            else:
                path = self._digests.resolve_code(root_id)
            self._paths[root_id] = path
            if path:
                self._ids[path] = root_id
        return self._paths[root_id]

    def split_path(self, image: str, path: Path) -> tuple[str, str]:
        """Return the root id and the relative path of the input `image` at the absolute `path`.

        The root is the innermost directory that can disappear as a whole: one that was given, a
        link or a mount point. It also covers every directory whose name `image` does not show.
        """
        root, relative_path = path.parent, path.name
        for shown_name in reversed(image.split("/")[:-1]):
            is_root = root in self._given_directories or self._is_boundary(root)
            if is_root or escape_name(root.name) != shown_name:
                break
            root, relative_path = root.parent, f"{root.name}/{relative_path}"
        if root not in self._ids:
            self._ids[root] = self._create_id(root)
            self._paths[self._ids[root]] = root
        return self._ids[root], relative_path

    def _create_id(self, root: Path) -> str:
        if root.is_relative_to(self._result_directory):
            relative_path = root.relative_to(self._result_directory).as_posix()
            if relative_path == escape_name(relative_path):
                return _INTERNAL_PREFIX + relative_path
        return self._digests.encode_path(root)


def escape_name(name: str) -> str:
    """Return a file name with each byte that is not valid text spelled out, as in `%ff`."""
    return name if name.isascii() else re.sub("[\ud800-\udfff]", _escape_surrogate, name)


def _escape_surrogate(match: re.Match[str]) -> str:
    return f"%{ord(match[0]) & 0xFF:02x}"


def redact_directories(message: str) -> str:
    """Return `message` with each absolute path reduced to its file name."""
    return _DIRECTORY_PATTERN.sub("", message)
