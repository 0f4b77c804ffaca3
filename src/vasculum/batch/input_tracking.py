"""Matches each input file to its row, and gives a new one its permanent `image` and `name`."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from vasculum.batch.checksums import get_signature_if_present, hash_if_readable
from vasculum.batch.database import ResultDatabase
from vasculum.batch.input_roots import escape_name
from vasculum.batch.records import InputRecord
from vasculum.io.discovery import split_suffix
from vasculum.utils.progress import track_progress


def register_inputs(
    database: ResultDatabase, records: list[InputRecord], paths: Sequence[Path], root: Path
) -> dict[InputRecord, Path]:
    """Return the record of each file with its path, in the order of `paths`.

    Args:
        database: Receives the new inputs, and the new paths of moved ones.
        records: Its inputs. New ones are appended.
        paths: The absolute paths of this call's files.
        root: Their common directory, which new inputs are preferably named from.
    """
    by_path = {record.path: record for record in records if record.path}
    if new_paths := [path for path in paths if path not in by_path]:
        given_paths = set(paths)
        absent = {record.image: record for record in records if record.path not in given_paths}
        new_paths = _match_case_variants(database, new_paths, by_path, absent)
        if absent:
            new_paths = _match_moved_files(database, new_paths, root, absent)
        prefix, directory = _choose_naming(records, new_paths, root)
        for path in new_paths:
            records.append(_add_input(database, prefix + _format_image(path, directory), path))
        database.commit()
        by_path = {record.path: record for record in records if record.path}
    return {by_path[path]: path for path in paths if path in by_path}


def _match_case_variants(
    database: ResultDatabase,
    paths: list[Path],
    by_path: dict[Path, InputRecord],
    absent: dict[str, InputRecord],
) -> list[Path]:
    """Return `paths` without those that spell a known or a repeated path in another letter case."""
    spellings: dict[str, list[Path]] = defaultdict(list)
    for path in by_path:
        spellings[_fold_name(str(path))].append(path)
    unmatched_paths = []
    for path in paths:
        variants = spellings[_fold_name(str(path))]
        variant = next((each for each in variants if _is_same_file(each, path)), None)
        if variant is None:
            variants.append(path)
            unmatched_paths.append(path)
        elif variant in by_path and (record := absent.pop(by_path[variant].image, None)):
            database.set_input_path(record, path)
    return unmatched_paths


def _is_same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return os.path.normcase(first) == os.path.normcase(second) or first.samefile(second)
    return False


def _match_moved_files(
    database: ResultDatabase, paths: list[Path], root: Path, absent: dict[str, InputRecord]
) -> list[Path]:
    """Update the `absent` inputs that are now at one of `paths`, and return the other paths."""
    by_content: dict[tuple[str, str], list[InputRecord]] = defaultdict(list)
    known_checksums = {}
    for record in (record for record in absent.values() if record.sha256):
        file_name = record.image.rpartition("/")[2]
        by_content[file_name, record.sha256].append(record)
        known_checksums[file_name, record.stat_signature] = record.sha256
    file_names = {file_name for file_name, _ in by_content}

    moved_roots, unmatched_paths = set(), []
    with track_progress("Looking for moved files", len(paths)) as advance_progress:
        for path in paths:
            candidates, stat_signature = [], get_signature_if_present(path)
            if (file_name := escape_name(path.name)) in file_names:
                sha256 = known_checksums.get((file_name, stat_signature)) or hash_if_readable(path)
                candidates = by_content[file_name, sha256]
            # A copy matches under the same `image`; under another, only if the original is gone.
            match = absent.get(_format_image(path, root))
            if match not in candidates:
                match = next(filter(is_gone, candidates), None)
            if match:
                candidates.remove(absent.pop(match.image))
                moved_roots.add(_get_naming_root(match) or match.root_id)
                database.set_input_path(match, path)
                database.set_input_content(match, match.sha256, stat_signature)
                database.commit()
            else:
                unmatched_paths.append(path)
            advance_progress()

    new_paths = []
    for path in unmatched_paths:  # perhaps moved with their directory, but changed or never read
        match = absent.get(_format_image(path, root))
        if (
            match
            and is_gone(match)
            and (not match.sha256 or (_get_naming_root(match) or match.root_id) in moved_roots)
        ):
            database.set_input_path(match, path)
        else:
            new_paths.append(path)
    return new_paths


def is_gone(record: InputRecord) -> bool:
    """Return whether an input cannot be found where it was last seen, for whatever reason."""
    return not (record.path and os.path.exists(record.path))


def _choose_naming(records: list[InputRecord], paths: list[Path], root: Path) -> tuple[str, Path]:
    """Return a prefix and one directory to name `paths` from, so that every `image` is unused.

    That is an earlier call's directory if there is one above `root`, and otherwise the nearest.
    """
    used_images = {record.image for record in records}
    previous_roots = set(map(_get_naming_root, records))
    directories = [root, *root.parents]
    start = next((index for index, each in enumerate(directories) if each in previous_roots), 0)

    def generate_candidates() -> Iterator[tuple[str, Path]]:
        yield from (("", directory) for directory in directories[start:])
        yield from ((f"{number}/", root) for number in count(2))

    return next(
        (prefix, directory)
        for prefix, directory in generate_candidates()
        if not any(prefix + _format_image(path, directory) in used_images for path in paths)
    )


def _add_input(database: ResultDatabase, image: str, path: Path) -> InputRecord:
    names = chain(
        [f"{split_suffix(image)[0]}.png", f"{image}.png"],
        (f"{image}.{number}.png" for number in count(2)),
    )
    name = next(name for name in names if not database.has_name_key(_fold_name(name)))
    database.add_input(record := InputRecord(image, name), _fold_name(name), path)
    return record


def _format_image(path: Path, directory: Path) -> str:
    return escape_name("/".join(path.parts[len(directory.parts) :]))


def _get_naming_root(record: InputRecord) -> Path | None:
    """Return the directory that an input was named from, if its path still ends with its name."""
    if record.path and (depth := record.image.count("/")) < len(record.path.parents):
        directory = record.path.parents[depth]
        return directory if _format_image(record.path, directory) == record.image else None
    return None


def _fold_name(name: str) -> str:
    """Return a key that is equal for names that are one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold()
