"""The processes that share a run under `torchrun`, or a single process."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from vasculum.errors import VasculumError
from vasculum.networks.devices import resolve_device

_TIMEOUT = timedelta(hours=6)  # the other processes wait while the main one prepares the images


@dataclass(frozen=True)
class DistributedContext:
    """This process's device and rank. Only the main process writes to the run directory."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0."""
        return self.rank == 0

    def run_on_rank_zero[T](self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0, and broadcast its result or `VasculumError`."""
        if self.size == 1:
            return function()
        result: list[Any] = [None]
        if self.is_main_process:
            try:
                result[0] = function()
            except VasculumError as error:
                result[0] = error
        dist.broadcast_object_list(result)
        if isinstance(result[0], VasculumError):
            raise result[0]
        return result[0]

    def average_tensor(self, values: torch.Tensor) -> torch.Tensor:
        """Return the mean of `values` over the processes."""
        values = values / self.size
        if self.size > 1:
            dist.all_reduce(values)
        return values


@contextmanager
def join_process_group(device_name: str) -> Iterator[DistributedContext]:
    """Join the processes that `torchrun` started, if it did."""
    device = resolve_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "MASTER_ADDR" not in os.environ:
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if is_owner := not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    try:
        yield DistributedContext(device, dist.get_rank(), dist.get_world_size())
    finally:
        if is_owner:
            dist.destroy_process_group()
