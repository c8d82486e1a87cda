"""Cutting a schedule into native calls, and deciding how many threads each is worth."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tosakit.compiler.schedule import Schedule
from tosakit.compiler.steps import Fallback, Launch

# Work counts operations on single elements, of which a core does some 30 billion a second.
_WORK_PER_THREAD = 1_000_000
"""What pays for one more thread's joining in."""
_WORK_PER_THREAD_AND_ENTRY = 100_000
"""What pays for its keeping step with the others."""
_WORK_PER_STRETCH = 4_000_000_000
"""Python acts on Ctrl-C only between native calls, so none may last long."""


class TaskRange(NamedTuple):
    """A launch, or for a long one, some of its tasks."""

    launch: Launch
    tasks: range


class Stretch(NamedTuple):
    """Entries that run in one native call."""

    first: int
    length: int
    threads: int


Part: TypeAlias = Stretch | Fallback


class DispatchTable:
    """A schedule's launches as rows of the runner's table, and the calls that go through them."""

    def __init__(self, schedule: Schedule, threads: int) -> None:
        self._threads = threads
        self.entries: list[TaskRange] = []
        self.steps: list[list[Part]] = []
        """For a profile, the parts of each step by itself."""
        self.whole: list[Part] = []
        """The parts of a run."""
        joined = 0
        for step in schedule.steps:
            first = len(self.entries)
            if isinstance(step, Fallback):
                self.steps.append([step])
                self.whole += [*self._stretches(joined), step]
                joined = first
            else:
                self.entries += (entry for launch in step.launches for entry in _entries(launch))
                self.steps.append([*self._stretches(first)])
        self.whole += self._stretches(joined)

    @property
    def most_threads(self) -> int:
        parts = (part for each in (self.whole, *self.steps) for part in each)
        return max((part.threads for part in parts if isinstance(part, Stretch)), default=1)

    def _stretches(self, first: int) -> Iterator[Stretch]:
        """The entries so far, from `first` on."""
        work = 0
        for stop, (launch, tasks) in enumerate(self.entries[first:], first + 1):
            work += launch.kernel.task_work * len(tasks)
            if work >= _WORK_PER_STRETCH or stop == len(self.entries):
                worth = work // (_WORK_PER_THREAD + _WORK_PER_THREAD_AND_ENTRY * (stop - first))
                yield Stretch(first, stop - first, max(min(self._threads, worth), 1))
                first, work = stop, 0


def _entries(launch: Launch) -> list[TaskRange]:
    tasks = range(launch.kernel.tasks)
    most = max(_WORK_PER_STRETCH // launch.kernel.task_work, 1)
    return [TaskRange(launch, tasks[start : start + most]) for start in tasks[::most]]
