"""The default worker count, under simulated cgroup limits."""

import os
from types import SimpleNamespace

import psutil
import pytest

from vasculum.errors import UsageError
from vasculum.utils import cgroups
from vasculum.utils.system import get_worker_count

GIGABYTE = 1 << 30


@pytest.fixture
def simulate_machine(tmp_path, monkeypatch):
    """Return a function that simulates 64 cores with the given cgroup files and free memory."""

    def write_cgroups(membership, files, available_bytes=1000 * GIGABYTE):
        for name, content in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        memory = SimpleNamespace(available=available_bytes)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    monkeypatch.setattr(cgroups, "_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    return write_cgroups


@pytest.mark.parametrize(
    ("membership", "files", "expected_count"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "5000 10000"}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
        (
            "3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/",
            {"cpu/job/cpu.cfs_quota_us": 200000, "cpu/job/cpu.cfs_period_us": 100000},
            2,
        ),
        # A container sees the host's name for its cgroup, which is mounted as the root.
        ("2:cpu:/docker/1f", {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 10000}, 5),
        (
            "0::/job/step",
            {
                "job/memory.max": 8 * GIGABYTE,
                "job/memory.stat": f"anon {2 * GIGABYTE}\nfile {5 * GIGABYTE}\nshmem 0",
            },
            6,
        ),
        ("0::/job", {"job/memory.max": "max", "job/memory.high": 7 * GIGABYTE}, 7),
        (
            "4:memory:/job",
            {
                "memory/job/memory.limit_in_bytes": 4 * GIGABYTE,
                "memory/job/memory.stat": f"total_cache {GIGABYTE}\ntotal_rss {GIGABYTE}",
            },
            3,
        ),
        ("0::/", {"memory.max": 1000}, 1),
    ],
)
def test_default_respects_cgroup_limits(simulate_machine, membership, files, expected_count):
    simulate_machine(membership, files)
    assert get_worker_count(1000, megabytes_per_worker=1024) == expected_count


@pytest.mark.parametrize(
    ("item_count", "requested_count", "expected_count"),
    [(1000, None, 8), (3, None, 3), (0, None, 1), (1000, 20, 20), (3, 20, 3)],
)
def test_count_with_little_memory(simulate_machine, item_count, requested_count, expected_count):
    simulate_machine("0::/", {}, available_bytes=4 * GIGABYTE)
    assert get_worker_count(item_count, 512, requested_count) == expected_count


@pytest.mark.parametrize("requested_count", [0, -1, 1025, 1.5, "2"])
def test_invalid_count_is_refused(requested_count):
    with pytest.raises(UsageError, match="--workers must be from 1 to 1024"):
        get_worker_count(10, 512, requested_count)
