"""The interface of a backend, and the choice of one for a device."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from vasculum.models.repository import ModelBundle
from vasculum.utils.system import validate_device

# From the network's (h, w, C) float32 inputs to (C, h / stride, w / stride) logits by output name.
type Backend = Callable[[Sequence[np.ndarray]], dict[str, np.ndarray]]


@lru_cache(4)  # so that a loop over `vasculum.measure` compiles each network once
def load_backend(
    bundle: ModelBundle, names: tuple[str, ...], device: str, thread_count: int
) -> Backend:
    """Return a backend for the outputs `names`: OpenVINO on the CPU, and PyTorch elsewhere."""
    if device == "cpu":
        from vasculum.inference.backends.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(bundle.weights_path.read_bytes(), names, thread_count)
    validate_device(device)
    from vasculum.inference.backends.torch_backend import TorchBackend

    return TorchBackend(bundle, names, device)
