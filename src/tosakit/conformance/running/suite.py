"""A run of many tests."""

import os
import shlex
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tosakit.conformance.descriptor import walk_tests
from tosakit.conformance.running.journal import Journal, stamp_of
from tosakit.conformance.running.pool import Lost, map_work
from tosakit.conformance.running.record import Outcome, Record
from tosakit.conformance.running.trial import DEFAULT_SECONDS, Trial
from tosakit.errors import malformed

_BATCH_TESTS = 24


def tests_under(roots: Sequence[Path], trial: Trial) -> list[str]:
    """The folders of the tests whose names are selected, each once. A root may be a descriptor."""
    found: dict[str, None] = {}
    for root in roots:
        if not root.exists():
            raise malformed("file", "there is no such folder", file=root)
        paths = (path.parent for path in walk_tests(root)) if root.is_dir() else [root]
        found |= dict.fromkeys(filter(trial.selection.admits_name, map(str, paths)))
    return list(found)


def journal_settings(roots: Sequence[Path], trial: Trial) -> dict[str, Any]:
    """What two runs must share for one to go on from the other."""
    selection, target = trial.selection, trial.selection.target
    return {
        "directory": str(Path.cwd()),
        "roots": list(map(str, roots)),
        "options": _judging_options(replace(trial, seconds=DEFAULT_SECONDS)),
        "filters": [
            sorted(each)
            for each in (selection.operators, selection.types, selection.names)
            + ((target.profiles, target.extensions) if target else ())
        ],
    }


def _judging_options(trial: Trial) -> list[str]:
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
    tests: Sequence[str]
    trial: Trial
    journal: Journal

    def due(self, rerun_failed: bool) -> list[str]:
        """The tests that have no record or have changed since, and perhaps those that failed."""
        return [
            test
            for test in self.tests
            if (entry := self.journal.entries.get(test)) is None
            or entry.stamp != stamp_of(test)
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
        done = map_work(work, tests, jobs=jobs, scheduler=scheduler, seconds=seconds, batch=batch)
        with closing(done):
            for test, record in done:
                if isinstance(record, Lost):
                    outcome = Outcome.TIMEOUT if record.timed_out else Outcome.CRASH
                    record = Record(test, outcome, record.reason)
                if record:
                    self.journal.add(record, stamp_of(test))
                else:
                    self.journal.entries.pop(test, None)
                yield record

    def records(self) -> Iterator[Record]:
        """Those of this run and of the runs that it went on from, in the order of the tests."""
        return (self.journal.read(test) for test in self.tests if test in self.journal.entries)

    def counts(self) -> Counter[Outcome]:
        entries = self.journal.entries
        return Counter(entries[test].outcome for test in self.tests if test in entries)

    @property
    def subject(self) -> str:
        """What is being tested."""
        return str(self.trial.sut or f"tosakit, {self.trial.engine} engine")

    def reproduction(self, record: Record) -> str:
        """The command that runs one test again."""
        test = f"{os.curdir}{os.sep}{record.test}" if record.test.startswith("-") else record.test
        keep = ("--keep", "kept") if self.trial.sut else ()
        return shlex.join(["tosakit", "test", test, *_judging_options(self.trial), *keep])


@dataclass(frozen=True, slots=True)
class _Work:
    """A trial for a worker that may have another working directory."""

    trial: Trial
    directory: str

    def __call__(self, test: str) -> Record | None:
        record = self.trial(Path(self.directory, test))
        return record and replace(record, test=test)
