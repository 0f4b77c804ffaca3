"""Attention U-Net (Oktay et al. 2018)."""

from functools import partial

import torch
from torch import Tensor, nn

from vasculum.networks.base import Decoder, UNetBase
from vasculum.networks.layers.blocks import build_conv, build_nearest_upsample


class AttentionGate(nn.Module):
    """Weights a skip connection, pixel by pixel, by its agreement with the decoder's features."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(1, channels // 2)
        self.encoded, self.upsampled, self.gate = (
            nn.Sequential(build_conv(in_channels, out_channels, 1), nn.BatchNorm2d(out_channels))
            for in_channels, out_channels in [
                (channels, hidden_channels),
                (channels, hidden_channels),
                (hidden_channels, 1),
            ]
        )

    def forward(self, encoded: Tensor, upsampled: Tensor) -> Tensor:
        agreement = torch.relu(self.encoded(encoded) + self.upsampled(upsampled))
        return encoded * torch.sigmoid(self.gate(agreement))


def build_attention_unet(width: int = 64) -> UNetBase:
    return UNetBase(
        width, 5, decoder=partial(Decoder, up=build_nearest_upsample, skip=AttentionGate)
    )
