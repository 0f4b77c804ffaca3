"""System resources: cores, memory, worker counts, threads and devices."""

import ctypes
import math
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from vasculum.errors import UsageError, require_extra
from vasculum.utils.cgroups import read_cpu_quotas, read_memory_headrooms

_MAX_WORKER_COUNT = 1024
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def get_core_count() -> int:
    """Return the number of cores that this process may use, given its affinity and CPU quotas."""
    return min([os.process_cpu_count() or 1, *map(math.ceil, read_cpu_quotas())])


def get_available_megabytes() -> int:
    """Return the memory that new processes may use, given the machine's and the cgroups' limits."""
    import psutil

    return int(min([psutil.virtual_memory().available, *read_memory_headrooms()])) >> 20


def get_worker_count(
    item_count: int, megabytes_per_worker: float, requested_count: int | None = None
) -> int:
    """Return how many workers to start: at least 1, and otherwise at most `item_count`.

    Args:
        item_count: The number of items to process.
        megabytes_per_worker: An estimate of one worker's peak memory.
        requested_count: The user's `workers`. None takes one a core, as far as memory allows.

    Raises:
        UsageError: If `requested_count` is out of range.
    """
    validate_worker_count(requested_count)
    worker_count = min(item_count, requested_count or get_core_count())
    if requested_count is None and worker_count > 1:
        worker_count = min(worker_count, int(get_available_megabytes() / megabytes_per_worker))
    return max(1, worker_count)


def validate_worker_count(worker_count: int | None) -> None:
    """Raise `UsageError` unless `worker_count` is None or an integer in the allowed range."""
    if worker_count is not None and worker_count not in range(1, _MAX_WORKER_COUNT + 1):
        raise UsageError(f"--workers must be from 1 to {_MAX_WORKER_COUNT}, not {worker_count!r}.")


def configure_allocator(retained_megabytes: int) -> None:
    """Make glibc reuse freed arrays: page faults otherwise take a fifth of a training step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, retained_megabytes << 20)


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], max_threads: int = 4
) -> Iterator[R]:
    """Yield `function(item)` in order, computing at most one result ahead for each thread."""
    thread_count = min(max_threads, get_core_count())
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=thread_count)


def subsample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` of `items`, at a constant stride."""
    return list(items[:: max(1, math.ceil(len(items) / max_count))])


def validate_device(name: str, is_local: bool = True) -> None:
    """Raise `UsageError` if `name` is no device, or is a local one that needs missing PyTorch."""
    if not re.fullmatch(r"cpu|(cuda|mps)(:\d+)?|auto", name):
        raise UsageError(f"Invalid device {name!r}. Use cpu, cuda, cuda:N or mps.")
    if name != "cpu" and is_local:
        require_extra("train", f"--device {name}")
