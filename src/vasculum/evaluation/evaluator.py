"""`vasculum.evaluate`: scores models and predictions on one data set, under one protocol."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vasculum.datasets.loading import list_dataset_outputs, load_datasets, read_dataset
from vasculum.datasets.records import Dataset, Part
from vasculum.errors import UsageError
from vasculum.evaluation import FORMAT_VERSION
from vasculum.evaluation.formatting import TABLE_FORMATTERS
from vasculum.evaluation.plots import FIGURE_PATHS, FigureWriter, get_error_directory_name
from vasculum.evaluation.scorer import score_dataset
from vasculum.evaluation.sources import ModelSource, ObserverSource, PredictionSource
from vasculum.evaluation.stored_predictions import open_predictions
from vasculum.evaluation.summary import Evaluation, summarize_scores
from vasculum.inference.model import Model
from vasculum.models.repository import DEFAULT_MODEL, ModelBundle, open_bundle, select_bundles
from vasculum.outputs.registry import get_output, list_outputs
from vasculum.utils.filesystem import PathLike, expand_path, expand_paths, write_atomic
from vasculum.utils.storage import check_format_version, claim_output_directory
from vasculum.utils.system import validate_device, validate_worker_count

_MARKER_FILE, _SCORES_FILE = ".vasculum-evaluation", "scores.json"
_PARTS: dict[str, tuple[Part, ...]] = {
    "test": ("test",),
    "train": ("train",),
    "validation": ("validation",),
    "all": ("train", "validation", "test"),
}


def evaluate(
    dataset: PathLike,
    model: PathLike | Sequence[PathLike] | None = (),
    *,
    predictions: PathLike | Sequence[PathLike] | None = (),
    task: str | None = None,
    split: PathLike | None = None,
    part: str = "test",
    threshold: float | None = None,
    allow_seen: bool = False,
    output: PathLike | None = None,
    device: str = "cpu",
    workers: int | None = None,
) -> Evaluation:
    """Score models, or stored predictions, against a data set's labels.

    Args:
        dataset: A public data set as it unpacks, or `images/` beside labels.
        model: One model or several. With neither these nor `predictions`, the default model.
        predictions: One directory or several: masks, probability maps, or a table of values.
        task: The output to score. By default the data set's first that the models have.
        split: A table of image, part and person.
        part: `test`, `train`, `validation` or `all`. A directory without a split is scored whole.
        threshold: Replaces each model's own, and 0.5 for `predictions`.
        allow_seen: Whether to score a model on images that it was trained or tuned on.
        output: A directory for tables and figures.
        device: Where models run: `cpu`, `cuda`, `cuda:N` or `mps`.
        workers: The number of cores to use; by default all, as far as memory allows.

    Raises:
        UsageError: If an argument, the data set or a prediction is invalid.
    """
    if part not in _PARTS:
        raise UsageError(f"Invalid part {part!r}. Use one of: {', '.join(_PARTS)}.")
    if task not in (None, *list_outputs()):
        raise UsageError(f"Invalid task {task!r}. Use one of: {', '.join(list_outputs())}.")
    if threshold is not None and not 0 < threshold < 1:
        raise UsageError(f"--threshold must lie between 0 and 1, not {threshold}.")
    validate_worker_count(workers)
    validate_device(device)
    models = [model] if isinstance(model, str | os.PathLike) else list(model or ())
    bundles = [each.bundle if isinstance(each, Model) else open_bundle(each) for each in models]
    prediction_paths = expand_paths(predictions or ())
    loaded = _load_task_dataset(
        expand_path(dataset),
        _PARTS[part],
        None if split is None else expand_path(split),
        [task] if task else _list_model_tasks(bundles),
    )
    task = loaded.outputs[0]
    if threshold and not get_output(task).has_threshold:
        raise UsageError(f"The task {task} has no threshold. Leave --threshold out.")
    if not bundles and not prediction_paths:
        bundles = [select_bundles([task], open_bundle(DEFAULT_MODEL))[task]]
    sources: list[PredictionSource] = [
        *(ModelSource(bundle, task, threshold, allow_seen, device) for bundle in bundles),
        *(open_predictions(path, loaded, threshold) for path in prediction_paths),
    ]
    if all(task in example.second_labels for example in loaded.examples):
        sources.append(ObserverSource(task))
    _deduplicate_names(sources)
    if output is None:
        scores, _ = score_dataset(loaded, sources, None, workers, device)
        return summarize_scores(loaded, part, scores)

    directory = expand_path(output)
    reserved_paths = [_SCORES_FILE, *TABLE_FORMATTERS, *FIGURE_PATHS]
    with claim_output_directory(directory, _MARKER_FILE, reserved_paths):
        _check_stored_version(directory / _SCORES_FILE)
        write_atomic(directory / _MARKER_FILE, "")
        example_names = [example.name for example in loaded.examples]
        figures = FigureWriter(directory, example_names, [source.name for source in sources])
        scores, thumbnails = score_dataset(loaded, sources, figures, workers, device)
        evaluation = summarize_scores(loaded, part, scores)
        write_atomic(directory / _SCORES_FILE, json.dumps(evaluation, indent=2) + "\n")
        for file_name, format_table in TABLE_FORMATTERS.items():
            write_atomic(directory / file_name, format_table(evaluation))
        histograms = [each.accumulators["fov"].histogram for each in scores]
        figures.draw_summary(evaluation, histograms, thumbnails)
    return evaluation


def _list_model_tasks(bundles: Sequence[ModelBundle]) -> list[str]:
    """Return the outputs that all models have; empty, which allows any, if there are no models."""
    for bundle in bundles:
        # The bundled `disc` has other outputs too, but its name asks for this one.
        if bundle.card.name == bundle.card.task:
            return [bundle.card.task]
    names = list(bundles[0].card.outputs) if bundles else []
    return [name for name in names if all(name in each.card.outputs for each in bundles)] or names


def _load_task_dataset(
    directory: Path, parts: Sequence[Part], split: Path | None, tasks: Sequence[str]
) -> Dataset:
    """Load the default one of `tasks`, with the reference labels that its scoring can use."""
    outputs = list_dataset_outputs(directory, tasks)[:1] or tasks
    (dataset,) = load_datasets([directory], parts, split, outputs)
    names = get_output(dataset.outputs[0]).scoring.reference_outputs
    if not names or not list_dataset_outputs(directory, names):
        return dataset
    references = read_dataset(directory, names)
    assert references
    labels = {example.name: example.labels for example in references.examples}
    examples = [replace(e, labels={**e.labels, **labels[e.name]}) for e in dataset.examples]
    return replace(dataset, examples=tuple(examples))


def _deduplicate_names(sources: Sequence[PredictionSource]) -> None:
    """Number the sources whose names would share a directory of error images."""
    used_names: set[str] = set()
    for source in sources:
        name, count = source.name, 1
        while get_error_directory_name(source.name).casefold() in used_names:
            source.name = f"{name} ({(count := count + 1)})"
        used_names.add(get_error_directory_name(source.name).casefold())


def _check_stored_version(path: Path) -> None:
    """Refuse to overwrite a later version's evaluation. A missing or damaged one is replaced."""
    version = FORMAT_VERSION
    with suppress(OSError, ValueError, KeyError, TypeError):
        version = int(json.loads(path.read_bytes())["format_version"])
    check_format_version(path, version, FORMAT_VERSION)
