"""What the adapter of a public data set declares, and the index in which its files are found."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vasculum.datasets.labels import LabelFormat
from vasculum.datasets.records import Part
from vasculum.io.discovery import split_suffix, walk_files


class FileIndex:
    """The files under a directory, whatever their depth, letter case or image suffix."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(walk_files(directory), key=lambda path: len(path.parts)):
            stem, suffix = split_suffix(path.name.lower())
            if suffix or path.suffix:
                self._paths[stem].append(path)

    def find_file(self, template: str, name: str) -> Path | None:
        """Return the shallowest file that matches `template` for the example `name`."""
        for alternative in template.split("|"):
            pattern, _, file_name = expand_template(alternative, name).rpartition("/")
            for path in self._paths.get(split_suffix(file_name.lower())[0], ()):
                if self._is_in_directory(path, pattern):
                    return path
        return None

    def list_stems(self, directory_pattern: str, stem_regex: str) -> list[str]:
        """Return the sorted stems of the files that match, in their own letter case."""
        return sorted(
            {
                split_suffix(path.name)[0]
                for stem, paths in self._paths.items()
                if re.fullmatch(stem_regex, stem, re.IGNORECASE)
                for path in paths
                if self._is_in_directory(path, directory_pattern)
            }
        )

    def _is_in_directory(self, path: Path, pattern: str) -> bool:
        if not pattern:
            return path.parent == self.directory
        return path.absolute().parent.match(pattern, case_sensitive=False)


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    """A public data set as it unpacks.

    A path is a template for `str.format`, with the fields `name` (the example's), and `directory`
    and `stem` (its two halves, if it has a slash). Its directories are a glob for the end of
    the file's own; without any, the file is at the top level. `|` separates alternatives.

    Attributes:
        list_parts: Returns the part of each example by name; None if the set has no split.
        image: The template of the images.
        labels: The template of each mask output's labels, the default output first.
        second_labels: The same for a second observer. These files may be absent.
        label_formats: The encodings that differ from the outputs' own, by output name.
        fov: The template of the masks of the field of view. These files may be absent.
        split: The split, in words.
        get_person: Returns the person that an example's name stands for, if it does.
        image_source: The name of the data set whose images this one labels; it may lie beside it.
        has_marker: For a set whose file names could be a user's own: tells it by its directory.
    """

    name: str
    list_parts: Callable[[FileIndex], Mapping[str, Part | None]]
    image: str
    labels: Mapping[str, str]
    second_labels: Mapping[str, str] = field(default_factory=dict)
    label_formats: Mapping[str, LabelFormat] = field(default_factory=dict)
    fov: str = "fov/{name}.png"
    split: str
    annotator: str
    terms: str
    credit: str
    get_person: Callable[[str], str | None] = lambda _: None
    image_source: str | None = None
    has_marker: Callable[[Path], bool] | None = None


def expand_template(template: str, name: str) -> str:
    """Return the first alternative of `template` for the example `name`."""
    directory, _, stem = name.rpartition("/")
    return template.partition("|")[0].format(name=name, directory=directory, stem=stem)
