from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vasculum
from vasculum.cli.options import TrainingDevice


def reproduce(
    experiments: Annotated[
        list[str],
        Argument(
            metavar="EXPERIMENT",
            help="all, peng-4, peng-5, peng-6, peng-7, peng-8, wang-2-4, wang-5-7, wang-ablation, "
            "breakage or cross.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For runs, tables and figures.")
    ],
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="Holds DRIVE, STARE and CHASE_DB1; or set VASCULUM_DATA."),
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Our recipe for N steps, in place of the paper's.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="How many times to train each row.")] = 1,
    network: Annotated[
        list[str] | None,
        Option(metavar="N", help="A row to add: a network's name, or file.py:Class; repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run just this row or column; repeatable.")
    ] = None,
    width: Annotated[
        int | None, Option(metavar="W", help="A base width in place of each network's own.")
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="R", help="With --steps, in place of the default recipe.")
    ] = None,
    device: TrainingDevice = "auto",
) -> None:
    """Run the papers' experiments; write their tables and figures.

    Repeat the command to go on after a stop. Experiments in one directory share their runs.

    Example: vasculum reproduce peng-5 -o papers/ --data data/ --only STARE --steps 2000
    """
    vasculum.reproduce(
        experiments,
        output,
        data=data,
        steps=steps,
        seeds=seeds,
        networks=network or (),
        only=only or (),
        width=width,
        recipe=recipe,
        device=device,
    )
