"""A run as JUnit XML."""

from collections.abc import Iterator

from tosakit.conformance.running.record import Outcome, Record
from tosakit.conformance.running.suite import SuiteRun
from tosakit.report.text import markup_text

_ERRORS = (Outcome.CRASH, Outcome.TIMEOUT, Outcome.BROKEN_TEST)


def junit_report(run: SuiteRun) -> Iterator[str]:
    counts = run.counts()
    errors, skipped = sum(counts[outcome] for outcome in _ERRORS), counts[Outcome.SKIPPED]
    failures = counts.total() - counts[Outcome.PASS] - errors - skipped
    totals = f'tests="{counts.total()}" failures="{failures}" errors="{errors}" skipped="{skipped}"'
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {totals}>\n'
    yield f'<testsuite name="{markup_text(run.subject)}" {totals}>\n'
    for record in run.records():
        group = markup_text(f"{record.operator}.{record.type}")
        yield f'<testcase classname="{group}" name="{markup_text(record.test)}"'
        yield f' time="{record.seconds}">{_junit_outcome(run, record)}</testcase>\n'
    yield "</testsuite>\n</testsuites>\n"


def _junit_outcome(run: SuiteRun, record: Record) -> str:
    message = f'message="{markup_text(record.message)}"'
    if not record.outcome.is_failure:
        return f"<skipped {message}/>" if record.outcome is Outcome.SKIPPED else ""
    tag = "error" if record.outcome in _ERRORS else "failure"
    text = markup_text("\n".join([*record.details(), run.reproduction(record)]))
    output = f"<system-out>{markup_text(record.output)}</system-out>" if record.output else ""
    return f'<{tag} type="{record.outcome}" {message}>{text}</{tag}>{output}'
