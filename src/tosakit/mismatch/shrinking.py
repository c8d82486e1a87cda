"""Shrinking a test that a system fails."""

import time
from collections.abc import Iterable, Iterator

from tosakit.mismatch.system import Failure, System, failure_of
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.shrinker import EVERYTHING, Phase, shrink


class _OutOfTime(Exception):
    pass


def shrink_failure(
    test: GeneratedTest,
    failure: Failure,
    system: System,
    phases: Iterable[Phase] = EVERYTHING,
    deadline: float | None = None,
) -> Iterator[tuple[GeneratedTest, Failure]]:
    """Ever smaller tests that the system fails in the same way.

    No test is started once `time.monotonic()` is past the deadline.
    """

    def fails(candidate: GeneratedTest) -> bool:
        nonlocal test, failure
        if deadline and time.monotonic() > deadline:
            raise _OutOfTime
        found = failure_of(candidate, system(candidate))
        has_fewer_operators = len(candidate.example.operations) < len(test.example.operations)
        if found is None or not _persists(failure, found, has_fewer_operators):
            return False
        test, failure = candidate, found
        return True

    try:
        for smaller in shrink(test.example, fails, phases):
            yield smaller, failure
    except _OutOfTime:
        return


def _persists(before: Failure, after: Failure, has_fewer_operators: bool) -> bool:
    """Whether a smaller test shows the same fault.

    A cause may come to light as operators go. One that first fits once the data has changed is
    another fault, or a coincidence of the few values that are left.
    """
    if not before.is_like(after):
        return False
    if not before.causes and has_fewer_operators:
        return True
    return _likeliest_cause(before) == _likeliest_cause(after)


def _likeliest_cause(failure: Failure) -> tuple[str, str | None] | None:
    return (failure.causes[0].id, failure.causes[0].operator) if failure.causes else None
