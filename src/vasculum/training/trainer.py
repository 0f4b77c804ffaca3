"""One step of training, and one pass over validation frames."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._dynamo.exc import TorchDynamoException
from torch.nn.parallel import DistributedDataParallel

from vasculum.metrics.overlap import compute_confusion, compute_overlap_metrics
from vasculum.networks.base import Network
from vasculum.networks.devices import has_bfloat16
from vasculum.networks.nets.ensembles import SharedEncoder
from vasculum.networks.nets.fundus_net import FundusNet
from vasculum.training.acceleration import GraphedStep, compile_function, replace_dropblocks
from vasculum.training.cache import CachedFrame
from vasculum.training.dataloader import Batch, BatchRequest, DataLoader
from vasculum.training.freezing import FrozenWeights
from vasculum.training.losses import BRANCHES_KEY, Criterion, match_channels
from vasculum.training.optimizers import Optimizers
from vasculum.training.planning import TrainingPhase
from vasculum.training.sampling import Sampler
from vasculum.utils.system import configure_allocator

logger = logging.getLogger(__name__)

_MIN_COMPILED_PIXELS = 2e9  # in a whole run; a shorter one would not regain the time to compile


class Trainer:
    """A network with its optimizers and its data, on a device.

    Args:
        phase: What to train.
        loader: Gives the batches, and the device.
        is_distributed: Whether gradients are averaged over the processes of `loader.context`.

    Attributes:
        is_compiled: Whether the step is compiled, as a long run on one GPU is.
    """

    def __init__(
        self, phase: TrainingPhase, loader: DataLoader, is_distributed: bool = False
    ) -> None:
        configure_allocator(1024)
        self.phase, self.loader, self.device = phase, loader, loader.context.device
        recipe, network = phase.recipe, phase.network
        # A custom network may call `view`, which fails on channels_last.
        is_builtin = isinstance(network, Network | FundusNet)
        self._memory_format = torch.channels_last if is_builtin else torch.contiguous_format
        self.network: nn.Module = network.to(self.device, memory_format=self._memory_format)  # type: ignore[call-overload]
        self._frozen = FrozenWeights(self.network, phase.preserved_outputs)
        self.optimizers = Optimizers(self.network, recipe.optimiser)
        self._criterion = Criterion(recipe, list(phase.strides))
        self._uses_bfloat16 = recipe.precision == "auto" and has_bfloat16(self.device)
        self._replica = self.network
        if is_distributed:
            self._replica = DistributedDataParallel(self.network, find_unused_parameters=True)

        # A custom network may also wait for the host, which a graph cannot.
        is_graphed = (
            self.device.type == "cuda" and loader.context.size == 1 and not phase.fingerprint
        )
        self.is_compiled = is_graphed and is_worth_compiling(phase, loader)
        self._build_batch, self._compute_loss = loader.build_batch, self.compute_loss
        if is_graphed:
            replace_dropblocks(self.network)
        if self.is_compiled:
            logger.info("Compiling the training step, which takes a minute or two.")
            torch.compiler.reset()  # the compiler's cache holds only a few networks
            self._build_batch = compile_function(loader.build_batch, network)
            self._compute_loss = compile_function(self.compute_loss, network)
        self._graphed_step = GraphedStep(self._fit_request, self.device) if is_graphed else None

    def run_step(self, request: BatchRequest, learning_rate: float) -> Tensor:
        """Learn from the batch of `request`, and return its loss without waiting for the device."""
        self.optimizers.set_learning_rate(learning_rate)
        if self._graphed_step:
            return self._graphed_step(request)
        return self._fit_request(self.loader.send_request(request))

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the scalar loss of the network on `batch`."""
        options: dict[str, Any] = {}
        if isinstance(self.network, SharedEncoder):
            options["with_branches"] = True
        elif self.phase.recipe.styles:
            options["with_styles"] = True
        logits = self._compute_logits(self._replica, batch, **options)
        if isinstance(self.network, SharedEncoder):
            (name, values), *_ = logits.items()
            logits = {name: values[:, :1], BRANCHES_KEY: values[:, 1:]}
        return self._criterion(logits, batch.targets, batch.weights, batch.styles)

    def compute_dice(
        self, frames: Sequence[CachedFrame], predict: Callable[..., Tensor] | None = None
    ) -> dict[str, list[float]]:
        """Return the pooled Dice at 0.5 of each channel of each output; NaN where it is undefined.

        Frames are taken whole, since attention sums over all positions, and so acts differently on
        a patch. `predict` stands in for the network, and may give several logits for one target.
        """
        self.network.eval()
        counts = defaultdict(list)
        for frame in frames:
            batch = self.loader.load_whole_frame(frame)
            with torch.no_grad():
                logits = self._compute_logits(predict or self.network, batch)
            for name in self.phase.strides:
                channel_count = 1 if predict else logits[name].shape[1]
                target, weight = batch.targets[name], batch.weights[name]
                target, weight = match_channels(channel_count, target, weight)
                masks = torch.broadcast_tensors(logits[name] >= 0, target > 0.5, weight > 0.5)
                planes = (mask[0].cpu().numpy() for mask in masks)
                counts[name].append(list(map(compute_confusion, *planes, strict=True)))
        return {
            name: compute_overlap_metrics(np.sum(values, axis=0))["dice"].tolist()
            for name, values in counts.items()
        }

    def _fit_request(self, request: BatchRequest) -> Tensor:
        # Preserved outputs need the batch norms' statistics to stay as they are.
        self.network.train(not self.phase.preserved_outputs)
        self.network.zero_grad()
        try:
            loss = self._compute_loss(self._build_batch(request))
            loss.backward()
        except TorchDynamoException as error:  # as without Triton, or without a C compiler
            reason = str(error).strip().partition("\n")[0]
            logger.warning(f"Compilation failed, so training is slower: {reason}")
            self._build_batch, self._compute_loss = self.loader.build_batch, self.compute_loss
            return self._fit_request(request)
        self.optimizers.update_parameters()
        self._frozen.restore_values()
        return loss.detach()

    def _compute_logits(
        self, network: Callable[..., Any], batch: Batch, **options: Any
    ) -> dict[str, Tensor]:
        inputs = [x.contiguous(memory_format=self._memory_format) for x in batch.inputs]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._uses_bfloat16):
            logits = network(*inputs, **options)
        return logits if isinstance(logits, dict) else {self.phase.recipe.task: logits}


def count_pixels(phase: TrainingPhase, sampler: Sampler) -> int:
    """Return the number of pixels that `phase` trains on."""
    height, width = sampler.shape
    return phase.step_count * phase.recipe.batch * height * width


def is_worth_compiling(phase: TrainingPhase, loader: DataLoader) -> bool:
    """Return whether `phase` is long enough to gain from compilation."""
    return count_pixels(phase, loader.sampler) >= _MIN_COMPILED_PIXELS
