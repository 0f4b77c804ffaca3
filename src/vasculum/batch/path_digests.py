"""Records a directory's path as salted digests, which only a machine that has it can resolve."""

import hashlib
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_SEPARATOR = "-"


class PathDigests:
    """Encodes absolute paths as a salt and a digest of each component, and finds them again."""

    def __init__(self) -> None:
        self._salt = ""
        self._known_paths: set[Path] = {Path.home(), Path(os.path.abspath(os.sep))}
        self._children: dict[tuple[str, Path | None], dict[str, Path]] = {}

    def add_known_paths(self, paths: Iterable[Path]) -> None:
        """Let `paths` and their ancestors resolve even below a directory that cannot be listed."""
        self._known_paths.update(paths)
        self._children.clear()

    def encode_path(self, path: Path) -> str:
        """Return the code of the absolute `path`."""
        # Codes share the first salt, so that resolving many of them lists each directory once.
        self._salt = self._salt or secrets.token_hex(8)
        digests = (_hash_path(self._salt, each) for each in (*reversed(path.parents), path))
        return _SEPARATOR.join([self._salt, *digests])

    def resolve_code(self, code: str) -> Path | None:
        """Return the path with `code`, or None if it does not exist on this machine."""
        salt, *digests = code.split(_SEPARATOR)
        self._salt, path = self._salt or salt, None
        for digest in digests:
            if not (path := self._list_children(salt, path).get(digest)):
                break
        return path

    def _list_children(self, salt: str, directory: Path | None) -> dict[str, Path]:
        """Return the entries of `directory`, or the file system's anchors, by digest."""
        if (salt, directory) not in self._children:
            depth = len(directory.parts) if directory else 0
            paths = {
                Path(*known.parts[: depth + 1])
                for known in self._known_paths
                if directory is None or known.is_relative_to(directory)
            }
            with suppress(OSError):
                if directory:
                    paths.update(directory / name for name in os.listdir(directory))
                elif hasattr(os, "listdrives"):
                    paths.update(map(Path, os.listdrives()))
            self._children[salt, directory] = {_hash_path(salt, path): path for path in paths}
        return self._children[salt, directory]


def _hash_path(salt: str, path: Path) -> str:
    content = salt.encode() + os.fsencode(os.path.normcase(path))
    return hashlib.blake2s(content, digest_size=8).hexdigest()
