"""The sources of predictions that are not files: a model, and a data set's second observer."""

from dataclasses import dataclass, replace
from typing import Any

from vasculum.datasets.labels import Shape
from vasculum.datasets.records import Example
from vasculum.errors import UsageError
from vasculum.inference.predictor import Predictor
from vasculum.io.readers import hash_pixels
from vasculum.metrics.accumulators import ScoredPrediction
from vasculum.metrics.auc import quantize_probability
from vasculum.models.repository import ModelBundle
from vasculum.outputs.registry import get_output
from vasculum.transforms.image import FundusImage


@dataclass(frozen=True)
class ScoringInput:
    """An example, its (H, W), and its decoded image if anything needs that."""

    example: Example
    shape: Shape
    image: FundusImage | None


class PredictionSource:
    """Gives a prediction for each example. It is pickled for worker processes before `prepare`.

    Attributes:
        name: Its row in the tables.
        description: Its `kind` and whatever else `scores.json` states about it.
        needs_image: Whether `ScoringInput.image` must be given.
    """

    name: str
    description: dict[str, Any]
    needs_image = False

    def prepare(self, thread_count: int | None) -> None:
        """Set up once in each process, to use `thread_count` CPU threads; None uses all."""

    def check_seen(self, item: ScoringInput) -> bool:
        """Return whether it was trained or tuned on `item`, or raise `UsageError` if barred."""
        return False

    def predict(self, item: ScoringInput) -> ScoredPrediction:
        """Return its prediction for `item`, or raise `ImageError`."""
        raise NotImplementedError


class ModelSource(PredictionSource):
    """One output of a model, predicted from the image alone.

    Raises:
        UsageError: If `bundle` lacks the output `task`.
    """

    needs_image = True

    def __init__(
        self, bundle: ModelBundle, task: str, threshold: float | None, allow_seen: bool, device: str
    ) -> None:
        bundle.require_output(task)
        self.name, version = bundle.card.name, bundle.card.version
        if threshold:
            bundle = replace(bundle, card=bundle.card.update_output(task, threshold=threshold))
        self._task, self._allow_seen = task, allow_seen
        self._predictor = Predictor.from_bundle(bundle, [task], device)
        # The models of the output's dependencies shape the prediction, so their images count too.
        cards = [each.card for each in reversed(self._predictor.bundles.values())]
        self._model_by_seen_hash = {each: card.name for card in cards for each in card.seen}
        self.description = {"kind": "model", "version": version, "seen_images": []}
        if "vessels" in get_output(task).dependencies:
            vessel_card = self._predictor.bundles["vessels"].card
            self.description["vessel_model"] = f"{vessel_card.name} {vessel_card.version}"

    def prepare(self, thread_count: int | None) -> None:
        self._predictor = Predictor(self._predictor.bundles, self._predictor.device, thread_count)
        for name in self._predictor.bundles:  # or each thread would compile its own copy
            self._predictor.get_backend(name)

    def check_seen(self, item: ScoringInput) -> bool:
        assert item.image
        model_name = self._model_by_seen_hash.get(hash_pixels(item.image.rgb))
        if model_name and not self._allow_seen:
            raise UsageError(
                f"{model_name} was trained or tuned on {item.example.image_path}, so its score "
                "would be too high. Score other images (see --split), or add --allow-seen."
            )
        return model_name is not None

    def predict(self, item: ScoringInput) -> ScoredPrediction:
        assert item.image
        spec, prediction = get_output(self._task), self._predictor.predict(item.image)
        config = self._predictor.bundles[self._task].card.outputs[self._task]
        value, bins = prediction[self._task], None
        if spec.scoring.uses_probability:
            bins = quantize_probability(prediction.get_probability(self._task))
        return ScoredPrediction(value, bins, config.threshold if spec.has_threshold else None)


class ObserverSource(PredictionSource):
    """A second observer's labels, which show how much agreement is attainable."""

    def __init__(self, task: str) -> None:
        self.name, self.description, self._task = "second observer", {"kind": "observer"}, task

    def predict(self, item: ScoringInput) -> ScoredPrediction:
        example = replace(item.example, labels=item.example.second_labels)
        return ScoredPrediction(example.read_label(self._task, item.shape))
