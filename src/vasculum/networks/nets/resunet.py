"""ResUNet (Zhang, Liu and Wang 2018)."""

import torch
from torch import Tensor, nn

from vasculum.networks.base import Network
from vasculum.networks.layers.blocks import (
    ResidualSum,
    build_conv,
    build_conv_bn_relu,
    build_transposed_upsample,
)


def build_preactivation_block(in_channels: int, out_channels: int, stride: int) -> nn.Module:
    """Return a residual block whose batch norm and ReLU precede each convolution."""
    main = nn.Sequential(
        nn.BatchNorm2d(in_channels),
        nn.ReLU(),
        build_conv_bn_relu(in_channels, out_channels, stride=stride),
        build_conv(out_channels, out_channels),
    )
    return ResidualSum(
        main,
        nn.Sequential(
            build_conv(in_channels, out_channels, stride=stride), nn.BatchNorm2d(out_channels)
        ),
    )


class ResUNet(Network):
    multiple = 8

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width]
        self.stem = ResidualSum(
            nn.Sequential(build_conv_bn_relu(3, width), build_conv(width, width)),
            build_conv(3, width),
        )
        self.downs = nn.ModuleList(
            build_preactivation_block(channels, 2 * channels, 2) for channels in widths
        )
        self.ups = nn.ModuleList(
            build_transposed_upsample(2 * channels, 2 * channels) for channels in reversed(widths)
        )
        self.blocks = nn.ModuleList(
            build_preactivation_block(3 * channels, channels, 1) for channels in reversed(widths)
        )
        self.head = build_conv(width, 1, 1)

    def compute_logits(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for up, block in zip(self.ups, self.blocks, strict=True):
            x = block(torch.cat([up(x), skips.pop()], dim=1))
        return self.head(x)
