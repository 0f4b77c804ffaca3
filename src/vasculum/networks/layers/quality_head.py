"""FundusNet's quality head: two logits from the encoder's features, averaged over the field."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GRADABLE_LEVEL_COUNT = 4  # deeper levels generalized worse to held-out cameras
HIDDEN_WIDTH = 32
LOG_OFFSET = 0.1  # limits the gain of the logarithm on nearly inactive channels
_COVERAGE_LEVEL = 2  # the index of the encoder level at the coverage map's stride of 8


def pool_levels(levels: Sequence[Tensor], coverage: Tensor) -> Tensor:
    """Return each level's mean weighted by `coverage`, concatenated as (N, sum(widths), 1, 1)."""
    means = []
    for index, level in enumerate(levels):
        factor = 2 ** abs(index - _COVERAGE_LEVEL)
        features = F.avg_pool2d(level, factor) if index < _COVERAGE_LEVEL else level
        weights = F.avg_pool2d(coverage, factor) if index > _COVERAGE_LEVEL else coverage
        area = weights.mean((2, 3), keepdim=True).clamp(min=1e-3)
        means.append((features * weights).mean((2, 3), keepdim=True) / area)
    return torch.cat(means, 1)


class QualityHead(nn.Module):
    """Classify the logarithm of the pooled features. Both decisions are `logit >= 0`.

    The features' standardization is folded into the weights. The layers are `nn.Linear`, which
    the quantizer leaves in floating point: 8-bit inputs are too coarse for them.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.gradable = nn.Linear(sum(widths[:GRADABLE_LEVEL_COUNT]), 1)
        self.fundus_hidden = nn.Linear(sum(widths), HIDDEN_WIDTH)
        self.fundus_output = nn.Linear(HIDDEN_WIDTH, 1)

    def forward(self, levels: Sequence[Tensor], coverage: Tensor) -> Tensor:
        """Return (N, 2, 1, 1) logits: gradable, and is-fundus.

        Args:
            levels: The six encoder outputs, before the decoder replaces them. Level 2 includes
                the output of `background_stem`.
            coverage: (N, 1, H/8, W/8), the last channel of the background input.
        """
        return self.classify_features(pool_levels(levels, coverage).flatten(1))[:, :, None, None]

    def classify_features(self, pooled: Tensor) -> Tensor:
        """Return (N, 2) logits for (N, sum(widths)) pooled features."""
        features = torch.log(pooled + LOG_OFFSET)
        gradable = self.gradable(features[:, : self.gradable.in_features])
        return torch.cat([gradable, self.fundus_output(F.relu(self.fundus_hidden(features)))], 1)
