"""The threads that help with runs. They sleep between runs, and all sessions share them."""

import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue

_Work = Callable[[], object]

RUN_NUMBERS = itertools.count(1)
_LATEST_RUN = ctypes.c_int64()
LATEST_RUN_ADDRESS = ctypes.addressof(_LATEST_RUN)
"""Where a run posts its number, for the workers that linger after an earlier one."""

if sys.platform == "win32":
    _GIVE_WAY = ctypes.windll.kernel32.SwitchToThread
else:
    _GIVE_WAY = ctypes.CDLL(None).sched_yield
GIVE_WAY_ADDRESS = ctypes.cast(_GIVE_WAY, ctypes.c_void_p).value or 0
"""The system call with which a waiting thread offers its core to others."""


class _ThreadPool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Work] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def offer(self, jobs: Sequence[_Work]) -> None:
        """Have other threads do jobs that may just as well be done late, or never."""
        while len(self._threads) < len(jobs):
            thread = threading.Thread(target=_work, args=(self._jobs,), name="tosakit", daemon=True)
            self._threads.append(thread)
            with suppress(RuntimeError):  # no more threads can be had
                thread.start()
        if self._jobs.qsize() < len(self._threads):
            for job in jobs:
                self._jobs.put(job)


def _work(jobs: SimpleQueue[_Work]) -> None:
    while True:
        jobs.get()()


_POOL = _ThreadPool()
offer = _POOL.offer

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.reset)
