"""From expectations and results to findings that name the worst elements."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tosakit.errors import malformed
from tosakit.judge.comparison import Comparison, compare
from tosakit.judge.heat_map import heat_map
from tosakit.judge.verdict import Finding, Miss
from tosakit.numerics.block_scale import join
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import in_fp64
from tosakit.ops.accuracy import EXACT, DotProduct, Tolerance
from tosakit.reference.expectation import Expectation

_MOST_MISSES = 5
_NO_BOUND = (
    "the specification bounds single operators only, and gives no bound for this result of "
    "several; --tolerance sets the one used"
)
_OTHER_DATA = (
    "the specification demands this variance only on its own data sets; on others, a right sum "
    "that rounds the same way each time can exceed it"
)


def judge(name: str, expected: Expectation, actual: Array) -> Finding:
    """The verdict on an array that has the expected shape and its type's natural dtype."""
    criterion = expected.criterion
    if criterion == EXACT and _has_same_bits(expected, actual):
        return Finding(name, str(criterion))
    comparison = compare(expected, actual)
    notes = (_NO_BOUND,) if isinstance(criterion, Tolerance) else ()
    wrong = int(np.count_nonzero(~comparison.accepted))
    if not wrong and not comparison.statistic:
        return Finding(name, str(criterion), notes=notes)
    count = f"{wrong:,} of {actual.size:,} elements {'is' if wrong == 1 else 'are'} wrong"
    severity = comparison.severity
    worst = _worst(comparison, severity, wrong or int(np.count_nonzero(severity)))
    fault = count if wrong else comparison.statistic
    if not wrong and isinstance(criterion, DotProduct) and criterion.s < 0:
        notes = (_OTHER_DATA,)
    return Finding(name, str(criterion), fault, worst, notes, heat_map(severity))


def judge_output(
    name: str, expectations: Mapping[str, Expectation], results: Mapping[str, Array]
) -> Finding:
    """As `judge`, for one of several outputs: block-scaled values go with their scales."""
    expected, actual = expectations[name], results[name]
    if expected.scales is not None and expected.scales in results:
        reference = join(expected.reference, expectations[expected.scales].reference)
        actual = join(in_fp64(actual, expected.type.dtype), results[expected.scales])
        expected = replace(expected, reference=reference)
    return judge(name, expected, actual)


def with_tolerance(
    expectations: Mapping[str, Expectation], tolerance: float | None
) -> dict[str, Expectation]:
    """The user's tolerance, wherever the specification gives no bound."""
    if tolerance is None:
        return dict(expectations)
    if not 0 <= tolerance < float("inf"):
        raise malformed("option", f"the tolerance is {tolerance}; it must be a number from 0 up")
    return {
        name: replace(each, criterion=Tolerance(tolerance))
        if isinstance(each.criterion, Tolerance)
        else each
        for name, each in expectations.items()
    }


def _has_same_bits(expected: Expectation, actual: Array) -> bool:
    return in_fp64(actual, expected.type.dtype).tobytes() == expected.reference.tobytes()


def _worst(comparison: Comparison, severity: Array, count: int) -> tuple[Miss, ...]:
    """Those furthest beyond their bounds and, among equals, those with the greatest errors."""
    ranks, error = severity.ravel(), comparison.error
    count = min(count, _MOST_MISSES)
    candidates = np.flatnonzero(ranks >= np.partition(ranks, -count)[-count])
    sizes = np.nan_to_num(np.abs(error.ravel()[candidates]), nan=np.inf)
    order = np.lexsort((-sizes, -ranks[candidates]))
    margin = np.broadcast_to(comparison.margin, severity.shape)
    misses = []
    for offset in candidates[order[:count]]:
        index = tuple(int(each) for each in np.unravel_index(offset, severity.shape))
        actual, reference = comparison.actual[index].item(), comparison.reference[index].item()
        bound = "none" if np.isnan(margin[index]) else _number(margin[index].item(), 3)
        difference = _number(actual - reference, 3)
        misses.append(Miss(index, _number(actual, 9), _number(reference, 9), difference, bound))
    return tuple(misses)


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
