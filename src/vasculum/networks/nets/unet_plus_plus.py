"""UNet++ (Zhou et al. 2018), without deep supervision."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vasculum.networks.base import Encoder, Network
from vasculum.networks.layers.blocks import build_conv, build_double_conv

_LEVEL_COUNT = 5


class UNetPlusPlus(Network):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.encoder = Encoder(3, [width << i for i in range(_LEVEL_COUNT)], build_double_conv)
        self.nodes = nn.ModuleDict(
            {
                f"{i}_{j}": build_double_conv((j + 2) * (width << i), width << i)
                for j in range(1, _LEVEL_COUNT)
                for i in range(_LEVEL_COUNT - j)
            }
        )
        self.head = build_conv(width, 1, 1)

    def compute_logits(self, x: Tensor) -> Tensor:
        rows = [[first] for first in self.encoder(x)]
        # Deepest row first, so that each row can be freed once the one above has read it.
        while len(rows) > 1:
            lower_row, i = rows.pop(), len(rows) - 1
            for j, coarse in enumerate(lower_row, start=1):
                upsampled = F.interpolate(
                    coarse, scale_factor=2, mode="bilinear", align_corners=True
                )
                rows[i].append(
                    _apply_to_concatenation(self.nodes[f"{i}_{j}"], [*rows[i], upsampled])
                )
        return self.head(rows[0][-1])


def _apply_to_concatenation(node: nn.Module, parts: list[Tensor]) -> Tensor:
    """Apply a double convolution `node` to `parts` concatenated along their channels."""
    if not torch.compiler.is_exporting():
        return node(torch.cat(parts, dim=1))
    # The same sum, part by part: a runtime's copies of the concatenation take gigabytes at 1008².
    weights = node.get_parameter("0.0.weight").split([part.shape[1] for part in parts], dim=1)
    x = F.conv2d(parts[0], weights[0], node.get_parameter("0.0.bias"), padding=1)
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        x = x + F.conv2d(part, weight, padding=1)
    for name in ("0.1", "0.2", "1"):
        x = node.get_submodule(name)(x)
    return x
