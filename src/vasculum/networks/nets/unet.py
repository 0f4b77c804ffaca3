"""U-Net (Ronneberger et al. 2015), and the light form that is a member of Peng's ensembles."""

from functools import partial

from vasculum.networks.base import Decoder, UNetBase
from vasculum.networks.layers.blocks import build_conv_bn_relu, repeat_twice

_build_unbiased_double_conv = repeat_twice(partial(build_conv_bn_relu, bias=False))


def build_unet(width: int = 64) -> UNetBase:
    return UNetBase(width, 5)


def build_light_decoder(widths: list[int]) -> Decoder:
    return Decoder(widths, _build_unbiased_double_conv, _build_unbiased_double_conv)


def build_light_unet(width: int = 16) -> UNetBase:
    return UNetBase(width, 4, _build_unbiased_double_conv, build_light_decoder)
