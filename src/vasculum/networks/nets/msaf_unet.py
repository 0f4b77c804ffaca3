"""MsAF-UNet (Wang, Chen and Yi 2024), and our ablations of its two blocks."""

from functools import partial

import torch
from torch import Tensor, nn

from vasculum.networks.base import Decoder, SkipConnection, UNetBase
from vasculum.networks.layers.attention import SpatialAttention
from vasculum.networks.layers.blocks import build_conv, build_conv_bn_relu


class MultiScaleExtraction(nn.Module):
    """MsFE: adds the sigmoid of four branches at different scales to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        convolutions = [build_conv_bn_relu(channels, channels, size) for size in (1, 3, 5)]
        self.branches = nn.ModuleList([*convolutions, nn.MaxPool2d(3, stride=1, padding=1)])
        self.mix = build_conv(4 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.sigmoid(
            self.mix(torch.cat([branch(x) for branch in self.branches], dim=1))
        )


class MultiScaleFusion(SkipConnection):
    """MsAF: fuses the channel-gated skip with the spatially gated decoder features."""

    def __init__(self, channels: int, transform: nn.Module | None = None) -> None:
        super().__init__(transform)
        hidden_channels = max(1, channels // 16)
        self.by_channel = nn.Sequential(
            nn.Linear(channels, hidden_channels),
            nn.ReLU(),
            nn.Linear(hidden_channels, channels),
            nn.Sigmoid(),
        )
        self.by_position = SpatialAttention()
        self.mix = build_conv(2 * channels, channels)

    def forward(self, encoded: Tensor, upsampled: Tensor) -> Tensor:
        features = self.transform(encoded)
        features = features * self.by_channel(features.mean(dim=(2, 3)))[..., None, None]
        return self.mix(torch.cat([features, self.by_position(upsampled)], dim=1))


def build_msaf_unet(width: int = 64, use_msfe: bool = True, use_msaf: bool = True) -> UNetBase:
    def build_skip(channels: int) -> SkipConnection:
        extraction = MultiScaleExtraction(channels) if use_msfe else None
        return MultiScaleFusion(channels, extraction) if use_msaf else SkipConnection(extraction)

    return UNetBase(width, 5, decoder=partial(Decoder, skip=build_skip))
