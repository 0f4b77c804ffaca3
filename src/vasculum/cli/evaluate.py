"""`vasculum evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vasculum
from vasculum.cli.options import Device, Json, Split, Workers


def evaluate(
    dataset: Annotated[
        Path,
        Argument(metavar="DATASET", help="A public set as it unpacks, or images/ beside labels."),
    ],
    model: Annotated[
        list[str] | None, Option(metavar="M", help="A model to score; repeat it to compare.")
    ] = None,
    predictions: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Any tool's masks, maps or table; repeatable."),
    ] = None,
    task: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="vessels, arteries-veins, disc, cup, fovea or quality, if the set has several.",
        ),
    ] = None,
    split: Split = None,
    part: Annotated[str, Option(metavar="NAME", help="test, train, validation or all.")] = "test",
    threshold: Annotated[
        float | None,
        Option(metavar="T", help="In place of a model's own, and of 0.5 for predictions."),
    ] = None,
    allow_seen: Annotated[
        bool, Option("--allow-seen", help="Score images that a model was trained or tuned on.")
    ] = False,
    as_json: Json = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write tables and figures here.")
    ] = None,
    device: Device = "cpu",
    workers: Workers = None,
) -> None:
    """Score models or predictions against labels.

    Example: vasculum evaluate DRIVE/ --model maf-net --predictions other-tool/ -o scores/
    """
    evaluation = vasculum.evaluate(
        dataset,
        model,
        predictions=predictions,
        task=task,
        split=split,
        part=part,
        threshold=threshold,
        allow_seen=allow_seen,
        output=output,
        device=device,
        workers=workers,
    )
    print(json.dumps(evaluation, indent=2) if as_json else evaluation)
