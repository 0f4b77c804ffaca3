"""A pool of worker processes in which a crash costs only the item that caused it.

The workers are plain subprocesses. `multiprocessing` needs `fork` or a main guard in the caller's
script, and loses its whole pool to one crash. loky needs neither, but its workers outlive a killed
parent, its semaphores are files in /dev/shm, and its two resource trackers slow down start-up.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from vasculum.errors import VasculumError
from vasculum.executors.base import Initializer, WorkerCrashError
from vasculum.executors.worker import read_message, write_message

_ATTEMPT_COUNT = 2  # the first crash may be another's fault, such as the out-of-memory killer's
_SINGLE_THREADED_BLAS = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}


class _WorkerExitError(Exception):
    """The worker exited before it replied."""


class _WorkerProcess:
    def __init__(self) -> None:
        python_path = os.pathsep.join(filter(None, sys.path))
        # Decoders print warnings that name no file; the caller reports each item's own error.
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vasculum.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=os.environ | _SINGLE_THREADED_BLAS | {"PYTHONPATH": python_path},
        )

    def send_request(self, request: object) -> Any:
        """Return the worker's result for `request`, or raise the exception that it raised."""
        assert self._process.stdin
        assert self._process.stdout
        message = pickle.dumps(request)
        try:
            write_message(self._process.stdin, message)
            reply = read_message(self._process.stdout)
        except (
            EOFError,
            OSError,
            ValueError,
        ) as error:  # ValueError: `kill_process` closed the pipe
            raise _WorkerExitError from error
        result, exception = pickle.loads(reply)
        if exception is not None:
            raise exception
        return result

    def describe_exit(self) -> str:
        self._stderr.seek(0)
        last_lines = self._stderr.read().decode(errors="replace").splitlines()[-1:]
        return " ".join([f"Its exit status was {self._process.wait()}.", *last_lines])

    def kill_process(self) -> None:
        self._process.kill()
        self._process.wait()
        for file in filter(None, (self._process.stdin, self._process.stdout, self._stderr)):
            with suppress(OSError):
                file.close()


class ProcessPool[R]:
    """Runs `function` in worker processes: one for each thread that is calling `run_item`."""

    def __init__(self, function: Callable[..., R], initializer: Initializer | None) -> None:
        self._setup = (function, initializer)
        self._lock = threading.Lock()
        self._workers: set[_WorkerProcess] = set()
        self._idle_workers: list[_WorkerProcess] = []
        self._last_use_time = time.monotonic()
        self._is_closed = False

    def run_item(self, item: object) -> R:
        """Return the function's result for `item`. After a crash, retry in a new process.

        Raises:
            WorkerCrashError: If the retry crashes too.
            VasculumError: If a worker cannot start, or the pool is closed.
            Exception: Whatever the function or the initializer raises.
        """
        for attempt in range(_ATTEMPT_COUNT):
            worker = (self._pop_idle_worker() if attempt == 0 else None) or self._start_worker()
            try:
                result: R = worker.send_request(item)
            except _WorkerExitError:
                self._discard_worker(worker)
            else:
                return result
            finally:
                self._release_worker(worker)
        raise WorkerCrashError(
            "A worker process crashed twice on one input: the file is damaged, or memory ran out. "
            "Check the inputs, or use fewer --workers."
        )

    def get_idle_seconds(self) -> float:
        """Return how long all workers have been idle, or 0 if one is busy."""
        with self._lock:
            is_busy = len(self._idle_workers) < len(self._workers)
            return 0.0 if is_busy else time.monotonic() - self._last_use_time

    def reset_idle_time(self) -> None:
        """Restart the clock of `get_idle_seconds`."""
        self._last_use_time = time.monotonic()

    def close(self) -> None:
        """Kill all workers, busy or not, and refuse to start more."""
        with self._lock:
            self._is_closed = True
            workers, self._workers, self._idle_workers = self._workers, set(), []
        for worker in workers:
            worker.kill_process()

    def _start_worker(self) -> _WorkerProcess:
        with self._lock:
            if self._is_closed:
                raise VasculumError("The run has ended, so no worker process can start.")
            worker = _WorkerProcess()
            self._workers.add(worker)
        try:
            try:
                worker.send_request(self._setup)
            except _WorkerExitError as error:
                message = f"A worker process could not start. {worker.describe_exit()}"
                raise VasculumError(message) from error
        except BaseException:
            self._discard_worker(worker)
            raise
        return worker

    def _pop_idle_worker(self) -> _WorkerProcess | None:
        with self._lock:
            return self._idle_workers.pop() if self._idle_workers else None

    def _release_worker(self, worker: _WorkerProcess) -> None:
        with self._lock:
            self.reset_idle_time()
            if worker in self._workers:
                self._idle_workers.append(worker)

    def _discard_worker(self, worker: _WorkerProcess) -> None:
        with self._lock:
            self._workers.discard(worker)
        worker.kill_process()
