"""The card, `model.json`: everything needed to run, assess or fine-tune a model."""

from typing import Any

from pydantic_core import to_json

from vasculum.outputs.registry import OutputName
from vasculum.postprocessing.config import OutputConfig
from vasculum.transforms.input_spec import InputSpec, WidthRange
from vasculum.utils.config import FrozenConfig
from vasculum.utils.filesystem import hash_bytes

FORMAT_VERSION = 2  # version 1 has no `additional_outputs`

# Result directories store the checksum of these keys in this order, so only append to them.
_VERSION_KEYS = (
    *("frame", "threshold", "grey_shift", "flips", "shortest_piece", "vessel_widths"),
    *("weights_sha256", "additional_outputs"),
)


class TrainingData(FrozenConfig):
    """A data set that a model was trained on, directly or through its parents."""

    name: str
    training_images: int
    validation_images: int
    terms: str
    credit: str


class ModelCard(OutputConfig):
    """A model's card. The keys of `OutputConfig` at its top level apply to the output `task`.

    Attributes:
        task: The name of its primary output.
        additional_outputs: The settings of its other outputs, by name.
        network: A name from `vasculum networks`, or `custom:Class`.
        frame: The preprocessing of its input.
        flips: Whether the logits are averaged over four flips (test-time augmentation).
        vessel_widths: The frame is zoomed if its widest vessels are outside this range of pixels.
        parents: Its initial weights, members and teacher, each as `name version`.
        scores: The main metric, pooled inside the field of view, by part and then by data set.
        seen: The pixel hashes of all images that it was trained or tuned on.
    """

    format_version: int = FORMAT_VERSION
    task: OutputName = "vessels"
    additional_outputs: dict[OutputName, OutputConfig] = {}
    name: str
    network: str
    frame: InputSpec
    flips: bool = False
    vessel_widths: WidthRange = []
    weights_sha256: str
    data: list[TrainingData]
    parents: list[str] = []
    recipe: dict[str, Any]
    seed: int
    steps: int
    made_with: dict[str, str]
    scores: dict[str, dict[str, float]] = {}
    seen: list[str]

    @property
    def outputs(self) -> dict[str, OutputConfig]:
        """The settings of every output by name, the primary one first."""
        primary = OutputConfig(**{key: getattr(self, key) for key in OutputConfig.model_fields})
        return {self.task: primary, **self.additional_outputs}

    @property
    def version(self) -> str:
        """A checksum of everything that determines the model's predictions."""
        card = self.with_primary_output(min(self.outputs))  # which is primary does not matter
        # Defaults are left out, so that adding a key does not change existing models' versions.
        values = card.model_dump(include=set(_VERSION_KEYS), exclude_defaults=True)
        return hash_bytes(to_json({key: values[key] for key in _VERSION_KEYS if key in values}))[
            :12
        ]

    def with_primary_output(self, name: str) -> ModelCard:
        """Return a copy whose `task` is its output `name`, with the other outputs sorted."""
        others = dict(sorted(self.outputs.items()))
        changes = dict(others.pop(name)) | {"task": name, "additional_outputs": others}
        return self.model_copy(update=changes)

    def update_output(self, name: str, **changes: float) -> ModelCard:
        """Return a copy in which the settings of the output `name` have `changes`."""
        if name == self.task:
            return self.model_copy(update=changes)
        config = self.additional_outputs[name].model_copy(update=changes)
        return self.model_copy(
            update={"additional_outputs": self.additional_outputs | {name: config}}
        )
