"""The base class of single-output networks, and the U-Net that most of them configure.

Attribute names of modules are the keys of stored weights, so they must not change.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vasculum.networks.layers.blocks import (
    BlockFactory,
    build_conv,
    build_double_conv,
    build_transposed_upsample,
)


class Network(nn.Module):
    """Maps (N, 3, H, W) of any size to (N, 1, H, W) logits, padding to a multiple of `multiple`."""

    multiple = 16
    needs_raw_input = False  # True where it must read RGB / 255, whatever the recipe's frame

    def compute_logits(self, x: Tensor) -> Tensor:
        """Return the logits of an input whose height and width `multiple` divides."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        bottom_padding, right_padding = -height % self.multiple, -width % self.multiple
        if bottom_padding == 0 and right_padding == 0:
            return self.compute_logits(x)
        return self.compute_logits(F.pad(x, (0, right_padding, 0, bottom_padding)))[
            ..., :height, :width
        ]


class SkipConnection(nn.Module):
    """Transforms an encoder's feature map; subclasses also use the decoder's upsampled one."""

    def __init__(self, transform: nn.Module | None = None) -> None:
        super().__init__()
        self.transform = transform or nn.Identity()

    def forward(self, encoded: Tensor, upsampled: Tensor) -> Tensor:
        return self.transform(encoded)


class Encoder(nn.ModuleList):
    """One block per level, with max pooling in between. Returns every level's feature map."""

    def __init__(self, in_channels: int, widths: list[int], block: BlockFactory) -> None:
        super().__init__(map(block, [in_channels, *widths[:-1]], widths, strict=True))

    def forward(self, x: Tensor) -> list[Tensor]:
        feature_maps: list[Tensor] = []
        for block in self:
            feature_maps.append(block(F.max_pool2d(feature_maps[-1], 2) if feature_maps else x))
        return feature_maps


class Decoder(nn.Module):
    """The bottleneck, the upsampling path, and a head that gives one logit per pixel."""

    def __init__(
        self,
        widths: list[int],
        bottleneck: BlockFactory = build_double_conv,
        block: BlockFactory = build_double_conv,
        up: BlockFactory = build_transposed_upsample,
        skip: Callable[[int], nn.Module] = lambda _: SkipConnection(),
    ) -> None:
        super().__init__()
        self.bottleneck = bottleneck(widths[-1], 2 * widths[-1])
        self.ups = nn.ModuleList(up(2 * channels, channels) for channels in reversed(widths))
        self.skips = nn.ModuleList(skip(channels) for channels in reversed(widths))
        self.blocks = nn.ModuleList(block(2 * channels, channels) for channels in reversed(widths))
        self.head = build_conv(widths[0], 1, 1)

    def compute_features(self, feature_maps: list[Tensor]) -> Tensor:
        """Return the feature map that the head reads."""
        x = self.bottleneck(F.max_pool2d(feature_maps[-1], 2))
        for encoded, up, skip, block in zip(
            feature_maps[::-1], self.ups, self.skips, self.blocks, strict=True
        ):
            x = up(x)
            x = block(torch.cat([skip(encoded, x), x], dim=1))
        return x

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        return self.head(self.compute_features(feature_maps))


class UNetBase(Network):
    """An encoder and a decoder. `levels` counts the bottleneck; widths double at each."""

    def __init__(
        self,
        width: int,
        levels: int,
        block: BlockFactory = build_double_conv,
        decoder: Callable[[list[int]], Decoder] = Decoder,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        widths = [width << level for level in range(levels - 1)]
        self.encoder, self.decoder = Encoder(in_channels, widths, block), decoder(widths)
        self.multiple = 1 << (levels - 1)

    def compute_logits(self, x: Tensor) -> Tensor:
        return self.decoder(self.encoder(x))
