"""CS2-Net (Mou et al. 2021). With four levels it is the light member of Peng's ensembles."""

from torch import nn

from vasculum.networks.base import Decoder, UNetBase
from vasculum.networks.layers.attention import AttentionFusion
from vasculum.networks.layers.blocks import build_residual_block


def build_cs2_decoder(widths: list[int]) -> Decoder:
    return Decoder(
        widths,
        lambda in_channels, out_channels: nn.Sequential(
            build_residual_block(in_channels, out_channels), AttentionFusion(out_channels)
        ),
    )


def build_cs2_net(width: int = 32, levels: int = 5) -> UNetBase:
    network = UNetBase(width, levels, build_residual_block, build_cs2_decoder)
    for module in network.modules():
        if isinstance(module, nn.Conv2d) and module.bias is not None:
            if not module.weight.is_meta:  # there it would import PyTorch's compiler
                nn.init.kaiming_normal_(module.weight)
            nn.init.zeros_(module.bias)
    return network
