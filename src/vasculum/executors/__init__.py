"""Run a function over many items, in worker processes, in threads or on a Dask cluster.

    from vasculum.executors.local import open_process_executor

    worker_count = get_worker_count(len(paths), megabytes_per_worker=500)  # utils.system
    with open_process_executor(process, worker_count, partial(load_model, name)) as executor:
        for path, result in executor.map(paths, get_crash_result=lambda path: None):
            ...

Each worker calls the initializer once, and then `function(state, item)` with what it returned;
without an initializer it calls `function(item)`. An exception from either is raised by `map`, and
so stops the run. Functions, items and results are pickled, so functions must be importable;
`base.LazyFunction` names one whose module the calling process should not import.

Modules:
    base: `Executor`, which all three return, and `LazyFunction`.
    local: `open_process_executor`, and `open_thread_executor` for jobs too small for processes.
    cluster: `open_cluster_executor` and `validate_scheduler_address`. Needs the `dask` extra.
    pool, worker: The two ends of a worker process, used locally and inside each Dask worker.
"""
