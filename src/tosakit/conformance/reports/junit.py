"""A run as JUnit XML."""

from collections.abc import Iterator

from tosakit.conformance.running.record import Outcome
from tosakit.conformance.running.suite import SuiteRun

_ERRORS = (Outcome.CRASH, Outcome.TIMEOUT, Outcome.BROKEN_TEST)


def junit_report(run: SuiteRun) -> Iterator[str]:
    from tosakit.report.rendering import render

    counts = run.counts()
    errors, skipped = sum(counts[outcome] for outcome in _ERRORS), counts[Outcome.SKIPPED]
    return render(
        __package__,
        "junit.xml",
        run=run,
        tests=counts.total(),
        failures=counts.total() - counts[Outcome.PASS] - errors - skipped,
        errors=errors,
        skipped=skipped,
        seconds=sum(record.seconds for record in run.records()),
        error_outcomes=_ERRORS,
    )
