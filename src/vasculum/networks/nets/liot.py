"""The local intensity order transformation (Shi et al. 2022), followed by IterNet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vasculum.networks.base import Network, UNetBase

_RADIUS = 8


def encode_intensity_order(image: Tensor) -> Tensor:
    """Turn (N, 3, H, W) RGB / 255 into four codes, (N, 4, H, W), each from 0 to 255.

    A code has a bit for each of eight neighbors below, above, right or left of a pixel, set where
    the pixel's green is the brighter. Opposite directions weigh their bits in opposite order, as
    Shi's code does.
    """
    green = torch.round(image[:, 1:2].float() * 255)
    height, width = green.shape[2:]
    padded = F.pad(green, (_RADIUS,) * 4)
    codes = []
    for row_step, column_step in [(1, 0), (-1, 0), (0, 1), (0, -1)]:
        code = torch.zeros_like(green)
        for distance in range(1, _RADIUS + 1):
            top, left = _RADIUS + row_step * distance, _RADIUS + column_step * distance
            weight = 2.0 ** (distance - 1 if row_step + column_step > 0 else _RADIUS - distance)
            code = code + weight * (green > padded[..., top : top + height, left : left + width])
        codes.append(code)
    return torch.cat(codes, dim=1)


class Liot(Network):
    """Only the last refiner's head is used; the other three are counted, as in Shi's code."""

    needs_raw_input = True

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.main = UNetBase(width, 5, in_channels=4)
        self.refiners = nn.ModuleList(UNetBase(width, 4, in_channels=2 * width) for _ in range(3))

    def compute_logits(self, x: Tensor) -> Tensor:
        feature_maps = self.main.encoder(encode_intensity_order(x) / 255)
        stage, features = self.main, self.main.decoder.compute_features(feature_maps)
        for stage in self.refiners.children():  # type: ignore[assignment]
            features = stage.decoder.compute_features(
                stage.encoder(torch.cat([feature_maps[0], features], dim=1))
            )
        return stage.decoder.head(features)
