"""A fast single-output U-Net that computes at half the frame's resolution."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from vasculum.networks.base import Network
from vasculum.networks.layers.attention import AttentionFusion, SpatialAttention
from vasculum.networks.layers.blocks import ResidualSum, build_conv, build_conv_bn_relu


class HalfUNet(Network):
    """A stem of stride 2, additive skips, and a pixel shuffle back to the full size."""

    def __init__(self, width: int = 32, levels: int = 4, attention: bool = False) -> None:
        super().__init__()
        self.multiple = 1 << levels
        widths = [width * multiplier // 2 for multiplier in (2, 3, 4, 6, 8)[:levels]]
        width_pairs = list(pairwise(widths))
        self.stem = nn.Sequential(
            nn.Conv2d(3, width, 4, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            build_conv_bn_relu(width, width, bias=False),
        )
        self.downs = nn.ModuleList(
            nn.Sequential(
                build_conv_bn_relu(fine, coarse, stride=2, bias=False),
                ResidualSum(build_conv_bn_relu(coarse, coarse, bias=False), nn.Identity()),
            )
            for fine, coarse in width_pairs
        )
        self.bottleneck = AttentionFusion(widths[-1]) if attention else nn.Identity()
        self.gates = nn.ModuleList(
            SpatialAttention() if attention else nn.Identity() for _ in width_pairs
        )
        self.projections = nn.ModuleList(
            build_conv(coarse, fine, 1) for fine, coarse in reversed(width_pairs)
        )
        self.blocks = nn.ModuleList(
            build_conv_bn_relu(fine, fine, bias=False) for fine, _ in reversed(width_pairs)
        )
        self.head = nn.Sequential(build_conv(width, 4), nn.PixelShuffle(2))

    def compute_logits(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        x = self.bottleneck(x)
        for gate, project, block in zip(self.gates, self.projections, self.blocks, strict=True):
            x = block(gate(skips.pop()) + F.interpolate(project(x), scale_factor=2))
        return self.head(x)
