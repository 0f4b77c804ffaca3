"""`vasculum.train`: from data sets to a model directory."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from torch import nn

from vasculum.datasets.loading import load_datasets
from vasculum.datasets.records import Example
from vasculum.errors import UsageError
from vasculum.inference.model import Model, load_model
from vasculum.models.repository import ModelBundle, open_bundle
from vasculum.networks.precision import set_float32_precision
from vasculum.training.cache import CacheIndex, FrameCache
from vasculum.training.cards import describe_datasets
from vasculum.training.checkpoints import PLAN_FILE, RunDirectory
from vasculum.training.distillation import Teacher, find_unlabeled_images
from vasculum.training.distributed import DistributedContext, join_process_group
from vasculum.training.job import TrainingJob
from vasculum.training.planning import (
    TrainingPhase,
    initialize_network,
    list_trainable_outputs,
    open_members,
    plan_phase,
    resolve_recipe,
    split_examples,
)
from vasculum.training.preparation import prepare_frames
from vasculum.training.recipe import RecipeSource
from vasculum.utils.filesystem import PathLike, expand_path, expand_paths
from vasculum.utils.storage import claim_output_directory

logger = logging.getLogger(__name__)


@set_float32_precision()  # exporting and the teacher must not depend on the caller's setting either
def train(
    datasets: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    network: str | nn.Module | None = None,
    recipe: RecipeSource | None = None,
    from_model: PathLike | None = None,
    members: Sequence[PathLike] = (),
    teacher: PathLike | None = None,
    unlabelled: PathLike | Sequence[PathLike] = (),
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    split: PathLike | None = None,
    device: str = "auto",
) -> Model:
    """Train a network, or resume the run in `output`, and return the model.

    Args:
        datasets: Directories: public data sets as they unpack, or `images/` beside labels.
        output: The run directory.
        network: A name from `vasculum networks`, `file.py:Class`, or a module, which is trained
            in place. By default the recipe's.
        recipe: A recipe's name, a TOML file, or a mapping of changes to the default recipe.
        from_model: A model to fine-tune.
        members: Trained models for an ensemble to reuse.
        teacher: A model whose probabilities are blended into the labels, and fill in missing ones.
        unlabelled: Directories of further images, which `teacher` labels.
        steps: The number of steps, in place of the recipe's; for an ensemble, of each network.
        minutes: The approximate duration, which is converted to steps when the run starts.
        seed: Determines the initial weights and the augmentation, but not the validation images.
        split: A table of image, part and person.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.

    Raises:
        UsageError: If an argument or a file is invalid, or `output` holds another run.
        VasculumError: If the loss diverges, or the network learns nothing.
    """
    _check_arguments(steps, minutes, seed)
    if (unlabeled_directories := expand_paths(unlabelled)) and teacher is None:
        raise UsageError("--unlabelled needs a --teacher to label the images.")
    parent, teacher_bundle = (None if m is None else open_bundle(m) for m in (from_model, teacher))
    settings = resolve_recipe(recipe, parent)
    module, network_name = initialize_network(network, settings, seed, parent)
    settings = settings.model_copy(update={"network": network_name})
    if steps is not None or minutes is not None:
        settings = settings.model_copy(update={"steps": steps or 1, "epochs": 0})
    loaded = load_datasets(
        expand_paths(datasets),
        ("train", "validation"),
        None if split is None else expand_path(split),
        list_trainable_outputs(module, settings),
    )
    examples = split_examples(loaded, settings)
    phase = plan_phase(module, settings, seed, examples, parent, teacher_bundle)
    reused = open_members(phase, members)
    found = [find_unlabeled_images(directory) for directory in unlabeled_directories]
    unlabeled = [example for each, _ in found for example in each]
    provenance = [*describe_datasets(loaded, examples), *(each for _, each in found)]
    run = RunDirectory(expand_path(output))

    with join_process_group(device) as context:
        if settings.batch % context.size:
            raise UsageError(
                f"{context.size} processes cannot share a batch of {settings.batch}. "
                "Set batch to a multiple of their number."
            )
        with _claim_run_directory(run, context) as cache_directory:
            stored_plan = context.run_on_rank_zero(run.read_plan)
            cache = _create_cache(
                [*examples, *unlabeled], phase, teacher_bundle, cache_directory, context
            )
            splits = {dataset.name: dataset.split for dataset in loaded}
            job = TrainingJob(
                examples,
                splits,
                provenance,
                cache,
                cache_directory,
                context,
                minutes,
                teacher_bundle,
            )
            job.check_frames([*phase.parents, *reused.values()])
            if minutes is not None and stored_plan:
                phase = phase.with_recipe(steps=stored_plan["recipe"]["steps"])
            elif minutes is not None:
                phase = phase.with_recipe(steps=job.estimate_step_count(minutes, phase, reused))
            job.execute_phase(phase, reused, run)
            del job, cache  # Windows cannot delete a file that is mapped
        if context.is_main_process:
            logger.info(f"The model is ready: --model {run.model}")
    return load_model(run.model)


def _check_arguments(steps: int | None, minutes: float | None, seed: int) -> None:
    if steps is not None and minutes is not None:
        raise UsageError("Give --steps or --minutes, not both.")
    for name, value in ("--steps", steps), ("--minutes", minutes):
        if value is not None and not 0 < value < 1e9:
            raise UsageError(f"{name} must be above 0 and below a billion, not {value}.")
    if not 0 <= seed < 2**32:
        raise UsageError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


def _create_cache(
    examples: Sequence[Example],
    phase: TrainingPhase,
    teacher: ModelBundle | None,
    directory: Path,
    context: DistributedContext,
) -> FrameCache:
    def write_frames() -> CacheIndex:
        names, device = list(phase.strides), str(context.device)
        labeler = Teacher(teacher, phase.recipe, names, device) if teacher else None
        return prepare_frames(examples, phase.recipe, phase.strides, directory, labeler)

    index = context.run_on_rank_zero(write_frames)
    if not directory.is_dir():
        raise UsageError(f"Every machine must see the run directory at {directory.parent}.")
    cache = FrameCache(index)
    if context.size == 1:  # on POSIX the mappings outlive the files, so a kill leaves nothing
        shutil.rmtree(directory, ignore_errors=True)
    return cache


@contextmanager
def _claim_run_directory(run: RunDirectory, context: DistributedContext) -> Iterator[Path]:
    """Lock `run`, and yield the path of its cache, which is removed before and after."""
    cache_directory = run.path / ".frames"
    with ExitStack() as stack:

        def claim_directory() -> None:
            stack.enter_context(claim_output_directory(run.path, PLAN_FILE, ["[!.]*"]))
            # It holds copies of patients' images, and run directories get shared.
            shutil.rmtree(cache_directory, ignore_errors=True)
            stack.callback(shutil.rmtree, cache_directory, ignore_errors=True)

        context.run_on_rank_zero(claim_directory)
        yield cache_directory
