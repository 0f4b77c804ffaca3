from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import vasculum
from vasculum.cli.options import Device


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The result directory.")
    ] = Path("vasculum-demo"),
    device: Device = "cpu",
) -> None:
    """Measure a bundled photograph, and write its page.

    Example: vasculum demo -o demo/
    """
    raise Exit(1 if vasculum.demo(output, device=device).failed else 0)
