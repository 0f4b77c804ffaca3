"""Freezes the weights that some of a network's outputs depend on, so that those cannot change."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vasculum.networks.onnx_export import create_example_inputs

_PROBE_SIZE = 128


class FrozenWeights:
    """The weights behind the outputs `names` of `network`, which returns a dict by output name.

    Whole parameters stop requiring gradients. A head that serves several outputs is frozen only in
    some channels, which `restore_values` resets after each update.
    """

    def __init__(self, network: nn.Module, names: Sequence[str]) -> None:
        self._partial: list[tuple[Tensor, Tensor, Tensor]] = []
        masks = _find_used_channels(network, names) if names else {}
        for key, is_used in masks.items():
            parameter = network.get_parameter(key)
            if is_used.all():
                parameter.requires_grad_(False)
            elif is_used.any():
                is_used = is_used.view(-1, *[1] * (parameter.ndim - 1)).to(parameter.device)
                self._partial.append((parameter, is_used, parameter.detach().clone()))

    @torch.no_grad()
    def restore_values(self) -> None:
        """Undo the last update, weight decay included, in the frozen channels."""
        for parameter, is_frozen, original in self._partial:
            parameter.copy_(torch.where(is_frozen, original, parameter))


def _find_used_channels(network: nn.Module, names: Sequence[str]) -> dict[str, Tensor]:
    """Return, by parameter name, which output channels affect the outputs `names`."""
    # With positive weights and inputs no ReLU is inactive, so a gradient of 0 means no connection.
    probe = copy.deepcopy(network).cpu().double().eval().requires_grad_()
    for parameter in probe.parameters():
        nn.init.constant_(parameter, 1 / parameter[0].numel())
    for module in probe.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.reset_running_stats()
    inputs = create_example_inputs(probe, _PROBE_SIZE, _PROBE_SIZE)
    logits = probe(*(values.double() + 1 for values in inputs))
    torch.stack([logits[name].sum() for name in names]).sum().backward()
    return {
        key: parameter.grad.reshape(len(parameter), -1).ne(0).any(1)
        for key, parameter in probe.named_parameters()
        if parameter.grad is not None
    }
