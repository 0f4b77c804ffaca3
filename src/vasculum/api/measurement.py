"""`vasculum.measure`."""

# Annotations stay strings, since `inspect.signature` would resolve the types imported below.
from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from vasculum.api.arguments import check_single_image, list_input_paths
from vasculum.errors import UsageError
from vasculum.models.repository import DEFAULT_MODEL, open_bundle, select_bundles
from vasculum.morphometry.options import MeasurementOptions
from vasculum.morphometry.pixel_spacing import (
    ScaleModifiers,
    validate_disc_diameter,
    validate_scale,
)
from vasculum.pipeline import MEASURED_MASKS, MEASURED_OUTPUTS
from vasculum.utils.filesystem import PathLike, expand_path

if TYPE_CHECKING:
    from vasculum.batch.runner import Summary
    from vasculum.pipeline.measurement import Measurement
    from vasculum.transforms.image import ImageSource


@overload
def measure(inputs: ImageSource, output: None = None, **options: Any) -> Measurement: ...


@overload
def measure(inputs: PathLike | Iterable[PathLike], output: PathLike, **options: Any) -> Summary: ...


def measure(  # type: ignore[misc]
    inputs: ImageSource | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    masks: PathLike | Mapping[str, ImageSource] | None = None,
    microns_per_pixel: float | None = None,
    disc_diameter_microns: float | None = None,
    metadata: PathLike | None = None,
    segments: bool = False,
    regions: bool = False,
    width_method: str | None = None,
    model: PathLike | None = None,
    artery_vein_model: PathLike | None = None,
    disc_model: PathLike | None = None,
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
) -> Measurement | Summary:
    """Measure the vessels in one photograph, or in many if there is an `output` directory.

    Args:
        inputs: A file or an array. With `output`: files, directories and `@list.txt` files.
        output: The result directory. A repeated call does only what is not yet done.
        masks: Your own, in place of predicted ones. With `output`, a directory with a result
            directory's layout; without, files or arrays by output name, such as `vessels`.
        microns_per_pixel: The scale of all inputs.
        disc_diameter_microns: Scales each photograph that has no other scale so that its optic
            disc has this diameter. A result directory keeps it, for all of its rows.
        metadata: A table of `image`, and optionally `microns_per_pixel`, `axial_length`, `eye`
            and other columns.
        segments: Also write `segments.csv`. A single photograph always has its `.segments`.
        regions: Also measure by quadrant and on the ETDRS grid, for `regions.csv` or `.regions`.
        width_method: `mask` measures widths in the vessel mask, and `image` in the photograph. A
            result directory keeps the one that it has. Supplied vessel masks default to `mask`.
        model: A bundled model's name, a model directory or a finished run; by default `fast`.
            It predicts the vessels and every other output that it has.
        artery_vein_model: Another model for the arteries and veins.
        disc_model: Another model for the optic disc.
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
        For one photograph, its masks and its row, as in `result["crae_b_px"]`. For a result
        directory, the counts of its rows.

    Raises:
        ImageError: If a single photograph cannot be read. With `output`, only its row fails.
        UsageError: If an argument is invalid, or `output` holds results of other settings.
        VasculumError: If `output` cannot be written, or the workers fail.
    """
    device = device or getattr(model, "device", "cpu")
    options = MeasurementOptions(
        with_segments=segments,
        width_method=width_method,
        with_regions=regions,
        scale=validate_scale(microns_per_pixel),
        scale_modifiers=ScaleModifiers(
            disc_diameter_microns=validate_disc_diameter(disc_diameter_microns)
        ),
    )
    primary = open_bundle(model or DEFAULT_MODEL)
    primary.require_output("vessels")
    explicit = {"arteries-veins": artery_vein_model or None, "disc": disc_model or None}
    bundles = select_bundles(MEASURED_OUTPUTS, primary, explicit)
    if output is None:
        from vasculum.inference.predictor import Predictor
        from vasculum.pipeline.measurement import measure_image

        check_single_image(inputs, "measure")
        if metadata is not None or not isinstance(masks, Mapping | None):
            raise UsageError(
                "`metadata`, or a directory as `masks`, needs an `output` directory. For one "
                'photograph, give `microns_per_pixel` and masks={"vessels": file_or_array}.'
            )
        return measure_image(inputs, Predictor(bundles, device), masks or {}, options)  # type: ignore[arg-type]

    from vasculum.batch.runner import run_batch
    from vasculum.batch.settings import BatchSettings, MeasurementSettings

    if isinstance(masks, Mapping):
        raise UsageError("With an `output` directory, `masks` must be a directory too.")
    settings = BatchSettings(
        bundles=bundles,
        masks=MEASURED_MASKS,
        measurement=MeasurementSettings(
            masks_directory=None if masks is None else expand_path(masks),
            metadata_path=None if metadata is None else expand_path(metadata),
            options=options,
        ),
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
    return run_batch(list_input_paths(inputs), expand_path(output), settings)
