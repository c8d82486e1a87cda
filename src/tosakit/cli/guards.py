"""What keeps the commands that hunt mismatches from losing work or giving a misleading status."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tosakit.errors import TosaError, UnusableError


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """SIGTERM, as a CI job's time limit sends it, raises KeyboardInterrupt like Ctrl-C.

    A command that it decorates so gets to stop what it has started and to remove its drafts.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def as_unusable() -> Iterator[None]:
    """A graph with no defined result cannot be compared, and status 1 would mean a mismatch."""
    try:
        yield
    except TosaError as error:
        raise UnusableError(*error.diagnostics) from error.__cause__
