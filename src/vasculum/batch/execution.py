"""Runs jobs in worker processes on this machine, or on a Dask cluster."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from vasculum.batch.checksums import hash_if_readable
from vasculum.batch.jobs import JobRequest, JobResult, WorkerConfig
from vasculum.batch.settings import BatchSettings
from vasculum.errors import VasculumError, format_count, require_extra
from vasculum.executors.base import Executor, LazyFunction
from vasculum.executors.local import open_process_executor
from vasculum.models.repository import BUNDLED_DIRECTORY, ModelBundle, open_bundle_version
from vasculum.reasons import Reason
from vasculum.utils.system import (
    get_core_count,
    get_worker_count,
    subsample_evenly,
    validate_device,
    validate_worker_count,
)

logger = logging.getLogger(__name__)

# Lazy, so that the run's own process imports neither NumPy nor OpenCV.
_CREATE_PREDICTOR = LazyFunction("vasculum.batch.processing:create_predictor")
_RUN_JOB = LazyFunction("vasculum.batch.processing:run_job")
_CRASH_RESULT = JobResult(
    "failed",
    Reason("worker_crashed", "it crashed its worker twice: it is damaged, or memory ran out"),
)

_MAX_GPU_WORKER_COUNT = 4  # enough to saturate a GPU; each holds its own CUDA context
_SEGMENT_WORKER_MEGABYTES, _MEASURE_WORKER_MEGABYTES = 600, 1100
_CHECKED_SOURCE_COUNT = 3


def validate_execution(settings: BatchSettings) -> None:
    """Raise `UsageError` if the device, the worker count or the scheduler is invalid."""
    validate_worker_count(settings.workers)
    validate_device(settings.device, is_local=not settings.scheduler)
    if settings.scheduler:
        require_extra("dask", "--scheduler")
        from vasculum.executors.cluster import validate_scheduler_address

        validate_scheduler_address(settings.scheduler, settings.allow_insecure_scheduler)


@contextmanager
def execute_requests(
    requests: Sequence[JobRequest], settings: BatchSettings, action: str
) -> Iterator[Iterator[tuple[JobRequest, JobResult]]]:
    """Yield an iterator of each request with its result, in order of completion.

    `action`, such as "Measuring", starts the log message. The workers end with the block.
    """
    images, model_name = format_count(len(requests), "image"), settings.bundles["vessels"].card.name
    title = f"{action} {images} with {model_name} on {settings.device}"
    with _open_executor(requests, settings, title) as executor:
        yield executor.map(requests, get_crash_result=lambda _: _CRASH_RESULT)


def _open_executor(
    requests: Sequence[JobRequest], settings: BatchSettings, title: str
) -> AbstractContextManager[Executor[JobResult]]:
    models = {
        name: (_get_model_locator(bundle), bundle.card.version)
        for name, bundle in settings.bundles.items()
    }
    if settings.scheduler:
        from vasculum.executors.cluster import open_cluster_executor

        logger.info(f"{title}, on the cluster.")
        config = WorkerConfig(models, settings.device, thread_count=1)
        paths = (each.source_path for each in subsample_evenly(requests, _CHECKED_SOURCE_COUNT))
        checksums = {path: sha256 for path in paths if (sha256 := hash_if_readable(path))}
        return open_cluster_executor(
            _RUN_JOB,
            settings.scheduler,
            partial(_CREATE_PREDICTOR, config),
            check_worker=partial(_check_cluster_worker, config, checksums),
            allow_insecure=settings.allow_insecure_scheduler,
        )
    megabytes = _MEASURE_WORKER_MEGABYTES if settings.measurement else _SEGMENT_WORKER_MEGABYTES
    worker_count = get_worker_count(len(requests), megabytes, settings.workers)
    if settings.device != "cpu" and not settings.workers:
        worker_count = min(worker_count, _MAX_GPU_WORKER_COUNT)
    logger.info(f"{title}, {worker_count} at a time.")
    # A worker gets several threads only if cores would otherwise be idle.
    thread_count = max(1, (settings.workers or get_core_count()) // worker_count)
    config = WorkerConfig(models, settings.device, thread_count)
    return open_process_executor(_RUN_JOB, worker_count, partial(_CREATE_PREDICTOR, config))


def _get_model_locator(bundle: ModelBundle) -> str:
    """Name a bundled model, since a cluster's workers may have the package at another path."""
    is_bundled = bundle.directory.parent == BUNDLED_DIRECTORY.resolve()
    return f"bundled:{bundle.directory.name}" if is_bundled else str(bundle.directory)


def _check_cluster_worker(config: WorkerConfig, checksums: Mapping[Path, str]) -> None:
    for model in set(config.models.values()):
        open_bundle_version(*model)
    for path, sha256 in checksums.items():
        if not (actual := hash_if_readable(path)):
            raise VasculumError(f"it cannot read {path}")
        if actual != sha256:
            raise VasculumError(f"it sees other contents in {path}")
