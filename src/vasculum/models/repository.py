"""Locates, validates and writes model directories. Nothing in one is unpickled or imported."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from vasculum.errors import UsageError, format_errors, format_suggestion
from vasculum.models.card import FORMAT_VERSION, ModelCard
from vasculum.utils.config import format_validation_errors
from vasculum.utils.filesystem import PathLike, expand_path, hash_file, write_atomic
from vasculum.utils.storage import check_format_version

DEFAULT_MODEL = "bundled:fast"  # the prefix rules out a user's directory of the same name
_OUTPUT_VIEWS = ("arteries-veins", "disc")  # the default model, with this as its primary output
BUNDLED_DIRECTORY = Path(__file__).parent / "bundled"
CARD_FILE, WEIGHTS_FILE = "model.json", "weights.onnx"


@dataclass(frozen=True, eq=False)
class ModelBundle:
    """A model directory whose card is valid and whose weights match the card's checksum."""

    directory: Path
    card: ModelCard

    def __hash__(self) -> int:
        return hash(self.version)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelBundle) and self.version == other.version

    @cached_property
    def version(self) -> str:
        """The card's version. Bundles of one version give the same predictions, and are equal."""
        return self.card.version

    @property
    def weights_path(self) -> Path:
        """The ONNX file."""
        return self.directory / WEIGHTS_FILE

    def require_output(self, name: str) -> None:
        """Raise `UsageError` unless the model has the output `name`."""
        if name not in self.card.outputs:
            raise UsageError(
                f"{self.card.name} is a model for {', '.join(self.card.outputs)}, not for {name}. "
                "`vasculum models` lists each bundled model's outputs."
            )


def list_bundled_models() -> list[str]:
    """Return the names of the models that ship with the package."""
    cards = BUNDLED_DIRECTORY.glob(f"*/{CARD_FILE}")
    return [*sorted(path.parent.name for path in cards), *_OUTPUT_VIEWS]


def open_bundle(model: PathLike) -> ModelBundle:
    """Open a bundled model by name, a model directory, or a finished training run.

    Raises:
        UsageError: If `model` is missing, ambiguous, damaged, or of a later format version.
    """
    directory = _find_model_directory(model)
    if directory.parent == BUNDLED_DIRECTORY and (name := directory.name) in _OUTPUT_VIEWS:
        default = open_bundle(DEFAULT_MODEL)
        changes = {"name": name, "scores": {"test": default.card.scores[f"test, {name}"]}}
        card = default.card.with_primary_output(name).model_copy(update=changes)
        return ModelBundle(default.directory, card)
    card_path = directory / CARD_FILE
    try:
        content = json.loads(card_path.read_bytes())
        check_format_version(directory, content["format_version"], FORMAT_VERSION)
        card = ModelCard.model_validate(content)
    except ValidationError as error:
        errors = format_validation_errors(error)
        raise UsageError(format_errors(f"{card_path} is not a valid card:", errors)) from error
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise UsageError(f"{card_path} is damaged. Copy the model directory again.") from error
    bundle = ModelBundle(directory.resolve(), card)
    if not bundle.weights_path.is_file() or hash_file(bundle.weights_path) != card.weights_sha256:
        raise UsageError(
            f"{bundle.weights_path} is missing or does not match its card's checksum. "
            "Copy the model directory again."
        )
    return bundle


def open_bundle_version(model: str, version: str) -> ModelBundle:
    """Open `model` in a worker, and raise `UsageError` unless it has the run's `version`."""
    bundle = open_bundle(model)
    if bundle.card.version != version:
        raise UsageError(f"The model {model} is version {bundle.card.version}, not {version}.")
    return bundle


def select_bundles(
    names: Iterable[str], primary: ModelBundle, explicit: Mapping[str, PathLike | None] = {}
) -> dict[str, ModelBundle]:
    """Choose the model of each output in `names`.

    Args:
        names: The outputs that are needed.
        primary: Serves every output that it has, unless `explicit` names another model.
        explicit: A model by output name; None leaves the choice open.

    Returns:
        A model by output name. The default model serves whatever is left.

    Raises:
        UsageError: If a model in `explicit` lacks its output.
    """
    bundles: dict[str, ModelBundle] = {}
    opened: dict[PathLike | None, ModelBundle] = {None: primary}
    for name in names:
        source = explicit.get(name)
        if source is None and name not in primary.card.outputs:
            source = DEFAULT_MODEL
        if source is not None and source not in opened:
            opened[source] = open_bundle(source)
        bundles[name] = opened[source]
        bundles[name].require_output(name)
    return bundles


def write_bundle(directory: Path, card: ModelCard, weights: bytes) -> None:
    """Write a model directory. The card comes last, as it marks the directory complete."""
    write_atomic(directory / WEIGHTS_FILE, weights)
    write_atomic(directory / CARD_FILE, card.model_dump_json(indent=2) + "\n")


def _find_model_directory(model: PathLike) -> Path:
    path = expand_path(model)
    candidates = [path, path / "model"]
    if path.name in (CARD_FILE, WEIGHTS_FILE):
        candidates.append(path.parent)
    local = next((each for each in candidates if (each / CARD_FILE).is_file()), None)
    bundled_names = list_bundled_models()
    if isinstance(model, str) and (name := model.removeprefix("bundled:")) in bundled_names:
        if local and name == model:
            raise UsageError(
                f"{name} is both a bundled model and a directory. Use bundled:{name} or ./{name}."
            )
        return BUNDLED_DIRECTORY / name
    if local:
        return local
    if (path / "run.json").is_file():
        raise UsageError(f"The run {path} has not finished. Repeat its train command to resume.")
    raise UsageError(
        f"There is no model {model}.{format_suggestion(str(model), bundled_names)} Give a model "
        f"directory, a finished run, or one of: {', '.join(bundled_names)}."
    )
