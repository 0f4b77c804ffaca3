"""Chooses a trained model's thresholds and scores it, through the predictor that users run."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from vasculum.datasets.records import Example
from vasculum.errors import VasculumError
from vasculum.inference.backends.base import Backend
from vasculum.inference.predictor import Prediction, Predictor
from vasculum.models.card import ModelCard
from vasculum.models.repository import ModelBundle
from vasculum.outputs.registry import get_output
from vasculum.training.losses import list_vessel_classifications
from vasculum.training.planning import TrainingPhase
from vasculum.training.threshold_search import (
    FINE_THRESHOLDS,
    choose_threshold,
    compute_score,
    count_at_thresholds,
    count_gray_agreement,
    count_prediction,
    count_probabilities,
    list_candidate_thresholds,
)
from vasculum.transforms.image import load_image
from vasculum.utils.filesystem import hash_bytes
from vasculum.utils.progress import track_progress
from vasculum.utils.system import map_in_threads, subsample_evenly

logger = logging.getLogger(__name__)

_MIN_LEARNING_STEPS = 100  # a shorter run tries out the setup, and cannot be expected to learn
_MIN_DICE_GAIN = 0.1  # of the distance from marking every pixel to a Dice of 1
_CHECKED_TRAINING_IMAGE_COUNT = 4  # if there are no validation images
_MAX_TUNING_IMAGE_COUNT = 100
_METRIC_NAMES = {"mask": "Dice", "keypoint": "F1", "scalar": "Balanced accuracy"}

type _ExamplesByOutput = Mapping[str, Sequence[Example]]
type _Counts = dict[str, dict[str, np.ndarray]]  # by output name, and then by data set


def calibrate_card(
    bundle: ModelBundle,
    phase: TrainingPhase,
    examples: Sequence[Example],
    device: str,
    cache_directory: Path,
) -> ModelCard:
    """Return the card of `bundle` with thresholds and scores for the outputs that `phase` trained.

    Args:
        bundle: The exported model, with initial thresholds.
        phase: Its recipe says whether thresholds are chosen, and on which images.
        examples: The labeled images of the run.
        device: Where the model runs.
        cache_directory: Takes the logits, so that each image passes through the network once.

    Raises:
        VasculumError: If no mask output is better than marking every pixel.
    """
    part = "training" if phase.recipe.threshold == "training" else "validation"
    tuning, checked = {}, {}
    for name in phase.strides:
        labeled = [example for example in examples if name in example.labels]
        tuning[name] = [example for example in labeled if example.part == "validation"]
        if part == "training":
            tuning[name] = subsample_evenly(labeled, _MAX_TUNING_IMAGE_COUNT)
        if get_output(name).kind == "mask":
            checked[name] = tuning[name] or subsample_evenly(labeled, _CHECKED_TRAINING_IMAGE_COUNT)
    card = bundle.card
    predictor = _CachingPredictor(bundle, list(phase.strides), device, cache_directory)

    # Which components are too short depends on the threshold, so the search keeps them all.
    predictor.set_card(card.update_output(card.task, shortest_piece=0.0))
    histograms = _accumulate_counts("Checking the model", predictor, checked, count_probabilities)
    unlearned = _check_learning(histograms, card.steps)
    searched = {
        name: images
        for name, images in tuning.items()
        if isinstance(phase.recipe.threshold, str)
        and get_output(name).has_threshold
        and name not in unlearned
    }
    swept = {name: images for name, images in searched.items() if _needs_sweep(name)}
    counts = _accumulate_counts("Choosing thresholds", predictor, swept, count_at_thresholds)
    for name in (name for name, images in searched.items() if images):
        initial = card.outputs[name].threshold
        candidates = list_candidate_thresholds(initial) if name in swept else FINE_THRESHOLDS
        by_dataset = (counts if name in swept else histograms)[name]
        threshold = choose_threshold(name, candidates, list(by_dataset.values()), initial)
        card = card.update_output(name, threshold=threshold)

    predictor.set_card(card)
    counts = _accumulate_counts("Scoring the model", predictor, tuning, count_prediction)
    card = card.model_copy(update={"scores": _report_scores(card, part, counts) | card.scores})
    if card.frame.channels == "g":
        return card
    masks = {name: images for name, images in searched.items() if name in checked}
    return _calibrate_gray_shifts(card, predictor, masks)


def format_scores(scores: Mapping[str, float]) -> str:
    """Return `scores` as one line of names and values."""
    return ", ".join(f"{name} {score:.3f}" for name, score in scores.items())


class _CachingPredictor(Predictor):
    """Keeps each input's logits in `directory`, for predicting again with other card settings."""

    def __init__(self, bundle: ModelBundle, names: list[str], device: str, directory: Path) -> None:
        self._source = Predictor.from_bundle(bundle, names, device)
        super().__init__(self._source.bundles, device)
        self._bundle, self._directory, self._lock = bundle, directory, threading.Lock()
        directory.mkdir(exist_ok=True)

    def set_card(self, card: ModelCard) -> None:
        """Replace the card of the model that is being calibrated."""
        changed = ModelBundle(self._bundle.directory, card)
        for name, bundle in self._source.bundles.items():
            self.bundles[name] = changed if bundle == self._bundle else bundle

    def get_backend(self, name: str) -> Backend:
        def run_once(inputs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
            checksum = hash_bytes(np.ascontiguousarray(inputs[0]).data)
            path = self._directory / f"{self.bundles[name].card.weights_sha256[:16]}{checksum}.npz"
            with self._lock:
                if not path.is_file():
                    np.savez(path, allow_pickle=False, **self._source.get_backend(name)(inputs))
            with np.load(path) as logits:
                return dict(logits)

        return run_once


def _needs_sweep(name: str) -> bool:
    """Return whether post-processing does more than to threshold a probability map."""
    return (spec := get_output(name)).kind != "mask" or bool(spec.dependencies)


def _accumulate_counts(
    title: str,
    predictor: Predictor,
    examples: _ExamplesByOutput,
    count: Callable[[Prediction, Example, str], np.ndarray],
) -> _Counts:
    """Sum `count` over each output's examples, with one prediction for each image."""
    names_by_example = defaultdict(list)
    for name, images in examples.items():
        for example in images:
            names_by_example[example].append(name)

    def count_outputs(example: Example) -> dict[str, np.ndarray]:
        prediction = predictor.predict(example.load_image())
        return {name: count(prediction, example, name) for name in names_by_example[example]}

    totals: _Counts = defaultdict(dict)
    with track_progress(title, len(names_by_example)) as advance_progress:
        results = map_in_threads(count_outputs, list(names_by_example), 2)
        for example, result in zip(names_by_example, results, strict=True):
            for name, values in result.items():
                totals[name][example.dataset] = totals[name].get(example.dataset, 0) + values
            advance_progress()
    return dict(totals)


def _check_learning(histograms: _Counts, step_count: int) -> list[str]:
    """Return the mask outputs that are hardly better than marking every pixel."""
    messages = {}
    for name, by_dataset in histograms.items():
        counts = np.array(list(by_dataset.values()))
        best = compute_score(name, counts).mean(axis=0).max()
        positives = counts[:, 0, 0] + counts[:, 0, 2]
        trivial = np.mean(2 * positives / np.maximum(positives + counts[:, 0].sum(axis=1), 1))
        if best <= trivial + _MIN_DICE_GAIN * (1 - trivial):
            messages[name] = (
                f"The network learned nothing of {name}: its best Dice is {best:.3f}, and marking "
                f"every pixel gives {trivial:.3f}."
            )
    remedy = "Check that the labels fit their images, and the recipe's steps and optimiser.rate."
    if step_count < _MIN_LEARNING_STEPS:
        remedy = f"A run of under {_MIN_LEARNING_STEPS} steps is kept as a trial all the same."
    elif messages and len(messages) == len(histograms):
        raise VasculumError(" ".join([*messages.values(), remedy]))
    for message in messages.values():
        logger.warning(f"{message} {remedy}")
    return list(messages)


def _report_scores(card: ModelCard, part: str, counts: _Counts) -> dict[str, dict[str, float]]:
    """Log each output's score on each data set, and return them as the card's `scores`."""
    result = {}
    for name, by_dataset in counts.items():
        values = {key: float(compute_score(name, each)) for key, each in by_dataset.items()}
        title = part if name == card.task else f"{part}, {name}"
        if name in list_vessel_classifications():
            title += ", arteries among the labelled vessels"
        if scores := {key: round(value, 4) for key, value in values.items() if value >= 0}:
            metric, threshold = _METRIC_NAMES[get_output(name).kind], card.outputs[name].threshold
            logger.info(f"{metric} on {title}, at threshold {threshold}: {format_scores(scores)}.")
            result[title] = scores
    return result


def _calibrate_gray_shifts(
    card: ModelCard, predictor: Predictor, examples: _ExamplesByOutput
) -> ModelCard:
    """Shift each mask's logits so that red-free copies best agree with their color images."""
    local = threading.local()  # each thread works on one image at a time

    def count_agreement(color: Prediction, example: Example, name: str) -> np.ndarray:
        if getattr(local, "color", None) is not color:
            local.color, local.gray = color, predictor.predict(load_image(color.image.rgb[..., 1]))
        return count_gray_agreement(color, local.gray, name)

    totals = _accumulate_counts("Tuning for red-free images", predictor, examples, count_agreement)
    for name, by_dataset in totals.items():
        if (dice := np.sum(list(by_dataset.values()), axis=0)).any():
            config, best = card.outputs[name], FINE_THRESHOLDS[dice.argmax()]
            shift = np.log(config.threshold / (1 - config.threshold)) - np.log(best / (1 - best))
            card = card.update_output(name, grey_shift=round(config.grey_shift + float(shift), 3))
    return card
