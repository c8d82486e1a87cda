"""A run of many tests."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tosakit.conformance.descriptor import DESCRIPTOR_NAME, load_descriptor, walk_tests
from tosakit.conformance.running.journal import Journal
from tosakit.conformance.running.record import Outcome, Record
from tosakit.conformance.running.selection import Filters
from tosakit.conformance.running.stamps import stamp_of_test
from tosakit.conformance.running.trial import DEFAULT_SECONDS, Trial
from tosakit.errors import TosaError, malformed
from tosakit.files import explained, resolved
from tosakit.process.commands import command_line
from tosakit.process.pool import Lost, map_work
from tosakit.process.worker import INTERNAL_ERROR

_BATCH_TESTS = 24


def chosen_tests(roots: Sequence[Path], selection: Filters) -> list[str]:
    """The folders of the tests whose names are selected, each once. A root may be a descriptor."""
    found: dict[str, str] = {}
    for root in roots:
        if not root.exists():
            raise malformed("file", "there is no such folder", file=root)
        tests: Iterable[Path]
        if root.is_dir():
            tests = (path.parent for path in walk_tests(root))
        else:
            root = root.parent if root.name == DESCRIPTOR_NAME else root
            tests = [root]
        home = resolved(root)
        for test in tests:
            if selection.admits_name(test, root):
                found.setdefault(str(home / test.relative_to(root)), str(test))
    return list(found.values())


def files_read(tests: Iterable[str], trial: Trial) -> Iterator[Path]:
    """Those of the tests and of the command."""
    yield from trial.sut.own_files() if trial.sut else ()
    for test in tests:
        try:
            with explained(test, "read"):
                yield from load_descriptor(test).own_files
        except TosaError:  # its record will say that the test is broken
            yield from (Path(test), Path(test, DESCRIPTOR_NAME))


def journal_settings(roots: Sequence[Path], trial: Trial) -> dict[str, Any]:
    """What two runs must share for one to go on from the other."""
    selection, target = trial.selection, trial.selection.target
    filters: list[Iterable[str]] = [selection.operators, selection.types, selection.names]
    if target:
        filters += (target.profiles, target.extensions)
    return {
        "directory": str(Path.cwd()),
        "roots": list(map(str, roots)),
        # Timeouts may be run again with a longer limit.
        "options": _judging_options(replace(trial, seconds=DEFAULT_SECONDS)),
        "filters": list(map(sorted, filters)),
    }


def _judging_options(trial: Trial) -> list[str]:
    """The words of the command line that can change a test's outcome."""
    default = Trial()
    options = (
        ("--sut", trial.sut, default.sut),
        ("--engine", trial.engine, default.engine),
        ("--level", trial.level, default.level),
        ("--tolerance", trial.tolerance, default.tolerance),
        ("--timeout", trial.seconds, default.seconds),
    )
    return [word for flag, value, usual in options if value != usual for word in (flag, str(value))]


@dataclass(frozen=True, slots=True)
class SuiteRun:
    """The chosen tests, how they are run, and their records so far."""

    tests: Sequence[str]
    trial: Trial
    journal: Journal

    def due(self, rerun_failed: bool) -> list[str]:
        """The tests that have no record or have changed since, and perhaps those that failed."""
        return [
            test
            for test in self.tests
            if (entry := self.journal.entries.get(test)) is None
            or entry.stamp != stamp_of_test(test)
            or (rerun_failed and entry.outcome.is_failure)
        ]

    def run(
        self, tests: Sequence[str], jobs: int, scheduler: str | None
    ) -> Generator[Record | None, None, None]:
        """Record and yield each test's result as it comes; None if the selection leaves it out."""
        trial = self.trial
        # A command has its own limit. This one is then for tosakit's side of the work.
        seconds = 2 * trial.seconds + 10 * DEFAULT_SECONDS if trial.sut else trial.seconds
        work = _Work(trial, str(Path.cwd()) if scheduler else "")
        batch = 1 if trial.sut else _BATCH_TESTS
        # Stamped beforehand, a test that changes while it runs counts as changed.
        tasks = (_Task(test, stamp_of_test(test)) for test in tests)
        done = map_work(work, tasks, jobs=jobs, scheduler=scheduler, seconds=seconds, batch=batch)
        with closing(done):
            for (test, stamp), record in done:
                if isinstance(record, Lost):
                    outcome = Outcome.TIMEOUT if record.timed_out else Outcome.CRASH
                    record = Record(test, outcome, record.reason)
                if record:
                    self.journal.add(record, stamp)
                else:
                    self.journal.entries.pop(test, None)
                yield record

    def records(self) -> Iterator[Record]:
        """Those of this run and of the runs that it went on from, in the order of the tests."""
        return (self.journal.read(test) for test in self.tests if test in self.journal.entries)

    def counts(self) -> Counter[Outcome]:
        entries = self.journal.entries
        return Counter(entries[test].outcome for test in self.tests if test in entries)

    def count_from_other_builds(self) -> int:
        """How many of the records were made before tosakit or the command last changed."""
        entries = self.journal.entries
        return sum(not entries[test].is_of_this_build for test in self.tests if test in entries)

    def has_met_bug(self) -> bool:
        """Whether a crash was tosakit's own, and says nothing about what is being tested."""
        entries = self.journal.entries
        crashed = (
            test
            for test in self.tests
            if test in entries and entries[test].outcome is Outcome.CRASH
        )
        return any(self.journal.read(test).message.startswith(INTERNAL_ERROR) for test in crashed)

    @property
    def subject(self) -> str:
        """What is being tested."""
        return str(self.trial.sut or f"tosakit, {self.trial.engine} engine")

    def reproduction(self, record: Record) -> str:
        """The command that runs one test again."""
        test = f"{os.curdir}{os.sep}{record.test}" if record.test.startswith("-") else record.test
        keep = ("--keep", "kept") if self.trial.sut else ()
        return command_line(["tosakit", "test", test, *_judging_options(self.trial), *keep])


class _Task(NamedTuple):
    test: str
    stamp: int


@dataclass(frozen=True, slots=True)
class _Work:
    """A trial for a worker that may have another working directory."""

    trial: Trial
    directory: str

    def __call__(self, task: _Task) -> Record | None:
        record = self.trial(Path(self.directory, task.test))
        return record and replace(record, test=task.test)
