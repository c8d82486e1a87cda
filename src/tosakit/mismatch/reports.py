"""A report as text, as JSON and as a page."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tosakit.errors import printable
from tosakit.locations import brief
from tosakit.mismatch.diagnosis import Diagnosis, Report, Status

_FORMAT_VERSION = 1
_MOST_LISTED = 10
_MOST_MISSES = 3
_NOTES = {
    "flushed-subnormals": "the specification allows that for fp16, bf16 and fp32, but not for fp8"
}


def text_report(report: Report) -> Iterator[str]:
    return map(printable, _lines(report))


def _lines(report: Report) -> Iterator[str]:
    if first := report.first:
        yield f"first wrong tensor: {_heading(first)}"
        yield from (f"  {line}" for line in _explanation(first))
        misses = first.finding.worst[:_MOST_MISSES] if first.finding else ()
        yield from (f"  {miss}" for miss in misses)
    yield from _listed("also wrong:", [_brief(each) for each in report.faults[1:]])
    yield from _listed("dumps that go with no tensor:", list(report.strays))
    yield from _summary(report)


def _listed(heading: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield heading
        yield from (f"  {line}" for line in lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  and {len(lines) - _MOST_LISTED:,} more"


def _heading(found: Diagnosis) -> str:
    origin = found.origin
    maker = f"from {origin.operator} {origin.place}" if origin else "an input of the graph"
    return f"{found.name} ({found.type}), {maker}"


def _brief(found: Diagnosis) -> str:
    labels = "".join(f" [{each.id}]" for each in found.causes[:1] or found.patterns)
    return f"{found.name}: {found.message.splitlines()[0]}{labels}"


def _explanation(found: Diagnosis) -> Iterator[str]:
    yield from found.message.splitlines()
    if found.origin and found.origin.location:
        yield f"source: {brief(found.origin.location)}"
    if len(found.span) > 1:
        yield f"any of {len(found.span)} operators may be at fault, from that of {found.span[0]} on"
    for number, cause in enumerate(found.causes):
        where = f", first in {cause.tensor} ({cause.place})" if cause.tensor != found.name else ""
        yield f"{'also fits' if number else 'cause'}: {cause}{where}"
        if cause.id in _NOTES:
            yield f"note: {_NOTES[cause.id]}"
    yield from (f"pattern: {pattern}" for pattern in found.patterns)
    if found.finding and not found.is_unbounded:  # the summary speaks of tolerances
        yield from (f"note: {note}" for note in found.finding.notes)


def _summary(report: Report) -> Iterator[str]:
    faults, counts = len(report.faults), report.counts()
    for cause, count in report.causes() if faults > 1 else ():
        yield f"[{cause.id}] reproduces {count} of the {faults} wrong tensors"
    yield from (f"note: {note}" for note in report.notes)
    totals = [
        f"{counts[each]:,} {'agree' if each is Status.AGREES else each}"
        for each in Status
        if counts[each]
    ]
    strays = f"; {len(report.strays):,} unknown" if report.strays else ""
    yield f"{counts.total():,} compared: {', '.join(totals)}{strays}"


def json_report(report: Report) -> str:
    fields = {
        "format": "tosakit-diff-report",
        "version": _FORMAT_VERSION,
        "passed": report.passed,
        "first": report.first and report.first.name,
        "causes": [asdict(cause) | {"reproduces": count} for cause, count in report.causes()],
        "unknown": report.strays,
        "notes": report.notes,
        "tensors": list(map(_fields, report.diagnoses)),
    }
    return json.dumps(fields, indent=1)


def _fields(found: Diagnosis) -> dict[str, Any]:
    origin, finding = found.origin, found.finding
    return {
        "name": found.name,
        "type": str(found.type),
        "status": found.status,
        **(asdict(origin) if origin else dict.fromkeys(("operator", "place", "location"))),
        "message": found.message,
        "rule": finding and finding.rule,
        "span": found.span,
        "worst": [asdict(miss) for miss in finding.worst] if finding else [],
        "causes": list(map(asdict, found.causes)),
        "patterns": list(map(asdict, found.patterns)),
    }


def html_report(report: Report) -> Iterator[str]:
    from tosakit.report.rendering import render

    return render(
        __package__,
        "diff.html",
        report=report,
        first=report.first,
        summary=_summary(report),
        heading=_heading,
        explanation=_explanation,
    )
