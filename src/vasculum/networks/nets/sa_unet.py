"""SA-UNet (Guo et al. 2021), in the form that has the 0.48M parameters that Peng reports."""

from torch import nn

from vasculum.networks.base import Decoder, UNetBase
from vasculum.networks.layers.attention import SpatialAttention
from vasculum.networks.layers.blocks import build_dropblock_conv, repeat_twice


def build_sa_decoder(widths: list[int]) -> Decoder:
    def build_bottleneck(in_channels: int, out_channels: int) -> nn.Module:
        return nn.Sequential(
            build_dropblock_conv(in_channels, out_channels),
            SpatialAttention(),
            build_dropblock_conv(out_channels, out_channels),
        )

    return Decoder(widths, build_bottleneck, repeat_twice(build_dropblock_conv))


def build_sa_unet(width: int = 16) -> UNetBase:
    return UNetBase(width, 4, repeat_twice(build_dropblock_conv), build_sa_decoder)
