"""Generating tests, running them on a system, and grouping the failures."""

import json
import shutil
import time
from collections.abc import Generator as Stream
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tosakit.conformance.running.record import Outcome
from tosakit.errors import Kind, UnusableError
from tosakit.mismatch.shrinking import shrink_failure
from tosakit.mismatch.system import Failure, System, failure_of
from tosakit.ops.rules import Rule
from tosakit.process.pool import Lost, map_work
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.naming import graph_name, is_about_level
from tosakit.testgen.shrinker import OPERATORS_ONLY
from tosakit.testgen.storing import Suite

_FORMAT_VERSION = 1

_generator = lru_cache(1)(Generator)


class FailureSignature(NamedTuple):
    """What like failures have in common."""

    operator: str
    outcome: Outcome
    detail: str
    """The cause, the symptom, or else the element type."""

    def __str__(self) -> str:
        return f"{self.operator}: {self.outcome.words} [{self.detail}]"


@dataclass(frozen=True, slots=True)
class Find:
    """A test that the system fails."""

    failure: Failure
    test: GeneratedTest
    number: int
    """That of the test in the generator's sequence."""

    @property
    def signature(self) -> FailureSignature:
        failure, example = self.failure, self.test.example
        if failure.outcome is Outcome.WRONGLY_ACCEPTED:
            return FailureSignature("any operator", failure.outcome, failure.symptom)
        operator = self.test.operator or "+".join(node.op for node in example.operations)
        first = next(iter(example.sources or example.graph.main.outputs))
        detail = failure.causes[0].id if failure.causes else failure.symptom
        return FailureSignature(operator, failure.outcome, detail or example.type(first).element)

    @property
    def rank(self) -> tuple[int, ...]:
        """Of like failures, the one to keep is the smallest of those that leave least doubt."""
        return len(self.failure.causes), self.test.example.size, self.number


class NoFind(Enum):
    PASSED = auto()
    NOT_RUN = auto()
    """No test has that number, or any behaviour would pass it."""


@dataclass(frozen=True, slots=True)
class Campaign:
    """Makes and runs the test of a number. It is small enough to go to a worker each time."""

    selection: SuiteOptions
    seed: int
    system: System

    def __call__(self, number: int) -> Find | NoFind | UnusableError:
        """An error, as of a command that cannot start, is returned for the parent to raise."""
        try:
            return self._try(number)
        except UnusableError as error:
            return error

    def _try(self, number: int) -> Find | NoFind:
        test = _generator(self.selection, self.seed).make(number)
        if test is None or (test.broken and _allows_anything(test.broken)):
            return NoFind.NOT_RUN
        failure = failure_of(test, self.system(test))
        if failure is None:
            return NoFind.PASSED
        if test.operator is None:  # to group a graph's failure, find its operator
            if steps := list(shrink_failure(test, failure, self.system, OPERATORS_ONLY)):
                test, failure = steps[-1]
            test = replace(test, place=PurePosixPath(graph_name(test.example)))
        return Find(failure, test, number)


def _allows_anything(broken: Rule) -> bool:
    """An implementation need not notice a broken REQUIRE, and may go beyond level 8k."""
    return broken.kind is Kind.UNPREDICTABLE or is_about_level(broken)


@dataclass(slots=True)
class Group:
    """The failures of one signature, and where the best of their tests is stored."""

    best: Find
    folder: Path
    count: int = 1


class Fuzzer:
    """Stores each group's best test as it comes, so that an interrupt loses nothing."""

    def __init__(self, campaign: Campaign, folder: Path) -> None:
        self._campaign, self._suite = campaign, Suite(folder)
        self.tests = 0
        self.groups: dict[FailureSignature, Group] = {}
        self.lost: list[str] = []
        """Why tosakit itself could not finish some tests."""

    def run(
        self, seconds: float | None, tests: int | None, jobs: int = 1, scheduler: str | None = None
    ) -> Stream[Find, None, None]:
        """The first failure of each kind, until the time is up or so many tests have been tried."""
        deadline = time.monotonic() + (seconds or float("inf"))
        numbers = count() if tests is None else range(tests)
        results = map_work(self._campaign, numbers, jobs=jobs, scheduler=scheduler)
        with closing(results):
            for number, result in results:
                if isinstance(result, UnusableError):
                    raise result
                if isinstance(result, Lost):
                    self.lost.append(f"test {number}: {result.reason}")
                elif result is not NoFind.NOT_RUN:
                    self.tests += 1
                if isinstance(result, Find) and self._add_to_group(result).count == 1:
                    yield result
                if time.monotonic() >= deadline:
                    return

    def ranked_groups(self) -> list[Group]:
        return sorted(self.groups.values(), key=lambda group: (-group.count, group.best.signature))

    def json_report(self) -> str:
        groups = [
            {
                **group.best.signature._asdict(),
                "count": group.count,
                "test": str(group.folder),
                "message": group.best.failure.message,
                "causes": list(map(asdict, group.best.failure.causes)),
                "output": group.best.failure.ending.output,
            }
            for group in self.ranked_groups()
        ]
        head = {"format": "tosakit-fuzz-report", "version": _FORMAT_VERSION}
        facts = {"seed": self._campaign.seed, "tests": self.tests, "unfinished": self.lost}
        return json.dumps({**head, **facts, "groups": groups}, indent=1)

    def _add_to_group(self, find: Find) -> Group:
        group = self.groups.get(find.signature)
        if group is None:
            group = self.groups[find.signature] = Group(find, self._store(find))
            return group
        group.count += 1
        if find.rank < group.best.rank:
            replaced = group.folder
            group.best, group.folder = find, self._store(find)
            if replaced in self._suite.created:
                shutil.rmtree(replaced, ignore_errors=True)
        return group

    def _store(self, find: Find) -> Path:
        return self._suite.add(replace(find.test, place=PurePosixPath(find.test.place.name)))
