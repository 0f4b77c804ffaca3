"""Write docs/results.md and results/tables/ from the result files in results/.

cp -r papers/results/. results/ && python scripts/results_page.py
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from generated import ROOT, update_file, update_page

from vasculum.evaluation.formatting import format_markdown_table
from vasculum.experiments import rendering
from vasculum.experiments.aggregation import TableCell, collect_cells
from vasculum.experiments.claims import FAILS, HOLDS, INCONCLUSIVE, ClaimEvaluator
from vasculum.experiments.definitions import Column, Experiment, Row, load_experiments
from vasculum.experiments.results import ResultSet, TrainingConfig

HEADINGS = {
    HOLDS: "Claims that hold",
    FAILS: "Claims that do not hold",
    INCONCLUSIVE: "Claims that were tried, and cannot be told at this budget",
}
LEGEND = """\
Scores are pooled over the whole images of the test part, at the labels' own size. Round brackets
hold the 95% interval over test images (in CHASE_DB1, over its children), ± the standard deviation
between seeds, and square brackets the paper's figure. "In full" is the paper's recipe. Each link
leads to that experiment's other scores and its hardware."""


class Entry(NamedTuple):
    """The results of one row in one column, under one training configuration."""

    row: Row
    column: Column
    config: TrainingConfig
    cell: TableCell

    @property
    def key(self) -> tuple[str, Column, TrainingConfig]:
        return self.row.name, self.column, self.config


def render_verdicts(experiments: list[Experiment], evaluator: ClaimEvaluator) -> Iterator[str]:
    """Yield a table for each outcome, of the claims that have at least one measured comparison."""
    grids = defaultdict(list)
    for experiment in experiments:
        for claim in experiment.claims:
            if (verdict := evaluator.evaluate_claim(experiment, claim)).was_run:
                grids[verdict.outcome].append([experiment.name, claim.text, verdict.reason])
    for outcome, heading in HEADINGS.items():
        if grids[outcome]:
            yield f"### {heading}"
            yield format_markdown_table([["Experiment", "Claim", "Evidence"], *grids[outcome]])


def list_entries(experiment: Experiment, results: ResultSet) -> list[Entry]:
    return [
        Entry(row, column, config, cell)
        for row in experiment.rows
        for column in experiment.columns
        for config, cell in collect_cells(results, experiment, column, row.name).items()
    ]


def build_grid(experiment: Experiment, entries: list[Entry]) -> Iterator[list[str]]:
    """Yield a table of F1 by column, or of every score if `entries` have one column."""
    columns = [c for c in experiment.columns if any(entry.column == c for entry in entries)]
    if len(columns) == 1:
        fields = {rendering.SCORE_TITLES[s]: (columns[0], s) for s in experiment.scores}
    else:
        fields = {f"F1, {column.name}": (column, "dice") for column in columns}
    yield [columns[0].name if len(columns) == 1 else "Network", "Recipe", *fields]
    lines = defaultdict(dict)
    for entry in entries:
        lines[entry.row.name, entry.config][entry.column] = entry
    for (name, config), by_column in lines.items():
        texts = [
            rendering.format_cell(experiment, entry.row, column, entry.cell, score)
            if (entry := by_column.get(column))
            else ""
            for column, score in fields.values()
        ]
        yield [name, str(config), *texts]


def render_scores(experiments: list[Experiment], results: ResultSet) -> Iterator[str]:
    """Yield each experiment's table. An earlier table's entry recurs only beside a new one."""
    shown = set()
    for experiment in experiments:
        entries = list_entries(experiment, results)
        new = {(entry.column, entry.config) for entry in entries if entry.key not in shown}
        entries = [entry for entry in entries if (entry.column, entry.config) in new]
        shown |= {entry.key for entry in entries}
        yield f"### {experiment.title}"
        link = f"[`{experiment.name}`](../results/tables/{experiment.name}.md)"
        yield f"{link}. {experiment.note}".strip()
        if entries:
            yield format_markdown_table(list(build_grid(experiment, entries)))


def describe_missing_cells(experiments: list[Experiment], results: ResultSet) -> str:
    """Return one line that counts each experiment's cells without a result."""
    counts = []
    for experiment in experiments:
        total = len(experiment.rows) * len(experiment.columns)
        present = {(entry.row.name, entry.column) for entry in list_entries(experiment, results)}
        if len(present) < total:
            counts.append(f"{total - len(present)} of {total} in `{experiment.name}`")
    return f"Pairs of network and data set that were not run: {', '.join(counts) or 'none'}."


def main() -> None:
    experiments, results = load_experiments(["all"]), ResultSet.from_directory(ROOT / "results")
    evaluator = ClaimEvaluator(results)
    for experiment in experiments:
        text = rendering.render_experiment(experiment, results, evaluator)
        update_file(ROOT / "results" / "tables" / f"{experiment.name}.md", text)
    parts = [
        *render_verdicts(experiments, evaluator),
        "## Scores",
        LEGEND,
        *render_scores(experiments, results),
        describe_missing_cells(experiments, results),
    ]
    update_page("results.md", "\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
