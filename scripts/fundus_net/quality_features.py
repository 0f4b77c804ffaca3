"""Lists and renders the quality head's samples, and computes their pooled encoder features."""

import copy
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from common import quantize_weights
from quality_negatives import NEGATIVES, create_negative, create_wide_field
from quality_samples import (
    AUGMENTATIONS,
    DEGRADATIONS,
    Photograph,
    augment_image,
    degrade_image,
    resize_image,
)
from torch import Tensor, nn

from vasculum.inference.backends.openvino_backend import OpenVinoBackend
from vasculum.io.readers import read_rgb
from vasculum.networks.layers.quality_head import pool_levels
from vasculum.networks.nets.fundus_net import FundusNet
from vasculum.networks.onnx_export import export_network
from vasculum.transforms.decomposition import normalize_frame
from vasculum.transforms.image import FundusImage
from vasculum.transforms.input_spec import InputSpec
from vasculum.utils.system import get_core_count

FRAME = InputSpec(size=1024, normalise="decomposed", multiple=64)


@dataclass(frozen=True)
class Sample:
    """A seeded image. `kind` is `original`, `wide`, or an augmentation, degradation, negative."""

    photograph: Photograph
    kind: str
    severity: float = 0.0
    repeat_index: int = 0

    @property
    def key(self) -> str:
        """The sample's random seed."""
        source = f"{self.photograph.dataset}-{self.photograph.path.stem}"
        return f"{source}-{self.kind}-{self.severity:.3f}" + "+" * self.repeat_index


def list_samples(photographs: Iterable[Photograph]) -> Iterator[Sample]:
    """Yield every sample, grouped by photograph."""
    rng = np.random.default_rng(0)
    augmentations, degradations = cycle(AUGMENTATIONS), cycle(DEGRADATIONS)
    negatives = cycle((*NEGATIVES, "wide"))
    hard_kinds = cycle(("lashes", "disc_crop", "grey", "lashes", "bgr", "zoom_out", "wide"))
    for photograph in photographs:
        yield Sample(photograph, "original")
        yield Sample(photograph, next(hard_kinds), repeat_index=1)
        if photograph.is_myopic:
            for kind in ("grey", "cast", "jpeg", "zoom_in"):
                yield Sample(photograph, kind, repeat_index=2)
        for _ in range(3 if photograph.dataset == "PALM" else 1):
            yield Sample(photograph, next(augmentations))
        if photograph.target > 0.9:
            yield Sample(photograph, next(degradations), rng.uniform(0.4, 0.9))
            yield Sample(photograph, next(degradations), rng.uniform(0.05, 0.6))
            next(degradations)  # skipping gives each kind both severity ranges
            if rng.random() < 0.5:
                next(degradations)
            yield Sample(photograph, next(negatives))
            if photograph.dataset != "DeepDRiD" and rng.random() < 0.4:
                yield Sample(photograph, next(negatives))


def crop_to_field(image: np.ndarray, zoom: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` and its field mask, scaled as for inference but without padding."""
    transform, preprocessed = FundusImage(image).preprocess(FRAME, zoom)
    left, top, right, bottom = transform.target
    window = np.s_[top:bottom, left:right]
    return preprocessed.pixels[window].copy(), preprocessed.fov_mask[window].copy()


@lru_cache(maxsize=1)
def read_cropped(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return `crop_to_field` of the photograph at `path`."""
    return crop_to_field(read_rgb(path))


def render_sample(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample's uint8 RGB image and field mask, at the network's scale."""
    rng = np.random.default_rng(zlib.crc32(sample.key.encode()))
    image, field = read_cropped(sample.photograph.path)
    if sample.kind == "original":
        return image, field
    if rng.random() < 0.5:
        image, field = cv2.flip(image, 1), cv2.flip(field, 1)
    if sample.kind in (*NEGATIVES, "wide"):
        if sample.kind == "wide":
            image = create_wide_field(image, rng)
        else:
            image = create_negative(sample.kind, image, field, rng)
        return crop_to_field(image, rng.choice([1, 1, rng.uniform(0.5, 1.2)]))
    augmentation = sample.kind
    if sample.kind in DEGRADATIONS:
        image = degrade_image(image, field, sample.kind, sample.severity, rng)
        # Degraded copies are augmented too, so that no augmentation predicts the target.
        crops = () if sample.kind in ("glare", "shadow") else ("disc_crop", "zoom_in")
        choices = ["grey", "cast", "jpeg", "low_resolution", *crops]
        choices += [] if sample.kind in ("blur", "cataract") else ["zoom_out"]
        augmentation = rng.choice(choices) if rng.random() < 0.5 else "none"
    image, field, zoom = augment_image(image, field, augmentation, rng)
    scale = zoom * FRAME.size / max(field.shape)
    return resize_image(image, scale), resize_image(field, scale)


def pad_to_multiple(values: np.ndarray) -> np.ndarray:
    """Center `values` in zeros, so that the frame's multiple divides its height and width."""
    rows, columns = (-length % FRAME.multiple for length in values.shape[:2])
    margins = rows // 2, rows - rows // 2, columns // 2, columns - columns // 2
    return cv2.copyMakeBorder(values, *margins, cv2.BORDER_CONSTANT)


class PoolingHead(nn.Module):
    """Replaces the quality head, so that the output `quality` is the head's input."""

    def forward(self, levels: Sequence[Tensor], coverage: Tensor) -> Tensor:
        return pool_levels(levels, coverage).transpose(1, 2).repeat(1, 2, 1, 1)


def extract_features(
    network: FundusNet, samples: Sequence[Sample], data_directory: Path
) -> np.ndarray:
    """Return (sample count, channel count) features.

    A quarter of the samples run in float32 and the rest in int8, so that the head fits both.
    """
    network = copy.deepcopy(network)
    network.quality_head = PoolingHead()
    weights = export_network(network, FRAME.multiple)
    float32_backend, int8_backend = (
        OpenVinoBackend(each, ["quality"], get_core_count())
        for each in (weights, quantize_weights(weights, FRAME, data_directory))
    )
    features = []
    for sample in samples:
        backend = int8_backend if zlib.adler32(sample.key.encode()) % 4 else float32_backend
        inputs = normalize_frame(*map(pad_to_multiple, render_sample(sample)))
        features.append(backend(inputs)["quality"].ravel())
    return np.stack(features)
