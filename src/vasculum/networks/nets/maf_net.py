"""MAF-Net (Peng et al. 2024), its ablations, and its layer table as printed."""

from functools import partial

from torch import nn

from vasculum.networks.base import Decoder, SkipConnection, UNetBase
from vasculum.networks.layers.attention import AttentionFusion, SpatialAttention
from vasculum.networks.layers.blocks import (
    BlockFactory,
    build_conv,
    build_dropblock_conv,
    repeat_twice,
)
from vasculum.networks.layers.dropblock import DropBlock


def build_maf_decoder(
    widths: list[int],
    conv_block: BlockFactory = build_dropblock_conv,
    use_sam: bool = True,
    use_afm: bool = True,
) -> Decoder:
    def build_bottleneck(in_channels: int, out_channels: int) -> nn.Module:
        return nn.Sequential(
            conv_block(in_channels, out_channels),
            AttentionFusion(out_channels) if use_afm else nn.Identity(),
            conv_block(out_channels, out_channels),
        )

    return Decoder(
        widths,
        build_bottleneck,
        repeat_twice(conv_block),
        skip=lambda _: SkipConnection(SpatialAttention() if use_sam else None),
    )


def _build_conv_relu(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(build_conv(in_channels, out_channels), nn.ReLU(inplace=True))


def build_maf_net(
    width: int = 16,
    keep_probability: float = 0.9,
    use_sam: bool = True,
    use_afm: bool = True,
    use_dropblock: bool = True,
) -> UNetBase:
    """Build MAF-Net. Without `use_dropblock` it also has no batch norms outside the AFM."""
    conv_block: BlockFactory = (
        partial(build_dropblock_conv, dropout=partial(DropBlock, keep_probability))
        if use_dropblock
        else _build_conv_relu
    )
    return UNetBase(
        width,
        4,
        repeat_twice(conv_block),
        partial(build_maf_decoder, conv_block=conv_block, use_sam=use_sam, use_afm=use_afm),
    )


def build_literal_maf_net(width: int = 16) -> UNetBase:
    """Build the paper's Table 2: a third bottleneck convolution, 3 x 3 upsampling, dropout."""
    conv_block = partial(build_dropblock_conv, dropout=partial(nn.Dropout, 0.1))

    def build_decoder(widths: list[int]) -> Decoder:
        return Decoder(
            widths,
            lambda in_channels, out_channels: nn.Sequential(
                repeat_twice(conv_block)(in_channels, out_channels),
                AttentionFusion(out_channels),
                conv_block(out_channels, out_channels),
            ),
            repeat_twice(conv_block),
            lambda in_channels, out_channels: nn.ConvTranspose2d(
                in_channels, out_channels, 3, stride=2, padding=1, output_padding=1
            ),
            lambda _: SkipConnection(SpatialAttention()),
        )

    return UNetBase(width, 4, repeat_twice(conv_block), build_decoder)
