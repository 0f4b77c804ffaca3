"""Exceptions that a user can act on. The command prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

_MODULES_BY_EXTRA = {
    "train": ("torch", "onnx", "onnxscript", "tomli_w"),
    "dicom": ("pydicom",),
    "dask": ("distributed",),
    "tables": ("pandas", "pyarrow"),
}


class VasculumError(Exception):
    """Base class of the package's exceptions; raised directly when a valid call fails."""


class UsageError(VasculumError, ValueError):
    """An argument, setting or directory is invalid. The command exits with status 2."""


class ImageError(VasculumError, ValueError):
    """One image or mask cannot be used. In a batch run, only its row fails."""


def require_extra(extra: str, feature: str) -> None:
    """Raise `UsageError` with the install command if `extra`, which `feature` needs, is missing."""
    if not all(find_spec(module) for module in _MODULES_BY_EXTRA[extra]):
        raise UsageError(
            f'{feature} needs the {extra} extra: run pip install ".[{extra}]" '
            "in your clone of vasculum."
        )


@contextmanager
def error_context(subject: object) -> Iterator[None]:
    """Prefix the message of any `ImageError` in the block with `subject`, such as a path."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"{subject}: {error}") from error


def format_errors(headline: str, errors: Iterable[str]) -> str:
    """Return `headline` followed by one indented line for each of `errors`."""
    return "\n  ".join([headline, *errors])


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" for the closest of `choices`, or "" if none is close."""
    matches = get_close_matches(name.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, which gets an s unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
