"""What every intensity transform takes, and the filters that several of them share."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

UNIFORM_COUNT = 32  # the most random numbers that one transform may draw for a sample
LUMA = (0.299, 0.587, 0.114)
_NOISE_LENGTH = 2**22  # a power of two, above the number of values in a 1,024-pixel frame


class ImageBatch(NamedTuple):
    """The float32 images that intensity transforms change. Colors are in gray levels, 0 to 255.

    Attributes:
        pixels: (N, 3, H, W) RGB.
        fov_mask: (N, 1, H, W), 1 inside the field of view.
        background: (N, 3, H / 8, W / 8) blurred color.
        contrast: (N, 1, 1, 1) mean relative difference between green and its background.
        foreground: (N, 1, H, W) label from 0 to 1, which transforms only read.
    """

    pixels: Tensor
    fov_mask: Tensor
    background: Tensor
    contrast: Tensor
    foreground: Tensor


def create_noise_table(device: torch.device) -> Tensor:
    """Return the fixed standard normal values that `RandomSource` reads at random offsets."""
    return torch.randn(_NOISE_LENGTH, generator=torch.Generator().manual_seed(0)).to(device)


class RandomSource:
    """Hands out each sample's random numbers as (N, channels, 1, 1) parameters or as noise.

    Args:
        uniforms: (N, UNIFORM_COUNT) values from 0 to 1.
        noise_table: The result of `create_noise_table`.
    """

    def __init__(self, uniforms: Tensor, noise_table: Tensor) -> None:
        self._uniforms, self._noise_table = uniforms[..., None, None], noise_table
        self._position = 0

    def draw_uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        """Return values from `low` to `high`."""
        values = self._uniforms.narrow(1, self._position, channels)
        self._position += channels
        return values * (high - low) + low

    def draw_log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Return values from `low` to `high` whose logarithm is uniform."""
        return self.draw_uniform(math.log(low), math.log(high), channels).exp()

    def draw_bernoulli(self, probability: float) -> Tensor:
        """Return booleans that are true with `probability`."""
        return self.draw_uniform() < probability

    def draw_noise(self, channels: int, height: int, width: int) -> Tensor:
        """Return (N, channels, height, width) standard normal values."""
        offsets = self.draw_uniform(0, _NOISE_LENGTH).long().view(-1, 1)
        indices = offsets + torch.arange(channels * height * width, device=offsets.device)
        values = self._noise_table.index_select(0, indices.flatten() & (_NOISE_LENGTH - 1))
        return values.view(-1, channels, height, width)

    def draw_smooth_noise(
        self, size: Sequence[int], spacing: float, stretch: Tensor | None = None, channels: int = 1
    ) -> Tensor:
        """Return (N, channels, *size) bicubic interpolation between standard normal nodes.

        Args:
            size: The height and width.
            spacing: The distance between nodes, in pixels.
            stretch: (N, 1 or 2, 1, 1) factors of at least 1 on `spacing`, along y and x.
        """
        node_count, device = int(max(size) / spacing) + 4, self._uniforms.device
        positions = (torch.arange(max(size), device=device).view(1, 1, -1, 1) + 0.5) / spacing
        if stretch is not None:
            positions = positions / stretch
        distance = (positions + 1 - torch.arange(node_count, device=device)).abs().clamp(max=2)
        weights = torch.where(  # Keys's cubic kernel, with a = -0.75
            distance < 1,
            (1.25 * distance - 2.25) * distance**2 + 1,
            -0.75 * (distance - 1) * (distance - 2) ** 2,
        )
        nodes = self.draw_noise(channels, node_count, node_count)
        return weights[:, :1, : size[0]] @ nodes @ weights[:, -1:, : size[1]].mT


type Transform = Callable[[ImageBatch, RandomSource], ImageBatch]


def blur_gaussian(values: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Blur (N, C, H, W) `values` by (N, 1 or 2, 1, 1) `sigma` along y and x, up to `radius`."""
    taps = torch.arange(-radius, radius + 1, device=values.device)
    kernels = torch.softmax(-0.5 * (taps / sigma) ** 2, dim=3)
    result = F.pad(values, (radius,) * 4, mode="replicate")
    # Sums of shifted copies are faster than a grouped convolution, on a CPU and when compiled.
    for dimension, kernel in (2, kernels[:, :1]), (3, kernels[:, -1:]):
        shifted, weights = list_shifts(result, dimension, radius), kernel.split(1, 3)
        result = shifted[0] * weights[0]
        for each, weight in zip(shifted[1:], weights[1:], strict=True):
            result.addcmul_(each, weight)
    return result


def list_shifts(padded: Tensor, dimension: int, radius: int) -> list[Tensor]:
    """Return the views of `padded` at each shift, without its `radius` at both ends."""
    length = padded.shape[dimension] - 2 * radius
    return [padded.narrow(dimension, start, length) for start in range(2 * radius + 1)]


def resize_bilinear(values: Tensor, like: Tensor) -> Tensor:
    """Resample (N, C, h, w) `values` to the height and width of `like`."""
    return F.interpolate(values, size=like.shape[2:], mode="bilinear")


def compute_luma(pixels: Tensor) -> Tensor:
    """Return the (N, 1, H, W) luma of (N, 3, H, W) RGB."""
    red, green, blue = pixels.split(1, 1)
    return (LUMA[0] * red).add(green, alpha=LUMA[1]).add(blue, alpha=LUMA[2])


def get_coordinates(like: Tensor) -> tuple[Tensor, Tensor]:
    """Return x as (1, 1, 1, W) and y as (1, 1, H, 1) of the pixel centers, each from -1 to 1."""
    y, x = ((torch.arange(n, device=like.device) + 0.5) * (2 / n) - 1 for n in like.shape[2:])
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)
