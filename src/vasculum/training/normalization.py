"""`build_network_inputs` for batches in PyTorch. Tests hold the two equal."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vasculum.training.augmentation.base import ImageBatch, resize_bilinear
from vasculum.transforms.decomposition import BACKGROUND_STRIDE
from vasculum.transforms.input_spec import InputSpec

# Both in gray levels; they limit the noise gain in dark channels.
_DARK_OFFSET, _DECOMPOSED_DARK_OFFSET = 10.0, 0.04 * 255
_MAX_OUTPUT, _DECOMPOSED_MAX_OUTPUT = 4.0, 6.0
_BLUR_SIGMA, _BLUR_RADIUS = 3.2, 9
_MIN_COVERAGE = 1e-3
_MIN_CONTRAST, _MAX_CONTRAST = 0.005, 0.25


def normalize_batch(spec: InputSpec, batch: ImageBatch) -> list[Tensor]:
    """Return each (N, C, h, w) float32 input of a network whose frame is `spec`."""
    if spec.normalise == "decomposed":
        return _decompose_pixels(batch.pixels * batch.fov_mask)
    channels = slice(1, 2) if spec.channels == "g" else slice(len(spec.channels))
    values = batch.pixels[:, channels]
    if spec.normalise:
        background = batch.background[:, channels]
        gain = resize_bilinear(0.5 / (batch.contrast * (background + _DARK_OFFSET)), values)
        values = (values - resize_bilinear(background, values)) * gain
        values = values.clamp(-_MAX_OUTPUT, _MAX_OUTPUT)
    else:
        values = values / 255
    if spec.masks_background:
        values = values * batch.fov_mask
    if spec.channels == "rg":
        return [torch.cat([values, values[:, 1:]], 1)]
    return [values.expand(-1, 3, -1, -1)]


def _decompose_pixels(pixels: Tensor) -> list[Tensor]:
    """Split RGB that is 0 outside the field of view into local contrast and log background."""
    is_inside = (pixels.amax(1, keepdim=True) > 0).float()
    color, coverage = (F.avg_pool2d(each, BACKGROUND_STRIDE) for each in (pixels, is_inside))
    taps = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=pixels.device)
    kernel = torch.softmax(-0.5 * (taps / _BLUR_SIGMA) ** 2, 0).repeat(4, 1, 1, 1)
    blurred = F.conv2d(torch.cat([color, coverage], 1), kernel, padding=(0, _BLUR_RADIUS), groups=4)
    blurred = F.conv2d(blurred, kernel.mT, padding=(_BLUR_RADIUS, 0), groups=4)
    background = blurred[:, :3] / blurred[:, 3:].clamp(min=_MIN_COVERAGE) + _DECOMPOSED_DARK_OFFSET
    ratio = (pixels + _DECOMPOSED_DARK_OFFSET) / resize_bilinear(background, pixels) - 1
    ratio = ratio * is_inside

    area = coverage.mean((2, 3), keepdim=True).clamp(min=_MIN_COVERAGE)
    contrast = ratio[:, 1:2].abs().clamp(max=_MAX_CONTRAST).mean((2, 3), keepdim=True) / area
    scaled = ratio * (0.5 / contrast.clamp(min=_MIN_CONTRAST))
    compressed = scaled * torch.rsqrt(1 + 0.5 * scaled.abs())
    mean_color = color.mean((2, 3), keepdim=True) / area
    log_background = torch.log(background / (mean_color + _DECOMPOSED_DARK_OFFSET))
    return [
        compressed.clamp(-_DECOMPOSED_MAX_OUTPUT, _DECOMPOSED_MAX_OUTPUT),
        torch.cat([2 * log_background * coverage, coverage], 1),
    ]
