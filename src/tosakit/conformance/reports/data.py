"""The reports that programs read. Each is written a record at a time."""

import json
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from tosakit.conformance.record import Outcome, Record
from tosakit.conformance.suite import SuiteRun
from tosakit.errors import printable
from tosakit.files import atomic_write

_ERRORS = (Outcome.CRASH, Outcome.TIMEOUT, Outcome.BROKEN_TEST)


def write_text(path: Path, pieces: Iterable[str]) -> None:
    with atomic_write(path) as file:
        for piece in pieces:
            file.write(piece.encode())


def markup_text(text: str) -> str:
    """Any text as XML or HTML, in an element or an attribute. Line breaks stay."""
    return "&#10;".join(escape(printable(line)) for line in text.splitlines())


def json_report(run: SuiteRun) -> Iterator[str]:
    counts = run.counts()
    head = {
        "format": "tosakit-test-report",
        "version": 1,
        "subject": run.subject,
        "counts": {outcome: counts[outcome] for outcome in Outcome},
    }
    yield json.dumps(head).removesuffix("}") + ', "tests": ['
    for number, record in enumerate(run.records()):
        plain = record.to_json() | {"command": run.reproduction(record)}
        yield f"{',' if number else ''}\n{json.dumps(plain)}"
    yield "\n]}\n"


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
