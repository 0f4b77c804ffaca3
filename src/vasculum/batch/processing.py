"""The work on one image, in a worker process on this machine or on a cluster."""

from typing import Any

import cv2
import numpy as np

from vasculum.batch.fingerprints import FINGERPRINT, compute_fingerprint
from vasculum.batch.jobs import JobRequest, JobResult, WorkerConfig
from vasculum.batch.reviews import Corrections
from vasculum.errors import ImageError
from vasculum.inference.predictor import Prediction, Predictor
from vasculum.io.readers import read_image
from vasculum.models.repository import open_bundle_version
from vasculum.morphometry.options import MeasurementOptions
from vasculum.morphometry.pixel_spacing import ScaleModifiers, validate_scale
from vasculum.morphometry.plausibility import IMAGE_SIZE
from vasculum.outputs.registry import get_mask_output
from vasculum.pipeline.overrides import load_override
from vasculum.reasons import Reason, join_reasons
from vasculum.transforms.image import FundusImage
from vasculum.utils.filesystem import get_stat_signature
from vasculum.utils.system import configure_allocator
from vasculum.visualization import draw_overlay, encode_png


def create_predictor(config: WorkerConfig) -> Predictor:
    """Initialize a worker, and return its predictor."""
    cv2.setNumThreads(config.thread_count)
    configure_allocator(256)
    opened = {model: open_bundle_version(*model) for model in set(config.models.values())}
    bundles = {name: opened[model] for name, model in config.models.items()}
    predictor = Predictor(bundles, config.device, config.thread_count)
    predictor.get_backend("vessels")  # an invalid device must stop the run, not fail each image
    return predictor


def run_job(predictor: Predictor, request: JobRequest) -> JobResult:
    """Return the result of `request`. Any error in it is a result with the status `failed`."""
    try:
        return _process_image(predictor, request)
    except ImageError as error:
        return JobResult("failed", Reason("unreadable_image", str(error)))
    except OSError as error:
        return JobResult(
            "failed", Reason("unreadable_image", f"the file cannot be read: {error.strerror}")
        )
    except MemoryError:
        return JobResult(
            "failed",
            Reason("out_of_memory", "out of memory; use fewer --workers, or downscale the image"),
        )
    except Exception as error:  # one image must not end a study's run
        return JobResult(
            "failed", Reason("internal_error", f"processing raised {error!r}; please report this")
        )


def _process_image(predictor: Predictor, request: JobRequest) -> JobResult:
    stat_signature = get_stat_signature(request.source_path)
    decoded = read_image(request.source_path)
    if get_stat_signature(request.source_path) != stat_signature:
        return JobResult(
            "failed", Reason("file_changed", "the file changed while it was read; run again")
        )
    image = FundusImage(decoded.rgb, decoded.metadata)

    mask_paths = request.supplied_paths | request.edited_paths
    try:
        overrides = {name: load_override(image, name, path) for name, path in mask_paths.items()}
    except ImageError as error:
        return JobResult("failed", Reason("invalid_mask", str(error)))
    prediction = predictor.predict(image, overrides | get_keypoint_overrides(request.corrections))
    return process_prediction(prediction, request, decoded.sha256)


def get_keypoint_overrides(corrections: Corrections) -> dict[str, Any]:
    """Return the overrides of `Predictor.predict` that a grader's `corrections` amount to."""
    return {"fovea": complex(*corrections.fovea)} if corrections.fovea else {}


def process_prediction(prediction: Prediction, request: JobRequest, sha256: str) -> JobResult:
    """Measure and render `prediction`, which is of the photograph with the checksum `sha256`."""
    features = segments = b""
    if request.is_measured:
        features, segments = _measure_image(prediction, request)
    pngs = {name: encode_png(_render_layer(prediction, name, request)) for name in request.layers}
    message = join_reasons(prediction.warnings)
    status = "flagged" if message else "ok"
    return JobResult(
        status, message, pngs, sha256, prediction.image.may_contain_text, features, segments
    )


def _measure_image(prediction: Prediction, request: JobRequest) -> tuple[bytes, bytes]:
    from vasculum.pipeline.features import measure_prediction  # slow, and `segment` needs none

    microns_per_pixel, *modifiers = request.grid or [None]
    options = MeasurementOptions(
        with_segments=request.with_segments,
        width_method=request.width_method,
        omitted_points=tuple(complex(*point) for point in request.corrections.omitted_vessels),
        with_regions=bool(request.grid),
        scale=validate_scale(microns_per_pixel),
        scale_modifiers=ScaleModifiers(*modifiers),
    )
    features, image = measure_prediction(prediction, options), prediction.image
    features.add_values(
        **{
            FINGERPRINT: compute_fingerprint(image.rgb, image.fov_mask),
            IMAGE_SIZE: "{1}x{0}".format(*image.rgb.shape),
        }
    )
    features.notes[:0] = [
        Reason(
            "edited_mask" if name in request.edited_paths else "supplied_mask",
            f"measured from your {'edited' if name in request.edited_paths else 'own'} {name} mask",
        )
        for name in request.supplied_paths | request.edited_paths
    ]
    if request.corrections.fovea:
        features.notes.append(Reason("edited_fovea", "a grader placed the fovea"))
    if request.corrections.omitted_vessels:
        features.notes.append(
            Reason("omitted_vessels", "a grader left vessels out of the equivalents")
        )
    features.warnings += request.warnings
    packed_features, packed_segments = features.pack()
    return packed_features, packed_segments if request.with_segments else b""


def _render_layer(prediction: Prediction, name: str, request: JobRequest) -> np.ndarray:
    if name == "probability":
        return cv2.convertScaleAbs(prediction.get_probability("vessels"), alpha=255)
    if name == "overlay":
        image = prediction.image
        is_hidden = image.may_contain_text and not request.show_unmasked
        visible_mask = np.zeros_like(image.fov_mask) if is_hidden else image.fov_mask
        return draw_overlay(image.rgb, prediction["vessels"], visible_mask)
    return get_mask_output(name).encode(prediction[name])
