"""Shrinking a test that a system fails."""

import time
from collections.abc import Iterable, Iterator

from tosakit.mismatch.system import Failure, System, failure_of
from tosakit.testgen.shrinker import EVERYTHING, Phase, shrink
from tosakit.testgen.specimen import Specimen


class _OutOfTime(Exception):
    pass


def shrink_failure(
    specimen: Specimen,
    failure: Failure,
    system: System,
    phases: Iterable[Phase] = EVERYTHING,
    deadline: float | None = None,
) -> Iterator[tuple[Specimen, Failure]]:
    """Ever smaller tests that the system fails in the same way, up to a `time.monotonic`."""

    def fails(candidate: Specimen) -> bool:
        nonlocal failure
        if deadline and time.monotonic() > deadline:
            raise _OutOfTime
        found = failure_of(candidate, system(candidate))
        if found is None or not failure.persists_in(found):
            return False
        failure = found
        return True

    try:
        for smaller in shrink(specimen.example, fails, phases):
            yield smaller, failure
    except _OutOfTime:
        return
