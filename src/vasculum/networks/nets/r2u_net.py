"""R2U-Net, the recurrent residual U-Net (Alom et al. 2018)."""

from functools import partial

from torch import Tensor, nn

from vasculum.networks.base import Decoder, UNetBase
from vasculum.networks.layers.blocks import (
    ResidualSum,
    build_conv,
    build_conv_bn_relu,
    build_nearest_upsample,
)


class RecurrentConv(nn.Module):
    """One convolution block U applied three times: h = U(x), then twice h = U(x + h)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.unit = build_conv_bn_relu(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.unit(x + self.unit(x + self.unit(x)))


def build_recurrent_residual_block(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        build_conv(in_channels, out_channels, 1),
        ResidualSum(
            nn.Sequential(RecurrentConv(out_channels), RecurrentConv(out_channels)), nn.Identity()
        ),
    )


def build_r2u_net(width: int = 64) -> UNetBase:
    block = build_recurrent_residual_block
    return UNetBase(
        width, 5, block, partial(Decoder, bottleneck=block, block=block, up=build_nearest_upsample)
    )
