"""An executor on a Dask cluster. Each Dask worker runs its items in a `ProcessPool`."""

import ipaddress
import logging
import pkgutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from distributed import Client, KilledWorker
from distributed.comm import parse_address, parse_host_port

from vasculum.errors import UsageError, VasculumError, format_errors
from vasculum.executors.base import Executor, Initializer
from vasculum.executors.pool import ProcessPool
from vasculum.version import __version__

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 10
_CAPACITY_REFRESH_SECONDS = 15
_IDLE_TIMEOUT_SECONDS = 60.0  # a killed client cannot close its pools, so they close themselves
_PRIVATE_SCHEMES = ("tls", "wss", "inproc")
_VERSION_IMPORT_PATH = "vasculum.version:__version__"

_pools_lock = threading.Lock()
_pools: dict[str, ProcessPool[Any]] = {}  # in a Dask worker, by run id


@dataclass(frozen=True)
class _Run:
    function: Callable[..., Any]
    initializer: Initializer | None
    check_worker: Callable[[], None] | None
    version: str = __version__
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


def validate_scheduler_address(address: str, allow_insecure: bool = False) -> None:
    """Raise `UsageError` if `address` is malformed, or is neither encrypted nor loopback.

    No name is resolved and nothing is contacted. `allow_insecure` permits any valid address.
    """
    try:
        scheme, location = parse_address(address)
        if allow_insecure or scheme in _PRIVATE_SCHEMES:
            return
        host, _ = parse_host_port(location, default_port=0)
    except (ValueError, TypeError) as error:
        raise UsageError(f"Invalid --scheduler {address!r}. Use tls://HOST:PORT.") from error
    if not _is_loopback(host):
        raise UsageError(
            f"--scheduler {address} is not encrypted, so masks and overlays could be read on the "
            "network. Use a tls:// address, or pass --allow-insecure-scheduler."
        )


@contextmanager
def open_cluster_executor[R](
    function: Callable[..., R],
    address: str,
    initializer: Initializer | None = None,
    *,
    check_worker: Callable[[], None] | None = None,
    allow_insecure: bool = False,
) -> Iterator[Executor[R]]:
    """Connect to a Dask scheduler, check its workers, and yield an executor on them.

    Args:
        function: Called as `function(state, item)`, or as `function(item)` without `initializer`.
        address: The scheduler's address.
        initializer: Called once in each worker process; it returns `state`.
        check_worker: Called on each Dask worker before its first item. It raises `VasculumError`
            or `OSError` if the worker is unsuitable, for instance because it sees other files.
        allow_insecure: Accept an `address` that is neither encrypted nor loopback.

    Raises:
        UsageError: If `address` is refused or does not answer, if the scheduler or a worker lacks
            this version of vasculum, or if a worker fails `check_worker`.
        VasculumError: If the cluster fails during the block.
    """
    validate_scheduler_address(address, allow_insecure)
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}") from error
    run = _Run(function, initializer, check_worker)

    @lru_cache(1)
    def query_capacity(_period_index: int) -> int:
        if not (thread_count := sum(client.nthreads().values())):
            logger.info("The cluster has no workers; waiting for one.")
        return max(2, 2 * thread_count)

    with client:
        _check_cluster(client, run)
        dask_executor = client.get_executor(pure=False)
        try:
            yield Executor(
                # Inside a partial, Dask does not mistake a tuple or a list for a task graph.
                lambda item: dask_executor.submit(partial(_run_item, run, item)),
                lambda: query_capacity(int(time.monotonic() / _CAPACITY_REFRESH_SECONDS)),
            )
        except (KilledWorker, CancelledError, ConnectionError) as error:
            raise VasculumError(
                f"The cluster failed ({type(error).__name__}). Check that every worker has "
                f"vasculum {__version__}, and repeat the command to resume."
            ) from error
        finally:
            with suppress(Exception):  # the cluster may be gone
                dask_executor.shutdown(wait=False)
                client.run(_close_pool, run.id, on_error="ignore")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_cluster(client: Client, run: _Run) -> None:
    # Only the standard library can be sent until vasculum is known to be there. The scheduler
    # needs it too, because it unpickles each task.
    try:
        scheduler_version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION_IMPORT_PATH)
    except ImportError:
        scheduler_version = None
    _check_versions({"the scheduler": scheduler_version})
    if not client.nthreads():
        logger.info("Waiting for the cluster's first worker.")
        client.wait_for_workers(1)
    versions = client.run(pkgutil.resolve_name, _VERSION_IMPORT_PATH, on_error="return")
    _check_versions({f"worker {address}": version for address, version in versions.items()})
    replies = client.run(_find_worker_error, run, on_error="return")
    if errors := [f"{address}: {reply}" for address, reply in replies.items() if reply]:
        headline = "Dask workers must see the same files as this machine, at the same paths:"
        raise UsageError(format_errors(headline, errors))


def _check_versions(versions: dict[str, object]) -> None:
    for name, version in versions.items():
        if version != __version__:
            installed = f"vasculum {version}" if isinstance(version, str) else "no vasculum"
            raise UsageError(
                f"On the Dask cluster, {name} has {installed}. Install vasculum {__version__} for "
                "the scheduler and every worker."
            )


# The functions below run in a Dask worker.


def _find_worker_error(run: _Run) -> str | None:
    if run.version != __version__:
        return f"it has vasculum {__version__}, not {run.version}"
    try:
        if run.check_worker:
            run.check_worker()
    except (OSError, VasculumError) as error:
        return str(error)
    return None


def _run_item(run: _Run, item: object) -> Any:
    with _pools_lock:
        if run.id not in _pools:
            if error := _find_worker_error(run):
                raise VasculumError(f"A Dask worker that joined the cluster differs: {error}")
            _pools[run.id] = ProcessPool(run.function, run.initializer)
            threading.Thread(target=_close_pool_when_idle, args=(run.id,), daemon=True).start()
        pool = _pools[run.id]
        pool.reset_idle_time()
    return pool.run_item(item)


def _close_pool_when_idle(run_id: str) -> None:
    while True:
        time.sleep(_IDLE_TIMEOUT_SECONDS / 4)
        with _pools_lock:
            if run_id not in _pools:
                return
            if _pools[run_id].get_idle_seconds() > _IDLE_TIMEOUT_SECONDS:
                return _pools.pop(run_id).close()


def _close_pool(run_id: str) -> None:
    with _pools_lock:
        if pool := _pools.pop(run_id, None):
            pool.close()
