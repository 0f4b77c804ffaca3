"""Options that several subcommands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.")]
TrainingDevice = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON on standard output.")]
Split = Annotated[
    Path | None, Option(metavar="TABLE", help="A CSV or .xlsx table of image, part and person.")
]

Inputs = Annotated[
    list[str], Argument(metavar="INPUT", help="Photographs, directories of them, or @list.txt.")
]
ResultDirectory = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="The result directory.")
]
Model = Annotated[
    str | None,
    Option(
        metavar="MODEL",
        help="A name from `vasculum models`, a model directory or a run; by default fast.",
    ),
]
Probability = Annotated[bool, Option("--probability", help="Also write probability maps.")]
Overlay = Annotated[
    bool, Option("--overlay", help="Also write the photographs with their vessels colored.")
]
ShowUnmasked = Annotated[
    bool,
    Option("--show-unmasked", help="Let overlays show photographs that may have burned-in text."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the results of other settings. Your edits are kept.")
]
ForgetMissing = Annotated[
    bool, Option("--forget-missing", help="Drop the results of photographs that were deleted.")
]
ForgetUnreachable = Annotated[
    bool,
    Option("--forget-unreachable", help="Drop them even if their input directory is missing."),
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Cores to use; by default all that memory allows.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")
]
AllowInsecureScheduler = Annotated[
    bool,
    Option("--allow-insecure-scheduler", help="Accept a remote scheduler without TLS."),
]
