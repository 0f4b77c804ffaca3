"""The registry of architectures, by name."""

import copy
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from vasculum.errors import UsageError, format_suggestion
from vasculum.networks import custom
from vasculum.networks.base import Network
from vasculum.networks.nets.attention_unet import build_attention_unet
from vasculum.networks.nets.cs2_net import build_cs2_net
from vasculum.networks.nets.ensembles import (
    FusionHead,
    ResidualFusionHead,
    SharedEncoder,
    StackedEnsemble,
)
from vasculum.networks.nets.fundus_net import FundusNet, build_large_fundus_net
from vasculum.networks.nets.half_unet import HalfUNet
from vasculum.networks.nets.liot import Liot
from vasculum.networks.nets.maf_net import build_literal_maf_net, build_maf_net
from vasculum.networks.nets.msaf_unet import build_msaf_unet
from vasculum.networks.nets.r2u_net import build_r2u_net
from vasculum.networks.nets.resunet import ResUNet
from vasculum.networks.nets.sa_unet import build_sa_unet
from vasculum.networks.nets.unet import build_light_unet, build_unet
from vasculum.networks.nets.unet_plus_plus import UNetPlusPlus
from vasculum.networks.onnx_export import create_example_inputs

_WIDTH_RANGE = range(2, 257)


_MAFE_NET_MEMBERS = ("light-unet", "sa-unet", "light-cs2-net", "maf-net")
_WIDTH_MULTIPLIERS = {"light-cs2-net": 2, "half-maf-net-48": 1.5}  # relative to an ensemble's width


def _build_ensemble(
    members: Sequence[str], width: int | None = None, head: type[FusionHead] = FusionHead
) -> StackedEnsemble:
    names = [apply_base_width(name, width) if width else name for name in members]
    return StackedEnsemble({name: cast(Network, create_network(name)) for name in names}, head)


def apply_base_width(name: str, width: int) -> str:
    """Return a network's name at another base width; for a member, that of its ensemble."""
    base = name if name in NETWORKS else name.rpartition("-")[0]
    return f"{base}-{round(width * _WIDTH_MULTIPLIERS.get(name, 1))}"


NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "unet": build_unet,
    "resunet": ResUNet,
    "attention-unet": build_attention_unet,
    "r2u-net": build_r2u_net,
    "unet++": UNetPlusPlus,
    "sa-unet": build_sa_unet,
    "cs2-net": build_cs2_net,
    "liot": Liot,
    "maf-net": build_maf_net,
    "maf-net-no-sam": partial(build_maf_net, use_sam=False),
    "maf-net-no-afm": partial(build_maf_net, use_afm=False),
    "maf-net-no-db": partial(build_maf_net, use_dropblock=False),
    "maf-net-keep50": partial(build_maf_net, keep_probability=0.5),
    "maf-net-keep70": partial(build_maf_net, keep_probability=0.7),
    "maf-net-literal": build_literal_maf_net,
    "light-unet": build_light_unet,
    "light-cs2-net": partial(build_cs2_net, levels=4),
    "usc-net": partial(_build_ensemble, _MAFE_NET_MEMBERS[:3]),
    "mafe-net": partial(_build_ensemble, _MAFE_NET_MEMBERS),
    "shared-encoder": SharedEncoder,
    "msaf-unet": build_msaf_unet,
    "msaf-unet-no-msaf": partial(build_msaf_unet, use_msaf=False),
    "msaf-unet-no-msfe": partial(build_msaf_unet, use_msfe=False),
    "fundus-net": FundusNet,
    "large-fundus-net": build_large_fundus_net,
    "half-unet": HalfUNet,
    "deep-half-unet": partial(HalfUNet, levels=5),
    "half-maf-net": partial(HalfUNet, attention=True),
    "half-mafe-net": partial(
        _build_ensemble, ("half-unet", "half-maf-net-48"), head=ResidualFusionHead
    ),
}


def create_network(name: str) -> nn.Module:
    """Build an untrained network.

    Args:
        name: One that `vasculum networks` lists. A suffix, as in `msaf-unet-16`, sets the base
            width, which is the first level's channel count.

    Raises:
        UsageError: If `name` is unknown, or its width is out of range.
    """
    if name.lower() in NETWORKS:
        return NETWORKS[name.lower()]()
    match = re.fullmatch(r"(.+)-(\d{1,6})", name.lower())
    if not match or match[1] not in NETWORKS:
        raise UsageError(
            f"There is no network named {name}.{format_suggestion(name, NETWORKS)} "
            f"Give file.py:Class, or one of: {', '.join(NETWORKS)}."
        )
    if int(match[2]) not in _WIDTH_RANGE:
        raise UsageError(
            f"{name}: the base width must be from {_WIDTH_RANGE[0]} to {_WIDTH_RANGE[-1]}."
        )
    return NETWORKS[match[1]](width=int(match[2]))


def is_file_reference(network: str) -> bool:
    """Return whether `network` is a `file.py:Class` reference instead of a registered name."""
    return ".py" in network


def build_network(network: str | nn.Module, shapes_only: bool = False) -> tuple[nn.Module, str]:
    """Return the network that a name, `file.py:Class` or a module gives, and its name on a card."""
    if isinstance(network, str):
        if not is_file_reference(network):
            with torch.device("meta") if shapes_only else nullcontext():
                return create_network(network), network.lower()
        network = custom.build_from_file(network)
    return network, f"custom:{type(network).__name__}"


def get_member_names(name: str) -> list[str]:
    """Return the networks that an ensemble stacks; none for any other network."""
    network, _ = build_network(name, shapes_only=True)
    return network.member_names if isinstance(network, StackedEnsemble) else []


def measure_network(network: nn.Module, size: int = 592) -> tuple[int, float]:
    """Return the parameter count, and the convolutions' GMAC on a `size` x `size` image."""
    # An empty batch gives every shape without arithmetic, and never reads the weights. The meta
    # device would too, but its kernels are in Python and take seconds.
    network = copy.deepcopy(network).to_empty(device="cpu").eval()
    operation_count = 0

    def count_operations(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal operation_count
        pixels = inputs[0] if isinstance(layer, nn.ConvTranspose2d) else output
        operation_count += layer.get_parameter("weight").numel() * pixels.shape[2] * pixels.shape[3]

    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.register_forward_hook(count_operations)
    if isinstance(network, FundusNet):  # the other networks pad their input themselves
        size += -size % network.multiple
    network(*(x[:0] for x in create_example_inputs(network, size, size)))
    return sum(parameter.numel() for parameter in network.parameters()), operation_count / 1e9
