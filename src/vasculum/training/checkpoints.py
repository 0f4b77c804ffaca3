"""A run directory: its plan, its checkpoint, and the files that describe it."""

import json
import logging
import pickle
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from vasculum.datasets.records import Example
from vasculum.errors import UsageError, format_errors
from vasculum.io.tabular import encode_csv
from vasculum.models.repository import CARD_FILE
from vasculum.training.history import History, plot_curves
from vasculum.training.recipe import Recipe, format_recipe, load_stored_recipe
from vasculum.training.trainer import Trainer
from vasculum.utils.filesystem import atomic_path, write_atomic
from vasculum.utils.storage import check_format_version
from vasculum.version import __version__

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2  # version 1 has fewer recipe keys
PLAN_FILE = "run.json"
_LOG_ROW_COUNT = 200


def get_library_versions() -> dict[str, str]:
    """Return the versions of everything that affects a run's weights."""
    libraries = {name: version(name) for name in ("torch", "numpy", "onnx", "openvino")}
    return {"vasculum": __version__, "python": platform.python_version(), **libraries}


class RunDirectory:
    """`run.json`, `recipe.toml`, `split.csv`, `log.csv`, `curves.png`, and finally `model/`."""

    def __init__(self, path: Path) -> None:
        self.path, self.model = path, path / "model"
        self._plan_path, self._checkpoint_path = path / PLAN_FILE, path / "checkpoint.pt"
        self._unwritable_names: set[str] = set()

    @property
    def finished(self) -> bool:
        """Whether the model has been written."""
        return (self.model / CARD_FILE).is_file()

    def read_plan(self) -> dict[str, Any] | None:
        """Return what the run was started with, or None if it is new.

        Raises:
            UsageError: If `run.json` is invalid, or of a later format version.
        """
        if not self._plan_path.is_file():
            return None
        try:
            plan = json.loads(self._plan_path.read_bytes())
            check_format_version(self.path, plan["format_version"], FORMAT_VERSION)
            return plan | {"recipe": load_stored_recipe(plan["recipe"]).model_dump()}
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(
                f"{self._plan_path} does not describe a training run. Train into a new directory."
            ) from error

    def write_plan(
        self,
        settings: dict[str, Any],
        recipe: Recipe,
        examples: Sequence[Example],
        environment: dict[str, Any],
    ) -> None:
        """Record a new run, or check that the stored one has the same `settings` and `recipe`.

        Raises:
            UsageError: Listing each difference from the stored run.
        """
        settings = {**settings, "recipe": recipe.model_dump()}
        if (stored := self.read_plan()) is None:
            plan = {"format_version": FORMAT_VERSION, **settings, **environment}
            plan["versions"] = get_library_versions()
            write_atomic(self._plan_path, json.dumps(plan, indent=2) + "\n")
        elif differences := _list_differences(stored, settings):
            headline = f"{self.path} holds another run. Train into a new directory, or undo:"
            raise UsageError(format_errors(headline, differences))
        self._write_description("recipe.toml", format_recipe(recipe))
        rows = (
            {"image": f"{e.dataset}/{e.name}", "part": e.part, "person": e.person} for e in examples
        )
        self._write_description("split.csv", encode_csv(["image", "part", "person"], rows))

    def load_checkpoint(self, trainer: Trainer) -> History | None:
        """Restore the last checkpoint into `trainer`, and return its history; None without one."""
        if not (path := self._checkpoint_path).is_file():
            return None
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise UsageError(f"{path} is damaged. Delete it to start over.") from error
        trainer.network.load_state_dict(checkpoint["network"])
        trainer.optimizers.load_state(checkpoint)
        return History(**checkpoint["history"])

    def save_checkpoint(self, trainer: Trainer, history: History) -> None:
        """Write a checkpoint and the log; after the last step, the curves too."""
        checkpoint = {
            "network": trainer.network.state_dict(),
            **trainer.optimizers.get_state(),
            "history": vars(history),
        }
        with atomic_path(self._checkpoint_path) as path, path.open("wb") as file:
            torch.save(checkpoint, file)
        step_count = trainer.phase.step_count
        self.write_log(history, step_count, with_curves=len(history.losses) == step_count)

    def write_log(self, history: History, step_count: int, with_curves: bool) -> None:
        """Write `log.csv` for a run of `step_count` steps, and `curves.png` if `with_curves`."""
        rows = history.build_rows(max(1, step_count // _LOG_ROW_COUNT))
        self._write_description("log.csv", encode_csv(list(rows[0]), rows))
        if with_curves:
            self._write_description("curves.png", plot_curves(rows))

    def _write_description(self, name: str, content: bytes | str) -> None:
        """Write a file that training never reads, and that another program may have locked."""
        try:
            write_atomic(self.path / name, content)
        except OSError as error:
            if name not in self._unwritable_names:
                logger.warning(
                    f"{self.path / name} cannot be updated: {error.strerror}. Close it in other "
                    "programs. Training continues."
                )
            self._unwritable_names.add(name)


def _list_differences(
    stored: dict[str, Any], actual: dict[str, Any], prefix: str = ""
) -> list[str]:
    lines = []
    for key, value in actual.items():
        previous = stored.get(key)
        if (
            isinstance(value, dict)
            and isinstance(previous, dict)
            and previous.keys() == value.keys()
        ):
            lines += _list_differences(previous, value, f"{prefix}{key}.")
        elif previous != value:
            lines.append(f"{prefix}{key} was {previous}, and is now {value}")
    return lines
