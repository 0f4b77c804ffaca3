"""`vasculum summarize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vasculum


def summarize(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The output directory of measure with --metadata.")
    ],
    participant_column: Annotated[
        str, Option(metavar="TITLE", help="The metadata column that identifies the participant.")
    ] = "participant",
    visit_column: Annotated[
        str | None,
        Option(metavar="TITLE", help="The one for the visit. By default visit, if it exists."),
    ] = None,
    photograph_rule: Annotated[
        str, Option(metavar="RULE", help="For each eye: the best photograph, or their mean.")
    ] = "best",
    eye_rule: Annotated[
        str,
        Option(
            metavar="RULE",
            help="For each participant: right or left (else the other eye), best, or mean.",
        ),
    ] = "right",
    exclude: Annotated[
        list[Path] | None,
        Option(metavar="TABLE", help="Images to exclude, as the report saves them. Repeatable."),
    ] = None,
    keep_flagged: Annotated[
        bool, Option("--keep-flagged", help="Keep photographs that a plausibility check flagged.")
    ] = False,
    min_quality: Annotated[
        float | None,
        Option(metavar="X", help="From 0 to 1. By default the model's threshold for gradable."),
    ] = None,
    centering: Annotated[
        str | None, Option(metavar="FIELD", help="Keep only disc or only macula photographs.")
    ] = None,
    parquet: Annotated[bool, Option("--parquet", help="Also write the tables as Parquet.")] = False,
) -> None:
    """Write a study's analysis tables and Methods.

    DIR/summary/ gets a row for each eye and participant, and the exclusions.

    Example: vasculum summarize out/ --exclude exclusions.csv
    """
    vasculum.summarize(
        directory,
        participant_column=participant_column,
        visit_column=visit_column,
        photograph_rule=photograph_rule,
        eye_rule=eye_rule,
        exclude=exclude,
        keep_flagged=keep_flagged,
        min_quality=min_quality,
        centering=centering,
        parquet=parquet,
    )
