"""The CPU and memory limits that containers and job schedulers set through Linux cgroups.

A limit on any ancestor of this process's cgroup applies too. A file that is absent or holds "max"
sets no limit, so on other systems nothing is yielded.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_MOUNT_DIRECTORY = Path("/sys/fs/cgroup")

# Version 2's names, then version 1's. Usage omits the page cache, which the kernel reclaims.
_MEMORY_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
_MEMORY_USAGE_KEYS = (("anon", "shmem"), ("total_rss", "total_shmem"))


def read_cpu_quotas() -> Iterator[float]:
    """Yield each CPU quota on this process, in cores."""
    for directory in _list_cgroup_directories("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(ValueError):
                quota, period = (int(x) for name in names for x in _read_words(directory / name))
                if quota > 0:
                    yield quota / period


def read_memory_headrooms() -> Iterator[int]:
    """Yield, for each memory limit on this process, the bytes that remain below it."""
    for directory in _list_cgroup_directories("memory"):
        words = _read_words(directory / "memory.stat")
        counters = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        usage = max(sum(counters.get(key, 0) for key in keys) for keys in _MEMORY_USAGE_KEYS)
        for name in _MEMORY_LIMIT_FILES:
            limits = filter(str.isdigit, _read_words(directory / name))
            yield from (max(0, int(limit) - usage) for limit in limits)


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    for line in _read_text(_MEMBERSHIP_PATH).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # Version 2 has one hierarchy; version 1 mounts one for each controller.
            root = _MOUNT_DIRECTORY / controller if controllers else _MOUNT_DIRECTORY
            relative_path = Path(group.lstrip("/"))
            yield from (root / path for path in (relative_path, *relative_path.parents))


def _read_words(path: Path) -> list[str]:
    return _read_text(path).split()


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
