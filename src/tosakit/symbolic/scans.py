"""Running totals."""

from collections.abc import Callable
from functools import partial

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.symbolic.value import Value
from tosakit.symbolic.whole_numbers import summed_in_halves

_MOST_MASKED_TERMS = 1 << 22


def _running_total(x: Value, axis: int) -> Value:
    """On a short axis of any length, as of a mask, each total is a sum by itself.

    That takes the same operators for all lengths.
    """
    length = x.shape[axis]
    if is_fixed(length) or x.size * length > _MOST_MASKED_TERMS:
        return sym.running(sym.add, x, axis, 0)
    is_earlier = sym.iota(length, axis + 1, x.rank + 1) <= sym.iota(length, axis, x.rank + 1)
    terms = sym.where(is_earlier, sym.unsqueeze(x, axis), 0)
    return sym.squeeze(sym.total(terms, [axis + 1]), axis + 1)


def cumulative(
    combine: Callable[[Value, Value], Value],
    x: Value,
    axis: int,
    neutral: int,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    """Each element combined with those before it, or if `exclusive` only those."""
    along = x.axis(axis)
    terms = sym.promoted(x) if x.is_float else x
    terms = sym.reverse(terms, along) if reverse else terms
    terms = sym.pad(terms, {along: (1, -1)}, neutral) if exclusive else terms
    if combine is sym.add:
        totals = summed_in_halves(partial(_running_total, axis=along), terms, x.shape[along])
    else:
        totals = sym.running(combine, terms, along, neutral)
    return sym.cast(sym.reverse(totals, along) if reverse else totals, x.dtype)
