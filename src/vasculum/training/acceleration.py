"""What makes a step fast on CUDA: compilation, and replaying it as one graph."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from vasculum.networks.layers.attention import SpatialAttention
from vasculum.networks.layers.dropblock import DropBlock

_WARMUP_STEPS = 3  # for compilation, cuDNN's search and the optimizers' state
_DROPBLOCK_SIZE = 7


def compile_function[**P, R](function: Callable[P, R], network: nn.Module) -> Callable[P, R]:
    """Return `function`, a part of a step of `network`, compiled for one set of shapes."""
    # It advises TensorFloat-32 matrix products, which a recipe's float32 rules out.
    warnings.filterwarnings("ignore", "TensorFloat32 tensor cores", module="torch._inductor")
    # Triton 3.6 has failed to compile spatial attention's maximum as a persistent reduction.
    has_maximum = any(isinstance(module, SpatialAttention) for module in network.modules())
    options: dict[str, Any] = {"triton.persistent_reductions": not has_maximum}
    return torch.compile(function, dynamic=False, options=options)


class GraphedStep:
    """Runs `function` a few times, and from then on replays it as a CUDA graph.

    `function` takes a tree of tensors, whose shapes never change, and returns one tensor. It must
    not synchronize with the host.
    """

    def __init__(self, function: Callable[[Any], Tensor], device: torch.device) -> None:
        self._function, self._device, self._call_count = function, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._inputs: Any = None

    def __call__(self, inputs: Any) -> Tensor:
        """Take one step on `inputs`, which are in pinned host memory."""
        if self._inputs is None:
            self._inputs = tree_map(lambda x: torch.empty_like(x, device=self._device), inputs)
        for static, value in zip(tree_leaves(self._inputs), tree_leaves(inputs), strict=True):
            static.copy_(value, non_blocking=True)
        self._call_count += 1
        if self._call_count <= _WARMUP_STEPS:
            torch.cuda.synchronize(self._device)
            with torch.cuda.stream(self._stream):
                result = self._function(self._inputs)
            torch.cuda.synchronize(self._device)
            return result
        if self._call_count == _WARMUP_STEPS + 1:
            # The loader's threads may allocate pinned memory meanwhile.
            options = {"stream": self._stream, "capture_error_mode": "thread_local"}
            with torch.cuda.graph(self._graph, **options):  # type: ignore[arg-type]
                self._result = self._function(self._inputs)
        self._graph.replay()
        return self._result.clone()


class StaticDropBlock(DropBlock):
    """DropBlock with the expected number of blocks, since a random one cannot be compiled."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        count, channels, height, width = x.shape
        size = min(_DROPBLOCK_SIZE, height, width)
        positions = count, channels, height - size + 1, width - size + 1
        rate = (
            (1 - self.keep_probability) / size**2 * height * width / (positions[2] * positions[3])
        )
        block_count = round(-math.log1p(-rate) * math.prod(positions))
        sample, channel, top, left = (
            torch.randint(side, (block_count, 1, 1), device=x.device) for side in positions
        )
        offsets = torch.arange(size, device=x.device)
        mask = torch.ones_like(x, dtype=torch.uint8)
        mask.index_put_(
            (sample, channel, top + offsets[:, None], left + offsets), mask.new_zeros(())
        )
        return x * mask * (mask.numel() / mask.sum(dtype=torch.float32).clamp(min=1))


def replace_dropblocks(network: nn.Module) -> None:
    """Replace each `DropBlock` of `network` by a `StaticDropBlock`. Neither has weights."""
    for name, module in list(network.named_modules()):
        if isinstance(module, DropBlock):
            network.set_submodule(name, StaticDropBlock(module.keep_probability))
