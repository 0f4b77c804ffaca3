"""`vasculum compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import vasculum
from vasculum.cli import options


def compare(
    directory: Annotated[Path, Argument(metavar="DIR", help="The output directory of measure.")],
    pairs: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="A CSV or .xlsx table of baseline and follow_up; by default, pairs come from the "
            "metadata's participant, eye and visit.",
        ),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Measure how the vessels changed between visits.

    The table is DIR/comparison/changes.csv.

    Example: vasculum compare out/
    """
    comparison = vasculum.compare(directory, pairs=pairs, workers=workers)
    if any(row["status"] == "failed" for row in comparison.rows):
        raise Exit(1)
