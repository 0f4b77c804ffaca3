"""Builds the content of `scores.json` from the accumulated counts."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

from vasculum.datasets.records import Dataset
from vasculum.evaluation import FORMAT_VERSION
from vasculum.evaluation.formatting import format_text, list_per_image_rows
from vasculum.evaluation.scorer import SourceScores
from vasculum.evaluation.sources import ObserverSource
from vasculum.metrics import bootstrap
from vasculum.metrics.accumulators import REGIONS, STORED_COUNT_LENGTH
from vasculum.outputs.registry import get_output
from vasculum.utils.dataframes import create_dataframe
from vasculum.version import __version__

if TYPE_CHECKING:
    import pandas


class Evaluation(dict[str, Any]):
    """The scores, as `evaluate --json` prints them: `scores["fov"]["pooled"]["dice"]`."""

    def __str__(self) -> str:
        return format_text(self)

    def to_pandas(self) -> pandas.DataFrame:
        """Return the table of `per_image.csv`. It needs the `tables` extra."""
        rows = list_per_image_rows(self)
        return create_dataframe(list(rows[0]), rows)


def summarize_scores(dataset: Dataset, part: str, scores: Sequence[SourceScores]) -> Evaluation:
    """Return each source's metrics with intervals, and the paired differences between sources."""
    weights = bootstrap.sample_bootstrap_weights([example.group for example in dataset.examples])
    results, estimates_by_name, observer = [], {}, None
    for each in scores:
        estimates = {key: each.accumulators[key].compute_estimates(weights) for key in REGIONS}
        record = {"name": each.source.name, **each.source.description, "threshold": each.threshold}
        if each.seen_images:
            record["seen_images"] = sorted(each.seen_images)
        record |= {key: bootstrap.summarize_estimates(estimates[key]) for key in REGIONS}
        record["per_image"] = _list_image_records(dataset, each)
        if isinstance(each.source, ObserverSource):
            observer = record
        else:
            results.append(record)
            estimates_by_name[each.source.name] = estimates
    comparisons = [
        {"first": first_name, "second": second_name}
        | {
            key: bootstrap.summarize_estimates(
                bootstrap.subtract_estimates(first[key], second[key])
            )
            for key in REGIONS
        }
        for (first_name, first), (second_name, second) in combinations(estimates_by_name.items(), 2)
    ]
    return Evaluation(
        format_version=FORMAT_VERSION,
        protocol=_describe_protocol(dataset, part),
        **{region: results[0][region] for region in REGIONS},
        results=results,
        second_observer=observer,
        comparisons=comparisons,
    )


def _list_image_records(dataset: Dataset, scores: SourceScores) -> list[dict[str, Any]]:
    records = []
    for index, example in enumerate(dataset.examples):
        record: dict[str, Any] = {"image": example.name, "person": example.person}
        counts = {}
        for region, accumulator in scores.accumulators.items():
            metrics = accumulator.per_image[index]
            record[region] = {key: bootstrap.convert_to_json(metrics[key]) for key in metrics}
            stored = accumulator.counts[index][:STORED_COUNT_LENGTH].tolist()
            counts[region] = [int(value) if value.is_integer() else value for value in stored]
        records.append(record | {"counts": counts})
    return records


def _describe_protocol(dataset: Dataset, part: str) -> dict[str, Any]:
    examples, task = dataset.examples, dataset.outputs[0]
    derived_count = sum(example.fov_path is None for example in examples)
    fov_sources = {0: "the data set's masks", len(examples): "derived from the photographs"}
    group_count = len({example.group for example in examples})
    unit = "people" if any(example.person for example in examples) else "images"
    protocol = {
        "dataset": dataset.name,
        "task": task,
        "split": dataset.split,
        "part": part if examples[0].part else "all",
        "images": len(examples),
        "annotator": dataset.annotator,
        "field_of_view": fov_sources.get(
            derived_count, f"the data set's masks; derived for {derived_count} images"
        ),
        "size": "the labels' own",
        "intervals": f"95%, {bootstrap.RESAMPLE_COUNT} bootstrap resamples of {group_count} {unit}",
        "vasculum": __version__,
    }
    notes = [get_output(task).scoring.note]
    if dataset.unlabelled_count:
        notes.append(f"{dataset.unlabelled_count} images have no {task} label and are left out.")
    if any(notes):
        protocol["note"] = " ".join(filter(None, notes))
    return protocol
