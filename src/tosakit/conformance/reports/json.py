"""A run as JSON."""

import json
from collections.abc import Iterator

from tosakit.conformance.running.record import Outcome
from tosakit.conformance.running.suite import SuiteRun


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
