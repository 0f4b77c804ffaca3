"""`vasculum reproduce`: runs experiments, and writes their tables and figures."""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from vasculum.datasets.loading import load_datasets
from vasculum.datasets.records import PARTS
from vasculum.errors import UsageError, VasculumError, format_errors, format_suggestion
from vasculum.evaluation.evaluator import evaluate
from vasculum.experiments.definitions import (
    EXPERIMENT_NAMES,
    Column,
    Experiment,
    Row,
    load_experiments,
)
from vasculum.experiments.rendering import write_tables
from vasculum.experiments.results import AddedRows, TrainingConfig, read_result, write_result
from vasculum.experiments.trials import (
    ExperimentContext,
    Trial,
    check_recipe,
    get_network_name,
    get_scoring_device,
    measure_cost,
)
from vasculum.models.repository import open_bundle
from vasculum.networks.devices import resolve_device
from vasculum.networks.registry import build_network, is_file_reference
from vasculum.training.checkpoints import RunDirectory
from vasculum.training.recipe import load_recipe
from vasculum.utils.filesystem import PathLike, expand_path, write_atomic
from vasculum.utils.storage import claim_output_directory

logger = logging.getLogger(__name__)

_MAX_SEED_COUNT = 100
_MARKER_FILE = ".vasculum-experiments"


def reproduce(
    experiments: str | Sequence[str],
    output: PathLike,
    *,
    data: PathLike | None = None,
    steps: int | None = None,
    seeds: int = 1,
    networks: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    width: int | None = None,
    recipe: PathLike | None = None,
    device: str = "auto",
) -> dict[str, Path]:
    """Run the papers' experiments, or what is left of them, and return each one's table file.

    Args:
        experiments: Their names, or `all`.
        output: The directory for runs, results, tables and figures. Experiments share its runs.
        data: The directory that holds DRIVE, STARE and CHASE_DB1. By default `$VASCULUM_DATA`.
        steps: Train every row this long with our recipe, in place of the paper's.
        seeds: How many times to train each row.
        networks: Rows to add to each table: names from `vasculum networks`, or `file.py:Class`.
        only: Names of the rows, of the columns, or of both, to run. By default all.
        width: A base width in place of each network's own.
        recipe: With `steps`, a recipe in place of the default one.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.

    Raises:
        UsageError: If an argument is invalid, or `output` holds results of other settings.
        VasculumError: If a run failed. The other runs and the tables are completed first.
    """
    requested = load_experiments(_to_list(experiments))
    if steps is not None and steps < 1:
        raise UsageError(f"--steps must be above 0, not {steps}.")
    if not 1 <= seeds <= _MAX_SEED_COUNT:
        raise UsageError(f"--seeds must be from 1 to {_MAX_SEED_COUNT}, not {seeds}.")
    if recipe is not None and steps is None:
        raise UsageError("--recipe needs --steps. Without both, each paper's own recipe is used.")
    resolve_device(device)
    added = [_create_added_row(name) for name in _to_list(networks)]
    unfiltered = {table.name: table for table in _select_experiments(requested, added, [])}
    tables = _select_experiments(requested, added, _to_list(only))
    for network in {get_network_name(row, width) for table in tables for row in table.rows}:
        build_network(network, shapes_only=True)
    names = {name for t in tables for c in t.columns for name in (*c.trained_on, *c.scored_on)}
    context = ExperimentContext(*_load_splits(data, names), expand_path(output), device)
    columns = [(table, column) for table in tables for column in table.columns]
    plan_trials = partial(_plan_trials, steps=steps, width=width, recipe=recipe)
    cells = [
        (trial, name)
        for repeat in range(seeds)
        for table, column in columns
        for trial in plan_trials(table, column, repeat)
        for name in column.scored_on
    ]

    with _claim_directory(context.output_directory):
        for config, base_recipe in {trial.config: trial.base_recipe for trial, _ in cells}.items():
            check_recipe(config, base_recipe, context)
        pending = [(trial, name) for trial, name in cells if not trial.is_scored(name, context)]
        for table in tables if added else ():
            _record_added_rows(table, added, context.output_directory)
        try:
            for row in (row for table in tables if not table.columns for row in table.rows):
                measure_cost(row, width, context)
            failures = _run_trials(pending, context)
        finally:
            write_tables(requested, context.output_directory)
        for table, column in columns:
            _draw_figures(table, column, plan_trials(unfiltered[table.name], column, 0), context)
    if failures:
        raise VasculumError(
            format_errors("The tables are written, but these runs failed:", failures)
        )
    logger.info(f"The tables are in {context.output_directory / 'tables'}.")
    return {
        each.name: context.output_directory / "tables" / f"{each.name}.md" for each in requested
    }


def _run_trials(cells: list[tuple[Trial, str]], context: ExperimentContext) -> list[str]:
    """Train and score each run, and return the failures, which do not stop the rest."""
    failures: dict[Path, str] = {}
    for trial, name in cells:
        try:
            # Another table may have scored it already.
            if trial.relative_path not in failures and not trial.is_scored(name, context):
                trial.score_network(name, context)
        except UsageError:
            raise
        except VasculumError as error:
            failures[trial.relative_path] = f"{trial.relative_path.as_posix()}: {error}"
            logger.warning(failures[trial.relative_path])
    return list(failures.values())


def _draw_figures(
    table: Experiment, column: Column, trials: list[Trial], context: ExperimentContext
) -> None:
    """Draw the figures of a column's finished runs, unless they are up to date."""
    trials = [
        trial
        for trial in trials
        if RunDirectory(context.output_directory / "runs" / trial.relative_path).finished
    ]
    if not trials:
        return
    models = [context.output_directory / "runs" / trial.relative_path for trial in trials]
    versions = [open_bundle(model).card.version for model in models]
    device = min(get_scoring_device(trial, context) for trial in trials)  # the CPU, if any needs it
    column_directory = (
        context.output_directory
        / "figures"
        / table.name
        / trials[0].config.directory_name
        / column.name
    )
    for name in column.scored_on:
        directory = column_directory / name if len(column.scored_on) > 1 else column_directory
        marker = directory / ".drawn"
        if not marker.is_file() or json.loads(marker.read_bytes()) != versions:
            evaluate(context.data_directory / name, models, output=directory, device=device)
            write_atomic(marker, json.dumps(versions))


def _record_added_rows(table: Experiment, added: list[Row], directory: Path) -> None:
    path = directory / "results" / "added" / f"{table.name}.json"
    previous = read_result(path, AddedRows).rows if path.is_file() else []
    write_result(
        path, AddedRows(rows=list(dict.fromkeys([*previous, *(row.name for row in added)])))
    )


def _to_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _create_added_row(network: str) -> Row:
    """Return a row for `network`; a custom one is named `custom-` and its class."""
    if not is_file_reference(network):
        return Row(name=network.lower(), network=network.lower())
    return Row(name="custom-" + re.sub(r"\W", "_", network.rpartition(":")[2]), network=network)


def _select_experiments(
    experiments: list[Experiment], added: list[Row], only: list[str]
) -> list[Experiment]:
    """Add rows to each experiment, and keep the rows and columns that `only` names."""
    if len({row.name.lower() for row in added}) < len({row.network for row in added}):
        raise UsageError("Two of the networks have classes of one name. Rename one.")
    rows = {row.name.lower() for row in added}
    rows |= {row.name.lower() for each in experiments for row in each.rows}
    columns = {column.name.lower() for each in experiments for column in each.columns}
    requested = {name.lower() for name in only}
    if unknown := requested - rows - columns:
        choices = sorted(rows | columns)
        raise UsageError(
            f"--only {min(unknown)} matches no row or column."
            f"{format_suggestion(min(unknown), choices)} "
            f"These experiments have: {', '.join(choices)}."
        )
    rows, columns = requested & rows or rows, requested & columns or columns
    selected = []
    for each in experiments:
        defined_names = {row.name for row in each.rows}
        unfiltered = [
            *each.rows,
            *{row.name: row for row in added if row.name not in defined_names}.values(),
        ]
        kept_columns = [column for column in each.columns if column.name.lower() in columns]
        if kept_columns or not each.columns:
            kept_rows = [row for row in unfiltered if row.name.lower() in rows]
            selected.append(each.model_copy(update={"rows": kept_rows, "columns": kept_columns}))
    return selected


def _plan_trials(
    table: Experiment,
    column: Column,
    repeat: int,
    steps: int | None,
    width: int | None,
    recipe: PathLike | None,
) -> list[Trial]:
    source = table.recipe if steps is None else recipe or "default"
    base_recipe = load_recipe({"steps": steps} if steps else {}, load_recipe(source).model_dump())
    config = TrainingConfig(recipe=Path(source).stem, steps=steps, width=width)
    return [Trial(row, config, base_recipe, column.trained_on, repeat) for row in table.rows]


def _load_splits(data: PathLike | None, names: set[str]) -> tuple[Path, dict[str, str]]:
    """Validate the data sets `names`, and return their directory and each one's split."""
    location = data or os.environ.get("VASCULUM_DATA")
    if names and not location:
        raise UsageError(f"Give --data, the directory that holds {', '.join(sorted(names))}.")
    directory, splits = expand_path(location or "."), {}
    for name in sorted(names):
        (dataset,) = load_datasets([directory / name], set(PARTS.values()))
        if not {"train", "test"} <= {example.part for example in dataset.examples}:
            raise UsageError(f"{directory / name} needs a training and a test part, as {name} has.")
        splits[name] = dataset.split
    return directory, splits


@contextmanager
def _claim_directory(directory: Path) -> Iterator[None]:
    """Lock `directory`, and refuse it if it has tables that `reproduce` did not write."""
    patterns = [f"tables/{name}.{suffix}" for name in EXPERIMENT_NAMES for suffix in ("md", "csv")]
    with claim_output_directory(directory, _MARKER_FILE, patterns):
        write_atomic(directory / _MARKER_FILE, "")
        yield
