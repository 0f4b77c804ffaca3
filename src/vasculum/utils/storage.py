"""The checks that every stored format shares: its version, and the ownership of its directory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vasculum.errors import UsageError


def check_format_version(path: Path, version: int, max_version: int) -> None:
    """Raise `UsageError` if `path` has a format `version` above `max_version`."""
    if version > max_version:
        raise UsageError(
            f"{path} has format version {version}, but this vasculum reads versions up to "
            f"{max_version}. Upgrade vasculum to open it."
        )


@contextmanager
def claim_output_directory(
    directory: Path, marker: str, reserved_patterns: Iterable[str] = (), lock: bool = True
) -> Iterator[None]:
    """Create `directory`, and lock it against other processes for the duration of the block.

    Args:
        directory: Where a command is about to write.
        marker: The relative path of the file that shows that this command wrote `directory`. The
            caller creates it, before any reserved path.
        reserved_patterns: Glob patterns of the relative paths that the command overwrites.
        lock: False if the caller excludes other processes itself, as a database does.

    Raises:
        UsageError: If `directory` is a file, is locked, or has a reserved path but no `marker`.
    """
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"The output path {directory} is a file. Give a directory.")
    if not (directory / marker).exists():
        paths = (path for pattern in reserved_patterns for path in directory.glob(pattern))
        if conflict := next(paths, None):
            raise UsageError(
                f"{conflict} was not written by this command, and could be overwritten. "
                "Move it, or choose another output directory."
            )
    directory.mkdir(parents=True, exist_ok=True)
    if not lock:
        yield
        return
    import filelock  # slow to import

    try:
        acquired = filelock.FileLock(directory / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise UsageError(
            f"Another process is writing to {directory}. Wait for it to finish."
        ) from error
    with acquired:
        yield
