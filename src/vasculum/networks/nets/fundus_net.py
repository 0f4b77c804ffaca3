"""FundusNet: vessels, arteries and veins, disc, cup, fovea and quality from one forward pass."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from vasculum.networks.layers.quality_head import QualityHead

STYLE_COUNT = 7  # auxiliary vessel heads, one for each annotation convention
STYLES_KEY = "vessel-styles"
_BACKGROUND_LEVEL = 2  # the encoder level at the background's stride of 8


def _build_conv_bn_relu(
    in_channels: int, out_channels: int, stride: int = 1, kernel_size: int = 3
) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = _build_conv_bn_relu(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


def _build_stage(first: nn.Module, channels: int, depth: int) -> nn.Sequential:
    return nn.Sequential(first, *(_Residual(channels) for _ in range(depth)))


class FundusNet(nn.Module):
    """A U-Net from stride 2 to stride 64 with additive skip connections.

    Args:
        width: The first level's channel count. The other levels are scaled in proportion.
        widths: The channel count of each of the six levels, at the nominal `width`.
        encoder_depths: The number of residual blocks at each level of the encoder.
        decoder_depths: The same for the five levels of the decoder.
    """

    multiple = 64
    reads_background = True  # it needs a frame whose `normalise` is "decomposed"
    auxiliary_prefixes = ("style_head.",)
    output_names = ("vessels", "arteries-veins", "disc", "cup", "fovea", "quality", "fundus")

    def __init__(
        self,
        width: int | None = None,
        widths: Sequence[int] = (16, 48, 64, 96, 128, 160),
        encoder_depths: Sequence[int] = (1, 1, 2, 2, 2, 2),
        decoder_depths: Sequence[int] = (0, 0, 1, 1, 1),
    ) -> None:
        super().__init__()
        widths = [round(each * (width or widths[0]) / widths[0]) for each in widths]
        stems = [_build_conv_bn_relu(3, widths[0], stride=2, kernel_size=4)]
        stems += [_build_conv_bn_relu(fine, coarse, stride=2) for fine, coarse in pairwise(widths)]
        self.encoder = nn.ModuleList(map(_build_stage, stems, widths, encoder_depths, strict=True))
        self.background_stem = _build_conv_bn_relu(4, widths[_BACKGROUND_LEVEL])
        self.projections = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths)
        )
        self.decoder = nn.ModuleList(
            _build_stage(_build_conv_bn_relu(channels, channels), channels, depth)
            for channels, depth in zip(widths[:-1], decoder_depths, strict=True)
        )
        # Each head has four channels for each output channel, which a pixel shuffle upsamples.
        self.vessel_head = nn.Conv2d(widths[0], 4, 3, padding=1)
        self.style_head = nn.Conv2d(widths[0], 4 * STYLE_COUNT, 3, padding=1)
        self.artery_vein_head = nn.Conv2d(widths[1], 8, 3, padding=1)
        self.landmark_head = nn.Conv2d(widths[2], 12, 3, padding=1)
        self.quality_head = QualityHead(widths)
        for head, prior in (self.vessel_head, -2), (self.style_head, -2), (self.landmark_head, -5):
            assert head.bias is not None
            nn.init.constant_(head.bias, prior)

    def forward(
        self, image: Tensor, background: Tensor, with_styles: bool = False
    ) -> dict[str, Tensor]:
        """Return logits by output name. Those outside the field of view are untrained.

        Args:
            image: (N, 3, H, W) local contrast, where 64 divides H and W.
            background: (N, 4, H / 8, W / 8) log background color, and the field's coverage.
            with_styles: Also return `STYLES_KEY`: (N, 4 * STYLE_COUNT, H / 2, W / 2) vessel logits
                of the auxiliary heads, before their pixel shuffle.

        Returns:
            `vessels` at stride 1; `arteries-veins` at stride 2, with a channel for each class that
            is conditional on a vessel; `disc`, `cup` and `fovea` at stride 4; `quality` and
            `fundus` as (N, 1, 1, 1).
        """
        features, levels = image, []
        for index, stage in enumerate(self.encoder):
            features = stage(features)
            if index == _BACKGROUND_LEVEL:
                features = features + self.background_stem(background)
            levels.append(features)
        scalars = self.quality_head(levels, background[:, 3:])
        for index in reversed(range(len(self.decoder))):
            upsampled = F.interpolate(self.projections[index](levels[index + 1]), scale_factor=2)
            levels[index] = self.decoder[index](levels[index] + upsampled)
        landmarks = F.pixel_shuffle(self.landmark_head(levels[2]), 2)
        logits = (
            F.pixel_shuffle(self.vessel_head(levels[0]), 2),
            F.pixel_shuffle(self.artery_vein_head(levels[1]), 2),
            *(landmarks[:, index : index + 1] for index in range(3)),
            *(scalars[:, index : index + 1] for index in range(2)),
        )
        outputs = dict(zip(self.output_names, logits, strict=True))
        if with_styles:
            outputs[STYLES_KEY] = self.style_head(levels[0])
        return outputs


def build_large_fundus_net(width: int | None = None) -> FundusNet:
    """Return the size of FundusNet that the model `precise` uses."""
    return FundusNet(width, (48, 96, 128, 160, 192, 256), (1, 2, 3, 3, 3, 3), (0, 1, 1, 1, 1))
