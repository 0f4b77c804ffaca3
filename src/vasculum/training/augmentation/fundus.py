"""The transforms of the style `fundus`, for whole frames and for every output at once."""

import torch
from torch import Tensor

from vasculum.training.augmentation.base import (
    ImageBatch,
    RandomSource,
    blur_gaussian,
    compute_luma,
    get_coordinates,
)
from vasculum.training.augmentation.camera import draw_grain


def crop_fov(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Give a zoomed view a round field again, or leave it rectangular; sometimes cut it flat."""
    x, y = get_coordinates(batch.pixels)
    is_inside = random.draw_bernoulli(0.15) | (x**2 + y**2 <= 1)
    half_height = 1 - random.draw_bernoulli(0.25) * random.draw_uniform(0.05, 0.35)
    return batch._replace(fov_mask=batch.fov_mask * (is_inside & (y.abs() <= half_height)))


def defocus_unevenly(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Blend in an astigmatic blur, to a degree that varies over the field; sometimes sharpen."""
    sigma = random.draw_log_uniform(0.6, 3.2) * random.draw_log_uniform(0.75, 1.33, 2)
    blurred = blur_gaussian(torch.cat([batch.pixels * batch.fov_mask, batch.fov_mask], 1), sigma, 8)
    blurred = blurred[:, :3] / blurred[:, 3:].clamp(min=1e-3)
    amount = (0.9 + 0.35 * _draw_field(batch, random, 2)).clamp(0, 1)
    amount = torch.where(random.draw_bernoulli(0.25), random.draw_uniform(-1.2, -0.2), amount)
    return batch._replace(pixels=torch.lerp(batch.pixels, blurred, amount).clamp(0, 255))


def add_vignetting(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Darken away from a random center, and shade smoothly."""
    falloff = _draw_squared_distance(batch, random, 0.6) * random.draw_uniform(-0.1, 0.8)
    shading = _draw_field(batch, random, 3) * random.draw_uniform(0, 0.4)
    return batch._replace(pixels=batch.pixels * torch.exp(shading - falloff))


def add_haze(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Blend toward a flat color, as a cataract does."""
    amount = _draw_field(batch, random, 3) * random.draw_uniform(0, 0.2)
    amount = (amount + random.draw_uniform(0, 0.6)).clamp(0, 0.85)
    color = _compute_mean_color(batch) * random.draw_log_uniform(0.7, 1.5)
    color = (color + random.draw_uniform(0, 64)) * random.draw_log_uniform(0.85, 1.18, 3)
    return batch._replace(pixels=torch.lerp(batch.pixels, color, amount))


def add_dust(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add a round shadow or reflection, which must not pass for the fovea or the disc."""
    distance = _draw_squared_distance(batch, random, 0.8)
    spot = torch.sigmoid(4 * (1 - distance / random.draw_log_uniform(0.015, 0.16) ** 2))
    return batch._replace(pixels=batch.pixels * (1 + spot * random.draw_uniform(-0.35, 0.6)))


def change_tone(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Change exposure, white balance, gamma and saturation; sometimes mix green into a channel."""
    is_extreme, mean_color = random.draw_bernoulli(0.2), _compute_mean_color(batch)
    exposure = torch.where(
        is_extreme, random.draw_log_uniform(0.2, 1.8), random.draw_log_uniform(0.7, 1.35)
    )
    gain = exposure * random.draw_log_uniform(0.7, 1.4, 3) * mean_color
    gamma = random.draw_log_uniform(0.7, 1.45) * random.draw_log_uniform(0.88, 1.14, 3)
    relative = (batch.pixels / mean_color.clamp(min=2.55)).clamp(min=1e-4)
    pixels = ((relative.log() * gamma).exp() * gain).clamp(0, 255)

    red, green, blue = pixels.split(1, 1)
    scaled_green = green * random.draw_uniform(-0.3, 1).clamp(min=0)
    blue = torch.where(random.draw_bernoulli(0.2), scaled_green, blue)
    fraction = random.draw_uniform(0, 0.7) * random.draw_bernoulli(0.15)
    red = torch.lerp(red, green * random.draw_uniform(0.5, 1.5), fraction)
    saturation = random.draw_log_uniform(0.6, 1.25)
    mixed = torch.cat([red, green, blue], 1)
    return batch._replace(pixels=torch.lerp(compute_luma(pixels), mixed, saturation))


def add_shot_noise(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add noise that grows with the square root of the exposure."""
    exposure = (_compute_mean_color(batch)[:, 1:2] / 255).clamp(min=0.05)
    sigma = random.draw_log_uniform(0.66, 10) * exposure.sqrt()
    return batch._replace(pixels=batch.pixels + sigma * draw_grain(batch.pixels, random))


def round_pixels(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Round to 8 bits, which a dark image shows."""
    return batch._replace(pixels=batch.pixels.round())


def _compute_mean_color(batch: ImageBatch) -> Tensor:
    area = batch.fov_mask.sum((2, 3), keepdim=True).clamp(min=1)
    return (batch.pixels * batch.fov_mask).sum((2, 3), keepdim=True) / area


def _draw_field(batch: ImageBatch, random: RandomSource, cell_count: int) -> Tensor:
    size = batch.pixels.shape[2:]
    return random.draw_smooth_noise(size, max(size) / cell_count)


def _draw_squared_distance(batch: ImageBatch, random: RandomSource, limit: float) -> Tensor:
    x, y = (axis - random.draw_uniform(-limit, limit) for axis in get_coordinates(batch.pixels))
    return x**2 + y**2
