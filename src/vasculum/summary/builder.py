"""`vasculum.summarize`: excludes, selects, and writes `summary/`."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from vasculum.batch.mask_store import MaskStore
from vasculum.batch.result_directory import SUMMARY_DIRECTORY, open_measured_database
from vasculum.errors import UsageError, require_extra
from vasculum.io.tabular import encode_csv
from vasculum.summary.balance import compare_excluded
from vasculum.summary.exclusions import apply_exclusions, read_exclusion_tables
from vasculum.summary.flow import build_flow_table, count_flow, draw_flow_diagram
from vasculum.summary.loading import load_study
from vasculum.summary.methods import format_methods
from vasculum.summary.output_files import encode_parquet, replace_files
from vasculum.summary.records import SummarySettings, Table
from vasculum.summary.selection import (
    EYE_RULES,
    PHOTOGRAPH_RULES,
    SELECTION_STEPS,
    select_eyes,
    select_photographs,
)
from vasculum.summary.tables import (
    build_dictionary,
    build_observation_table,
    build_photograph_table,
)
from vasculum.utils.dataframes import create_dataframe
from vasculum.utils.filesystem import PathLike, expand_path, expand_paths

if TYPE_CHECKING:
    import pandas

logger = logging.getLogger(__name__)

_PANDAS_TYPES = {"text": "str", "integer": "int64", "number": "float64"}


@dataclass(frozen=True)
class StudySummary:
    """What `summarize` wrote.

    Attributes:
        directory: The directory `summary/`.
        tables: By name: `participants`, `eyes`, `photographs`, `flow`, `balance`, `dictionary`.
        methods: The Markdown of `methods.md`.
        flow_diagram: The SVG of `flow.svg`, which a notebook displays.
    """

    directory: Path
    tables: dict[str, Table] = field(repr=False)
    methods: str = field(repr=False)
    flow_diagram: str = field(repr=False)

    def to_pandas(self, table: str = "participants") -> pandas.DataFrame:
        """Return one of `tables` with the data dictionary's types. It needs the `tables` extra."""
        _validate_choice("table", table, self.tables)
        selected = self.tables[table]
        types = {column.name: _PANDAS_TYPES[column.type] for column in selected.columns}
        return create_dataframe(selected.column_names, selected).astype(types)

    def _repr_svg_(self) -> str:
        return self.flow_diagram


def summarize(
    directory: PathLike,
    *,
    participant_column: str = "participant",
    visit_column: str | None = None,
    photograph_rule: str = "best",
    eye_rule: str = "right",
    exclude: PathLike | Sequence[PathLike] | None = None,
    keep_flagged: bool = False,
    min_quality: float | None = None,
    centering: str | None = None,
    parquet: bool = False,
) -> StudySummary:
    """Write a study's analysis tables, exclusion flow and Methods to `directory/summary/`.

    Args:
        directory: The output directory of `measure`, which was given `metadata`.
        participant_column: The metadata column that identifies the participant.
        visit_column: The one that identifies the visit; by default `visit`, if it exists.
        photograph_rule: What represents an eye: the `best` photograph by quality, or their `mean`.
        eye_rule: What represents a participant: the `right` or the `left` eye (the other one if it
            is unavailable), the `best` by quality, or their `mean`.
        exclude: One table or several, with the column `image` and optionally `exclude`, as the
            report saves them.
        keep_flagged: Keep the photographs that a plausibility check flagged.
        min_quality: From 0 to 1. Replaces the model's threshold for a gradable photograph.
        centering: Keep only photographs centered on the `disc`, or on the `macula`.
        parquet: Also write each table as Parquet. It needs the `tables` extra.

    Raises:
        UsageError: If an argument, a column or a row of `exclude` is invalid, or `directory` is in
            use or has no current measurements. An earlier summary is then unchanged.
    """
    _validate_choice("--photograph-rule", photograph_rule, PHOTOGRAPH_RULES)
    _validate_choice("--eye-rule", eye_rule, EYE_RULES)
    if centering is not None:
        _validate_choice("--centering", centering, ("disc", "macula"))
    if min_quality is not None and not 0 <= min_quality <= 1:
        raise UsageError(f"--min-quality must lie between 0 and 1, not {min_quality}.")
    if parquet:
        require_extra("tables", "--parquet")
    settings = SummarySettings(
        participant_column=participant_column,
        visit_column=visit_column,
        photograph_rule=photograph_rule,
        eye_rule=eye_rule,
        exclusion_paths=expand_paths(exclude or []),
        keep_flagged=keep_flagged,
        min_quality=min_quality,
        centering=centering,
    )
    directory = expand_path(directory)
    with open_measured_database(directory) as database:
        store = MaskStore(directory, database)
        summary = _build_summary(store, settings, directory / SUMMARY_DIRECTORY)
        contents = {
            "methods.md": summary.methods.encode(),
            "flow.svg": summary.flow_diagram.encode(),
        }
        for name, table in summary.tables.items():
            contents[f"{name}.csv"] = encode_csv(table.column_names, table)
            if parquet:
                contents[f"{name}.parquet"] = encode_parquet(table)
        replace_files(store, contents)
    logger.info(f"See {summary.directory}.")
    return summary


def _build_summary(store: MaskStore, settings: SummarySettings, directory: Path) -> StudySummary:
    inputs = store.database.list_inputs()
    listed_images = read_exclusion_tables(settings.exclusion_paths, inputs)
    study = load_study(store, inputs, settings)
    steps = apply_exclusions(study, settings, listed_images)
    balance = compare_excluded(study)
    eyes = select_photographs(study.records, settings.photograph_rule)
    participants = select_eyes(eyes, settings.eye_rule)

    flow = count_flow(study.records, [*steps, *SELECTION_STEPS])
    exclusions, selections = flow[: -len(SELECTION_STEPS)], flow[-len(SELECTION_STEPS) :]
    logger.info(f"All: {flow[0].remaining}.")
    for step, removed, _ in exclusions:
        if removed.photographs:
            logger.info(f"Excluded, {step.description}: {removed}.")
    logger.info(f"Usable: {exclusions[-1].remaining}.")
    if not eyes:
        logger.warning("Every photograph is excluded, so the analysis tables are empty.")

    tables = {
        "participants": build_observation_table(study, participants),
        "eyes": build_observation_table(study, eyes),
        "photographs": build_photograph_table(study),
        "flow": build_flow_table(flow),
        "balance": balance,
    }
    model_names = {version: name for name, version in store.database.list_vessel_models()}
    return StudySummary(
        directory,
        tables | {"dictionary": build_dictionary(tables)},
        format_methods(study, settings, model_names, exclusions, eyes, participants),
        draw_flow_diagram(exclusions, selections),
    )


def _validate_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"Invalid {name} {value!r}. Use one of: {', '.join(choices)}.")
