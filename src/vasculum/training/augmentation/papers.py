"""The intensity transforms of the styles `peng` and `wang`."""

import torch
import torch.nn.functional as F

from vasculum.training.augmentation.base import ImageBatch, RandomSource, compute_luma

_NOISE_SIGMA = 0.01 * 255


def add_gaussian_noise(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add independent noise to each channel of each pixel."""
    noise = random.draw_noise(*batch.pixels.shape[1:])
    return batch._replace(pixels=batch.pixels.add(noise, alpha=_NOISE_SIGMA).clamp(0, 255))


def scale_brightness(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Multiply all channels by one factor."""
    factor = random.draw_uniform(0.8, 1.2)
    return batch._replace(pixels=batch.pixels * factor, background=batch.background * factor)


def jitter_color(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Apply Pillow's Color, Brightness, Contrast and Sharpness, as SA-UNet's code does."""
    pixels = batch.pixels
    pixels = torch.lerp(compute_luma(pixels), pixels, random.draw_uniform(0, 3)).clamp(0, 255)
    pixels = (pixels * random.draw_uniform(1, 2)).clamp(0, 255)
    mean = compute_luma(pixels).mean((2, 3), keepdim=True)
    pixels = torch.lerp(mean, pixels, random.draw_uniform(1, 2)).clamp(0, 255)
    padded = F.pad(pixels, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    box_sum = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    smoothed = box_sum.add(pixels, alpha=4) / 13  # Pillow's SMOOTH filter
    return batch._replace(pixels=torch.lerp(smoothed, pixels, random.draw_uniform(0, 3)))
