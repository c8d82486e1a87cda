"""Showing on standard error how far a long job has come."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import rich.progress

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10
_DISCREET_SECONDS = 1.0


class Progress:
    """A bar in a terminal, and elsewhere a line now and then. It must be closed.

    A `discreet` one is for work within a user's program. It appears only in a terminal and only
    after a second, and it leaves `sys.stdout` and `sys.stderr` as they are.
    """

    def __init__(self, noun: str, *, discreet: bool = False) -> None:
        self._noun, self._discreet = noun, discreet
        self._since = time.monotonic()
        self._bar: rich.progress.Progress | None = None
        self._lock = threading.Lock()

    def show(self, done: int, total: int) -> None:
        """Any thread may call this."""
        with self._lock:
            waited = time.monotonic() - self._since
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=done, total=total)
            elif sys.stderr is None:
                return
            elif sys.stderr.isatty():
                if not self._discreet or waited > _DISCREET_SECONDS:
                    self._start_bar(done, total)
            elif not self._discreet and waited >= _SECONDS_BETWEEN_LINES:
                print(f"{done:,} of {total:,} {self._noun}", file=sys.stderr, flush=True)
                self._since = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _start_bar(self, done: int, total: int) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.MofNCompleteColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=not self._discreet and sys.stdout.isatty(),
            redirect_stderr=not self._discreet,
        )
        self._bar.add_task(self._noun, completed=done, total=total)
        self._bar.start()


def with_progress(items: Iterable[T], total: int, noun: str) -> Iterator[T]:
    """The items, counted as they are used."""
    with closing(Progress(noun)) as progress:
        progress.show(0, total)
        for done, item in enumerate(items, 1):
            yield item
            progress.show(done, total)
