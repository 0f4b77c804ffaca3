"""Finds outputs by name. The module `masks/arteries_veins.py` declares `arteries-veins`."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args

from pydantic import AfterValidator

from vasculum.errors import UsageError

if TYPE_CHECKING:
    from vasculum.outputs.base import MaskOutput, OutputSpec

OutputKind = Literal["mask", "keypoint", "scalar"]


def list_outputs(kind: OutputKind | None = None) -> list[str]:
    """Return the names of all outputs, or of one `kind`, without importing their modules."""
    if kind is None:
        return [name for each in get_args(OutputKind) for name in list_outputs(each)]
    modules = pkgutil.iter_modules(import_module(f"vasculum.outputs.{kind}s").__path__)
    names = (module.name.replace("_", "-") for module in modules)
    return sorted(names, key=lambda name: (name != "vessels", name))


def validate_output_name(name: str) -> str:
    """Return `name`, or raise `UsageError` if no output has it."""
    if name not in (names := list_outputs()):
        raise UsageError(f"Invalid output name {name!r}. Use one of: {', '.join(names)}.")
    return name


OutputName = Annotated[str, AfterValidator(validate_output_name)]

_specs: dict[str, OutputSpec[Any]] = {}


def get_output(name: str) -> OutputSpec[Any]:
    """Return the declaration of the output `name`, or raise `UsageError`."""
    if name not in _specs:
        validate_output_name(name)
        kind = next(kind for kind in get_args(OutputKind) if name in list_outputs(kind))
        _specs[name] = import_module(f"vasculum.outputs.{kind}s.{name.replace('-', '_')}").SPEC
    return _specs[name]


def get_mask_output(name: str) -> MaskOutput:
    """Return the declaration of the mask output `name`, or raise `UsageError`."""
    if (spec := get_output(name)).kind != "mask":
        raise UsageError(f"{name!r} is not a mask. Use one of: {', '.join(list_outputs('mask'))}.")
    return cast("MaskOutput", spec)
