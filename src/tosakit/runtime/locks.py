"""A lock that a forked child can still take."""

import os
import threading


class ForkSafeLock:
    """Each process gets its own: a thread that held the parent's would never let go."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._by_process.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *exception: object) -> None:
        self._by_process[os.getpid()].release()
