"""Finds the image files among a user's inputs: files, directories and `@list.txt`."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vasculum.errors import UsageError, format_errors
from vasculum.io.signatures import FORMAT_NAMES, SIGNATURE_BYTES, identify_decoder
from vasculum.io.tabular import read_text
from vasculum.utils.filesystem import expand_path

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"}
    | {".jp2", ".j2k", ".jpx", ".jpf", ".ppm", ".pgm", ".pbm", ".pnm", ".dcm", ".dicom"}
)


@dataclass(frozen=True)
class DiscoveredImages:
    """The result of `find_images`.

    Attributes:
        paths: The absolute path of each image, once.
        root: The deepest directory that contains all the inputs.
        skipped_count: The number of other files in the searched directories.
    """

    paths: list[Path]
    root: Path
    skipped_count: int


def split_suffix(name: str) -> tuple[str, str]:
    """Split `p.01.ppm.gz` into `p.01` and `.ppm.gz`. A name without an image suffix stays whole."""
    stem, suffix = os.path.splitext(name[:-3] if name.lower().endswith(".gz") else name)
    return (stem, name[len(stem) :]) if suffix.lower() in IMAGE_SUFFIXES else (name, "")


def is_image_file(path: Path) -> bool:
    """Return whether a file found in a directory is meant as an image, readable or not."""
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR":
        return False
    if split_suffix(path.name)[1]:
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:  # archives often give DICOM files no suffix
            return identify_decoder(file.read(SIGNATURE_BYTES)) == "dicom"
    except OSError:
        return False


def _raise_unreadable(error: OSError) -> None:
    raise UsageError(f"The directory {error.filename} cannot be read: {error.strerror}.")


def walk_files(
    directory: Path,
    is_excluded: Callable[[Path], bool] = lambda _: False,
    on_error: Callable[[OSError], None] = _raise_unreadable,
) -> Iterator[Path]:
    """Yield the files under `directory` in sorted order, skipping hidden subdirectories.

    Args:
        directory: The root of the search. Symbolic links are followed.
        is_excluded: Selects further subdirectories to skip.
        on_error: Called for an unreadable directory. The default raises `UsageError`.
    """
    visited = set()
    for parent_name, subdirectories, names in os.walk(directory, True, on_error, followlinks=True):
        parent = Path(parent_name)
        if (resolved := parent.resolve()) in visited:  # through a symbolic link
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(
            name for name in subdirectories if name[0] != "." and not is_excluded(parent / name)
        )
        yield from (parent / name for name in sorted(names))


def find_images(
    inputs: Iterable[str | os.PathLike[str]], is_excluded: Callable[[Path], bool] = lambda _: False
) -> DiscoveredImages:
    """Return the images among `inputs`. A file that is named explicitly is always included.

    Args:
        inputs: Files, directories, and `@list.txt` files with one file or directory on each line.
        is_excluded: Selects subdirectories not to search.

    Raises:
        UsageError: If an input does not exist, or there is no image.
    """
    paths: dict[Path, None] = {}  # an ordered set
    directories, missing, skipped_count = set(), [], 0

    def add_unreadable(error: OSError) -> None:  # it gets a failed row with the reason
        paths[Path(error.filename) / "*"] = None

    for input_path, is_listed in _expand_lists(inputs):
        path = Path(os.path.abspath(input_path))  # unresolved, so a link keeps its own name
        if os.path.isdir(path):
            directories.add(path)
            for file in walk_files(path, is_excluded, add_unreadable):
                if is_image_file(file):
                    paths[file] = None
                else:
                    skipped_count += 1
        elif is_listed or os.path.exists(path):  # a file missing from a list fails only its row
            directories.add(path.parent)
            paths[path] = None
        else:
            missing.append(str(input_path))
    if missing:
        raise UsageError(format_errors("No such file or directory:", missing))
    if len(paths) == 1 and (path := next(iter(paths))).suffix.lower() == ".txt":
        raise UsageError(
            f"{path.name} is not an image. To read it as a list, put @ before its path."
        )
    if not any(os.path.exists(path) for path in paths):
        raise UsageError(
            f"Found no images ({skipped_count} other files). "
            f"Give files, or directories of files, in {FORMAT_NAMES}."
        )
    if len({directory.anchor for directory in directories}) > 1:
        raise UsageError("The inputs are on different drives. Run once for each drive.")
    return DiscoveredImages(list(paths), Path(os.path.commonpath(directories)), skipped_count)


def _expand_lists(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[tuple[Path, bool]]:
    """Yield each path, and whether it comes from a list file."""
    for argument in (os.fspath(path) for path in inputs):
        if not argument.startswith("@") or Path(argument).exists():
            yield expand_path(argument), False
            continue
        list_path = expand_path(argument[1:])
        for line in read_text(list_path).splitlines():
            if name := line.strip().strip('"'):
                yield _resolve_listed_path(name, list_path.parent), True


def _resolve_listed_path(name: str, list_directory: Path) -> Path:
    """Look for `name` in the working directory and then in `list_directory`, with / or \\."""
    spellings = [expand_path(name), Path(name.replace("\\", "/"))]
    candidates = [*spellings, *(list_directory / spelling for spelling in spellings)]
    return next((path for path in candidates if os.path.exists(path)), candidates[0])
