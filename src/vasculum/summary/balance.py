"""Compares the excluded with the kept in each metadata column, so that a biased exclusion shows."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from vasculum.morphometry.schema import CellValue
from vasculum.summary.loading import get_cell
from vasculum.summary.records import Column, Study, Table

logger = logging.getLogger(__name__)

_MAX_CODE_COUNT = 5  # a column with so few distinct numbers is taken for categories, such as grades
_MAX_CATEGORY_COUNT = 20
# A warning needs a difference that matters, and that chance rarely gives among many columns.
_MIN_WARNING_DIFFERENCE, _MIN_WARNING_Z_SCORE = 0.1, 3
# A leading zero marks an identifier.
_NUMBER = re.compile(r"[+-]?(?!0\d)(\d{1,15}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?")

_COLUMNS = (
    Column("unit", "text", "`photographs`, or `participants`, of whom the excluded lost them all"),
    Column("column", "text", "The metadata column; a participant has the first value given"),
    Column("statistic", "text", "`mean`, or the fraction in a `category`, `other` or `missing`"),
    Column("category", "text", "The value, if `statistic` is `category`"),
    Column("kept_count", "integer", "How many of the kept the statistic is computed from", "count"),
    Column("kept", "number", "The statistic among the kept"),
    Column("kept_sd", "number", "The standard deviation, beside a mean"),
    Column("excluded_count", "integer", "As `kept_count`, for the excluded", "count"),
    Column("excluded", "number", "The statistic among the excluded"),
    Column("excluded_sd", "number", "The standard deviation, beside a mean"),
    Column(
        "standardized_difference",
        "number",
        "Excluded minus kept, over the root of their mean variance; empty if that is 0",
        "standard deviations",
    ),
)


def compare_excluded(study: Study) -> Table:
    """Return the table of `balance.csv`, and warn of clear differences.

    Call it before the selection, since an eye's second photograph is unused but not excluded.
    """
    titles = [*filter(None, [study.visit_title]), *study.covariate_titles]
    is_kept = np.array([not record.exclusion for record in study.records])
    is_participant_kept = dict[str, bool]()
    for record in study.records:
        if key := record.participant:
            is_participant_kept[key] = is_participant_kept.get(key) or not record.exclusion
    rows, imbalanced_titles = [], dict[str, None]()
    for title in titles:
        cells = [get_cell(record, title) for record in study.records]
        first_cells = dict.fromkeys(is_participant_kept, "")
        for record, cell in zip(study.records, cells, strict=True):
            if record.participant and not first_cells[record.participant]:
                first_cells[record.participant] = cell
        units = {"photographs": (cells, is_kept)}
        if title != study.visit_title:
            mask = np.array(list(is_participant_kept.values()), bool)
            units["participants"] = list(first_cells.values()), mask
        for unit, (unit_cells, mask) in units.items():
            for statistic, category, values in _iter_variables(unit_cells):
                comparison, is_imbalanced = _compare_groups(values, mask, statistic == "mean")
                rows.append((unit, title, statistic, category, *comparison))
                if is_imbalanced:
                    imbalanced_titles[title] = None
    if imbalanced_titles:
        logger.warning(
            f"The excluded differ from the kept in {', '.join(imbalanced_titles)}, which can bias "
            "an analysis. See balance.csv."
        )
    return Table(_COLUMNS, sorted(rows, key=lambda row: row[0] == "photographs"))


def _iter_variables(cells: Sequence[str]) -> Iterator[tuple[str, str | None, np.ndarray]]:
    """Yield the statistic, the category and the values of each row for one metadata column."""
    counts = Counter(cells)
    missing_count = counts.pop("", 0)
    if len(counts) > _MAX_CODE_COUNT and all(map(_NUMBER.fullmatch, counts)):
        numbers = {cell: float(cell.replace(",", ".")) for cell in counts}
        values = np.array([numbers.get(cell, np.nan) for cell in cells])
        yield "mean", None, values
        is_missing = np.isnan(values)
    else:
        categories = sorted(cell for cell, _ in counts.most_common(_MAX_CATEGORY_COUNT))
        indices = {cell: index for index, cell in enumerate(categories)} | {"": -1}
        codes = np.array([indices.get(cell, len(categories)) for cell in cells])
        for index, category in enumerate(categories):
            yield "category", category, codes == index
        if len(counts) > len(categories):
            yield "other", None, codes == len(categories)
        is_missing = codes == -1
    if missing_count:
        yield "missing", None, is_missing


def _compare_groups(
    values: np.ndarray, is_kept: np.ndarray, is_continuous: bool
) -> tuple[list[CellValue], bool]:
    """Return the cells from `kept_count` on, and whether the groups clearly differ."""
    is_known, cells, means, variances = ~np.isnan(values), list[CellValue](), [], []
    kept, excluded = values[is_known & is_kept], values[is_known & ~is_kept]
    for group in (kept, excluded):
        means.append(group.mean() if len(group) else np.nan)
        variances.append(group.var(ddof=is_continuous) if len(group) > is_continuous else np.nan)
        deviation = np.sqrt(variances[-1]) if is_continuous else np.nan
        cells += [len(group), _round_number(means[-1]), _round_number(deviation)]
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = (means[1] - means[0]) / np.sqrt(np.mean(variances))
    if np.isnan(difference):
        return [*cells, None], False
    standard_error = values[is_known].std() * np.sqrt(1 / len(kept) + 1 / len(excluded))
    is_clear = abs(means[1] - means[0]) > _MIN_WARNING_Z_SCORE * standard_error
    is_large = abs(difference) > _MIN_WARNING_DIFFERENCE
    return [*cells, _round_number(difference)], bool(is_clear and is_large)


def _round_number(value: float) -> float | None:
    return float(f"{value:.6g}") if np.isfinite(value) else None
