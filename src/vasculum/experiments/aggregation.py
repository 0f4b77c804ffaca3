"""Aggregates the results of one row, column and training configuration over seeds."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vasculum.experiments.definitions import Column, Experiment, Row
from vasculum.experiments.results import ResultSet, ScoreRecord, TrainingConfig
from vasculum.metrics.accumulators import REGIONS, compute_vessel_metrics
from vasculum.metrics.bootstrap import compute_interval, sample_bootstrap_weights

PAPER_REGION = "whole_image"


@dataclass(frozen=True)
class TableCell:
    """For each seed, the results on each of the column's test parts."""

    seeds: list[list[ScoreRecord]]

    @property
    def first(self) -> ScoreRecord:
        return self.seeds[0][0]

    def is_reproduction(self, row: Row, column: Column) -> bool:
        """Return whether the paper has this cell, with this recipe, width and split."""
        has_paper_config = not (self.first.budget.steps or self.first.budget.width)
        return has_paper_config and self.first.public_split and column.name in row.paper

    @cached_property
    def people(self) -> list[str]:
        """The person of each test image. Cells are paired only if these are equal."""
        return [f"{part.scored_on}/{person}" for part in self.seeds[0] for person in part.people]

    @cached_property
    def _scores(self) -> dict[str, dict[str, np.ndarray]]:
        weights = sample_bootstrap_weights(self.people)
        counts = {
            region: [np.vstack([part.counts[region] for part in seed]) for seed in self.seeds]
            for region in REGIONS
        }
        return {
            region: compute_vessel_metrics(weights @ np.array(counts[region]), None)
            for region in REGIONS
        }

    def get_resampled_scores(self, score: str, region: str = PAPER_REGION) -> np.ndarray:
        """Return a pooled score's mean over the seeds, and then that mean in each resample."""
        return self._scores[region][score].mean(axis=0)

    def get_seed_scores(self, score: str, region: str = PAPER_REGION) -> np.ndarray:
        """Return each seed's pooled score."""
        if score == "auc":  # counts do not determine it, so it is never pooled over test parts
            return np.array([record.areas[region][0] for (record,) in self.seeds])
        return self._scores[region][score][:, 0]

    def compute_seed_deviation(self, score: str, region: str = PAPER_REGION) -> float | None:
        """Return the standard deviation between seeds, if there are several."""
        return (
            float(self.get_seed_scores(score, region).std(ddof=1)) if len(self.seeds) > 1 else None
        )

    def compute_interval(self, score: str, region: str = PAPER_REGION) -> np.ndarray:
        """Return the 95% interval over test images."""
        if score == "auc":
            return np.mean([record.areas[region][1:] for (record,) in self.seeds], axis=0)
        return compute_interval_array(self.get_resampled_scores(score, region))


def compute_interval_array(resampled: np.ndarray) -> np.ndarray:
    """Return an evaluation's interval, with NaN where it has none."""
    return np.array(compute_interval(resampled) or [np.nan, np.nan])


def collect_cells(
    results: ResultSet, experiment: Experiment, column: Column, row: str
) -> dict[TrainingConfig, TableCell]:
    """Return the cells of `row` in `column` by training configuration, longest training first."""
    grouped: dict[TrainingConfig, dict[int, dict[str, ScoreRecord]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for result in results.scored:
        has_matching_recipe = result.budget.steps or result.budget.recipe == experiment.recipe
        if (result.row, result.trained_on) == (row, column.trained_on) and has_matching_recipe:
            grouped[result.budget][result.repeat][result.scored_on] = result
    cells = {}
    for config in sorted(grouped, key=lambda b: (b.width or 0, -(b.steps or np.inf), b.recipe)):
        seeds = [
            [parts[name] for name in column.scored_on]
            for _, parts in sorted(grouped[config].items())
            if set(column.scored_on) <= set(parts)
        ]
        if seeds:
            cells[config] = TableCell(seeds)
    return cells
