from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import vasculum
from vasculum.cli import options


def measure(
    inputs: options.Inputs,
    output: options.ResultDirectory,
    masks: Annotated[
        Path | None,
        Option(metavar="DIR", help="Your own masks, in subdirectories such as vessels/."),
    ] = None,
    microns_per_pixel: Annotated[
        float | None, Option(metavar="NUMBER", help="The scale, if all inputs have the same.")
    ] = None,
    disc_diameter_microns: Annotated[
        float | None,
        Option(metavar="NUMBER", help="Without a scale, assume this disc diameter, such as 1800."),
    ] = None,
    metadata: Annotated[
        Path | None,
        Option(
            metavar="TABLE", help="CSV or .xlsx: image, microns_per_pixel, axial_length, eye..."
        ),
    ] = None,
    segments: Annotated[
        bool, Option("--segments", help="Also write segments.csv, a row for each vessel segment.")
    ] = False,
    regions: Annotated[
        bool, Option("--regions", help="Also write regions.csv: quadrants and the ETDRS grid.")
    ] = False,
    width_method: Annotated[
        str | None,
        Option(metavar="mask|image", help="Measure widths in the mask or in the photograph."),
    ] = None,
    model: options.Model = None,
    artery_vein_model: Annotated[
        str | None, Option(metavar="MODEL", help="Another model for arteries and veins.")
    ] = None,
    disc_model: Annotated[
        str | None, Option(metavar="MODEL", help="Another model for the optic disc.")
    ] = None,
    probability: options.Probability = False,
    overlay: options.Overlay = False,
    show_unmasked: options.ShowUnmasked = False,
    overwrite: options.Overwrite = False,
    forget_missing: options.ForgetMissing = False,
    forget_unreachable: options.ForgetUnreachable = False,
    device: options.Device = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    allow_insecure_scheduler: options.AllowInsecureScheduler = False,
) -> None:
    """Write a table of measurements, and the masks behind it.

    Repeat the command to resume after a stop, to add photographs, or after editing a mask.

    Example: vasculum measure photos/ -o out/ --metadata visits.csv
    """
    summary = vasculum.measure(
        inputs,
        output,
        masks=masks,
        microns_per_pixel=microns_per_pixel,
        disc_diameter_microns=disc_diameter_microns,
        metadata=metadata,
        segments=segments,
        regions=regions,
        width_method=width_method,
        model=model,
        artery_vein_model=artery_vein_model,
        disc_model=disc_model,
        probability=probability,
        overlay=overlay,
        show_unmasked=show_unmasked,
        overwrite=overwrite,
        forget_missing=forget_missing,
        forget_unreachable=forget_unreachable,
        device=device,
        workers=workers,
        scheduler=scheduler,
        allow_insecure_scheduler=allow_insecure_scheduler,
    )
    raise Exit(1 if summary.failed else 0)
