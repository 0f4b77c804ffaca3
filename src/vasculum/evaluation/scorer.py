"""Counts every source's prediction against the label of each image, in threads or processes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from vasculum.datasets.records import Dataset, Example
from vasculum.errors import ImageError, UsageError, error_context
from vasculum.evaluation.plots import FigureWriter, Thumbnails
from vasculum.evaluation.scoring_fov import load_scoring_fov
from vasculum.evaluation.sources import PredictionSource, ScoringInput
from vasculum.executors.local import open_process_executor, open_thread_executor
from vasculum.io.masks import check_label_coverage
from vasculum.io.readers import read_image_size
from vasculum.metrics.accumulators import REGIONS, MetricCounts
from vasculum.metrics.bootstrap import MetricAccumulator
from vasculum.metrics.scorings import MaskGroundTruth
from vasculum.outputs.registry import get_output
from vasculum.utils.progress import track_progress
from vasculum.utils.system import get_worker_count

# Each process takes about a second to import its libraries and compile its models.
_MIN_IMAGES_FOR_PROCESSES = 100
_WORKER_MEGABYTES, _WORKER_BYTES_PER_PIXEL = 400, 30


@dataclass
class SourceScores:
    """What one source's predictions have added up to.

    Attributes:
        accumulators: By region.
        threshold: The one that was applied to any of its predictions.
        seen_images: The names of the images that it was trained or tuned on.
    """

    source: PredictionSource
    accumulators: dict[str, MetricAccumulator]
    threshold: float | None = None
    seen_images: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _PredictionCounts:
    by_region: dict[str, MetricCounts]
    threshold: float | None
    is_seen: bool


@dataclass(frozen=True)
class _ImageResult:
    predictions: list[_PredictionCounts]
    has_empty_label: bool = False
    thumbnails: Thumbnails | None = None


@dataclass(frozen=True)
class _ImageScorer:
    task: str
    sources: Sequence[PredictionSource]
    figures: FigureWriter | None

    def score_image(self, example: Example) -> _ImageResult:
        spec, item = get_output(self.task), self._load_input(example)
        fov_mask = None
        if spec.scoring.uses_fov:
            fov_mask = load_scoring_fov(example, item.shape, item.image)
        labels = {name: example.read_label(name, item.shape) for name in example.labels}
        truth = spec.scoring.create_ground_truth(labels.pop(self.task), fov_mask, **labels)
        results, display_masks = [], []
        for source in self.sources:
            is_seen, prediction = source.check_seen(item), source.predict(item)
            by_region = truth.count_prediction(prediction)
            results.append(_PredictionCounts(by_region, prediction.threshold, is_seen))
            if self.figures and isinstance(truth, MaskGroundTruth):
                display_masks.append(truth.get_display_mask(prediction))
        if not isinstance(truth, MaskGroundTruth):
            return _ImageResult(results)
        assert fov_mask is not None
        coverage = np.count_nonzero(truth.label & fov_mask) / np.count_nonzero(fov_mask)
        check_label_coverage(str(example.labels[self.task]), coverage)
        thumbnails = None
        if self.figures and item.image:
            thumbnails = self.figures.draw_image(
                example.name, item.image, fov_mask, truth.label, display_masks
            )
        return _ImageResult(results, coverage == 0, thumbnails)

    def _load_input(self, example: Example) -> ScoringInput:
        spec = get_output(self.task)
        if (
            any(source.needs_image for source in self.sources)
            or (spec.scoring.uses_fov and not example.fov_path)
            or (self.figures and spec.kind == "mask")
        ):
            image = example.load_image()
            return ScoringInput(example, image.rgb.shape[:2], image)
        with error_context(example.image_path):
            return ScoringInput(example, read_image_size(example.image_path)[::-1], None)


def score_dataset(
    dataset: Dataset,
    sources: Sequence[PredictionSource],
    figures: FigureWriter | None,
    workers: int | None,
    device: str,
) -> tuple[list[SourceScores], dict[str, Thumbnails]]:
    """Score `sources` on the default output of `dataset`.

    Args:
        dataset: Its examples have the label of that output, and perhaps reference labels.
        sources: What to score.
        figures: Draws each image's errors, if given.
        workers: The number of cores to use; by default all, as far as memory allows.
        device: Where the models among `sources` run.

    Returns:
        The scores of each source, and the thumbnails that `figures` made, by example name.

    Raises:
        UsageError: If a file is invalid, or all labels or all thresholded maps are empty.
    """
    task, examples = dataset.outputs[0], dataset.examples
    compute_metrics = get_output(task).scoring.compute_metrics
    scores = [
        SourceScores(source, {region: MetricAccumulator(compute_metrics) for region in REGIONS})
        for source in sources
    ]
    pixel_count = math.prod(read_image_size(examples[0].image_path))
    megabytes = _WORKER_MEGABYTES + _WORKER_BYTES_PER_PIXEL * pixel_count / 2**20
    worker_count = get_worker_count(len(examples), megabytes, workers)
    scorer = _ImageScorer(task, sources, figures)
    # Threads share one copy of each model, as a GPU requires.
    if device == "cpu" and worker_count > 1 and len(examples) >= _MIN_IMAGES_FOR_PROCESSES:
        open_executor, initializer = open_process_executor, partial(_prepare_process, scorer)
    else:
        open_executor, initializer = open_thread_executor, partial(_prepare_scorer, scorer, workers)
    thumbnails, are_labels_empty = {}, True
    try:
        with (
            open_executor(_ImageScorer.score_image, worker_count, initializer) as executor,
            track_progress(f"Scoring {dataset.name}", len(examples)) as advance_progress,
        ):
            for example, result in executor.map(examples, ordered=True):
                for source_scores, counts in zip(scores, result.predictions, strict=True):
                    _add_counts(source_scores, example, counts)
                if result.thumbnails:
                    thumbnails[example.name] = result.thumbnails
                are_labels_empty &= result.has_empty_label
                advance_progress()
    except ImageError as error:
        raise UsageError(f"{error}.") from error
    if are_labels_empty:
        raise UsageError(f"The labels of {dataset.name} are all empty, so nothing can be scored.")
    if get_output(task).kind == "mask":
        for source_scores in scores:
            _check_threshold_reached(source_scores)
    return scores, thumbnails


def _prepare_scorer(scorer: _ImageScorer, thread_count: int | None) -> _ImageScorer:
    for source in scorer.sources:
        source.prepare(thread_count)
    return scorer


def _prepare_process(scorer: _ImageScorer) -> _ImageScorer:
    cv2.setNumThreads(1)
    return _prepare_scorer(scorer, thread_count=1)


def _add_counts(scores: SourceScores, example: Example, counts: _PredictionCounts) -> None:
    for region, region_counts in counts.by_region.items():
        scores.accumulators[region].add_image(region_counts)
    scores.threshold = scores.threshold or counts.threshold
    if counts.is_seen:
        scores.seen_images.append(example.name)


def _check_threshold_reached(scores: SourceScores) -> None:
    """Refuse stored probability maps that are empty once thresholded: their scale is wrong."""
    if scores.source.description["kind"] != "predictions" or not scores.threshold:
        return
    if not any(tp + fp for tp, fp, *_ in scores.accumulators["whole_image"].counts):
        raise UsageError(
            f"No pixel in {scores.source.name} reaches the threshold of {scores.threshold}. Save "
            "probabilities over the whole range of 8 or 16 bits, not in percent, or give another "
            "--threshold."
        )
