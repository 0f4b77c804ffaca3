"""Experiment definitions: each table's rows and columns, published scores, and claims."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from vasculum.errors import UsageError, format_suggestion
from vasculum.utils.config import FrozenConfig

EXPERIMENT_NAMES = (
    *("peng-4", "peng-5", "peng-6", "peng-7", "peng-8"),
    *("wang-2-4", "wang-5-7", "wang-ablation", "breakage", "cross"),
)
_DATA_DIRECTORY = Path(__file__).parent / "data"

# By column, in the order of the experiment's scores; NaN where the paper has a dash.
PublishedScores = dict[str, list[Annotated[float, Field(allow_inf_nan=True)]]]


class Column(FrozenConfig):
    """The sets that a network trains on, and those whose test parts are pooled to score it."""

    name: str
    trained_on: tuple[str, ...]
    scored_on: tuple[str, ...]


class Row(FrozenConfig):
    """A network, with changes to the recipe. Rows of one name share their runs across tables.

    Attributes:
        own_width: The network's default base width. Its runs without `--width` are also
            compared with other rows' runs at that `--width`.
    """

    name: str
    network: str
    changes: dict[str, Any] = {}
    paper: PublishedScores = {}
    paper_millions: float | None = None
    own_width: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_default_name(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"name": values.get("network"), **values}


class QuotedRow(FrozenConfig):
    """Scores quoted from another paper, which are not run."""

    name: str
    paper: PublishedScores


class Claim(FrozenConfig):
    """A claim that a row beats other rows or the quoted scores, or else reaches its own paper's.

    Attributes:
        columns: Where it is claimed; by default in all.
        costs_at_most: How far other scores may fall behind those of the rows that it beats.
    """

    text: str
    row: str
    beats: list[str] = []
    beats_quoted: bool = False
    scores: list[str] = ["dice"]
    costs_at_most: dict[str, float] = {}
    columns: list[str] = []


class Experiment(FrozenConfig):
    """A table. One without columns measures its networks' sizes and times, and trains none."""

    name: str
    title: str
    note: str = ""
    recipe: Literal["peng", "wang"]
    scores: list[str] = ["dice", "accuracy", "sensitivity", "specificity"]
    columns: list[Column] = Field(
        default_factory=lambda: [
            Column(name=name, trained_on=(name,), scored_on=(name,))
            for name in ("DRIVE", "STARE", "CHASE_DB1")
        ]
    )
    rows: list[Row]
    quoted: list[QuotedRow] = []
    claims: list[Claim] = []

    @property
    def digits(self) -> int:
        """The number of decimals in the paper."""
        return 3 if self.recipe == "peng" else 4


def load_experiments(names: Iterable[str]) -> list[Experiment]:
    """Return the experiments `names`, or raise `UsageError`. `all` selects every one."""
    requested = [
        each for name in names for each in (EXPERIMENT_NAMES if name == "all" else [name.lower()])
    ]
    for name in requested or [""]:
        if name not in EXPERIMENT_NAMES:
            raise UsageError(
                f"There is no experiment {name!r}.{format_suggestion(name, EXPERIMENT_NAMES)} "
                f"Give all, or some of: {', '.join(EXPERIMENT_NAMES)}."
            )
    return [
        Experiment(
            name=name, **tomllib.loads((_DATA_DIRECTORY / f"{name}.toml").read_text("utf-8"))
        )
        for name in dict.fromkeys(requested)
    ]
