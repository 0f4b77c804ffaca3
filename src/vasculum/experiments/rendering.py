"""The experiments' tables, from result files alone, as Markdown and CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vasculum.evaluation.formatting import format_markdown_table
from vasculum.experiments.aggregation import PAPER_REGION, TableCell, collect_cells
from vasculum.experiments.claims import ClaimEvaluator
from vasculum.experiments.definitions import Column, Experiment, Row
from vasculum.experiments.results import MIN_STEPS, ResultSet, TrainingConfig
from vasculum.io.tabular import encode_csv
from vasculum.metrics.accumulators import REGIONS, VESSEL_METRICS, get_decimals
from vasculum.utils.filesystem import write_atomic

SCORE_TITLES = VESSEL_METRICS | {"dice": "F1"}  # as the papers call it
_NOT_RUN = "not run"
_LEGEND = f"""\
Scores are pooled over the whole images of the test part, at the labels' own size. Round brackets
hold the 95% interval over test images (in CHASE_DB1, over its children), ± the standard
deviation between seeds, and square brackets the paper's figure. Only a row marked "reproduction"
has the paper's recipe. One marked "undertrained" had fewer than {MIN_STEPS:,} steps, and
supports no conclusion."""


def write_tables(experiments: Sequence[Experiment], directory: Path) -> None:
    """Write each experiment's table into `tables/`, from the files in `results/`."""
    results = ResultSet.from_directory(directory / "results")
    evaluator = ClaimEvaluator(results)
    for experiment in experiments:
        text = render_experiment(experiment, results, evaluator)
        write_atomic(directory / "tables" / f"{experiment.name}.md", text)
        if rows := list(_build_csv_rows(experiment, results)):
            write_atomic(
                directory / "tables" / f"{experiment.name}.csv", encode_csv(list(rows[0]), rows)
            )


def render_experiment(experiment: Experiment, results: ResultSet, evaluator: ClaimEvaluator) -> str:
    """Return the scores, verdicts and legend of `experiment` as Markdown."""
    legend = [_LEGEND] if experiment.columns else []
    return "\n\n".join([*_render_section(experiment, results, evaluator), *legend]) + "\n"


def _render_section(
    experiment: Experiment, results: ResultSet, evaluator: ClaimEvaluator
) -> Iterator[str]:
    yield f"## {experiment.title}"
    yield f"`vasculum reproduce {experiment.name}`. {experiment.note}".strip()
    if not experiment.columns:
        yield format_markdown_table(list(_build_cost_grid(experiment, results)))
    missing = []
    for column in experiment.columns:
        names = [
            row.name
            for row in experiment.rows
            if not collect_cells(results, experiment, column, row.name)
        ]
        if len(names) == len(experiment.rows):
            missing.append(column.name)
        elif names:
            missing.append(f"{', '.join(names)} on {column.name}")
        if len(grid := list(_build_score_grid(experiment, column, results))) > 1:
            yield format_markdown_table(grid)
    if missing:
        yield f"These were {_NOT_RUN}: {'; '.join(missing)}."
    if experiment.claims:
        verdicts = [
            (claim, evaluator.evaluate_claim(experiment, claim)) for claim in experiment.claims
        ]
        grid = [[claim.text, verdict.outcome, verdict.reason] for claim, verdict in verdicts]
        yield format_markdown_table([["Claim", "Verdict", "Evidence"], *grid])
    if machines := sorted({record["hardware"] for record in _build_csv_rows(experiment, results)}):
        yield f"Run on: {'; '.join(machines)}."


def _list_rows(experiment: Experiment, results: ResultSet) -> list[Row]:
    """Return the experiment's rows, and then those that a researcher added."""
    defined_names = {row.name for row in experiment.rows}
    added = [name for name in results.added.get(experiment.name, []) if name not in defined_names]
    return [*experiment.rows, *(Row(name=name, network=name) for name in added)]


def _build_score_grid(
    experiment: Experiment, column: Column, results: ResultSet
) -> Iterator[list[str]]:
    scores, digits = experiment.scores, experiment.digits
    yield [column.name, "Recipe", *(SCORE_TITLES[score] for score in scores), "F1 inside the field"]
    for row in _list_rows(experiment, results):
        for cell in collect_cells(results, experiment, column, row.name).values():
            yield [
                row.name,
                _format_config(row, column, cell),
                *(format_cell(experiment, row, column, cell, score) for score in scores),
                _format_score(cell, "dice", "fov"),
            ]
    for quoted in experiment.quoted:
        if figures := quoted.paper.get(column.name):
            yield [
                quoted.name,
                "quoted",
                *("" if np.isnan(f) else f"[{f:.{digits}f}]" for f in figures),
                "",
            ]


def format_cell(
    experiment: Experiment, row: Row, column: Column, cell: TableCell, score: str
) -> str:
    """Return `score` of `cell`, followed by the paper's figure if there is one."""
    text = _format_score(cell, score, with_interval=score == "dice")
    if figures := row.paper.get(column.name):
        return f"{text} [{figures[experiment.scores.index(score)]:.{experiment.digits}f}]"
    return text


def _format_score(
    cell: TableCell, score: str, region: str = PAPER_REGION, with_interval: bool = False
) -> str:
    digits = get_decimals(score, fraction_decimals=3)
    value, spread = (
        cell.get_seed_scores(score, region).mean(),
        cell.compute_seed_deviation(score, region),
    )
    if np.isnan(value):
        return "-"
    text = f"{value:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
    low, high = cell.compute_interval(score, region)
    has_interval = with_interval and low <= high
    return f"{text} ({low:.{digits}f}–{high:.{digits}f})" if has_interval else text


def _format_config(row: Row, column: Column, cell: TableCell) -> str:
    """Return the training configuration of `cell`, with its seed count and standing."""
    config = cell.first.budget
    annotations = {
        f"{len(cell.seeds)} seeds": len(cell.seeds) > 1,
        "reproduction": cell.is_reproduction(row, column),
        "undertrained": config.is_undertrained,
    }
    return ", ".join(
        [str(config), *(annotation for annotation, applies in annotations.items() if applies)]
    )


def _build_cost_grid(experiment: Experiment, results: ResultSet) -> Iterator[list[str]]:
    """Yield the header and rows of a table of the networks' sizes and times."""
    yield [
        "Network",
        "Parameters",
        "The paper's, millions",
        "Our count matches",
        "GMAC",
        "Seconds",
    ]
    for row in _list_rows(experiment, results):
        published = f"{row.paper_millions:.2f}" if row.paper_millions else ""
        costs = [cost for cost in results.costs if cost.row == row.name]
        for cost in costs:
            matches = "yes" if f"{cost.parameters / 1e6:.2f}" == published else "no"
            paper = [published, matches] if published and not cost.width else ["", ""]
            timings = [f"{cost.gmac:.1f}", f"{cost.seconds:.2f}"]
            yield [cost.network, f"{cost.parameters:,}", *paper, *timings]
        if not costs:
            yield [row.name, _NOT_RUN, published, "", "", ""]


def _build_csv_rows(experiment: Experiment, results: ResultSet) -> Iterator[dict[str, Any]]:
    """Yield a line of the CSV for each cell and region."""
    rows = _list_rows(experiment, results)
    if not experiment.columns:
        names = {row.name for row in rows}
        yield from (
            c.model_dump(exclude={"format_version"}) for c in results.costs if c.row in names
        )
    for column in experiment.columns:
        for row in rows:
            for config, cell in collect_cells(results, experiment, column, row.name).items():
                for region in REGIONS:
                    record = {"row": row.name, "column": column.name, "region": region}
                    record["reproduction"] = str(cell.is_reproduction(row, column))
                    yield (
                        record
                        | _describe_conditions(config, cell)
                        | _summarize_scores(experiment, cell, region)
                    )


def _describe_conditions(config: TrainingConfig, cell: TableCell) -> dict[str, Any]:
    return {
        "network": cell.first.network,
        "recipe": config.recipe,
        "steps": cell.first.recipe["steps"],
        "seeds": " ".join(str(seed[0].seed) for seed in cell.seeds),
        "pixels": cell.first.pixels,
        "hardware": "; ".join(sorted({seed[0].hardware for seed in cell.seeds})),
    }


def _summarize_scores(
    experiment: Experiment, cell: TableCell, region: str
) -> dict[str, float | None]:
    record = {}
    for score in experiment.scores:
        low, high = cell.compute_interval(score, region)
        values = [
            cell.get_seed_scores(score, region).mean(),
            low,
            high,
            cell.compute_seed_deviation(score, region),
        ]
        for suffix, value in zip(("", "_low", "_high", "_sd"), values, strict=True):
            record[score + suffix] = None if value is None or np.isnan(value) else float(value)
    return record
