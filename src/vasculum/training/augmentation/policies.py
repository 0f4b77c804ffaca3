"""The styles of augmentation: each draws a sample's geometry, and selects intensity transforms."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vasculum.training.augmentation import camera, fundus, papers
from vasculum.training.augmentation.base import ImageBatch, RandomSource, Transform
from vasculum.training.augmentation.lesions import LESIONS
from vasculum.training.augmentation.spatial import AffineParameters
from vasculum.training.recipe import AugmentationConfig

# A probability, and the transforms of which one is then applied.
type Choice = tuple[float, Sequence[Transform]]


class Policy:
    """The style `none`, and the base of the others.

    Attributes:
        transforms: Every intensity transform that it may select, in the order of application.
        max_displacement: The largest standard deviation of the elastic deformation, as a fraction
            of the view's size.
    """

    max_displacement = 0.0

    def __init__(self, config: AugmentationConfig) -> None:
        self.config = config
        self._choices = [choice for choice in self.list_choices() if choice[0]]
        self.transforms = [each for _, transforms in self._choices for each in transforms]

    def list_choices(self) -> list[Choice]:
        """Return the intensity transforms with their probabilities."""
        return []

    def draw_affine(self, angle: float, slot: int, rng: Generator) -> AffineParameters:
        """Return a sample's geometry.

        Args:
            angle: Uniform over the circle.
            slot: Counts the samples of one image within an epoch.
            rng: The sample's generator.
        """
        return AffineParameters()

    def select_transforms(self, slot: int, rng: Generator) -> list[bool]:
        """Return whether each of `transforms` applies to a sample."""
        is_selected = []
        for probability, transforms in self._choices:
            chosen = int(rng.random() / probability * len(transforms))
            is_selected += [index == chosen for index in range(len(transforms))]
        return is_selected

    def apply_transforms(
        self, batch: ImageBatch, sources: tuple[Tensor, Tensor], is_selected: Tensor, is_dense: bool
    ) -> ImageBatch:
        """Apply the selected transforms. The tensors of `batch` may be overwritten.

        Args:
            batch: The images.
            sources: (N, T, UNIFORM_COUNT) uniform values, and the noise table.
            is_selected: (N, T) results of `select_transforms`.
            is_dense: Computes every transform for every sample, which keeps shapes static, as a
                GPU needs. Otherwise only the selected ones are computed. The results are equal.
        """
        uniforms, noise_table = sources
        for index, transform in enumerate(self.transforms):
            if is_dense:
                result = transform(batch, RandomSource(uniforms[:, index], noise_table))
                condition = is_selected[:, index, None, None, None]
                pairs = zip(batch, result, strict=True)
                batch = ImageBatch(
                    *(a if a is b else torch.where(condition, b, a) for a, b in pairs)
                )
            elif len(rows := is_selected[:, index].nonzero()[:, 0]) == len(is_selected):
                batch = transform(batch, RandomSource(uniforms[:, index], noise_table))
            elif len(rows):
                subset = ImageBatch(*(values.index_select(0, rows) for values in batch))
                result = transform(subset, RandomSource(uniforms[rows, index], noise_table))
                for values, before, after in zip(batch, subset, result, strict=True):
                    if after is not before:
                        values.index_copy_(0, rows, after)
        pixels, background = batch.pixels.clamp(0, 255), batch.background.clamp(0, 255)
        return batch._replace(pixels=pixels, background=background)


class _CameraPolicy(Policy):
    def list_choices(self) -> list[Choice]:
        config = self.config
        return [  # in the order in which light meets them
            (config.reflex, [camera.add_vessel_reflex]),
            (config.lesions, LESIONS),
            (config.light, [camera.add_uneven_light]),
            (1, [partial(camera.mix_colors, strength=config.colour)]),
            (config.overexposure, [camera.overexpose_red]),
            (config.blur, [camera.blur_or_sharpen]),
            (config.noise, [camera.add_grain]),
            (config.grey, [camera.convert_to_gray]),
            (config.compression, [camera.compress_jpeg]),
            (config.rim, [camera.move_fov_boundary]),
            (1, [partial(camera.jitter_contrast, strength=config.colour)]),
        ]

    def draw_affine(self, angle: float, slot: int, rng: Generator) -> AffineParameters:
        zoom = self.config.scale ** rng.uniform(-1, 1) * np.exp(rng.uniform(-0.05, 0.05, 2))
        if rng.random() < self.config.far:  # mostly a wider field, sometimes a narrower one
            zoom *= 2 ** rng.uniform(-1, 0.5)
        return AffineParameters(angle, (zoom[0] * _draw_sign(rng), zoom[1]))


class _FundusPolicy(Policy):
    max_displacement = 0.006
    _ENABLED_FRACTION = 0.85  # the other samples keep their pixel grid, or colors, as in inference
    _COLOR_CHOICES: list[Choice] = [
        (0.45, [fundus.add_vignetting]),
        (0.3, [fundus.add_haze]),
        *[(0.12, [fundus.add_dust])] * 3,
        (1, [fundus.change_tone]),
        (0.5, [fundus.add_shot_noise]),
    ]

    def list_choices(self) -> list[Choice]:
        return [
            (1, [fundus.crop_fov]),
            (0.375, [fundus.defocus_unevenly]),
            *self._COLOR_CHOICES,
            (0.1, [camera.convert_to_gray]),
            (0.25, [camera.compress_jpeg]),
            (1, [fundus.round_pixels]),
        ]

    def draw_affine(self, angle: float, slot: int, rng: Generator) -> AffineParameters:
        if rng.random() >= self._ENABLED_FRACTION:
            return draw_flips(rng)
        angle = angle if rng.random() < 0.35 else rng.uniform(-0.4, 0.4)
        zoom = np.exp(rng.uniform(*np.log((0.5, 2.0) if rng.random() < 0.3 else (0.85, 1.3))))
        x, y = rng.uniform(-1, 1, 2) * (0.35 * abs(1 - 1 / zoom) + 0.04)
        zoom_x, zoom_y = zoom * np.exp(rng.uniform(-0.05, 0.05, 2)) * draw_flips(rng).zoom
        return AffineParameters(angle, (zoom_x, zoom_y), (x, y))

    def select_transforms(self, slot: int, rng: Generator) -> list[bool]:
        is_selected = super().select_transforms(slot, rng)
        if rng.random() < self._ENABLED_FRACTION:
            return is_selected
        skipped = [transform for _, (transform,) in self._COLOR_CHOICES]
        return [a and b not in skipped for a, b in zip(is_selected, self.transforms, strict=True)]


class _WangPolicy(Policy):
    def list_choices(self) -> list[Choice]:
        return [(0.5, [papers.add_gaussian_noise]), (0.5, [papers.scale_brightness])]

    def draw_affine(self, angle: float, slot: int, rng: Generator) -> AffineParameters:
        return draw_flips(rng)._replace(angle=angle if rng.random() < 0.5 else 0.0)


class _PengPolicy(Policy):
    """Of ten samples, the original and three each of rotation, color jitter and noise."""

    def list_choices(self) -> list[Choice]:
        return [(0.3, [papers.jitter_color]), (0.3, [papers.add_gaussian_noise])]

    def draw_affine(self, angle: float, slot: int, rng: Generator) -> AffineParameters:
        return AffineParameters(angle if slot % 10 in (1, 2, 3) else 0.0)

    def select_transforms(self, slot: int, rng: Generator) -> list[bool]:
        return [slot % 10 in (4, 5, 6), slot % 10 in (7, 8, 9)]


_POLICIES = {
    "none": Policy,
    "camera": _CameraPolicy,
    "fundus": _FundusPolicy,
    "wang": _WangPolicy,
    "peng": _PengPolicy,
}


def create_policy(config: AugmentationConfig) -> Policy:
    """Return the policy of `config.style`."""
    return _POLICIES[config.style](config)


def draw_flips(rng: Generator) -> AffineParameters:
    """Return one of the four flips, which keep the pixel grid."""
    return AffineParameters(zoom=(_draw_sign(rng), _draw_sign(rng)))


def _draw_sign(rng: Generator) -> float:
    return -1.0 if rng.random() < 0.5 else 1.0
