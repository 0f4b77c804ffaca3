from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vasculum
from vasculum.cli.options import Split, TrainingDevice


def train(
    datasets: Annotated[
        list[Path],
        Argument(metavar="DATASET", help="Public sets as they unpack, or images/ beside labels."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run directory.")],
    network: Annotated[
        str | None, Option(metavar="N", help="A name from `vasculum networks`, or file.py:Class.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(metavar="R", help="A name such as peng or fundus-fast, or a TOML file."),
    ] = None,
    from_model: Annotated[
        str | None, Option("--from", metavar="M", help="A model to fine-tune.")
    ] = None,
    member: Annotated[
        list[str] | None, Option(metavar="M", help="A trained member for an ensemble; repeatable.")
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="M", help="A model that softens and completes the labels.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Photographs for the teacher to label; repeatable."),
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Steps, in place of the recipe's.")
    ] = None,
    minutes: Annotated[float | None, Option(metavar="T", help="Approximate duration.")] = None,
    seed: Annotated[
        int, Option(metavar="S", help="For the initial weights and the augmentation.")
    ] = 0,
    split: Split = None,
    device: TrainingDevice = "auto",
) -> None:
    """Train a network on labelled photographs.

    Repeat the command to resume an interrupted run. The finished run serves as --model.

    Example: vasculum train DRIVE/ -o runs/drive --network maf-net --minutes 10
    """
    vasculum.train(
        datasets,
        output,
        network=network,
        recipe=recipe,
        from_model=from_model,
        members=member or (),
        teacher=teacher,
        unlabelled=unlabelled or (),
        steps=steps,
        minutes=minutes,
        seed=seed,
        split=split,
        device=device,
    )
