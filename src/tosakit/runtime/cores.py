"""How many cores this process can keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def available_cores() -> int:
    """Those that it may run on, but no more than its container's share of their time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    with suppress(OSError, ValueError):  # no such file, or the quota "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
