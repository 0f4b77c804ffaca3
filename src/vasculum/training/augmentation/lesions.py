"""Synthetic lesions that resemble vessels. Vessels stay visible, so their labels stay true."""

import math

import torch
from torch import Tensor

from vasculum.training.augmentation.base import ImageBatch, RandomSource, blur_gaussian

# The relative change of red, green and blue.
_BLOOD = (-0.4, -1.0, -0.8)
_LIPID = (0.5, 1.0, 0.7)
_CHOROID = (1.0, 0.7, 0.5)
_MAX_CONTRAST = 0.06
_SPOT_CELL = 40  # pixels; each cell of this size holds at most one spot


def add_spots(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add elliptical hemorrhages and microaneurysms."""
    height, width = size = batch.pixels.shape[2:]
    rows, columns = (math.ceil(side / _SPOT_CELL) for side in size)
    uniforms = torch.special.ndtr(random.draw_noise(7, rows, columns))[:, :, :, None, :, None]
    presence, opacity, radius, aspect, angle, x, y = uniforms.unbind(1)
    radius, angle = torch.exp(0.4 + 2.4 * radius), math.pi * angle
    offsets = torch.arange(_SPOT_CELL, device=x.device) - _SPOT_CELL / 2
    x = offsets - (x - 0.5) * (_SPOT_CELL - 2 * radius)
    y = offsets[:, None, None] - (y - 0.5) * (_SPOT_CELL - 2 * radius)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    is_inside = along**2 + (across / (0.45 + 0.55 * aspect)) ** 2 <= radius**2
    opacity = (0.4 + 0.6 * opacity) * (presence < random.draw_uniform(0.5, 1)[..., None])
    spots = (is_inside * opacity).view(-1, 1, rows * _SPOT_CELL, columns * _SPOT_CELL)
    layer = spots[..., :height, :width] * (1 + 0.3 * random.draw_smooth_noise(size, 5))
    return _apply_layer(batch, random, layer, _build_tint(_BLOOD, random.draw_uniform(2, 6)))


def add_exudates(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add clustered exudates, whose dark gaps look like vessels."""
    cluster = (random.draw_smooth_noise(batch.pixels.shape[2:], 40) - 0.2).clamp(0, 1)
    layer = (3 * (_draw_texture(batch, random, 3, 10) * cluster - 0.2)).clamp(0, 1)
    return _apply_layer(batch, random, layer, _build_tint(_LIPID, random.draw_uniform(3, 12)))


def add_atrophy(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add the edge of a large bright or dark patch."""
    size = batch.pixels.shape[2:]
    noise = random.draw_smooth_noise(size, 70) + 0.15 * random.draw_smooth_noise(size, 12)
    layer = (random.draw_uniform(3, 20) * (noise - 0.4)).clamp(0, 1)
    bright = _build_tint(_LIPID, random.draw_uniform(3, 12))
    dark = _build_tint(_BLOOD, random.draw_uniform(2, 5))
    return _apply_layer(batch, random, layer, torch.where(random.draw_bernoulli(0.7), bright, dark))


def add_flame_hemorrhages(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add ragged and flame-shaped hemorrhages."""
    streaks = _draw_texture(batch, random, 3, 8, random.draw_uniform(1, 5))
    noise = _draw_texture(batch, random, 20, 45) + 0.3 * streaks
    layer = (random.draw_uniform(1, 4) * (noise - 1)).clamp(0, 1)
    return _apply_layer(batch, random, layer, _build_tint(_BLOOD, random.draw_uniform(3, 8)))


def add_choroidal_vessels(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add the bright, winding bands of a tessellated fundus."""
    waves = _draw_texture(batch, random, 12, 30, random.draw_uniform(1.5, 4))
    layer = torch.exp(-(waves**2) / 0.15) - 0.4
    return _apply_layer(batch, random, layer, _build_tint(_CHOROID, random.draw_uniform(1, 4)))


LESIONS = (add_spots, add_exudates, add_atrophy, add_flame_hemorrhages, add_choroidal_vessels)


def _draw_texture(
    batch: ImageBatch,
    random: RandomSource,
    min_spacing: float,
    max_spacing: float,
    elongation: Tensor | None = None,
) -> Tensor:
    stretch = random.draw_uniform(1, max_spacing / min_spacing)
    if elongation is not None:
        is_vertical = random.draw_bernoulli(0.5)
        stretch = torch.where(
            torch.cat([is_vertical, ~is_vertical], 1), elongation * stretch, stretch
        )
    return random.draw_smooth_noise(batch.pixels.shape[2:], min_spacing, stretch)


def _build_tint(color: tuple[float, ...], strength: Tensor) -> Tensor:
    return torch.cat([channel * strength for channel in color], 1)


def _apply_layer(
    batch: ImageBatch, random: RandomSource, layer: Tensor, tint: Tensor
) -> ImageBatch:
    layer = blur_gaussian(layer, random.draw_uniform(0.7, 2.2), 6)
    gain = layer * (batch.contrast.clamp(max=_MAX_CONTRAST) * tint)
    return batch._replace(pixels=batch.pixels.addcmul(batch.pixels, gain))
