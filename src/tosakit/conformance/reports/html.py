"""The page about a run: totals, an operator by type matrix, and every test."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from tosakit.conformance.running.record import Outcome
from tosakit.conformance.running.suite import SuiteRun
from tosakit.numerics.dtypes import DTYPES

_TYPE_PLACES = {label: place for place, label in enumerate(DTYPES)}


class _Tally(Counter[Outcome]):
    @property
    def passed(self) -> int:
        return self[Outcome.PASS]

    @property
    def failed(self) -> int:
        return sum(count for outcome, count in self.items() if outcome.is_failure)

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {outcome.words}" for outcome, count in self.items())


def html_report(run: SuiteRun) -> Iterator[str]:
    from tosakit.report.rendering import render

    whole = _Tally(run.counts())
    cells = defaultdict[tuple[str, str], _Tally](_Tally)
    for record in run.records():
        cells[record.operator, record.type][record.outcome] += 1
    failing = {operator for (operator, _), tally in cells.items() if tally.failed}
    return render(
        __package__,
        "run.html",
        run=run,
        verdict=_verdict(whole),
        totals=[(outcome, whole[outcome]) for outcome in Outcome if whole[outcome]],
        cells=cells,
        operators=[*sorted(failing), *sorted({operator for operator, _ in cells} - failing)],
        types=sorted({label for _, label in cells}, key=_type_order),
        records=chain(
            (each for each in run.records() if each.outcome.is_failure),
            (each for each in run.records() if not each.outcome.is_failure),
        ),
    )


def _verdict(whole: _Tally) -> str:
    if whole.failed:
        return f"{whole.failed:,} of {whole.total():,} failed"
    return "no failures" if whole.passed else "no test was run"


def _type_order(label: str) -> tuple[int, str]:
    """The plain types in their usual order, then the block-scaled ones."""
    return _TYPE_PLACES.get(label, len(_TYPE_PLACES)), label
