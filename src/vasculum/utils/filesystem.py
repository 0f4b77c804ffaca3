"""Paths, atomic writes and checksums."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def expand_path(path: PathLike) -> Path:
    """Return `path` with `~` expanded."""
    return Path(os.path.expanduser(path))  # Path.expanduser raises for a name such as ~scan.jpg


def expand_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path or several as a list, each with `~` expanded."""
    items = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [expand_path(path) for path in items]


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path that replaces `path` if the block succeeds.

    The temporary name depends only on `path`, so a retry removes what a killed process left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{hash_bytes(path.name.encode(errors='replace'))[:16]}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes | str | BinaryIO) -> None:
    """Write `content` to `path` so that no reader sees a partial file. Text is encoded as UTF-8."""
    with atomic_path(path) as temporary_path:
        if isinstance(content, bytes | str):
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            with temporary_path.open("wb") as file:
                shutil.copyfileobj(content, file)


def hash_bytes(content: bytes | memoryview) -> str:
    """Return the hexadecimal SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_stat_signature(path: Path) -> str:
    """Return the file's size and timestamps. While they are unchanged, it need not be hashed."""
    status = os.stat(path)  # twice as fast as Path.stat, and resuming a run does little else
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
