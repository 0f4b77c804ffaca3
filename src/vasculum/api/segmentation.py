"""`vasculum.segment`."""

# Annotations stay strings, since `inspect.signature` would resolve the types imported below.
from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, overload

from vasculum.api.arguments import check_single_image, list_input_paths
from vasculum.models.repository import DEFAULT_MODEL, open_bundle
from vasculum.utils.filesystem import PathLike, expand_path

if TYPE_CHECKING:
    from vasculum.batch.runner import Summary
    from vasculum.inference.segmentation import Segmentation
    from vasculum.transforms.image import ImageSource


@overload
def segment(
    inputs: ImageSource,
    output: None = None,
    *,
    model: PathLike | None = ...,
    device: str | None = ...,
) -> Segmentation: ...


@overload
def segment(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    model: PathLike | None = ...,
    device: str | None = ...,
    probability: bool = ...,
    overlay: bool = ...,
    show_unmasked: bool = ...,
    overwrite: bool = ...,
    forget_missing: bool = ...,
    forget_unreachable: bool = ...,
    workers: int | None = ...,
    scheduler: str | None = ...,
    allow_insecure_scheduler: bool = ...,
) -> Summary: ...


def segment(
    inputs: ImageSource | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    device: str | None = None,
    probability: bool = False,
    overlay: bool = False,
    show_unmasked: bool = False,
    overwrite: bool = False,
    forget_missing: bool = False,
    forget_unreachable: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    allow_insecure_scheduler: bool = False,
) -> Segmentation | Summary:
    """Segment the vessels in one photograph, or in many if there is an `output` directory.

    Args:
        inputs: A file, or an array of gray, RGB or RGBA pixels. With `output`: files, directories
            and `@list.txt` files.
        output: The result directory. A repeated call does only what is not yet done.
        model: A bundled model's name, a model directory, a finished run, or a loaded model.
            By default `fast`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default the CPU, or a loaded model's own.
        probability: Also write the vessels' probability maps.
        overlay: Also write the photographs with their vessels colored.
        show_unmasked: Let overlays show photographs that may contain burned-in text.
        overwrite: Replace results that other settings made. Files that you edited are kept.
        forget_missing: Remove the rows and outputs of earlier inputs whose files were deleted.
        forget_unreachable: Likewise, even if their whole input directory is missing.
        workers: How many cores to use. By default, as many as quota and memory allow.
        scheduler: The address of a Dask scheduler, to work on its cluster.
        allow_insecure_scheduler: Accept a `scheduler` that is neither TLS nor loopback.

    Returns:
        For one photograph, its `.mask`, `.probability` and `.field_of_view`. For a result
        directory, the counts of its rows.

    Raises:
        ImageError: If a single photograph cannot be read. With `output`, only its row fails.
        UsageError: If an argument is invalid, or `output` holds results of other settings.
        VasculumError: If `output` cannot be written, or the workers fail.
    """
    device, model = device or getattr(model, "device", "cpu"), model or DEFAULT_MODEL
    if output is None:
        from vasculum.inference.model import load_model

        check_single_image(inputs, "segment")
        result = load_model(model, device).segment(inputs)  # type: ignore[arg-type]
        if result.status != "ok":
            warnings.warn(f"This photograph is flagged: {result.message}.", stacklevel=2)
        return result

    from vasculum.batch.runner import run_batch
    from vasculum.batch.settings import BatchSettings

    paths, bundle = list_input_paths(inputs), open_bundle(model)
    bundle.require_output("vessels")
    settings = BatchSettings(
        bundles={"vessels": bundle},
        masks=("vessels",),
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
    return run_batch(paths, expand_path(output), settings)
