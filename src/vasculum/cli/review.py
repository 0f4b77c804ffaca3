"""`vasculum review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vasculum

_Model = Annotated[
    str | None, Option(metavar="MODEL", help="Needed only if measure was given one of your own.")
]


def review(
    directory: Annotated[Path, Argument(metavar="DIR", help="The output directory of measure.")],
    grader: Annotated[
        str | None, Option(metavar="NAME", help="Stored with each change; by default your login.")
    ] = None,
    port: Annotated[int, Option(metavar="N", help="The port; 0 chooses a free one.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    show_unmasked: Annotated[
        bool,
        Option("--show-unmasked", help="Also show photographs that may contain burned-in text."),
    ] = False,
    model: _Model = None,
    artery_vein_model: _Model = None,
    disc_model: _Model = None,
) -> None:
    """Check and correct the results in DIR, in your browser.

    Example: vasculum review out/ --grader Ada
    """
    vasculum.review(
        directory,
        grader=grader,
        port=port,
        open_browser=not no_browser,
        show_unmasked=show_unmasked,
        model=model,
        artery_vein_model=artery_vein_model,
        disc_model=disc_model,
    )
