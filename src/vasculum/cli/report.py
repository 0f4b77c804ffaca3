"""`vasculum report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vasculum
from vasculum.cli import options


def report(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The output directory of segment, measure or evaluate.")
    ],
    full_size: Annotated[
        bool, Option("--full-size", help="Previews at the photographs' size, not 1,280 pixels.")
    ] = False,
    show_unmasked: Annotated[
        bool,
        Option("--show-unmasked", help="Also show photographs that may contain burned-in text."),
    ] = False,
    dataset: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="An evaluation's data set, to draw errors over the photographs."
        ),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Write DIR/index.html, a page for browsing the results. It opens from disk.

    Example: vasculum report out/
    """
    vasculum.report(
        directory,
        full_size=full_size,
        show_unmasked=show_unmasked,
        dataset=dataset,
        workers=workers,
    )
