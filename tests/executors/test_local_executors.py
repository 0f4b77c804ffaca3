"""The guarantees of the executors on this machine."""

import itertools
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import worker_functions

from vasculum.errors import UsageError, VasculumError
from vasculum.executors.base import LazyFunction, WorkerCrashError
from vasculum.executors.local import open_process_executor, open_thread_executor


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_pid(path):
    wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())


@pytest.mark.parametrize("open_executor", [open_process_executor, open_thread_executor])
def test_initializer_state_reaches_function(open_executor):
    function = LazyFunction("worker_functions:add_offset")
    with open_executor(function, 2, partial(int, "100")) as executor:
        results = list(executor.map(range(7), ordered=True))
    assert results == [(number, 100 + number) for number in range(7)]


def test_unordered_results_do_not_wait_for_slow_item(tmp_path):
    blocked_path = tmp_path / "created_later"
    with open_thread_executor(worker_functions.wait_for_path, 2) as executor:
        results = executor.map([blocked_path, tmp_path])
        first_result = next(results)
        blocked_path.touch()
        assert [first_result, *results] == [(tmp_path, None), (blocked_path, None)]


@pytest.mark.parametrize("ordered", [False, True])
def test_look_ahead_is_bounded(ordered):
    counter = itertools.count()
    with open_thread_executor(abs, 2) as executor:
        next(executor.map(counter, ordered=ordered))
    assert next(counter) == 3


def test_crash_costs_only_its_item():
    with open_process_executor(worker_functions.square_unless_negative, 2) as executor:
        results = dict(executor.map([0, 2, -1, 3, 4], get_crash_result=lambda x: f"crashed on {x}"))
    assert results == {0: 0, 2: 4, -1: "crashed on -1", 3: 9, 4: 16}


def test_crash_without_crash_result_raises():
    with (
        open_process_executor(worker_functions.square_unless_negative, 1) as executor,
        pytest.raises(WorkerCrashError, match="crashed twice"),
    ):
        list(executor.map([-1]))


def test_single_crash_is_retried(tmp_path):
    with open_process_executor(worker_functions.crash_once, 1) as executor:
        assert [result for _, result in executor.map([tmp_path / "marker"])] == ["recovered"]


@pytest.mark.parametrize(
    ("function", "initializer", "error_type", "message"),
    [
        (max, worker_functions.raise_usage_error, UsageError, "Invalid device 'gpu'"),
        (max, worker_functions.exit_with_message, VasculumError, "status was 3. libexample.so"),
        (int, None, ValueError, "invalid literal"),
        (worker_functions.raise_two_argument_error, None, RuntimeError, "cannot unpickle"),
    ],
)
def test_worker_error_stops_run(function, initializer, error_type, message):
    with (
        open_process_executor(function, 1, initializer) as executor,
        pytest.raises(error_type, match=message),
    ):
        list(executor.map(["x"], get_crash_result=str))


def test_worker_is_isolated_from_terminal_and_signals(capfd):
    with open_process_executor(worker_functions.print_and_signal, 1) as executor:
        assert list(executor.map([None])) == [(None, ("", "1"))]
    assert capfd.readouterr() == ("", "")


def test_leaving_block_kills_busy_worker(tmp_path):
    with open_process_executor(worker_functions.write_pid_and_block, 1) as executor:
        executor.submit(tmp_path / "pid")
        pid = wait_for_pid(tmp_path / "pid")
    assert not is_running(pid)


def test_busy_worker_exits_with_killed_script_that_has_no_main_guard(tmp_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    (tmp_path / "script.py").write_text(
        "import os, pathlib, sys\n"
        "del os.fork\n"
        f"sys.path.append({str(Path(__file__).parent)!r})\n"
        "from worker_functions import write_pid_and_block\n"
        "from vasculum.executors.local import open_process_executor\n"
        "with open_process_executor(write_pid_and_block, 1) as executor:\n"
        f"    list(executor.map([pathlib.Path({str(tmp_path / 'pid')!r})]))\n"
    )
    environment = os.environ | {"HOME": str(home_directory), "TMPDIR": str(home_directory)}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], env=environment) as script:
        pid = wait_for_pid(tmp_path / "pid")
        script.kill()
    wait_until(lambda: not is_running(pid))
    assert list(home_directory.iterdir()) == []
