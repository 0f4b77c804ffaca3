"""Result files: one for each run and test part, from which alone the tables are built."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vasculum.errors import UsageError
from vasculum.utils.config import FrozenConfig
from vasculum.utils.filesystem import write_atomic
from vasculum.utils.storage import check_format_version

FORMAT_VERSION = 1
MIN_STEPS = 2000


class TrainingConfig(FrozenConfig):
    """How rows were trained. Only rows of one configuration are compared.

    Attributes:
        steps: None for a paper's recipe, at its own number of epochs.
        width: The base width that replaced every network's own.
    """

    recipe: str
    steps: int | None = None
    width: int | None = None

    @property
    def directory_name(self) -> str:
        steps = f"-{self.steps}" if self.steps else ""
        return f"{self.recipe}{steps}-w{self.width}" if self.width else f"{self.recipe}{steps}"

    @property
    def is_undertrained(self) -> bool:
        return (self.steps or MIN_STEPS) < MIN_STEPS

    def __str__(self) -> str:
        text = f"{self.recipe}, {self.steps:,} steps" if self.steps else f"{self.recipe}, in full"
        return f"{text}, width {self.width}" if self.width else text


class StoredRecord(FrozenConfig):
    format_version: int = FORMAT_VERSION


class AddedRows(StoredRecord):
    """The rows that researchers added to an experiment."""

    rows: list[str]


class RecipeRecord(StoredRecord):
    """The recipe behind a configuration's name, which no later call may change."""

    recipe: dict[str, Any]


class ScoreRecord(StoredRecord):
    """One run, scored on one test part.

    Attributes:
        repeat: The index of its seed.
        code: The checksum of the file that holds a researcher's own network.
        public_split: Whether all its sets are the public ones, split as the papers split them.
        pixels: The number seen in training, including by an ensemble's members.
        areas: By region, the pooled ROC AUC and its interval.
        counts: By region, each test image's counts of pixels and structure.
    """

    row: str
    network: str
    hardware: str
    budget: TrainingConfig
    trained_on: tuple[str, ...]
    scored_on: str
    repeat: int
    seed: int
    code: str
    public_split: bool
    recipe: dict[str, Any]
    pixels: int
    threshold: float
    made_with: dict[str, str]
    protocol: dict[str, Any]
    people: list[str]
    areas: dict[str, list[float]]
    counts: dict[str, list[list[int]]]


class CostRecord(StoredRecord):
    """A network's size, and its time for one image."""

    row: str
    network: str
    hardware: str
    width: int | None
    parameters: int
    gmac: float
    seconds: float


def write_result(path: Path, result: StoredRecord) -> None:
    """Write a result with a line for each key."""
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in result.model_dump().items())
    write_atomic(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_result[S: StoredRecord](path: Path, record_type: type[S]) -> S:
    """Read a `record_type`, or raise `UsageError` if it is damaged or of a later version."""
    try:
        content = json.loads(path.read_bytes())
        check_format_version(path, content["format_version"], FORMAT_VERSION)
        return record_type.model_validate(content)
    except (ValidationError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged. Delete it, and it will be computed again.") from error


@dataclass(frozen=True)
class ResultSet:
    """All the files in a `results/` directory, and the rows that were added to each experiment."""

    scored: list[ScoreRecord]
    costs: list[CostRecord]
    added: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_directory(cls, directory: Path) -> ResultSet:
        def list_files(name: str) -> list[Path]:
            return sorted((directory / name).rglob("[!.]*.json"))

        return cls(
            [read_result(path, ScoreRecord) for path in list_files("scores")],
            [read_result(path, CostRecord) for path in list_files("costs")],
            {path.stem: read_result(path, AddedRows).rows for path in list_files("added")},
        )
