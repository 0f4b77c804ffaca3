"""Resolves the arguments of `train`, and refuses invalid ones before any work starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from vasculum.datasets.public import list_dataset_specs
from vasculum.datasets.records import Dataset, Example
from vasculum.datasets.splits import assign_validation_split
from vasculum.errors import UsageError
from vasculum.inference.backends.torch_backend import load_network, load_weights
from vasculum.models.repository import ModelBundle, open_bundle
from vasculum.networks import custom
from vasculum.networks.nets.ensembles import StackedEnsemble
from vasculum.networks.nets.fundus_net import STYLE_COUNT, FundusNet
from vasculum.networks.onnx_export import create_example_inputs
from vasculum.networks.registry import build_network
from vasculum.outputs.registry import get_output
from vasculum.training.cache import SCALAR_STRIDE
from vasculum.training.distillation import check_teacher, list_teachable_outputs
from vasculum.training.recipe import Recipe, RecipeSource, load_recipe, load_stored_recipe
from vasculum.transforms.input_spec import InputSpec
from vasculum.utils.filesystem import PathLike


@dataclass(frozen=True)
class TrainingPhase:
    """One network to train.

    Attributes:
        recipe: With every key resolved for this network and data.
        strides: The stride of each output to train, by name.
        parents: The models whose weights it starts with or contains.
        preserved_outputs: The first parent's outputs that must stay as they are.
        fingerprint: A checksum of a custom network's layers, which its name does not determine.
    """

    network: nn.Module
    recipe: Recipe
    seed: int
    strides: dict[str, int]
    parents: tuple[ModelBundle, ...] = ()
    preserved_outputs: tuple[str, ...] = ()
    fingerprint: str | None = None

    @property
    def member_names(self) -> list[str]:
        """The networks that it stacks, if it is an ensemble."""
        return self.network.member_names if isinstance(self.network, StackedEnsemble) else []

    @property
    def step_count(self) -> int:
        """Its own steps. An ensemble's members take the recipe's, and its head may take fewer."""
        limit = self.recipe.head_steps if self.member_names else 0
        return min(self.recipe.steps, limit or self.recipe.steps)

    def with_recipe(self, **changes: Any) -> TrainingPhase:
        """Return a copy whose recipe has `changes`."""
        return replace(self, recipe=self.recipe.model_copy(update=changes))


def resolve_recipe(source: RecipeSource | None, parent: ModelBundle | None) -> Recipe:
    """Return the recipe `source`, as changes to the default one or to that of fine-tuning `parent`.

    Raises:
        UsageError: If it is invalid, or changes the network or the frame of `parent`.
    """
    source = {} if source is None else source
    if parent is None:
        return load_recipe(source)
    card = parent.card
    # The card's settings take precedence, since they may have been tuned after training.
    keys = card.model_dump(include={"frame", "flips", "vessel_widths"})
    keys["shortest_piece"] = card.outputs.get("vessels", card).shortest_piece
    values = load_stored_recipe(card.recipe).model_dump() | keys
    name = "fundus-fine-tune" if card.frame.normalise == "decomposed" else "fine-tune"
    base = load_recipe(name, values)
    recipe = load_recipe(source, base.model_dump())
    if (recipe.network, recipe.frame) != (base.network, card.frame):
        raise UsageError(
            f"The recipe sets another network or frame than {card.name}'s, in which its weights "
            "mean nothing. Leave those keys out, or train without --from."
        )
    return recipe


def initialize_network(
    network: str | nn.Module | None, recipe: Recipe, seed: int, parent: ModelBundle | None
) -> tuple[nn.Module, str]:
    """Return the network with its initial weights, and its name on a card."""
    torch.manual_seed(seed)
    if parent and network is None:
        return load_network(parent), parent.card.network
    module, name = build_network(recipe.network if network is None else network)
    if parent:
        if name != parent.card.network:
            raise UsageError(
                f"{parent.card.name} is a {parent.card.network}, not a {name}. Drop --network."
            )
        load_weights(module, parent)
    return module, name


def list_trainable_outputs(network: nn.Module, recipe: Recipe) -> list[str]:
    """Return the outputs that `recipe` may train in `network`, or raise `UsageError`."""
    available = list(getattr(network, "output_names", [recipe.task]))
    if unknown := [name for name in recipe.outputs if name not in available]:
        raise UsageError(
            f"The recipe's outputs include {unknown[0]}, but the network has only "
            f"{', '.join(available)}. Use task for a network with one output."
        )
    return [name for name in available if name in (recipe.outputs or available)]


def split_examples(datasets: Sequence[Dataset], recipe: Recipe) -> list[Example]:
    """Return the examples of `datasets`, each in the part `train` or `validation`."""
    examples = [
        example
        for dataset in datasets
        for example in assign_validation_split(dataset.examples, recipe.validation)
    ]
    # A split table may put one person in several data sets.
    held_out = {e.person for e in examples if e.person and e.part == "validation"}
    examples = [replace(e, part="validation") if e.person in held_out else e for e in examples]
    if all(example.part != "train" for example in examples):
        raise UsageError("No image is in the part train. Correct the split table.")
    return examples


def plan_phase(
    network: nn.Module,
    recipe: Recipe,
    seed: int,
    examples: Sequence[Example],
    parent: ModelBundle | None = None,
    teacher: ModelBundle | None = None,
) -> TrainingPhase:
    """Fit the frame, outputs and steps of `recipe` to `network` and to `examples`.

    Raises:
        UsageError: If the recipe, the network, the labels and the models do not fit together.
    """
    multiple, fingerprint = getattr(network, "multiple", 1), None
    if recipe.network.startswith("custom:"):
        multiple, fingerprint = custom.validate_network(network)
    if teacher:  # it labels the student's frames, so they must be padded for it too
        multiple = max(multiple, teacher.card.frame.multiple)
    frame = _resolve_frame(network, recipe, multiple, {example.dataset for example in examples})
    training = [example for example in examples if example.part == "train"]
    names = _select_outputs(network, recipe, training, teacher)
    preserved: tuple[str, ...] = ()
    if parent and not hasattr(network, "output_names"):
        parent.require_output(recipe.task)
    elif parent and recipe.preserve_outputs:
        preserved = tuple(name for name in parent.card.outputs if name not in names)
    model_outputs = [*names, *preserved]
    sample_count = recipe.epochs * recipe.samples_per_image * len(training)
    changes = {
        "task": recipe.task if recipe.task in model_outputs else names[0],
        "outputs": names if hasattr(network, "output_names") else [],
        "frame": frame,
        "frame_for": {},
        "patch": recipe.patch + -recipe.patch % frame.multiple,
        "steps": math.ceil(sample_count / recipe.batch) or recipe.steps,
        "styles": _select_styles(network, recipe, training) if "vessels" in names else {},
        "vessel_widths": recipe.vessel_widths if "vessels" in model_outputs else [],
    }
    recipe = recipe.model_copy(update=changes)
    if teacher:
        check_teacher(teacher, recipe, names)
    strides = _measure_strides(network, names, frame.multiple)
    parents = (parent,) if parent else ()
    return TrainingPhase(network, recipe, seed, strides, parents, preserved, fingerprint)


def open_members(phase: TrainingPhase, sources: Sequence[PathLike]) -> dict[str, ModelBundle]:
    """Return the trained members that an ensemble reuses, by their network's name."""
    members: dict[str, ModelBundle] = {}
    for source in sources:
        member = open_bundle(source)
        name = member.card.network
        if name not in phase.member_names or name in members:
            raise UsageError(
                f"{source} is a {name}, but the members of {phase.recipe.network} are: "
                f"{', '.join(phase.member_names) or 'none'}. Give each at most once."
            )
        if member.card.frame != phase.recipe.frame:
            raise UsageError(
                f"{source} reads the frame ({member.card.frame}), but this recipe's is "
                f"({phase.recipe.frame}). Use the recipe that the member was trained with."
            )
        members[name] = member
    return members


def _resolve_frame(
    network: nn.Module, recipe: Recipe, multiple: int, dataset_names: set[str]
) -> InputSpec:
    known_names = dataset_names | {spec.name for spec in list_dataset_specs()}
    if unknown := set(recipe.frame_for) - known_names:
        raise UsageError(f"The recipe's frame_for.{min(unknown)} names no data set.")
    frame = recipe.frame
    if len(dataset_names) == 1:
        frame = recipe.frame_for.get(min(dataset_names), frame)
    changes: dict[str, Any] = {"multiple": max(frame.multiple, multiple)}
    if getattr(network, "needs_raw_input", False):
        changes["normalise"] = False
    elif getattr(network, "reads_background", False):
        changes["normalise"] = "decomposed"
    elif frame.normalise == "decomposed":
        raise UsageError(
            f'frame.normalise = "decomposed" gives two inputs, but {recipe.network} reads one. '
            "Set it to true, or use fundus-net."
        )
    return frame.model_copy(update=changes)


def _select_outputs(
    network: nn.Module, recipe: Recipe, training: Sequence[Example], teacher: ModelBundle | None
) -> list[str]:
    """Return the trainable outputs that a training label or `teacher` gives a target for."""
    labeled = {name for example in training for name in example.labels}
    labeled.update(list_teachable_outputs(teacher) if teacher else ())
    trainable = list_trainable_outputs(network, recipe)
    names = [name for name in trainable if name in labeled]
    if not names or (recipe.outputs and names != trainable):
        missing = " or ".join(name for name in trainable if name not in labeled)
        raise UsageError(
            f"No training image has a label for {missing}. Add such labels, or change the "
            "recipe's outputs."
        )
    return names


def _select_styles(
    network: nn.Module, recipe: Recipe, training: Sequence[Example]
) -> dict[str, int]:
    """Return the auxiliary heads that get labels. A teacher's card must list no untrained one."""
    head_count = STYLE_COUNT if isinstance(network, FundusNet) else 0
    for name, index in recipe.styles.items():
        if index >= head_count:
            raise UsageError(
                f"styles.{name} = {index}, but {recipe.network} has {head_count} auxiliary heads, "
                "counted from 0. Lower it, or set styles = {}."
            )
    dataset_names = {example.dataset for example in training if "vessels" in example.labels}
    return {name: index for name, index in recipe.styles.items() if name in dataset_names}


def _measure_strides(network: nn.Module, names: Sequence[str], multiple: int) -> dict[str, int]:
    """Return the stride of each output in `names`, from one forward pass."""
    size, was_training = 4 * multiple, network.training
    device = next(network.parameters()).device
    with torch.no_grad():
        logits = network.eval()(*(x.to(device) for x in create_example_inputs(network, size, size)))
    network.train(was_training)
    strides = {}
    for name in names:
        height = (logits[name] if isinstance(logits, dict) else logits).shape[2]
        if (is_scalar := get_output(name).kind == "scalar") != (height == 1):
            raise UsageError(
                f"The output {name} is a {get_output(name).kind}, but the network's logits have "
                f"{height} rows for {size}. Use a network that has this output, such as fundus-net."
            )
        strides[name] = SCALAR_STRIDE if is_scalar else size // height
    return strides
