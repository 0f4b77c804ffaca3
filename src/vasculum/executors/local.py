"""Executors on this machine."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from vasculum.executors.base import Executor, Initializer
from vasculum.executors.pool import ProcessPool


@contextmanager
def open_process_executor[R](
    function: Callable[..., R], worker_count: int, initializer: Initializer | None = None
) -> Iterator[Executor[R]]:
    """Yield an executor with up to `worker_count` processes, which are killed after the block.

    Args:
        function: Called as `function(state, item)`, or as `function(item)` without `initializer`.
        worker_count: The most processes to start. Each starts with its first item.
        initializer: Called once in each process; it returns `state`.
    """
    pool = ProcessPool(function, initializer)
    with _open_threads(pool.run_item, worker_count, interrupt=pool.close) as executor:
        yield executor


@contextmanager
def open_thread_executor[R](
    function: Callable[..., R], worker_count: int, initializer: Initializer | None = None
) -> Iterator[Executor[R]]:
    """Yield an executor like `open_process_executor`'s, with threads of this process.

    It has no start-up cost and pickles nothing, but does not survive a crash. `initializer` is
    called once, and the threads share its state.
    """
    bound_function = partial(function, initializer()) if initializer else function
    with _open_threads(bound_function, worker_count, interrupt=lambda: None) as executor:
        yield executor


@contextmanager
def _open_threads[R](
    function: Callable[[Any], R], thread_count: int, interrupt: Callable[[], None]
) -> Iterator[Executor[R]]:
    # Queued items keep the workers busy while the caller stores a result.
    capacity = thread_count + (thread_count + 1) // 2
    with ThreadPoolExecutor(thread_count) as threads:
        try:
            yield Executor(lambda item: threads.submit(function, item), lambda: capacity)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            interrupt()
