"""The training loop."""

import copy
import logging
import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from statistics import fmean, median

import torch

from vasculum.errors import VasculumError
from vasculum.networks.precision import set_float32_precision
from vasculum.training.cache import CachedFrame
from vasculum.training.checkpoints import RunDirectory
from vasculum.training.dataloader import DataLoader
from vasculum.training.history import History
from vasculum.training.optimizers import compute_learning_rate
from vasculum.training.planning import TrainingPhase
from vasculum.training.trainer import Trainer
from vasculum.utils.progress import track_progress

logger = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_SECONDS = 20
_MAX_VALIDATION_COUNT = 10
_MIN_STEPS_PER_VALIDATION_IMAGE = 100  # keeps validation to a few percent of a run
_MAX_LOSS = 1e3  # a cross-entropy that only logits in the thousands give
_CUDA_QUEUED_STEPS = 25  # reading a loss empties the GPU's queue, so they are read in groups
_MAX_TIMED_GROUPS, _TIMING_SECONDS = 30, 2


def fit_network(trainer: Trainer, validation: Sequence[CachedFrame], run: RunDirectory) -> None:
    """Train for the phase's steps, resuming from the checkpoint of `run` if it has one.

    Raises:
        VasculumError: If the loss diverges.
    """
    step_count, context = trainer.phase.step_count, trainer.loader.context
    history = run.load_checkpoint(trainer) or History()
    if (first_step := len(history.losses)) and context.is_main_process:
        logger.info(f"Resuming at step {first_step} of {step_count}.")
    validation_interval = max(
        math.ceil(step_count / _MAX_VALIDATION_COUNT),
        _MIN_STEPS_PER_VALIDATION_IMAGE * len(validation),
    )
    validation_steps = {*range(validation_interval, step_count, validation_interval), step_count}
    title, save_time = f"Training {trainer.phase.recipe.network}", time.monotonic()
    progress = track_progress(title, step_count, first_step, context.is_main_process)
    with progress as advance_progress, configure_backends(trainer):
        for group_size in run_steps(trainer, history, validation_steps):
            _check_divergence(trainer, history, group_size, run)
            if not context.is_main_process:
                continue
            step = len(history.losses)
            if validation and step in validation_steps:
                scores = map(fmean, trainer.compute_dice(validation).values())
                history.validation[step] = fmean([s for s in scores if s >= 0] or [math.nan])
            if step == step_count or time.monotonic() - save_time > _CHECKPOINT_INTERVAL_SECONDS:
                run.save_checkpoint(trainer, history)
                save_time = time.monotonic()
            for _ in range(group_size):
                advance_progress(history.format_status())


def run_steps(trainer: Trainer, history: History, pauses: Collection[int] = ()) -> Iterator[int]:
    """Take the steps that `history` lacks, in groups, and yield each group's size once it is added.

    A group always ends after a number of steps that is in `pauses`.
    """
    phase, context = trainer.phase, trainer.loader.context
    steps = range(len(history.losses), phase.step_count)
    max_group_size = _get_group_size(trainer)
    start_time = time.monotonic() - history.get_elapsed_seconds()
    losses, rates = [], []
    for step, request in zip(steps, trainer.loader.generate_requests(steps), strict=True):
        torch.manual_seed(hash((phase.seed, step, context.rank)))  # for dropout
        rates.append(compute_learning_rate(phase.recipe.optimiser, step, phase.step_count))
        losses.append(trainer.run_step(request, rates[-1]))
        if len(losses) == max_group_size or step + 1 in (phase.step_count, *pauses):
            values = context.average_tensor(torch.stack(losses)).tolist()
            history.add_steps(values, rates, time.monotonic() - start_time)
            yield len(losses)
            losses, rates = [], []


def measure_step_seconds(phase: TrainingPhase, loader: DataLoader) -> float:
    """Return the median duration of a step, timed on a copy of the network in this process."""
    trainer = Trainer(replace(phase, network=copy.deepcopy(phase.network)), loader)
    group_size, durations = _get_group_size(trainer), []
    requests = loader.generate_requests(range(_MAX_TIMED_GROUPS * group_size))
    with configure_backends(trainer):
        for _ in range(_MAX_TIMED_GROUPS):
            start_time = time.monotonic()
            losses = [trainer.run_step(each, 0.0) for each in islice(requests, group_size)]
            losses[-1].item()  # waits for the device
            durations.append(time.monotonic() - start_time)
            if len(durations) > 2 and sum(durations[1:]) > _TIMING_SECONDS:
                break
    return median(durations[1:]) / group_size  # the first group includes warming up


@contextmanager
def configure_backends(trainer: Trainer) -> Iterator[None]:
    """Select the device, the precision and cuDNN's algorithms for the steps of `trainer`."""
    cudnn, device = torch.backends.cudnn, trainer.device
    previous = cudnn.benchmark, cudnn.deterministic
    # A run that is worth compiling is also worth a search for the fastest algorithms.
    cudnn.benchmark, cudnn.deterministic = trainer.is_compiled, not trainer.is_compiled
    try:
        with (
            set_float32_precision(allow_tf32=trainer.phase.recipe.precision == "auto"),
            torch.cuda.device(device if device.type == "cuda" else -1),
        ):
            yield
    finally:
        cudnn.benchmark, cudnn.deterministic = previous


def _get_group_size(trainer: Trainer) -> int:
    return _CUDA_QUEUED_STEPS if trainer.device.type == "cuda" else 1


def _check_divergence(
    trainer: Trainer, history: History, group_size: int, run: RunDirectory
) -> None:
    for index in range(len(history.losses) - group_size, len(history.losses)):
        if not (loss := history.losses[index]) < _MAX_LOSS:
            if trainer.loader.context.is_main_process:
                run.write_log(history, trainer.phase.step_count, with_curves=True)
            raise VasculumError(
                f"Training diverged: the loss is {loss:g} at step {index + 1}. Lower "
                f"optimiser.rate from {trainer.phase.recipe.optimiser.rate:g}, and train into a "
                "new directory."
            )
