"""DropBlock (Ghiasi et al. 2018), at a fraction of the cost of the preceding convolution."""

import math

import torch
from torch import Tensor, nn

_BLOCK_SIZE = 7


class DropBlock(nn.Module):
    """Zero random squares in each channel while training, and rescale to preserve the mean."""

    def __init__(self, keep_probability: float = 0.9) -> None:
        super().__init__()
        self.keep_probability = keep_probability

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        height, width = x.shape[2:]
        block_size = min(_BLOCK_SIZE, height, width)
        mask = torch.ones_like(x)
        windows = mask.unfold(2, block_size, 1).unfold(
            3, block_size, 1
        )  # a view of every block position
        window_shape = windows.shape[:4]
        rate = (
            (1 - self.keep_probability)
            / block_size**2
            * height
            * width
            / (window_shape[2] * window_shape[3])
        )
        # One position in 500 is a seed, so sample the seeds instead of a number per position. A
        # Poisson count of samples with replacement hits each independently at `rate`.
        seed_count = int(torch.poisson(torch.tensor(-math.log1p(-rate) * window_shape.numel())))
        seeds = tuple(torch.randint(size, (seed_count,), device=x.device) for size in window_shape)
        windows.index_put_(seeds, mask.new_zeros(()))
        kept_count = mask.sum(dtype=torch.float32).clamp(min=1)
        return x * mask.mul_(mask.numel() / kept_count)
