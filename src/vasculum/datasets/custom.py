"""Reads a user's own data set: `images/` beside a subdirectory or a table for each output."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vasculum.datasets.matching import match_files, normalize_stem
from vasculum.datasets.public import is_marked_as_public
from vasculum.datasets.records import PARTS, Dataset, Example, Label
from vasculum.datasets.tables import read_value_table
from vasculum.io.discovery import is_image_file, split_suffix, walk_files
from vasculum.outputs.registry import get_output, list_outputs

CUSTOM_LAYOUT = (
    "images/ beside vessels/ (or the labels of another output: "
    + ", ".join(f"{name}/" for name in list_outputs("mask")[1:])
    + ", or a table such as fovea.csv), with files named alike"
)

# Fewer images without a label than either of these look like lost files, not like a design.
_MIN_UNLABELLED_COUNT, _MIN_UNLABELLED_FRACTION = 2, 0.1

# Names that are too vague to be read as labels, and the subdirectory to suggest for each.
_MISNOMERS = {
    r"av(labels?|masks?|gt)?|arter(y|ies)(and)?veins?": "arteries-veins",
    r"od|(optic)?dis[ck]s?": "disc",
    r"oc|(optic)?cups?": "cup",
    r"vessel|gt|groundtruths?": "vessels",
}


class _LabelSource(NamedTuple):
    """One output's candidate labels by image name; an empty list for an empty cell."""

    labels: Mapping[str, Sequence[Label]]
    unmatched: Sequence[Path] = ()


def find_subdirectory(directory: Path, *names: str) -> Path | None:
    """Return the first of the lowercase `names` that is a subdirectory, in any letter case."""
    children = {child.name.lower(): child for child in directory.iterdir() if child.is_dir()}
    return next((children[name] for name in names if name in children), None)


def suggest_renames(directory: Path) -> str:
    """Return a sentence for each subdirectory that seems to hold labels under another name."""
    return "".join(
        f" If {child.name}/ holds the labels, rename it to {name}/."
        for child in sorted(directory.iterdir())
        for pattern, name in _MISNOMERS.items()
        if child.is_dir()
        and child.name.lower() != name
        and re.fullmatch(pattern, re.sub(r"[\W_]", "", child.name.lower()))
    )


def read_custom_dataset(directory: Path, outputs: Collection[str] = ()) -> Dataset | None:
    """Read the data set in `directory`, without checking its files.

    Args:
        directory: Holds `images/`, labels, and optionally `fov/`.
        outputs: The outputs to read. If it has none of them, all that it has are read.

    Returns:
        None if `directory` has no `images/` or no labels.

    Raises:
        UsageError: If a table of labels is invalid.
    """
    image_directory = find_subdirectory(directory, "images")
    if not image_directory or not (paths := find_label_paths(directory)):
        return None
    examples = _list_examples(directory, image_directory)
    output_names = [name for name in paths if name in outputs] or list(paths)

    @cache
    def read_source(name: str) -> _LabelSource:
        return _read_label_source(paths[name], name, examples)

    @cache
    def is_partial(name: str) -> bool:
        min_count = max(_MIN_UNLABELLED_COUNT, _MIN_UNLABELLED_FRACTION * len(examples))
        return min_count <= len(examples) - len(read_source(name).labels) < len(examples)

    def add_labels(example: Example) -> Example:
        labels, errors = {}, list(example.errors)
        for name in output_names:
            candidates = read_source(name).labels.get(example.name)
            if candidates:
                labels[name] = candidates[0]
                errors += _check_unique(example.image_path, candidates)
            elif candidates is None and not example.errors:
                is_by_design = is_partial(name) and any(
                    example.name in read_source(other).labels for other in paths
                )
                if not is_by_design:
                    errors.append(f"{example.image_path} has no label in {paths[name]}")
        return replace(example, labels=labels, errors=tuple(errors))

    sources = (paths[name].name + ("/" if paths[name].is_dir() else "") for name in output_names)
    return Dataset(
        name=directory.resolve().name,
        examples=tuple(map(add_labels, examples)),
        outputs=output_names,
        layout=CUSTOM_LAYOUT,
        # Stored experiment results are matched by this wording.
        split="by the subfolders of images/" if any(e.part for e in examples) else "none",
        annotator=f"the directory's {', '.join(sources)}",
        errors=tuple(
            f"{path} has no photograph in {image_directory}"
            for name in output_names
            for path in read_source(name).unmatched
        ),
    )


def find_label_paths(directory: Path) -> dict[str, Path]:
    """Return each output's subdirectory or table beside `images/`, the default output first."""
    if not find_subdirectory(directory, "images"):
        return {}
    # The disc precedes the cup, which depends on it.
    mask_names = sorted(list_outputs("mask"), key=_get_dependency_depth)
    paths = {name: find_subdirectory(directory, name) for name in mask_names}
    paths["vessels"] = paths["vessels"] or _find_generic_labels(directory)
    files = {child.name.lower(): child for child in directory.iterdir() if child.is_file()}
    paths |= {name: files.get(f"{name}.csv") for name in list_outputs() if name not in paths}
    return {name: path for name, path in paths.items() if path}


def _get_dependency_depth(name: str) -> int:
    return 1 + max(map(_get_dependency_depth, get_output(name).dependencies), default=0)


def _find_generic_labels(directory: Path) -> Path | None:
    """Return `labels/` or `masks/`, unless the latter has another meaning in a public data set."""
    if labels := find_subdirectory(directory, "labels"):
        return labels
    has_fov_masks = find_subdirectory(directory, "manual1", "1st_manual", "manual")
    if has_fov_masks or is_marked_as_public(directory):
        return None
    return find_subdirectory(directory, "masks")


def _list_examples(directory: Path, image_directory: Path) -> list[Example]:
    """Return an example without labels for each image. A subdirectory may name its part."""
    images = [
        (split_suffix(path.relative_to(image_directory).as_posix())[0], path)
        for path in _list_images(image_directory)
    ]
    name_counts = Counter(normalize_stem(f"{name}.png") for name, _ in images)
    fov_paths: dict[str, list[Path]] = {}
    if fov_directory := find_subdirectory(directory, "fov"):
        fov_paths, _ = match_files(dict(images), _list_images(fov_directory), fov_directory)
    dataset_name, examples = directory.resolve().name, []
    for name, path in images:
        errors = _check_unique(path, fov_paths.get(name, []))
        if name_counts[normalize_stem(f"{name}.png")] > 1:
            errors.append(f"{path} differs from another photograph only in suffix or case")
        examples.append(
            Example(
                dataset=dataset_name,
                name=name,
                image_path=path,
                labels={},
                fov_path=fov_paths[name][0] if name in fov_paths else None,
                part=PARTS.get(name.partition("/")[0].lower()) if "/" in name else None,
                errors=tuple(errors),
            )
        )
    return examples


def _read_label_source(path: Path, output_name: str, examples: Sequence[Example]) -> _LabelSource:
    if path.is_dir():
        names = dict.fromkeys(example.name for example in examples)
        return _LabelSource(*match_files(names, _list_images(path), path))
    values = read_value_table(path, output_name, examples)
    return _LabelSource({name: [] if value is None else [value] for name, value in values.items()})


def _check_unique(image_path: Path, candidates: Sequence[Label]) -> list[str]:
    if len(candidates) < 2:
        return []
    return [f"{image_path} matches several files: {', '.join(map(str, candidates))}"]


def _list_images(directory: Path) -> list[Path]:
    return [path for path in walk_files(directory) if is_image_file(path)]
