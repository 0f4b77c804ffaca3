"""Executes the phases of a run: an ensemble's members, and then the network itself."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from vasculum.datasets.records import Example
from vasculum.errors import UsageError
from vasculum.inference.backends.torch_backend import load_weights
from vasculum.models.card import TrainingData
from vasculum.models.repository import WEIGHTS_FILE, ModelBundle, open_bundle, write_bundle
from vasculum.networks.devices import describe_device
from vasculum.networks.nets.ensembles import StackedEnsemble
from vasculum.networks.onnx_export import export_network
from vasculum.networks.quantization import quantize_network
from vasculum.networks.registry import create_network
from vasculum.training.cache import CachedFrame, FrameCache
from vasculum.training.calibration import calibrate_card, format_scores
from vasculum.training.cards import build_card, format_model_title
from vasculum.training.checkpoints import RunDirectory
from vasculum.training.dataloader import DataLoader
from vasculum.training.distributed import DistributedContext
from vasculum.training.loop import fit_network, measure_step_seconds
from vasculum.training.planning import TrainingPhase
from vasculum.training.sampling import Sampler
from vasculum.training.trainer import Trainer, count_pixels, is_worth_compiling
from vasculum.transforms.preprocessing import build_network_inputs
from vasculum.utils.filesystem import hash_bytes, write_atomic
from vasculum.utils.system import subsample_evenly

logger = logging.getLogger(__name__)

_TRAINING_TIME_FRACTION = 0.95  # of --minutes; the rest goes to validation
_QUANTIZATION_IMAGE_COUNT = 8
_MEMBER_SCORING_IMAGE_COUNT = 8  # training frames, if there are no validation images


@dataclass(frozen=True)
class TrainingJob:
    """The data and the processes that all phases of a run share.

    Attributes:
        examples: The labeled images, whose frames come first in `cache`. Unlabeled ones follow.
        splits: How each data set is split, by name.
        provenance: The entries for the card's `data`.
        cache_directory: For temporary files that derive from the images.
    """

    examples: list[Example]
    splits: dict[str, str]
    provenance: list[TrainingData]
    cache: FrameCache
    cache_directory: Path
    context: DistributedContext
    minutes: float | None
    teacher: ModelBundle | None

    @property
    def unlabeled_frames(self) -> list[CachedFrame]:
        """The frames that only the teacher labels."""
        return self.cache.frames[len(self.examples) :]

    def get_frames(self, part: str) -> list[CachedFrame]:
        """Return the labeled frames of `part`."""
        pairs = zip(self.examples, self.cache.frames, strict=False)
        return [frame for example, frame in pairs if example.part == part]

    def check_frames(self, parents: Sequence[ModelBundle]) -> None:
        """Raise `UsageError` if a mask's labels are all empty; warn of seen validation images."""
        training = self.get_frames("train")
        for name in sorted({name for frame in training for name in frame.coverage}):
            if not any(frame.coverage.get(name) for frame in training):
                raise UsageError(
                    f"The training labels for {name} are all empty. Labels must be white on black."
                )
        seen = {frame.pixel_hash for frame in (*training, *self.unlabeled_frames)}
        seen = seen.union(*(source.card.seen for source in self._add_teacher(parents)))
        seen_count = sum(frame.pixel_hash in seen for frame in self.get_frames("validation"))
        if seen_count and self.context.is_main_process:
            logger.warning(
                f"{seen_count} validation images are copies of training images, or were seen by a "
                "model that this one builds on. Validation scores may be too high."
            )

    def estimate_step_count(
        self, minutes: float, phase: TrainingPhase, reused: dict[str, ModelBundle]
    ) -> int:
        """Return the number of steps for each network at which all of them take `minutes`."""

        def count_steps(phase: TrainingPhase, loader: DataLoader) -> int:
            members = [create_network(name) for name in phase.member_names if name not in reused]
            timed = (replace(phase, network=member) for member in members)
            member_seconds = sum(measure_step_seconds(each, loader) for each in timed)
            own_seconds = measure_step_seconds(phase, loader)
            total_seconds = _TRAINING_TIME_FRACTION * 60 * minutes
            count = total_seconds / (own_seconds + member_seconds)
            if members and 0 < (limit := phase.recipe.head_steps) < count:
                count = (total_seconds - limit * own_seconds) / member_seconds
            return max(1, int(count))

        def estimate_locally() -> int:
            loader = self._create_loader(phase)
            estimate = phase.with_recipe(steps=count_steps(phase, loader))
            if self.context.device.type == "cuda" and is_worth_compiling(estimate, loader):
                return count_steps(estimate, loader)  # compiled steps are faster
            return estimate.recipe.steps

        return self.context.run_on_rank_zero(estimate_locally)

    def execute_phase(
        self, phase: TrainingPhase, reused: dict[str, ModelBundle], run: RunDirectory
    ) -> None:
        """Train `phase` after any members that are not in `reused`, unless `run` is finished."""
        context, validation = self.context, self.get_frames("validation")
        context.run_on_rank_zero(lambda: self._write_plan(phase, reused, run))
        if context.run_on_rank_zero(lambda: run.finished):
            return
        if isinstance(phase.network, StackedEnsemble):
            phase = self._load_members(phase, phase.network, reused, run)
        if context.is_main_process:
            logger.info(
                f"{phase.recipe.network}: {phase.step_count} steps on {context.device} for "
                f"{', '.join(phase.strides)}, with {len(self.get_frames('train'))} training and "
                f"{len(validation)} validation images."
            )
            if phase.preserved_outputs:
                logger.info(f"The weights of {', '.join(phase.preserved_outputs)} are frozen.")
        trainer = Trainer(phase, self._create_loader(phase), is_distributed=context.size > 1)
        fit_network(trainer, validation, run)
        context.run_on_rank_zero(lambda: self._write_model(trainer, run))

    def _add_teacher(self, parents: Sequence[ModelBundle]) -> list[ModelBundle]:
        return [*parents, self.teacher] if self.teacher else list(parents)

    def _create_sampler(self, phase: TrainingPhase) -> Sampler:
        training = self.get_frames("train")
        return Sampler(self.cache, training, phase.recipe, phase.seed, self.unlabeled_frames)

    def _create_loader(self, phase: TrainingPhase) -> DataLoader:
        return DataLoader(self._create_sampler(phase), self.context)

    def _write_plan(
        self, phase: TrainingPhase, reused: dict[str, ModelBundle], run: RunDirectory
    ) -> None:
        parts = [example.part for example in self.examples] + ["train"] * len(self.unlabeled_frames)
        contents = [
            (part, frame.pixel_hash, frame.label_hash)
            for part, frame in zip(parts, self.cache.frames, strict=True)
        ]
        settings = {
            "seed": phase.seed,
            "custom_network_checksum": phase.fingerprint,
            "minutes": self.minutes,
            "data_checksum": hash_bytes(repr(contents).encode())[:16],
            "starts_from": list(map(format_model_title, (*phase.parents, *reused.values()))),
            "teacher": self.teacher and format_model_title(self.teacher),
        }
        environment = {
            "datasets": self.splits,
            "pixels": count_pixels(phase, self._create_sampler(phase)),
            "device": str(self.context.device),
            "hardware": describe_device(self.context.device),
            "processes": self.context.size,
            "threads": torch.get_num_threads(),
        }
        run.write_plan(settings, phase.recipe, self.examples, environment)

    def _load_members(
        self,
        phase: TrainingPhase,
        ensemble: StackedEnsemble,
        reused: dict[str, ModelBundle],
        run: RunDirectory,
    ) -> TrainingPhase:
        """Fill `ensemble` with its members, each reused or trained alone with a seed of its own."""
        members = []
        for index, name in enumerate(ensemble.member_names):
            member_run = RunDirectory(run.path / "members" / name)
            if name not in reused:
                torch.manual_seed(seed := len(ensemble.members) * phase.seed + index + 1)
                network = create_network(name)
                if phase.parents:
                    network.load_state_dict(ensemble.members[index].state_dict())
                member_phase = replace(phase, network=network, seed=seed).with_recipe(network=name)
                self.execute_phase(member_phase, {}, member_run)
            members.append(reused.get(name) or open_bundle(member_run.path))
            load_weights(ensemble.members[index], members[-1])
        return replace(phase, parents=(*phase.parents, *members))

    def _write_model(self, trainer: Trainer, run: RunDirectory) -> None:
        """Export the network, and calibrate and score it as exported."""
        phase, frame = trainer.phase, trainer.phase.recipe.frame
        weights = export_network(phase.network, frame.multiple)
        if phase.recipe.int8:
            frames = subsample_evenly(self.get_frames("train"), _QUANTIZATION_IMAGE_COUNT)
            images = map(self.cache.read_image, frames)
            weights = quantize_network(weights, (build_network_inputs(frame, x) for x in images))
        write_atomic(run.model / WEIGHTS_FILE, weights)
        hashes = [each.pixel_hash for each in self.cache.frames]
        sources = self._add_teacher(phase.parents)
        card = build_card(run.path.resolve().name, phase, sources, self.provenance, hashes)
        changes = {"weights_sha256": hash_bytes(weights), "scores": self._score_members(trainer)}
        bundle = ModelBundle(run.model, card.model_copy(update=changes))
        # Only OpenVINO runs 8-bit arithmetic, and a custom network without its code.
        device = "cpu" if phase.recipe.int8 or phase.fingerprint else str(self.context.device)
        card = calibrate_card(bundle, phase, self.examples, device, self.cache_directory)
        write_bundle(run.model, card, weights)

    def _score_members(self, trainer: Trainer) -> dict[str, dict[str, float]]:
        """Return the Dice of a fusion head, its members, and their mean, which it has to exceed."""
        ensemble, validation = trainer.network, self.get_frames("validation")
        if not isinstance(ensemble, StackedEnsemble):
            return {}

        def predict_candidates(image: Tensor) -> Tensor:
            members = ensemble.member_logits(image)
            mean = torch.sigmoid(members).mean(dim=1, keepdim=True) - 0.5
            return torch.cat([members, mean, ensemble.head(members)], dim=1)

        frames = validation or self.get_frames("train")[:_MEMBER_SCORING_IMAGE_COUNT]
        values = trainer.compute_dice(frames, predict_candidates)[trainer.phase.recipe.task]
        names = [*ensemble.member_names, "mean of members", "fusion head"]
        scores = {n: round(value, 4) for n, value in zip(names, values, strict=True) if value >= 0}
        part = "validation" if validation else "training"
        logger.info(f"Dice on {part} frames, at 0.5: {format_scores(scores)}.")
        return {f"members on {part} frames": scores}
