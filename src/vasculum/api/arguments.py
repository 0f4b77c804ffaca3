"""Validates the `inputs` of `segment` and `measure`."""

import os
from collections.abc import Iterable
from typing import Any

from vasculum.errors import UsageError
from vasculum.utils.filesystem import PathLike, expand_path


def list_input_paths(inputs: object) -> list[PathLike]:
    """Return one path or several as a list, or raise `UsageError` for anything else."""
    is_collection = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    paths: list[Any] = list(inputs) if is_collection else [inputs]  # type: ignore[call-overload]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(
            "With `output`, `inputs` must be paths. For pixels in memory, leave `output` out."
        )
    return paths


def check_single_image(inputs: object, function_name: str) -> None:
    """Raise `UsageError` unless `inputs` is one image's path or pixels."""
    if isinstance(inputs, str | os.PathLike):
        is_single = not expand_path(inputs).is_dir()
    else:
        is_single = hasattr(inputs, "__array__") or hasattr(inputs, "__array_interface__")
    if not is_single:
        raise UsageError(
            "Without `output`, `inputs` must be one photograph's path or pixels. To "
            f"{function_name} several, give an `output` directory."
        )
