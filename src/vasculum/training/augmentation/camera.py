"""The transforms of the style `camera`: another camera's color, light, focus and noise."""

import math
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from vasculum.training.augmentation.base import (
    ImageBatch,
    RandomSource,
    blur_gaussian,
    compute_luma,
    get_coordinates,
    list_shifts,
    resize_bilinear,
)

_MAX_VESSEL_RADIUS = 8  # in pixels; a wider vessel gets the reflex of this one
_JPEG_BLOCK = 8


def add_vessel_reflex(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Brighten the centerline of wide vessels, as young eyes and laser scanners show it."""
    unit_sigma = torch.ones_like(batch.contrast)
    depth = blur_gaussian(_compute_depth((batch.foreground > 0.5).float()), unit_sigma, 2)
    radius = _dilate_axis(_dilate_axis(depth, 2, 3), 3, 3)
    center = (1 + (depth - radius) / (random.draw_uniform(0.2, 0.5) * radius + 1e-3)).clamp(0, 1)
    strength = random.draw_uniform(0.3, 1.3) * (radius - random.draw_uniform(1.5, 3)).clamp(0, 1)
    reflex = blur_gaussian(center * strength, 0.7 * unit_sigma, 2)
    smoothed = blur_gaussian(batch.pixels, 1.5 * unit_sigma, 3)
    darkness = (resize_bilinear(batch.background, smoothed) - smoothed).clamp(min=0)
    return batch._replace(pixels=batch.pixels + reflex * darkness)


def add_uneven_light(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Multiply by smooth shading, and add smooth glare."""
    shading = random.draw_uniform(-0.7, 0.2, 4).exp().view(-1, 1, 2, 2)
    glare = random.draw_uniform(channels=4).view(-1, 1, 2, 2) ** 2
    color = random.draw_uniform(0.5, 1, 3) * random.draw_uniform(0, 90)
    pixels, background = (
        values * resize_bilinear(shading, values) + resize_bilinear(glare, values) * color
        for values in (batch.pixels, batch.background)
    )
    return batch._replace(pixels=pixels, background=background)


def mix_colors(batch: ImageBatch, random: RandomSource, strength: float) -> ImageBatch:
    """Change exposure, white balance and the cross-talk between channels."""
    gains = torch.exp(strength * (random.draw_uniform(-1, 1, 3) + random.draw_uniform(-1.3, 0.3)))
    cross_talk = random.draw_uniform(0, strength) * random.draw_uniform(0, 0.6, 9)
    matrix = torch.eye(3, device=gains.device) + cross_talk.view(-1, 3, 3)
    matrix = gains.view(-1, 3, 1) * matrix / matrix.sum(2, keepdim=True)
    pixels, background = (
        (matrix @ values.flatten(2)).view_as(values) for values in (batch.pixels, batch.background)
    )
    return batch._replace(pixels=pixels, background=background)


def jitter_contrast(batch: ImageBatch, random: RandomSource, strength: float) -> ImageBatch:
    """Change the contrast that normalization divides by."""
    factor = random.draw_uniform(-1.3 * strength, 1.3 * strength).exp()
    return batch._replace(contrast=batch.contrast * factor)


def overexpose_red(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Raise red to around saturation, with green at a usual level."""
    ordered = batch.background.flatten(2).sort(2).values
    levels = ordered[:, :2, int(0.8 * ordered.shape[2]), None, None] + 1
    targets = torch.cat([random.draw_uniform(220, 360), random.draw_uniform(70, 170)], 1)
    gains = torch.cat([targets / levels, torch.ones_like(batch.contrast)], 1)
    return batch._replace(pixels=batch.pixels * gains, background=batch.background * gains)


def convert_to_gray(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Keep green, as in a red-free photograph, or luma, whose contrast is lower, or a blend."""
    fraction = random.draw_uniform(-1, 2).clamp(0, 1)
    pixels, background = (
        torch.lerp(values[:, 1:2], compute_luma(values), fraction).repeat(1, 3, 1, 1)
        for values in (batch.pixels, batch.background)
    )
    contrast = batch.contrast * (1 - 0.3 * fraction)
    return batch._replace(pixels=pixels, background=background, contrast=contrast)


def blur_or_sharpen(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Blur, or sharpen as some cameras do."""
    blurred = blur_gaussian(batch.pixels, random.draw_uniform(0.5, 1.8), 5)
    amount = torch.where(random.draw_bernoulli(0.7), 1.0, -random.draw_uniform(0.5, 2))
    return batch._replace(pixels=torch.lerp(batch.pixels, blurred, amount))


def add_grain(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Add noise in proportion to the image's own contrast."""
    level = batch.background[:, 1:2].mean((2, 3), keepdim=True) + 10
    sigma = random.draw_uniform(0.1, 0.8) * batch.contrast * level
    return batch._replace(pixels=batch.pixels + sigma * draw_grain(batch.pixels, random))


def draw_grain(like: Tensor, random: RandomSource) -> Tensor:
    """Return noise of about unit size, from fine to coarse and from colored to gray."""
    height, width = like.shape[2:]
    coarse = 1.5 * resize_bilinear(random.draw_noise(3, height // 2, width // 2), like)
    noise = torch.lerp(random.draw_noise(3, height, width), coarse, random.draw_uniform())
    return torch.lerp(noise, noise[:, 1:2], random.draw_uniform())


def compress_jpeg(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Quantize the 8 x 8 DCT of luma and of two color differences, as JPEG does."""
    pixels = batch.pixels.clamp(0, 255)
    index = torch.arange(_JPEG_BLOCK, device=pixels.device)
    basis = torch.cos((2 * index + 1) * index[:, None] * (math.pi / (2 * _JPEG_BLOCK)))
    basis = basis * torch.where(index == 0, _JPEG_BLOCK**-0.5, 0.5)[:, None]
    basis = torch.kron(basis, basis)
    frequency = (index + index[:, None]).view(-1, 1)
    steps = torch.stack([12 + 7.0 * frequency, 17 + 14.0 * frequency, 17 + 14.0 * frequency])
    steps = steps * random.draw_log_uniform(0.15, 0.9)

    luma = compute_luma(pixels)
    planes = torch.cat([luma, 0.564 * (pixels[:, 2:] - luma), 0.713 * (pixels[:, :1] - luma)], 1)
    blocks = F.pixel_unshuffle(planes, _JPEG_BLOCK)
    coefficients = basis @ blocks.reshape(len(pixels), 3, _JPEG_BLOCK**2, -1)
    blocks = (basis.T @ (torch.round(coefficients / steps) * steps)).reshape(blocks.shape)
    luma, blue, red = F.pixel_shuffle(blocks, _JPEG_BLOCK).split(1, 1)
    channels = [luma + red / 0.713, luma - 0.344 * blue - 0.714 * red, luma + blue / 0.564]
    return batch._replace(pixels=torch.cat(channels, 1))


def move_fov_boundary(batch: ImageBatch, random: RandomSource) -> ImageBatch:
    """Cut the field of view by a circle that passes near the label, as if aimed elsewhere."""
    is_marked = (batch.foreground > 0.5).float()
    area = is_marked.sum((2, 3), keepdim=True)
    radius, angle = random.draw_uniform(1.6, 2.6), random.draw_uniform(0, 2 * math.pi)
    distance = radius - random.draw_uniform(0.04, 0.6)
    squares = []
    for axis, direction in zip(get_coordinates(is_marked), (angle.cos(), angle.sin()), strict=True):
        centroid = (axis * is_marked).sum((2, 3), keepdim=True) / area.clamp(min=1)
        anchor = torch.where(area > 0, centroid, random.draw_uniform(-1, 1))
        squares.append((axis - anchor - distance * direction) ** 2)
    return batch._replace(fov_mask=batch.fov_mask * (squares[0] + squares[1] <= radius**2))


def _dilate_axis(values: Tensor, dimension: int, radius: int) -> Tensor:
    """Return the running maximum of non-negative `values`; on a CPU, far faster than pooling."""
    padded = F.pad(values, (radius, radius) if dimension == 3 else (0, 0, radius, radius))
    return reduce(torch.maximum, list_shifts(padded, dimension, radius))


def _compute_depth(mask: Tensor) -> Tensor:
    """Approximate each pixel's distance to the background, by eroding with an octagon."""
    eroded = F.pad(mask, (_MAX_VESSEL_RADIUS,) * 4, mode="replicate").to(torch.uint8)
    depth = eroded
    for index in range(_MAX_VESSEL_RADIUS):
        vertical = reduce(torch.minimum, list_shifts(eroded, 2, 1))
        left, _, right = list_shifts(vertical if index % 2 else eroded[:, :, 1:-1], 3, 1)
        eroded = left.minimum(right).minimum(vertical[..., 1:-1])
        depth = depth[..., 1:-1, 1:-1] + eroded
    return depth.float()
