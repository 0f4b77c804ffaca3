"""Loads data sets of any layout, and reports all of their errors before work starts."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from vasculum.datasets.custom import (
    CUSTOM_LAYOUT,
    find_label_paths,
    read_custom_dataset,
    suggest_renames,
)
from vasculum.datasets.public import list_dataset_specs, read_public_dataset
from vasculum.datasets.records import Dataset, Example, Part
from vasculum.datasets.splits import apply_split_table
from vasculum.errors import ImageError, UsageError, error_context, format_errors
from vasculum.io.discovery import is_image_file, walk_files
from vasculum.io.masks import check_same_size
from vasculum.io.readers import read_image_size
from vasculum.utils.system import map_in_threads

logger = logging.getLogger(__name__)


def load_datasets(
    directories: Sequence[Path],
    parts: Collection[Part],
    split: Path | None = None,
    outputs: Sequence[str] = (),
) -> list[Dataset]:
    """Load data sets, and check that their files are complete and of matching sizes.

    Args:
        directories: Public data sets as they unpack, or users' own.
        parts: The parts to keep. A directory without a split is kept whole.
        split: A table of image, part and person, in place of the data sets' own splits.
        outputs: The names of the outputs to load; by default all.

    Returns:
        Each data set with those of `outputs` that it has labels for. Every example has at least
        one of those labels; where a set is partially labelled, the other images are left out.

    Raises:
        UsageError: If a data set is invalid, or has none of `outputs` or of `parts`.
    """
    datasets = [_read_labelled_dataset(directory, outputs) for directory in directories]
    if len({dataset.name for dataset in datasets}) < len(datasets):
        raise UsageError("Two of the data sets have the same name. Rename or drop one directory.")
    all_names = [{example.name for example in dataset.examples} for dataset in datasets]
    if split is not None:
        datasets = apply_split_table(datasets, split)
    loaded = []
    for directory, dataset, names in zip(directories, datasets, all_names, strict=True):
        if dataset.split == "none" and (table := directory / "split.csv").is_file():
            logger.warning(
                f"All images of {dataset.name} are used. To apply {table}, give --split."
            )
        selected = _drop_unlabelled(_check_dataset(_select_parts(dataset, parts)))
        if not selected.examples:
            raise UsageError(f"{dataset.name} has no images in the part {' or '.join(parts)}.")
        other_names = sorted(names - {example.name for example in selected.examples})
        loaded.append(replace(selected, other_names=tuple(other_names)))
    return loaded


def read_dataset(directory: Path, outputs: Sequence[str] = ()) -> Dataset | None:
    """Return the data set of either layout in `directory`, unchecked; None if it holds none."""
    return read_custom_dataset(directory, outputs) or read_public_dataset(directory, outputs)


def list_dataset_outputs(directory: Path, outputs: Sequence[str] = ()) -> list[str]:
    """Return which of `outputs`, or of all, `directory` has labels for; the default one first."""
    if not directory.is_dir():
        return []
    names = list(find_label_paths(directory))
    if not names and (dataset := read_public_dataset(directory, outputs)):
        names = dataset.outputs
    return [name for name in names if name in outputs or not outputs]


def _read_labelled_dataset(directory: Path, outputs: Sequence[str]) -> Dataset:
    if not directory.is_dir():
        raise UsageError(f"There is no directory {directory}. {_describe_layouts()}")
    dataset = read_dataset(directory, outputs)
    if not dataset or not (dataset.errors or any(e.labels for e in dataset.examples)):
        raise UsageError(_explain_missing_labels(directory))
    if outputs and set(outputs).isdisjoint(dataset.outputs):
        available = " or ".join(dataset.outputs)
        raise UsageError(
            f"{dataset.name} has labels for {', '.join(dataset.outputs)}, not for "
            f"{' or '.join(outputs)}."
            + (suggest_renames(directory) or f" Use a task, model or recipe for {available}.")
        )
    return dataset


def _describe_layouts() -> str:
    names = ", ".join(spec.name for spec in list_dataset_specs())
    return f"Expected {names} as it unpacks, or {CUSTOM_LAYOUT}."


def _explain_missing_labels(directory: Path) -> str:
    if suggestion := suggest_renames(directory):
        return f"Found no labels in {directory}.{suggestion}"
    if read_custom_dataset(parent := directory.resolve().parent):
        return f"Found no labels in {directory}. Give its parent directory, {parent}."
    if any(map(is_image_file, walk_files(directory))):
        return (
            f"Found no labels in {directory}; training and scoring need them. "
            f"{_describe_layouts()} For masks without labels, use a pretrained model: "
            "vasculum segment DIR -o OUT."
        )
    return f"Found no images in {directory}. {_describe_layouts()}"


def _select_parts(dataset: Dataset, parts: Collection[Part]) -> Dataset:
    unassigned = [str(example.image_path) for example in dataset.examples if example.part is None]
    if 0 < len(unassigned) < len(dataset.examples):
        headline = "Move these into images/train/, images/val/ or images/test/, or give --split:"
        raise UsageError(format_errors(headline, unassigned))
    examples = tuple(e for e in dataset.examples if e.part is None or e.part in parts)
    return replace(dataset, examples=examples)


def _check_dataset(dataset: Dataset) -> Dataset:
    """Return `dataset` without its placeholder labels, or raise `UsageError` with every error."""
    examples = [e if e.errors else replace(e, errors=_check_sizes(e)) for e in dataset.examples]
    if any(each.skips_empty for e in examples for each in e.label_formats.values()):
        examples = list(map_in_threads(_drop_empty_labels, examples))
    if errors := [*dataset.errors, *(error for e in examples for error in e.errors)]:
        headline = f"{dataset.name} is incomplete. Expected {dataset.layout}."
        raise UsageError(format_errors(headline, dict.fromkeys(errors)))
    return replace(dataset, examples=tuple(examples))


def _check_sizes(example: Example) -> tuple[str, ...]:
    """Compare the sizes in the headers of an example's files, and its keypoints, with its image."""
    try:
        with error_context(example.image_path):
            width, height = read_image_size(example.image_path)
    except ImageError as error:
        return (str(error),)
    errors, paths = [], [example.fov_path] if example.fov_path else []
    for name, label in (*example.labels.items(), *example.second_labels.items()):
        if isinstance(label, Path) and example.get_label_format(name).is_raster:
            paths.append(label)
        elif isinstance(label, complex) and not (
            -1 < label.real <= width and -1 < label.imag <= height
        ):
            errors.append(
                f"{example.image_path}: its {name} ({label.real:g}, {label.imag:g}) lies outside "
                f"its {width} x {height} pixels"
            )
    for path in dict.fromkeys(paths):
        try:
            check_same_size(read_image_size(path), (width, height))
        except ImageError as error:
            errors.append(f"{path}: {error}")
    return tuple(errors)


def _drop_empty_labels(example: Example) -> Example:
    """Remove the labels that stand for no annotation in the example's data set."""
    names = [name for name in example.labels if example.get_label_format(name).skips_empty]
    if example.errors or not names:
        return example
    shape = read_image_size(example.image_path)[::-1]
    try:
        empty = [name for name in names if not example.read_label(name, shape).any()]
    except ImageError as error:
        return replace(example, errors=(str(error),))
    labels = {name: label for name, label in example.labels.items() if name not in empty}
    return replace(example, labels=labels)


def _drop_unlabelled(dataset: Dataset) -> Dataset:
    """Keep the examples and the outputs that have a label, and report where labels are partial."""
    total = len(dataset.examples)
    counts = {name: sum(name in e.labels for e in dataset.examples) for name in dataset.outputs}
    if total and not any(counts.values()):
        raise UsageError(
            f"None of the {total} selected images of {dataset.name} has a label for "
            f"{' or '.join(counts)}."
        )
    for name, count in counts.items():
        if count < total:
            logger.warning(f"{dataset.name} has {name} labels for {count} of its {total} images.")
    examples = tuple(example for example in dataset.examples if example.labels)
    outputs = [name for name, count in counts.items() if count]
    return replace(
        dataset, examples=examples, outputs=outputs, unlabelled_count=total - len(examples)
    )
