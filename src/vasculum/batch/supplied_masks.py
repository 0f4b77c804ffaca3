"""`--masks`: a user's own masks, in the layout of a result directory."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import InputRecord
from vasculum.datasets.custom import find_subdirectory
from vasculum.datasets.matching import list_mask_files, match_files, normalize_stem
from vasculum.errors import UsageError, format_count, format_errors

logger = logging.getLogger(__name__)

_MAX_ERROR_COUNT = 20


def find_mask_directories(directory: Path, names: Sequence[str]) -> dict[str, Path]:
    """Return the subdirectory of each of the mask outputs `names` that `directory` has.

    Raises:
        UsageError: If `directory` does not exist, or has none.
    """
    if not directory.is_dir():
        raise UsageError(f"--masks {directory} is not a directory.")
    subdirectories = {name: path for name in names if (path := find_subdirectory(directory, name))}
    if not subdirectories:
        raise UsageError(
            f"--masks {directory} has none of the subdirectories {', '.join(names)}. Put each mask "
            "into one of those, named after its photograph, as in vessels/left/p01.png."
        )
    return subdirectories


def match_masks(
    directories: Mapping[str, Path], records: Sequence[InputRecord], store: MaskStore
) -> dict[str, dict[str, Path]]:
    """Return the supplied masks by `image` and output name.

    Args:
        directories: From `find_mask_directories`. They may be layers of `store` itself.
        records: All of the result directory's inputs, so that none takes another's mask.
        store: Files that it has written are not supplied.

    Raises:
        UsageError: If an image has several masks for one output, or no mask matches any image.
    """
    images = {record.name.removesuffix(".png"): record.image for record in records}
    paths_by_image: dict[str, dict[str, Path]] = defaultdict(dict)
    errors, unmatched_paths = [], []
    for name, directory in directories.items():
        matches, unmatched = match_files(images, _list_user_files(directory, store), directory)
        unmatched_paths += unmatched
        for stem, candidates in matches.items():
            paths = [path for path in candidates if _is_in_own_directory(path, stem, directory)]
            unmatched_paths += [path for path in candidates if path not in paths]
            if len(paths) > 1:
                errors.append(f"{images[stem]} has several: {', '.join(map(str, paths))}")
            elif paths:
                paths_by_image[images[stem]][name] = paths[0].absolute()
    if unmatched_paths and not paths_by_image and not errors:
        errors = [f"none is named after a photograph, as {records[0].name} would be"]
    if errors:
        raise UsageError(format_errors("Invalid --masks:", errors[:_MAX_ERROR_COUNT]))
    if unmatched_paths:
        logger.warning(
            f"No photograph matches {format_count(len(unmatched_paths), 'mask')}, such as "
            f"{unmatched_paths[0]}."
        )
    return paths_by_image


def _list_user_files(directory: Path, store: MaskStore) -> list[Path]:
    result_directory = store.directory.resolve()

    def is_output(path: Path) -> bool:
        is_inside = path.is_relative_to(result_directory)
        return is_inside and store.was_written(path.relative_to(result_directory).as_posix())

    return [path for path in list_mask_files(directory) if not is_output(path.resolve())]


def _is_in_own_directory(path: Path, stem: str, directory: Path) -> bool:
    """A mask in any other subdirectory belongs to another photograph with the same name."""
    actual, expected = path.parent.relative_to(directory).as_posix(), PurePosixPath(stem).parent
    return actual == "." or normalize_stem(f"{actual}/") == normalize_stem(f"{expected}/")
