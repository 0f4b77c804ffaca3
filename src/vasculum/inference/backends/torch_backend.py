"""Loads a model's weights into PyTorch, to run it on a GPU or to fine-tune it."""

import copy
import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from vasculum.errors import UsageError, format_errors
from vasculum.models.repository import ModelBundle
from vasculum.networks.devices import resolve_device
from vasculum.networks.onnx_export import create_example_inputs, read_weights
from vasculum.networks.precision import set_float32_precision
from vasculum.networks.registry import create_network

_MAX_ERROR_COUNT = 10


def load_weights(network: nn.Module, bundle: ModelBundle) -> None:
    """Copy the weights of `bundle` into `network`.

    Raises:
        UsageError: If a weight that inference uses is missing, or has another shape.
    """
    stored, expected = read_weights(bundle.weights_path.read_bytes()), network.state_dict()
    weights = {key: value for key, value in stored.items() if key in expected}
    missing = [key for key in expected if key not in stored and expected[key].is_floating_point()]
    errors = [
        f"{key} has the shape {tuple(value.shape)}, not {tuple(expected[key].shape)}"
        for key, value in weights.items()
        if value.shape != expected[key].shape
    ]
    if missing and not errors and _uses_missing_weights(network, weights, missing):
        errors = [f"{key} is missing" for key in missing]
    if errors:
        headline = f"The weights of {bundle.card.name} fit only its network, {bundle.card.network}:"
        raise UsageError(format_errors(headline, errors[:_MAX_ERROR_COUNT]))
    network.load_state_dict(weights, strict=False)


def _uses_missing_weights(
    network: nn.Module, weights: dict[str, torch.Tensor], missing: list[str]
) -> bool:
    """Return whether `missing` affects the logits. An export omits the weights that do not."""
    network = copy.deepcopy(network).cpu().eval()
    state = network.state_dict()
    for key in missing:
        state[key].fill_(torch.nan)
    network.load_state_dict(weights, strict=False)
    with torch.no_grad():
        logits = network(*create_example_inputs(network, 128, 128))
    return any(x.isnan().any() for x in (logits.values() if isinstance(logits, dict) else [logits]))


def load_network(bundle: ModelBundle) -> nn.Module:
    """Return the network of `bundle` in evaluation mode, or raise `UsageError` for a custom one."""
    if bundle.card.network.startswith("custom:"):
        raise UsageError(
            f"{bundle.card.name} is a custom network, which PyTorch cannot build without its "
            "code. Run it with --device cpu; to fine-tune it, add --network file.py:Class."
        )
    network = create_network(bundle.card.network)
    load_weights(network, bundle)
    return network.eval()


class TorchBackend:
    """Computes the outputs `names` in float32. Calls from several threads are serialized."""

    _lock = threading.Lock()  # shared, as the precision settings are global

    def __init__(self, bundle: ModelBundle, names: Sequence[str], device: str) -> None:
        self._names, self._device = names, resolve_device(device)
        self._network = load_network(bundle).to(self._device)

    def __call__(self, inputs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        tensors = [torch.from_numpy(x)[None].permute(0, 3, 1, 2).to(self._device) for x in inputs]
        # TF32, the default on recent GPUs, would make masks depend on the device.
        with self._lock, torch.inference_mode(), set_float32_precision():
            logits = self._network(*tensors)
        by_name = logits if isinstance(logits, dict) else {self._names[0]: logits}
        return {name: by_name[name][0].cpu().numpy() for name in self._names}
