"""The Dask executor, with a mocked client and with a cluster inside this process."""

from functools import partial
from unittest.mock import MagicMock

import psutil
import pytest
import worker_functions
from distributed import LocalCluster

from vasculum.errors import UsageError
from vasculum.executors import cluster
from vasculum.version import __version__


@pytest.fixture
def client_class(monkeypatch):
    """Replaces Dask's client, so that no address is contacted."""
    mock = MagicMock()
    mock.return_value.__exit__.return_value = False
    mock.return_value.run_on_scheduler.return_value = __version__
    mock.return_value.run.return_value = {}
    monkeypatch.setattr(cluster, "Client", mock)
    return mock


@pytest.fixture(scope="module")
def scheduler_address():
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as local_cluster:
        yield local_cluster.scheduler_address


def connect_and_close(address, **options):
    with cluster.open_cluster_executor(abs, address, **options):
        pass


@pytest.mark.parametrize(
    "address",
    [
        "tcp://192.0.2.1:8786",
        "192.0.2.1:8786",
        "ws://[2001:db8::1]:8786",
        "tcp://localhost.example.org:8786",
        "tcp://127.0.0.1.example.org",
    ],
)
def test_unencrypted_remote_address_needs_allow_insecure(client_class, address):
    with pytest.raises(UsageError, match=r"not encrypted.*--allow-insecure"):
        connect_and_close(address)
    client_class.assert_not_called()
    connect_and_close(address, allow_insecure=True)
    client_class.assert_called_once()


@pytest.mark.parametrize(
    "address", ["tls://192.0.2.1:8786", "127.0.0.1:8786", "tcp://localhost:8786", "[::1]:8786"]
)
def test_encrypted_or_loopback_address_is_accepted(client_class, address):
    connect_and_close(address)
    client_class.assert_called_once()


def test_malformed_address_is_refused(client_class):
    with pytest.raises(UsageError, match="Invalid --scheduler"):
        connect_and_close("tcp://192.0.2.1:port")


@pytest.mark.parametrize(
    ("reply", "message"), [(ModuleNotFoundError(), "no vasculum"), ("0.0.1", "vasculum 0.0.1")]
)
def test_worker_without_this_version_is_refused(client_class, reply, message):
    client_class.return_value.run.return_value = {"tls://192.0.2.2:1": reply}
    with pytest.raises(UsageError, match=f"worker tls://192.0.2.2:1 has {message}. Install"):
        connect_and_close("tls://192.0.2.1:8786")


def test_scheduler_without_vasculum_is_refused(scheduler_address, monkeypatch):
    monkeypatch.setattr(cluster, "_VERSION_IMPORT_PATH", "missing_package.version:__version__")
    with pytest.raises(UsageError, match=r"^[^\n]*the scheduler has no vasculum[^\n]*$"):
        connect_and_close(scheduler_address)


def test_failed_worker_check_is_reported(scheduler_address):
    with pytest.raises(UsageError, match=r"same files.*\n.*Invalid device"):
        connect_and_close(scheduler_address, check_worker=worker_functions.raise_usage_error)


def test_crash_costs_only_its_item_and_no_process_remains(scheduler_address):
    children = set(psutil.Process().children())
    function = worker_functions.square_unless_negative
    with cluster.open_cluster_executor(function, scheduler_address) as executor:
        results = list(executor.map([2, -1, 3], ordered=True, get_crash_result=str))
    assert results == [(2, 4), (-1, "-1"), (3, 9)]
    assert set(psutil.Process().children()) <= children


def test_idle_processes_exit_and_restart_on_demand(scheduler_address, monkeypatch):
    monkeypatch.setattr(cluster, "_IDLE_TIMEOUT_SECONDS", 0.2)
    children = set(psutil.Process().children())
    function, initializer = worker_functions.add_offset, partial(int, "100")
    with cluster.open_cluster_executor(function, scheduler_address, initializer) as executor:
        assert list(executor.map([1])) == [(1, 101)]
        _, running = psutil.wait_procs(set(psutil.Process().children()) - children, timeout=60)
        assert running == []
        assert list(executor.map([2])) == [(2, 102)]
