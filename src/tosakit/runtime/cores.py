"""How many cores this process can keep busy.

The libraries that count cores read one control group only, and miss a quota on a group above it.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """Those that it may run on, but no more than its container's share of their time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """Of the process's control groups and those above them, in cores."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)  # version 2 names no controller
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = PurePosixPath(group.lstrip("/"))
        for folder in (_GROUPS / controllers / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such file, or the quota "max"
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)
