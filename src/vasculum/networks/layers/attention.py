"""The attention modules of SA-UNet, CS2-Net and MAF-Net. Each keeps its input's shape."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vasculum.networks.layers.blocks import build_conv

_EXPORT_CHUNK_COUNT = 12


class SpatialAttention(nn.Module):
    """SAM: gate every channel by a 7 x 7 convolution of the channels' maximum and mean."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = build_conv(2, 1, 7)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)  # reducing the last axis is far faster in channels_last
        pooled = torch.stack([pixels.max(dim=3).values, pixels.mean(dim=3)], dim=3)
        return x * torch.sigmoid(self.gate(pooled.permute(0, 3, 1, 2)))


class AttentionFusion(nn.Module):
    """AFM: 3F + alpha * (attention over positions) + beta * (attention over channels)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(1, channels // 8)

        def build_strip_conv(kernel_size: tuple[int, int]) -> nn.Module:
            padding = (kernel_size[0] // 2, kernel_size[1] // 2)
            return nn.Sequential(
                nn.Conv2d(channels, hidden_channels, kernel_size, padding=padding),
                nn.BatchNorm2d(hidden_channels),
                nn.ReLU(),
            )

        self.query, self.key = build_strip_conv((1, 3)), build_strip_conv((3, 1))
        self.value = build_conv(channels, channels, 1)
        self.alpha, self.beta = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        def flatten_positions(values: Tensor) -> Tensor:  # (N, C, H, W) to (N, H * W, C)
            return values.permute(0, 2, 3, 1).flatten(1, 2)

        position_attention = _compute_attention(
            flatten_positions(self.query(x)),
            flatten_positions(self.key(x)),
            flatten_positions(self.value(x)),
        )
        features = flatten_positions(x)
        # These sums run over all positions, which half precision cannot hold.
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            float_features = features.float()
            channel_weights = torch.softmax(-(float_features.mT @ float_features), dim=2)
        channel_attention = features @ channel_weights.mT.to(x.dtype)
        fused = 3 * features + (self.alpha * position_attention + self.beta * channel_attention).to(
            x.dtype
        )
        return fused.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


def _compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Return softmax(query keyᵀ) value without holding the whole square matrix (1 GB at 1008²)."""
    if torch.compiler.is_exporting():  # ONNX has no fused form that every runtime keeps fused
        batch, position_count, width = query.shape
        chunk_size = (position_count + _EXPORT_CHUNK_COUNT - 1) // _EXPORT_CHUNK_COUNT
        padded = F.pad(query, (0, 0, 0, _EXPORT_CHUNK_COUNT * chunk_size - position_count))
        chunks, keys = (
            padded.reshape(batch, _EXPORT_CHUNK_COUNT, chunk_size, width).unbind(1),
            key.mT,
        )
        return torch.cat([torch.softmax(chunk @ keys, 2) @ value for chunk in chunks], 1)[
            :, :position_count
        ]
    # The fused kernel requires equal widths, and zeros change no dot product.
    query, key = (F.pad(t, (0, value.shape[2] - t.shape[2])) for t in (query, key))
    query, key, value = (t[:, None].contiguous() for t in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, scale=1.0)[:, 0]
