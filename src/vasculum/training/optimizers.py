"""AdamW alone, or Muon for the convolutions' kernels and AdamW for the other parameters."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vasculum.training.recipe import OptimizerConfig

_MIN_MUON_SIZE = 16  # a kernel with fewer rows or columns, such as a head's, stays with AdamW
_MOMENTUM = 0.95
_QUINTIC, _ITERATION_COUNT = (3.4445, -4.775, 2.0315), 5  # they bring singular values near 1
_ADAM_UPDATE_RMS = 0.2  # Muon's update is scaled to it, so that one learning rate suits both
_COSINE_WARMUP, _LINEAR_WARMUP, _LINEAR_DECAY = 0.03, 0.02, 0.8  # fractions of the steps


class Optimizers:
    """Updates a network's parameters, which must already have their device and memory format."""

    def __init__(self, network: nn.Module, config: OptimizerConfig) -> None:
        trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
        is_muon = config.method == "muon"
        kernels = [each for each in trainable if is_muon and _suits_muon(each)]
        others = [each for each in trainable if not (is_muon and _suits_muon(each))]
        device = trainable[0].device
        self._learning_rate = torch.zeros((), device=device)  # a CUDA graph would freeze a float
        options: dict[str, Any] = {"lr": self._learning_rate, "weight_decay": config.weight_decay}
        self._by_key: dict[str, torch.optim.Optimizer] = {  # the keys are those of a checkpoint
            "optimiser": torch.optim.AdamW(
                [{"params": others}], **options, fused=True, capturable=device.type == "cuda"
            )
        }
        if kernels:
            self._by_key["muon"] = _Muon(kernels, options)

    def set_learning_rate(self, learning_rate: float) -> None:
        """Set the learning rate of the following updates."""
        self._learning_rate.fill_(learning_rate)

    def update_parameters(self) -> None:
        """Take one step along the gradients."""
        for optimizer in self._by_key.values():
            optimizer.step()

    def get_state(self) -> dict[str, Any]:
        """Return the entries of a checkpoint."""
        return {key: optimizer.state_dict() for key, optimizer in self._by_key.items()}

    def load_state(self, checkpoint: Mapping[str, Any]) -> None:
        """Restore the moments from `checkpoint`, which another kind of device may have written."""
        for key, optimizer in self._by_key.items():
            (group,) = optimizer.param_groups
            for index, state in checkpoint[key]["state"].items():
                parameter = group["params"][index]
                optimizer.state[parameter] = {  # fused kernels need the parameter's strides
                    name: torch.empty_like(parameter).copy_(value)
                    if name != "step"
                    else value.to(parameter.device)
                    for name, value in state.items()
                }


def compute_learning_rate(config: OptimizerConfig, step: int, step_count: int) -> float:
    """Return the learning rate at `step`, counted from 0, of `step_count`."""
    if config.schedule == "constant":
        return config.rate
    if config.schedule == "linear":
        warmup = (step + 1) / (_LINEAR_WARMUP * step_count)
        return config.rate * min(1.0, warmup, (1 - step / step_count) / _LINEAR_DECAY)
    warmup = min(1.0, (step + 1) / (_COSINE_WARMUP * step_count))
    return config.rate * warmup * (1 + math.cos(math.pi * step / step_count)) / 2


class _Muon(torch.optim.Optimizer):
    """Jordan et al. 2024. PyTorch's own takes no kernels, and uses bfloat16 even where emulated."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        kernels_by_shape = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                kernels_by_shape[kernel.shape].append(kernel)
                if not self.state[kernel]:
                    self.state[kernel]["momentum"] = torch.zeros_like(kernel)
        decay = 1 - group["lr"] * group["weight_decay"]
        for shape, kernels in kernels_by_shape.items():
            gradients = [kernel.grad for kernel in kernels]
            momenta = [self.state[kernel]["momentum"] for kernel in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            nesterov = torch._foreach_lerp(gradients, momenta, _MOMENTUM)
            # The order of columns does not matter, and this one is free for channels_last.
            matrices = torch.stack([each.permute(0, 2, 3, 1) for each in nesterov])
            updates = _orthogonalize_matrices(matrices.flatten(2)).reshape(matrices.shape)
            size = _ADAM_UPDATE_RMS * math.sqrt(max(shape[0], shape[1:].numel()))
            updates = (updates * (size * group["lr"])).permute(0, 1, 4, 2, 3)
            torch._foreach_mul_(kernels, decay)
            torch._foreach_sub_(kernels, updates.unbind())


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return about the nearest orthogonal (B, m, n) matrices, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    # Each iteration multiplies x by a polynomial of its Gram matrix. Following only the small Gram
    # matrix and the product of the polynomials saves over half the work, but needs float32.
    gram, identity = x @ x.mT, torch.eye(x.shape[1], device=x.device)
    product, (a, b, c) = None, _QUINTIC
    for index in range(_ITERATION_COUNT):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product = factor if product is None else factor @ product
        if index < _ITERATION_COUNT - 1:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ x


def _suits_muon(weight: Tensor) -> bool:
    return weight.ndim == 4 and min(len(weight), weight[0].numel()) >= _MIN_MUON_SIZE
