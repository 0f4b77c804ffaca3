"""The precision of float32 arithmetic in PyTorch, whatever the application has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def set_float32_precision(allow_tf32: bool = False) -> Iterator[None]:
    """Compute float32 as IEEE for the duration of the block, and then restore PyTorch's settings.

    The settings are global, so threads that share PyTorch must hold a lock around the block.

    Args:
        allow_tf32: Lets cuDNN's convolutions round their inputs to TensorFloat-32.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    cudnn_precision = "tf32" if allow_tf32 else "ieee"
    precisions = [
        (cudnn.conv, cudnn_precision),
        (cudnn.rnn, cudnn_precision),
        (backends.cuda.matmul, "ieee"),
        (backends.mkldnn.conv, "ieee"),
        (backends.mkldnn.matmul, "ieee"),
    ]
    with ExitStack() as stack:
        for operation, _ in precisions:
            stack.callback(_restore_precision, operation, operation.fp32_precision)
        # The compiler and the exporter read this older flag, which raises unless it agrees with
        # `fp32_precision`. For that reason `cudnn.flags` cannot be used here.
        stack.callback(setattr, cudnn, "allow_tf32", cudnn.conv.fp32_precision == "tf32")
        cudnn.allow_tf32 = allow_tf32
        for operation, precision in precisions:
            operation.fp32_precision = precision
        yield


def _restore_precision(operation: Any, precision: str) -> None:
    """Let `operation` inherit `precision` if it can, so that later global settings still apply."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision
