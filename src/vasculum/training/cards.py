"""Builds the card of a trained network, before calibration."""

from collections import Counter
from collections.abc import Iterable, Sequence

from vasculum.datasets.records import Dataset, Example
from vasculum.models.card import ModelCard, TrainingData
from vasculum.models.repository import ModelBundle
from vasculum.postprocessing.config import OutputConfig
from vasculum.training.checkpoints import get_library_versions
from vasculum.training.planning import TrainingPhase

_DEFAULT_THRESHOLD = 0.5


def describe_datasets(
    datasets: Sequence[Dataset], examples: Sequence[Example]
) -> list[TrainingData]:
    """Return the entry of each of `datasets` on a card, with its images among `examples`."""
    counts = Counter((example.dataset, example.part) for example in examples)
    return [
        TrainingData(
            name=dataset.name,
            training_images=counts[dataset.name, "train"],
            validation_images=counts[dataset.name, "validation"],
            terms=dataset.terms,
            credit=dataset.credit,
        )
        for dataset in datasets
    ]


def format_model_title(bundle: ModelBundle) -> str:
    """Return the name and the version of `bundle`."""
    return f"{bundle.card.name} {bundle.card.version}"


def build_card(
    name: str,
    phase: TrainingPhase,
    sources: Sequence[ModelBundle],
    provenance: Sequence[TrainingData],
    pixel_hashes: Iterable[str],
) -> ModelCard:
    """Return a card with the outputs that `phase` trained or preserved, and no others.

    Args:
        name: The model's name.
        phase: What was trained.
        sources: Its parents and its teacher, whose data and seen images it inherits.
        provenance: The run's own data.
        pixel_hashes: Of the run's own images.
    """
    recipe, cards = phase.recipe, [source.card for source in sources]
    configs = {output: _get_initial_config(output, phase) for output in phase.strides}
    configs |= {each: phase.parents[0].card.outputs[each] for each in phase.preserved_outputs}
    return ModelCard(
        **dict(configs.pop(recipe.task)),
        task=recipe.task,
        additional_outputs=dict(sorted(configs.items())),
        name=name,
        network=recipe.network,
        frame=recipe.frame,
        flips=recipe.flips,
        vessel_widths=recipe.vessel_widths,
        weights_sha256="",
        data=list(dict.fromkeys([*provenance, *(item for card in cards for item in card.data)])),
        parents=list(dict.fromkeys(map(format_model_title, sources))),
        recipe=recipe.model_dump(),
        seed=phase.seed,
        steps=phase.step_count,
        made_with=get_library_versions(),
        seen=sorted(set(pixel_hashes).union(*(card.seen for card in cards))),
    )


def _get_initial_config(name: str, phase: TrainingPhase) -> OutputConfig:
    """Return the settings that a trained output keeps unless calibration changes them."""
    recipe, config = phase.recipe, OutputConfig(threshold=_DEFAULT_THRESHOLD)
    if phase.preserved_outputs:  # most weights are the parent's, so its settings still fit
        config = phase.parents[0].card.outputs.get(name, config)
    if not isinstance(recipe.threshold, str):
        config = config.model_copy(update={"threshold": recipe.threshold})
    if name == recipe.task:
        config = config.model_copy(update={"shortest_piece": recipe.shortest_piece})
    return config
