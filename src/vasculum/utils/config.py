"""The base class of validated settings, as read from recipes and model cards."""

from pydantic import BaseModel, ConfigDict, ValidationError

# Pydantic adds the union member that it tried to an error's location, but that is not a key.
_UNION_MEMBER_PREFIXES = ("literal[", "constrained-")


class FrozenConfig(BaseModel):
    """Immutable settings that reject unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def format_validation_errors(error: ValidationError) -> list[str]:
    """Return one line for each invalid key in `error`, with the key and its value."""
    lines = []
    for detail in error.errors():
        location = (str(part) for part in detail["loc"])
        key = ".".join(part for part in location if not part.startswith(_UNION_MEMBER_PREFIXES))
        if detail["type"] == "extra_forbidden":
            lines.append(f"{key}: there is no such key")
        elif detail["type"] == "missing" or not key or isinstance(detail["input"], dict):
            lines.append(f"{key}: {detail['msg']}".removeprefix(": "))
        else:
            lines.append(f"{key} = {detail['input']!r}: {detail['msg']}")
    return lines
