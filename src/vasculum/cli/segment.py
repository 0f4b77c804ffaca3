from typer import Exit

import vasculum
from vasculum.cli import options


def segment(
    inputs: options.Inputs,
    output: options.ResultDirectory,
    model: options.Model = None,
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
    """Write a vessel mask for each photograph.

    Repeat the command to resume after a stop, or to add new photographs.

    Example: vasculum segment photos/ -o out/ --overlay
    """
    summary = vasculum.segment(
        inputs,
        output,
        model=model,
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
