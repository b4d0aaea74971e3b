"""The cores and the memory that this process may use. In a container or a batch job they are not the host's."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that the scheduler allows, or the cgroup's quota if that is less."""
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            cores.append(max(1, quota[0] // quota[1]))
    return min(cores)


def compute_threads() -> int:
    """How many threads a network may use. Ray and colpo's workers set OMP_NUM_THREADS to their share."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdecimal() and int(given) else usable_cores()


def usable_memory() -> int:
    """Bytes: the machine's memory, or the lowest limit of this process's cgroups."""
    files = (folder / name for folder in _cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(limit for file in files for limit in _numbers(file))])


def _cgroups(controller: str) -> list[Path]:
    """This process's cgroup and those above it, in either version's layout."""
    folders = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            folders += [CGROUPS / (controller if controllers else "") / one for one in (own, *own.parents)]
    return folders


def _numbers(*files: Path) -> list[int]:
    """Empty if a file is absent, or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in file.read_text().split()]
    return []
