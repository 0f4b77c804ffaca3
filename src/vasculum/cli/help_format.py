"""Help pages without Python's type names."""

import re
from typing import Any

from typer.core import TyperCommand

_TYPE_LABEL = re.compile(r" <[^|]*>")  # such as " <list[str]>", but not the choices " <a|b>"


class PlainHelpCommand(TyperCommand):
    """Shows `INPUT` where Typer shows `{INPUT}` and `INPUT <list[str]>`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line."""
        return [re.sub(r"[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the sections that list the arguments and the options."""
        for kind, placeholder in (("argument", ""), ("option", " VALUE")):
            parameters = (each for each in self.get_params(ctx) if each.param_type_name == kind)
            records = filter(None, (each.get_help_record(ctx) for each in parameters))
            if rows := [(_TYPE_LABEL.sub(placeholder, name), text) for name, text in records]:
                with formatter.section(f"{kind.capitalize()}s"):
                    formatter.write_dl(rows)
