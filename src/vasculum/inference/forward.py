"""One model's forward pass on an image, with test-time augmentation and scale adaptation."""

from typing import NamedTuple

import cv2
import numpy as np

from vasculum.inference.backends.base import Backend
from vasculum.inference.input_checks import check_vessel_tree
from vasculum.models.card import ModelCard
from vasculum.outputs.registry import get_output
from vasculum.postprocessing.base import MAX_LOGIT, RawOutput
from vasculum.postprocessing.optic_disc import measure_confident_disc
from vasculum.transforms.image import FundusImage
from vasculum.transforms.preprocessing import PreprocessedImage, build_network_inputs
from vasculum.transforms.scale_estimation import DISC_DIAMETER_RANGE, estimate_zoom, fit_zoom

_MAX_PASS_COUNT = 3  # vessels that are far too wide are found only in part, so seem thinner
_FLIP_AXES = {0: (1,), 1: (2,), -1: (1, 2)}  # OpenCV's flip codes, and their axes in (C, h, w)


class InferenceResult(NamedTuple):
    """What a model computes for an image.

    Attributes:
        outputs: The logits by output name.
        vessel_warning: Why its vessels do not look like a retina's, or "".
        disc_diameter: That of a confident disc, as a fraction of the field of view's; else 0.
    """

    outputs: dict[str, RawOutput]
    vessel_warning: str = ""
    disc_diameter: float = 0.0


def run_model(card: ModelCard, backend: Backend, image: FundusImage) -> InferenceResult:
    """Run `backend` on `image`, and again at another zoom if its scale is unusual.

    The disc's size sets the zoom where the model finds a disc, and else the vessels' width.
    """
    results, zoom = [], 1.0
    for _ in range(_MAX_PASS_COUNT):
        outputs = _run_at_zoom(card, backend, image, zoom)
        if (vessels := outputs.get("vessels")) is None:
            return InferenceResult(outputs)
        fov_mask, threshold = vessels.preprocessed.fov_mask, vessels.config.threshold
        mask = (vessels.logits[0] >= np.log(threshold / (1 - threshold))) & fov_mask.view(bool)
        disc = measure_confident_disc(outputs["disc"]) / card.frame.size if "disc" in outputs else 0
        results.append(InferenceResult(outputs, check_vessel_tree(mask, fov_mask), disc / zoom))
        if card.vessel_widths and disc:
            next_zoom = fit_zoom(disc, DISC_DIAMETER_RANGE, zoom)
        else:
            next_zoom = estimate_zoom(mask, card.vessel_widths, zoom)
        if next_zoom == zoom:
            break
        zoom = next_zoom
    first = results[0]
    best = next((each for each in reversed(results) if not each.vessel_warning), first)
    # A scalar describes the image as it was taken, so it comes from the pass without a zoom.
    scalars = {k: raw for k, raw in first.outputs.items() if get_output(k).kind == "scalar"}
    return InferenceResult(best.outputs | scalars, best.vessel_warning, first.disc_diameter)


def compute_logits(
    card: ModelCard, backend: Backend, preprocessed: PreprocessedImage
) -> dict[str, np.ndarray]:
    """Return (C, h / stride, w / stride) float32 logits by output name, in the frame."""
    inputs = build_network_inputs(card.frame, preprocessed)
    logits = backend(inputs)
    if card.flips:
        for code, axes in _FLIP_AXES.items():
            for name, values in backend([cv2.flip(x, code) for x in inputs]).items():
                logits[name] += np.flip(values, axes)
        logits = {name: values / 4 for name, values in logits.items()}
    for name, config in card.outputs.items():
        if name in logits and config.grey_shift and preprocessed.is_gray:
            logits[name] += np.float32(config.grey_shift)
    if "vessels" in logits and card.frame.masks_background:
        # A flat region looks like the masked background, where the network is untrained.
        logits["vessels"][0][preprocessed.find_flat_regions()] = -MAX_LOGIT
    return logits


def _run_at_zoom(
    card: ModelCard, backend: Backend, image: FundusImage, zoom: float
) -> dict[str, RawOutput]:
    transform, preprocessed = image.preprocess(card.frame, zoom)
    configs, masks_background = card.outputs, card.frame.masks_background
    return {
        name: RawOutput(logits, configs[name], transform, preprocessed, masks_background)
        for name, logits in compute_logits(card, backend, preprocessed).items()
    }
