"""Recipes: small TOML files, each a set of changes to another."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from vasculum.errors import UsageError, format_errors, format_suggestion
from vasculum.io.tabular import read_text
from vasculum.outputs.registry import OutputName
from vasculum.transforms.input_spec import InputSpec, WidthRange
from vasculum.utils.config import FrozenConfig, format_validation_errors
from vasculum.utils.filesystem import expand_path

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
RecipeSource = str | os.PathLike[str] | Mapping[str, Any]

Fraction = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]

_MAX_EXTENDS_DEPTH = 10
_TABLES_BY_NAME = ("frame_for", "loss_for", "share_for", "sampling", "styles")  # `{}` clears them

# Each key that a stored recipe may lack, with the value that reproduces the behavior before the key
# existed. These never follow default.toml. Add an entry with every new key.
_VALUES_BEFORE_KEY_EXISTED = {
    "outputs": [],
    "preserve_outputs": True,
    "flips": False,
    "shortest_piece": 0.0,
    "vessel_widths": [],
    "sampling": {},
    "styles": {},
    "loss": {"per_image": False},
    "loss_for": {},
    "augmentation": {"far": 0.0, "rim": 0.0, "overexposure": 0.0},
    "teaching": {"share_for": {}, "flips": False},
}


class OptimizerConfig(FrozenConfig):
    """`adamw` is Adam when there is no weight decay. `muon` orthogonalizes each kernel's update."""

    method: Literal["adamw", "muon"]
    rate: Annotated[float, Field(gt=0)]
    weight_decay: Weight
    schedule: Literal["cosine", "linear", "constant"]


class LossConfig(FrozenConfig):
    """The weight of each term, and whether it is computed for each image or over the batch."""

    cross_entropy: Weight
    dice: Weight
    cldice: Weight
    per_image: bool

    @model_validator(mode="after")
    def _validate_terms(self) -> Self:
        if not self.cross_entropy + self.dice:
            raise ValueError("cross_entropy or dice must be above 0")
        return self


class AugmentationConfig(FrozenConfig):
    """A style. Only `camera` reads the other values; those after `colour` are probabilities."""

    style: Literal["camera", "fundus", "peng", "wang", "none"]
    scale: Annotated[float, Field(ge=1, le=4)]
    colour: Fraction
    grey: Fraction
    blur: Fraction
    noise: Fraction
    compression: Fraction
    light: Fraction
    lesions: Fraction
    reflex: Fraction
    far: Fraction
    rim: Fraction
    overexposure: Fraction


class DistillationConfig(FrozenConfig):
    """How a teacher's predictions are used.

    Attributes:
        share: The teacher's fraction of a labeled image's target.
        share_for: The same by output name, in place of `share`.
        unlabelled: The fraction of samples that are drawn from unlabeled images.
        flips: Whether the teacher is averaged over four flips, even if its card does not ask.
    """

    share: Fraction
    share_for: dict[OutputName, Fraction]
    unlabelled: Annotated[float, Field(ge=0, lt=1)]
    flips: bool


class Recipe(FrozenConfig):
    """Everything that determines a run, except its data and seed. See docs/training.md."""

    task: OutputName
    outputs: list[OutputName]
    preserve_outputs: bool
    network: str
    steps: Annotated[int, Field(ge=1)]
    head_steps: Annotated[int, Field(ge=0)]
    epochs: Annotated[int, Field(ge=0)]
    samples_per_image: Annotated[int, Field(ge=1, le=1000)]
    batch: Annotated[int, Field(ge=1, le=4096)]
    patch: Annotated[int, Field(ge=0, le=4096, multiple_of=16)]
    labels: Literal["binary", "soft"]
    validation: Annotated[float, Field(ge=0, le=0.5)]
    threshold: Annotated[float, Field(gt=0, lt=1)] | Literal["validation", "training"]
    precision: Literal["auto", "float32"]
    int8: bool
    flips: bool
    shortest_piece: Annotated[float, Field(ge=0, le=0.2)]
    vessel_widths: WidthRange
    sampling: dict[str, Annotated[float, Field(gt=0)]]
    styles: dict[str, Annotated[int, Field(ge=0)]]
    frame: InputSpec
    frame_for: dict[str, InputSpec] = {}
    optimiser: OptimizerConfig
    loss: LossConfig
    loss_for: dict[OutputName, dict[Literal["cross_entropy", "dice", "cldice"], Weight]]
    augmentation: AugmentationConfig
    teaching: DistillationConfig

    def get_loss(self, output_name: str) -> LossConfig:
        """Return `loss` with the changes that `loss_for` has for `output_name`."""
        changes: dict[Any, float] = self.loss_for.get(output_name, {})
        return self.loss.model_copy(update=changes)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if 0 < self.patch < 64:
            raise ValueError(f"patch must be at least 64, or 0 for whole frames, not {self.patch}")
        kinds = {frame.kind for frame in (self.frame, *self.frame_for.values())}
        if self.vessel_widths and (self.task, kinds) != ("vessels", {"field"}):
            raise ValueError('vessel_widths needs the task "vessels" and a frame of kind "field"')
        for name in self.loss_for:
            if not (loss := self.get_loss(name)).cross_entropy + loss.dice:
                raise ValueError(f"loss_for.{name}: cross_entropy or dice must be above 0")
        return self


def load_recipe(source: RecipeSource = "default", base: Mapping[str, Any] | None = None) -> Recipe:
    """Load a recipe as changes to `base`, which itself changes the default recipe.

    Args:
        source: A bundled recipe's name, a TOML file, or a mapping.
        base: Values for the keys that `source` does not set.

    Raises:
        UsageError: If `source` is missing, or a key or value is invalid.
    """
    defaults = _merge_values(_read_toml(RECIPE_DIRECTORY / "default.toml"), base or {})
    title = "The recipe" if isinstance(source, Mapping) else f"The recipe {source}"
    return _validate_values(_merge_values(defaults, _resolve_values(source)), title)


def load_stored_recipe(values: Mapping[str, Any]) -> Recipe:
    """Load the complete recipe of a run, card or result, which an earlier version may have written.

    Raises:
        UsageError: If a key is missing that every version wrote, or a value is invalid.
    """
    return _validate_values(_merge_values(_VALUES_BEFORE_KEY_EXISTED, values), "The stored recipe")


def format_recipe(recipe: Recipe) -> str:
    """Return `recipe` as TOML, with every value written out."""
    import tomli_w

    return tomli_w.dumps(recipe.model_dump())


def _validate_values(values: dict[str, Any], title: str) -> Recipe:
    try:
        return Recipe.model_validate(values, strict=True)
    except ValidationError as error:
        errors = format_validation_errors(error)
        raise UsageError(format_errors(f"{title} is invalid:", errors)) from error


def _resolve_values(
    source: RecipeSource, directory: Path = Path(), depth: int = 0
) -> dict[str, Any]:
    """Return the values of `source` over those of the recipe that it `extends`."""
    if isinstance(source, Mapping):
        values = dict(source)
    else:
        names = sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml"))
        is_bundled = source in names
        path = (
            RECIPE_DIRECTORY / f"{source}.toml" if is_bundled else directory / expand_path(source)
        )
        if not path.is_file():
            raise UsageError(
                f"There is no recipe {source}.{format_suggestion(str(source), names)} "
                f"Give a TOML file, or one of: {', '.join(names)}."
            )
        values, directory = _read_toml(path), path.parent
    if "extends" not in values:
        return values
    if depth > _MAX_EXTENDS_DEPTH:
        raise UsageError(f"The recipe {source} extends itself. Remove the cycle from `extends`.")
    return _merge_values(_resolve_values(str(values.pop("extends")), directory, depth + 1), values)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error


def _merge_values(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    # A key that is set must not lose to an inherited key that takes precedence over it.
    for key, overriding_key, unset_value in [("steps", "epochs", 0), ("frame", "frame_for", {})]:
        if key in changes and overriding_key not in changes:
            merged[overriding_key] = unset_value
    for key, value in changes.items():
        is_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        is_cleared = key in _TABLES_BY_NAME and not value
        merged[key] = _merge_values(merged[key], value) if is_nested and not is_cleared else value
    return merged
