"""The page about a run: totals, an operator by type matrix, and every test."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from tosakit.conformance.running.record import Outcome, Record
from tosakit.conformance.running.suite import SuiteRun
from tosakit.numerics.dtypes import DTYPES
from tosakit.report.page import asset, code_block, finding_block, page
from tosakit.report.text import markup_text as text

_TYPE_PLACES = {label: place for place, label in enumerate(DTYPES)}


def html_report(run: SuiteRun) -> Iterator[str]:
    counts = run.counts()
    failures = _failures(counts)
    if failures:
        verdict = f"{failures:,} of {counts.total():,} failed"
    else:
        verdict = "no failures" if counts[Outcome.PASS] else "no test was run"
    return page(f"TOSA conformance: {verdict}", run.subject, _body(run), asset("filter.js"))


def _failures(counts: Counter[Outcome]) -> int:
    return sum(count for outcome, count in counts.items() if outcome.is_failure)


def _tone(outcome: Outcome) -> str:
    """The style sheet's class for an outcome."""
    return {Outcome.PASS: "good", Outcome.SKIPPED: "idle"}.get(outcome, "bad")


def _body(run: SuiteRun) -> Iterator[str]:
    counts = run.counts()
    yield '<nav id="totals">'
    for outcome in filter(counts.get, Outcome):
        yield f'<button class="{_tone(outcome)}" data-outcome="{outcome}" aria-pressed="false">'
        yield f"<b>{counts[outcome]:,}</b>{outcome.words}</button>"
    yield '</nav>\n<main><section id="overview"><h2>Passed, by operator and type</h2>'
    yield from _matrix(run)
    yield '</section>\n<section id="tests"><h2>Tests</h2><div id="controls">'
    yield '<input type="search" id="search" aria-label="Search" placeholder="Search the tests">'
    yield '<span id="shown" role="status"></span><button id="clear">Show all</button></div>\n'
    yield from (_entry(run, each) for each in run.records() if each.outcome.is_failure)
    yield from (_entry(run, each) for each in run.records() if not each.outcome.is_failure)
    yield "</section></main>\n"


def _matrix(run: SuiteRun) -> Iterator[str]:
    cells: defaultdict[tuple[str, str], Counter[Outcome]] = defaultdict(Counter)
    for record in run.records():
        cells[record.operator, record.type][record.outcome] += 1
    types = sorted({label for _, label in cells}, key=_type_order)
    heads = "".join(f"<th><span>{text(label)}</span></th>" for label in types)
    yield f'<div class="scroll"><table id="matrix"><thead><tr><td></td>{heads}</tr></thead><tbody>'
    failing = {operator for (operator, _), counts in cells.items() if _failures(counts)}
    others = {operator for operator, _ in cells} - failing
    for operator in (*sorted(failing), *sorted(others)):
        row = (_cell(operator, label, cells.get((operator, label))) for label in types)
        yield f"<tr><th>{text(operator)}</th><td>{'</td><td>'.join(row)}</td></tr>\n"
    yield "</tbody></table></div>"


def _type_order(label: str) -> tuple[int, str]:
    """The plain types in their usual order, then the block-scaled ones."""
    return _TYPE_PLACES.get(label, len(_TYPE_PLACES)), label


def _cell(operator: str, label: str, counts: Counter[Outcome] | None) -> str:
    if not counts:
        return ""
    passed, failed = counts[Outcome.PASS], _failures(counts)
    tone = "bad" if failed else "good" if passed else "idle"
    summary = ", ".join(f"{count} {outcome.words}" for outcome, count in counts.items())
    figure = f"{passed}/{passed + failed}" if failed else str(passed or "&ndash;")
    return (
        f'<button class="{tone}" data-operator="{text(operator)}" data-type="{text(label)}" '
        f'title="{text(f"{operator} {label}: {summary}")}" aria-pressed="false">{figure}</button>'
    )


def _entry(run: SuiteRun, record: Record) -> str:
    outcome, name = record.outcome, PurePath(record.test).name or record.test
    marks = (
        f'class="test" data-outcome="{outcome}" data-operator="{text(record.operator)}" '
        f'data-type="{text(record.type)}"'
    )
    line = (
        f'<span class="badge {_tone(outcome)}">{outcome.words}</span>'
        f'<span class="name" title="{text(record.test)}">{text(name)}</span>'
    )
    if record.message:
        line += f'<span class="message">{text(record.message)}</span>'
    parts = list(map(finding_block, record.findings))
    if outcome.is_failure:
        parts += (
            code_block("Graph", record.graph),
            code_block("End of the command's output", record.output.splitlines()),
            code_block("Reproduce", [run.reproduction(record)]),
        )
    if not parts:
        return f'<div {marks}><div class="line">{line}</div></div>\n'
    body = f'<summary class="line">{line}</summary><div class="body">{"".join(parts)}</div>'
    return f"<details {marks}>{body}</details>\n"
