"""Ensembles whose members' probabilities are merged by a small head."""

import torch
from torch import Tensor, nn

from vasculum.networks.base import Encoder, Network
from vasculum.networks.layers.blocks import (
    build_conv,
    build_conv_bn_relu,
    build_dropblock_conv,
    repeat_twice,
)
from vasculum.networks.nets.cs2_net import build_cs2_decoder
from vasculum.networks.nets.maf_net import build_maf_decoder
from vasculum.networks.nets.sa_unet import build_sa_decoder
from vasculum.networks.nets.unet import build_light_decoder


class FusionHead(nn.Sequential):
    """Fuses (N, members, H, W) logits into one channel by convolving their probabilities."""

    def __init__(self, members: int) -> None:
        super().__init__(
            nn.Sigmoid(), build_conv_bn_relu(members, 32, bias=False), build_conv(32, 1)
        )


class ResidualFusionHead(FusionHead):
    """Adds a learnt residual to the members' mean logit, as `FusionHead` blurs thin vessels."""

    def __init__(self, members: int) -> None:
        super().__init__(members)
        for parameter in self[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, logits: Tensor) -> Tensor:
        return logits.mean(dim=1, keepdim=True) + super().forward(logits)


class StackedEnsemble(Network):
    """USC-Net and MAFE-Net (Peng et al. 2024): pretrained, frozen members under a head."""

    def __init__(self, members: dict[str, Network], head: type[FusionHead]) -> None:
        super().__init__()
        self.member_names = list(members)
        self.members = nn.ModuleList(members.values()).requires_grad_(False).eval()
        self.head = head(len(members))
        self.multiple = max(member.multiple for member in members.values())

    def train(self, mode: bool = True) -> StackedEnsemble:
        super().train(mode)
        self.members.eval()
        return self

    def member_logits(self, x: Tensor) -> Tensor:
        """Return the members' logits as (N, members, H, W)."""
        return torch.cat([member(x) for member in self.members], dim=1)

    def compute_logits(self, x: Tensor) -> Tensor:
        return self.head(self.member_logits(x))


class SharedEncoder(Network):
    """Our design for Peng's next step: the four members' decoders on one encoder."""

    multiple = 8

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width]
        self.encoder = Encoder(3, widths, repeat_twice(build_dropblock_conv))
        decoders = (build_light_decoder, build_sa_decoder, build_cs2_decoder, build_maf_decoder)
        self.branches = nn.ModuleList(decoder(widths) for decoder in decoders)
        self.head = FusionHead(len(decoders))

    def compute_logits(self, x: Tensor) -> Tensor:
        feature_maps = self.encoder(x)
        branches = torch.cat([branch(feature_maps) for branch in self.branches], dim=1)
        return torch.cat([self.head(branches), branches], dim=1)

    def forward(self, x: Tensor, with_branches: bool = False) -> Tensor:
        """Return the fused logit; `with_branches`, then each branch's as a further channel."""
        logits = super().forward(x)
        return logits if with_branches else logits[:, :1]
