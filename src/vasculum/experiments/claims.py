"""Evaluates claims. A difference counts only beyond the noise of test images and of seeds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vasculum.experiments.aggregation import TableCell, collect_cells, compute_interval_array
from vasculum.experiments.definitions import (
    EXPERIMENT_NAMES,
    Claim,
    Column,
    Experiment,
    Row,
    load_experiments,
)
from vasculum.experiments.results import ResultSet, TrainingConfig
from vasculum.metrics.accumulators import VESSEL_METRICS, get_decimals

HOLDS, FAILS, INCONCLUSIVE = "holds", "does not hold", "cannot be told at this budget"
_LOWER_IS_BETTER = ("component_error",)
_MIN_SEED_COUNT = 3


@dataclass(frozen=True)
class Verdict:
    """One of the three outcomes, and the comparison that decided it."""

    outcome: str
    reason: str
    was_run: bool = True


class ClaimEvaluator:
    """Evaluates claims on one directory's results."""

    def __init__(self, results: ResultSet) -> None:
        self._results = results
        self._multi_seed_cells = [
            (config, cell)
            for experiment in load_experiments(EXPERIMENT_NAMES)
            for column in experiment.columns
            for row in experiment.rows
            for config, cell in collect_cells(results, experiment, column, row.name).items()
            if len(cell.seeds) >= _MIN_SEED_COUNT
        ]

    def evaluate_claim(self, experiment: Experiment, claim: Claim) -> Verdict:
        """Return the verdict: `claim` holds if all its comparisons do, and fails if one does."""
        columns = [c for c in experiment.columns if c.name in (claim.columns or [c.name])]
        comparisons = [
            comparison
            for column in columns
            for comparison in self._evaluate_comparisons(experiment, claim, column)
        ]
        for outcome in (FAILS, INCONCLUSIVE):
            if matches := [
                comparison for comparison in comparisons if comparison.outcome == outcome
            ]:
                deciding = max(matches, key=lambda comparison: comparison.was_run)
                reason = _format_outcome_counts(comparisons) + deciding.reason
                return Verdict(outcome, reason, any(each.was_run for each in comparisons))
        return Verdict(HOLDS, " ".join(comparison.reason for comparison in comparisons[:3]))

    def _evaluate_comparisons(
        self, experiment: Experiment, claim: Claim, column: Column
    ) -> Iterator[Verdict]:
        def get_cells(row: str) -> dict[TrainingConfig, TableCell]:
            matches = collect_cells(self._results, experiment, column, row)
            return {b: cell for b, cell in matches.items() if not b.is_undertrained}

        (row,) = (row for row in experiment.rows if row.name == claim.row)
        claim_cells = get_cells(claim.row)
        if not claim.beats:
            yield _compare_with_published(experiment, claim, column, row, claim_cells)
            return
        for own_config, cell in list(claim_cells.items()):
            if not own_config.width:
                claim_cells.setdefault(own_config.model_copy(update={"width": row.own_width}), cell)
        for baseline in claim.beats:
            baseline_cells = get_cells(baseline)
            config = next(
                (
                    b
                    for b in claim_cells
                    if b in baseline_cells and claim_cells[b].people == baseline_cells[b].people
                ),
                None,
            )
            margins = dict.fromkeys(claim.scores, 0.0) | claim.costs_at_most
            for score, margin in margins.items():
                if config is None:
                    evidence = f"{claim.row} and {baseline} lack comparable runs on {column.name}."
                    yield Verdict(INCONCLUSIVE, evidence, was_run=False)
                    continue
                outcome, evidence = self._compare_cells(
                    claim_cells[config], baseline_cells[config], config, score, margin
                )
                yield Verdict(outcome, f"{column.name}, against {baseline} ({config}): {evidence}.")

    def _compare_cells(
        self,
        cell: TableCell,
        baseline_cell: TableCell,
        config: TrainingConfig,
        score: str,
        margin: float,
    ) -> tuple[str, str]:
        """Return whether `cell` beats `baseline_cell` within `margin`, and the evidence."""
        difference = cell.get_resampled_scores(score) - baseline_cell.get_resampled_scores(score)
        low, high = compute_interval_array(difference)
        format_spec = f".{get_decimals(score)}f"
        mean_text, low_text, high_text = (f"{x:+{format_spec}}" for x in (difference[0], low, high))
        evidence = f"{VESSEL_METRICS[score]} {mean_text} ({low_text} to {high_text})"
        deviations = [
            each.compute_seed_deviation(score) or 0
            for key, each in self._multi_seed_cells
            if key == config
        ]
        if not deviations:
            return (
                INCONCLUSIVE,
                f"{evidence}, and no row has {_MIN_SEED_COUNT} seeds to show the noise",
            )
        noise = 2 * max(deviations) * np.sqrt(1 / len(cell.seeds) + 1 / len(baseline_cell.seeds))
        advantage = (-difference if score in _LOWER_IS_BETTER else difference) + margin
        low, high = compute_interval_array(advantage)
        if low > 0 and advantage[0] > noise:
            return HOLDS, evidence
        if high < 0 and advantage[0] < -noise:
            return FAILS, evidence
        return INCONCLUSIVE, f"{evidence}, where seeds alone give ±{noise:{format_spec}}"


def _format_outcome_counts(comparisons: list[Verdict]) -> str:
    """Count the outcomes, so that a comparison that was not run is not read as a failure."""
    counts = Counter(
        comparison.outcome if comparison.was_run else "not run" for comparison in comparisons
    )
    if len(comparisons) == 1 or counts["not run"] == len(comparisons):
        return ""
    labels = {HOLDS: "for", FAILS: "against", INCONCLUSIVE: "undecided", "not run": "not run"}
    summary = ", ".join(
        f"{counts[outcome]} {label}" for outcome, label in labels.items() if counts[outcome]
    )
    return f"Comparisons: {summary}. "


def _compare_with_published(
    experiment: Experiment,
    claim: Claim,
    column: Column,
    row: Row,
    cells: dict[TrainingConfig, TableCell],
) -> Verdict:
    """Any recipe can confirm published scores; only the paper's own can refute them."""
    published = [q.paper for q in experiment.quoted] if claim.beats_quoted else [row.paper]
    highest = np.nanmax([each[column.name] for each in published if column.name in each], axis=0)
    targets = highest[[experiment.scores.index(score) for score in claim.scores]]
    verdicts = [Verdict(INCONCLUSIVE, f"It awaits a run on {column.name}.", was_run=False)]
    digits = experiment.digits
    for config, cell in reversed(cells.items()):
        if cell.first.public_split:
            actual = np.round(
                [cell.get_seed_scores(score).mean() for score in claim.scores], digits
            )
            reached = (actual > targets if claim.beats_quoted else actual >= targets).all()
            below = (
                np.array([cell.compute_interval(score)[1] for score in claim.scores]) < targets
            ).any()
            outcome = (
                HOLDS
                if reached
                else FAILS
                if below and cell.is_reproduction(row, column)
                else INCONCLUSIVE
            )
            compared = zip(claim.scores, actual, targets, strict=True)
            evidence = ", ".join(
                f"{VESSEL_METRICS[s]} {a:.{digits}f} against {b:.{digits}f}" for s, a, b in compared
            )
            verdicts.insert(0, Verdict(outcome, f"{column.name} ({config}): {evidence}."))
    return min(verdicts, key=lambda verdict: [HOLDS, FAILS, INCONCLUSIVE].index(verdict.outcome))
