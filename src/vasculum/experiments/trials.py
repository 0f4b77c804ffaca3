"""One trial: trains a network unless it is trained, scores it, and stores the result."""

import json
import logging
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import torch

from vasculum.datasets.public import list_dataset_specs
from vasculum.errors import UsageError
from vasculum.evaluation.evaluator import evaluate
from vasculum.experiments.definitions import Row
from vasculum.experiments.results import (
    CostRecord,
    RecipeRecord,
    ScoreRecord,
    TrainingConfig,
    read_result,
    write_result,
)
from vasculum.metrics.accumulators import REGIONS
from vasculum.models.repository import open_bundle
from vasculum.networks.devices import describe_device, resolve_device
from vasculum.networks.registry import (
    apply_base_width,
    build_network,
    get_member_names,
    is_file_reference,
    measure_network,
)
from vasculum.training.entrypoint import train
from vasculum.training.recipe import Recipe, load_recipe, load_stored_recipe
from vasculum.utils.filesystem import expand_path, hash_file

logger = logging.getLogger(__name__)

_TIMED_SIZE, _TIMED_PASS_COUNT = 592, 3


@dataclass(frozen=True)
class ExperimentContext:
    """The data directory, output directory and device of one call.

    Attributes:
        splits: How each set is split.
        trained_runs: The run directories that this call has trained or validated.
    """

    data_directory: Path
    splits: dict[str, str]
    output_directory: Path
    device: str
    trained_runs: set[Path] = field(default_factory=set)


@dataclass(frozen=True)
class Trial:
    """A row, trained on some sets with one seed. These determine its directory."""

    row: Row
    config: TrainingConfig
    base_recipe: Recipe
    trained_on: tuple[str, ...]
    repeat: int

    @property
    def relative_path(self) -> Path:
        return Path(
            self.config.directory_name, "+".join(self.trained_on), str(self.repeat), self.row.name
        )

    @property
    def network(self) -> str:
        return get_network_name(self.row, self.config.width)

    @property
    def seed(self) -> int:
        """Each network has seeds of its own, so that an ensemble's members differ."""
        name = self.row.name if is_file_reference(self.row.network) else self.row.network
        return 1000 * self.repeat + zlib.crc32(name.encode()) % 1000

    @property
    def recipe(self) -> Recipe:
        return load_recipe(self.row.changes, self.base_recipe.model_dump())

    @property
    def members(self) -> list[Trial]:
        return [
            replace(self, row=Row(name=name, network=name, changes=self.row.changes))
            for name in get_member_names(self.row.network)
        ]

    @property
    def code(self) -> str:
        file = self.row.network.rpartition(":")[0]
        return hash_file(expand_path(file)) if file else ""

    def is_scored(self, dataset: str, context: ExperimentContext) -> bool:
        """Return whether a result is stored; raise `UsageError` if from other code or data."""
        if not (path := self._get_result_path(dataset, context)).is_file():
            return False
        stored = read_result(path, ScoreRecord)
        if (stored.code, stored.protocol["split"]) != (self.code, context.splits[dataset]):
            raise UsageError(
                f"{path} was made with another network or data set of this name. "
                "Give yours a new name, or use a new output directory."
            )
        return True

    def train_network(self, context: ExperimentContext) -> Path:
        """Finish any remaining training, and return the run's directory."""
        directory = context.output_directory / "runs" / self.relative_path
        if directory not in context.trained_runs:
            members = [member.train_network(context) for member in self.members]
            logger.info(f"Run {self.relative_path.as_posix()}")
            train(
                [context.data_directory / name for name in self.trained_on],
                directory,
                network=self.network,
                recipe=self.recipe.model_dump(),
                members=members,
                seed=self.seed,
                device=context.device,
            )
            context.trained_runs.add(directory)
        return directory

    def score_network(self, dataset: str, context: ExperimentContext) -> None:
        """Store the run's result on a test part."""
        directory = self.train_network(context)
        card, plan = open_bundle(directory).card, self._read_plan(context)
        evaluation = evaluate(
            context.data_directory / dataset, directory, device=get_scoring_device(self, context)
        )
        (scored,) = evaluation["results"]
        splits = {*plan["datasets"].values(), evaluation["protocol"]["split"]}
        result = ScoreRecord(
            row=self.row.name,
            network=card.network,
            hardware=plan["hardware"],
            budget=self.config,
            trained_on=self.trained_on,
            scored_on=dataset,
            repeat=self.repeat,
            seed=self.seed,
            code=self.code,
            public_split=splits <= {spec.split for spec in list_dataset_specs()},
            recipe=card.recipe,
            pixels=sum(trial._read_plan(context)["pixels"] for trial in (self, *self.members)),
            threshold=card.threshold,
            made_with=card.made_with,
            protocol=evaluation["protocol"],
            people=[image["person"] or image["image"] for image in scored["per_image"]],
            areas={
                region: [auc := scored[region]["pooled"]["auc"]]
                + (scored[region]["intervals"]["pooled"]["auc"] or [auc, auc])
                for region in REGIONS
            },
            counts={r: [image["counts"][r] for image in scored["per_image"]] for r in REGIONS},
        )
        write_result(self._get_result_path(dataset, context), result)

    def _read_plan(self, context: ExperimentContext) -> Any:
        return json.loads((self.train_network(context) / "run.json").read_bytes())

    def _get_result_path(self, dataset: str, context: ExperimentContext) -> Path:
        return (
            context.output_directory / "results" / "scores" / self.relative_path / f"{dataset}.json"
        )


def check_recipe(config: TrainingConfig, recipe: Recipe, context: ExperimentContext) -> None:
    """Record the `recipe` of `config`, or raise `UsageError` if another one is recorded."""
    path = context.output_directory / "results" / "recipes" / f"{config.directory_name}.json"
    if not path.is_file():
        write_result(path, RecipeRecord(recipe=recipe.model_dump()))
    elif load_stored_recipe(read_result(path, RecipeRecord).recipe) != recipe:
        raise UsageError(
            f"{context.output_directory} holds results of another recipe named {config.recipe}; "
            f"see {path}. Give yours a new name, or use a new output directory."
        )


def get_network_name(row: Row, width: int | None) -> str:
    """Return a row's network at a base width. A custom network keeps its own."""
    return (
        row.network
        if not width or is_file_reference(row.network)
        else apply_base_width(row.network, width)
    )


def get_scoring_device(trial: Trial, context: ExperimentContext) -> str:
    """Return where a run is scored: a custom network runs only on the CPU."""
    return "cpu" if is_file_reference(trial.network) else str(resolve_device(context.device))


def measure_cost(row: Row, width: int | None, context: ExperimentContext) -> None:
    """Store a network's size and the time of one pass, unless they are stored."""
    stem = f"{row.name}-w{width}" if width else row.name
    path = context.output_directory / "results" / "costs" / f"{stem}.json"
    if (is_registered := not is_file_reference(row.network)) and path.is_file():
        return
    size = (
        _TIMED_SIZE if is_registered else _TIMED_SIZE + -_TIMED_SIZE % 128
    )  # a custom one's multiple
    device = resolve_device(context.device)
    network, name = build_network(get_network_name(row, width))
    parameters, gmac = measure_network(network, size)
    network, image = network.to(device).eval(), torch.rand(1, 3, size, size)
    seconds = []
    for _ in range(1 + _TIMED_PASS_COUNT):
        start_time = perf_counter()
        with torch.no_grad():
            network(image.to(device)).cpu()
        seconds.append(perf_counter() - start_time)
    cost = CostRecord(
        row=row.name,
        network=name if is_registered else f"{name}, at {size} × {size}",
        hardware=describe_device(device),
        width=width,
        parameters=parameters,
        gmac=round(gmac, 2),
        seconds=round(median(seconds[1:]), 4),
    )
    write_result(path, cost)
