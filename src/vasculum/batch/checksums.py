"""Checksums of files that may be missing, unreadable, or no regular files."""

import os
from contextlib import suppress
from pathlib import Path

from vasculum.utils.filesystem import get_stat_signature, hash_file


def hash_if_readable(path: Path) -> str:
    """Return the file's SHA-256, or "". A FIFO is never opened, since that would block."""
    with suppress(OSError):
        if os.path.isfile(path):
            return hash_file(path)
    return ""


def get_signature_if_present(path: Path) -> str:
    """Return the file's stat signature, or "" if it cannot be reached."""
    try:
        return get_stat_signature(path)
    except OSError:
        return ""
