"""Reads the bytes of an image file, within limits on time and memory."""

import gzip
import io
import stat
import zlib
from pathlib import Path

from vasculum.errors import ImageError
from vasculum.io.limits import MAX_FILE_BYTES

DAMAGED_MESSAGE = "the file is damaged or truncated; copy or export it again"

_GZIP_BUFFER_BYTES = 2**25
# A mask compresses a thousandfold, so the ratio limits only what is large once decompressed.
_GZIP_MIN_LIMIT_BYTES = 2**28
_GZIP_MAX_RATIO = 20


def read_file(path: Path) -> bytes:
    """Return the content of the file at `path`.

    Raises:
        ImageError: If it is unreadable, empty, too large, or not a regular file.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a FIFO would block
            raise ImageError("the path is not a regular file; give the path of an image file")
        if status.st_size == 0:
            raise ImageError("the file is empty; copy or export it again")
        if status.st_size > MAX_FILE_BYTES:
            raise ImageError("the file is above the limit of 2 GB; downscale the image first")
        return path.read_bytes()
    except OSError as error:
        raise ImageError(f"the file cannot be read: {error.strerror}") from error


def decompress_gzip(content: bytes) -> bytes:
    """Return `content` decompressed if it is a gzip stream, and unchanged otherwise.

    Raises:
        ImageError: If the stream is damaged, or expands to more than an image plausibly takes.
    """
    if not content.startswith(b"\x1f\x8b"):
        return content
    limit = min(max(_GZIP_MIN_LIMIT_BYTES, _GZIP_MAX_RATIO * len(content)), MAX_FILE_BYTES)
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            if len(head := file.read(_GZIP_BUFFER_BYTES)) < _GZIP_BUFFER_BYTES:
                return head
            # Seeking measures the length without holding the data in memory.
            if file.seek(limit + 1) > limit:
                raise ImageError(
                    f"the gzip stream expands to more than {limit // 2**20} MB; "
                    "decompress the file and check its content"
                )
            file.seek(0)
            return file.read()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ImageError(DAMAGED_MESSAGE) from error
