"""Running totals."""

from collections.abc import Callable
from functools import partial

from tosakit import symbolic as sym
from tosakit.symbolic.value import Value
from tosakit.symbolic.whole_numbers import summed_in_halves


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
    running = partial(sym.running, combine, axis=along, neutral=neutral)
    is_sum = combine is sym.add
    totals = summed_in_halves(running, terms, x.shape[along]) if is_sum else running(terms)
    return sym.cast(sym.reverse(totals, along) if reverse else totals, x.dtype)
