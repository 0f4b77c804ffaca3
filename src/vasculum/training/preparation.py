"""Turns images and their labels into the frames and targets of the cache."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vasculum.datasets.records import Example
from vasculum.errors import ImageError, UsageError, format_errors
from vasculum.io.masks import check_label_coverage, mask_to_uint8
from vasculum.io.readers import hash_pixels
from vasculum.networks.nets.fundus_net import STYLES_KEY
from vasculum.outputs.registry import get_mask_output, get_output
from vasculum.training.cache import (
    BACKGROUND_LAYER,
    IMAGE_LAYER,
    CachedFrame,
    CacheIndex,
    get_layer_shape,
    write_cache,
)
from vasculum.training.distillation import Teacher
from vasculum.training.recipe import Recipe
from vasculum.transforms.decomposition import BACKGROUND_STRIDE
from vasculum.transforms.image import FundusImage
from vasculum.transforms.preprocessing import compute_transform
from vasculum.transforms.scale_estimation import estimate_zoom
from vasculum.transforms.targets import Target
from vasculum.utils.progress import track_progress
from vasculum.utils.system import map_in_threads

_MAX_THREADS = 8
# Predicted masks measure this much wider than labels, whose ragged edges add thin ridges.
_PREDICTED_WIDTH_RATIO = 1.1

type _Item = tuple[CachedFrame, dict[str, np.ndarray]]


def prepare_frames(
    examples: Sequence[Example],
    recipe: Recipe,
    strides: Mapping[str, int],
    directory: Path,
    teacher: Teacher | None = None,
) -> CacheIndex:
    """Write the frame and the targets of each example into `directory`.

    Args:
        examples: With labels for any of the outputs, or with none.
        recipe: Gives the frame.
        strides: The stride of each output to train, by name.
        directory: Of the cache.
        teacher: Completes and softens the labels of the part `train`.

    Raises:
        UsageError: Listing every file that cannot be used.
    """
    strides = dict(strides)
    if recipe.styles:
        strides[STYLES_KEY] = strides["vessels"]

    def encode_or_fail(example: Example) -> _Item | ImageError:
        try:
            return _encode_example(example, recipe, strides, teacher)
        except ImageError as error:
            return error

    def generate_items() -> Iterator[_Item]:
        errors = []
        with track_progress("Preparing", len(examples)) as advance_progress:
            for result in map_in_threads(encode_or_fail, examples, _MAX_THREADS):
                if isinstance(result, ImageError):
                    errors.append(str(result))
                else:
                    yield result
                advance_progress()
        if errors:
            raise UsageError(format_errors("Some files cannot be used:", errors))

    layer_strides = {IMAGE_LAYER: 1, BACKGROUND_LAYER: BACKGROUND_STRIDE, **strides}
    return write_cache(directory, layer_strides, generate_items())


def _encode_example(
    example: Example, recipe: Recipe, strides: Mapping[str, int], teacher: Teacher | None
) -> _Item:
    image = example.load_image()
    labels = {n: example.read_label(n, image.rgb.shape) for n in strides if n in example.labels}
    zoom = _estimate_training_zoom(image, labels.get("vessels"), recipe, teacher)
    transform, preprocessed = image.preprocess(recipe.frame, zoom)
    is_soft = recipe.labels == "soft"
    targets, coverage = {}, {}
    for name, label in labels.items():
        spec = get_output(name)
        targets[name] = spec.encode_target(label, transform, is_soft)
        if spec.kind == "mask":
            coverage[name] = _measure_coverage(targets[name], preprocessed.fov_mask)
            max_coverage = get_mask_output(name).max_coverage
            check_label_coverage(str(example.labels[name]), coverage[name], max_coverage)
    if example.dataset in recipe.styles and "vessels" in targets:
        targets[STYLES_KEY] = targets["vessels"]  # as drawn, with nothing of the teacher's
    if teacher and example.part == "train":
        targets = teacher.complete_targets(targets, preprocessed)

    layers = {
        IMAGE_LAYER: cv2.merge([preprocessed.pixels, preprocessed.fov_mask]),
        BACKGROUND_LAYER: preprocessed.background.astype(np.float32),
    }
    interpolation = cv2.INTER_AREA if is_soft else cv2.INTER_NEAREST_EXACT
    for name, target in targets.items():
        size = get_layer_shape(transform.shape, strides[name])[::-1]
        layers[name] = cv2.resize(np.dstack(target), size, interpolation=interpolation)
    label_hash = " ".join(map(_hash_label, labels.values()))
    hashes = hash_pixels(image.rgb), label_hash
    frame = CachedFrame(
        example.dataset, transform.shape, preprocessed.contrast, *hashes, coverage, {}
    )
    return frame, layers


def _estimate_training_zoom(
    image: FundusImage, vessels: np.ndarray | None, recipe: Recipe, teacher: Teacher | None
) -> float:
    """Return the zoom at which the finished model will see `image`."""
    if not (widths := recipe.vessel_widths):
        return 1.0
    if vessels is not None:
        widths = [width / _PREDICTED_WIDTH_RATIO for width in widths]
    elif teacher and "vessels" in teacher.predictor.bundles:
        vessels = teacher.predictor.predict(image)["vessels"]
    else:
        return 1.0
    transform = compute_transform(recipe.frame, image.fov)
    return estimate_zoom(transform.forward(mask_to_uint8(vessels)) > 127, widths)


def _measure_coverage(target: Target, fov_mask: np.ndarray) -> float:
    marked = np.minimum(np.maximum.reduce(cv2.split(target.values)), target.weight)
    return cv2.mean(marked, mask=fov_mask)[0] / 255


def _hash_label(label: Any) -> str:
    return hash_pixels(label) if isinstance(label, np.ndarray) else repr(label)
