"""Reductions, running totals and TopK."""

from collections.abc import Callable

from tosakit import symbolic as sym
from tosakit.onnx.registry import Ints, in_float32, ints, lowers
from tosakit.symbolic import Refusal, Value, types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL, INT64

_MOST_PICKED = 2048

_Reducer = Callable[..., Value]


def reduction(reduce: _Reducer) -> Callable[..., Value]:
    """The operator for a function that reduces the axes `axes` to size 1."""

    def lowering(
        x: Value, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        chosen = ints(axes) or ([] if noop_with_empty_axes else list(range(x.rank)))
        reduced = reduce(x, axes=chosen)
        return reduced if keepdims else sym.squeeze(reduced, *chosen)

    return lowering


def _in_float32_if_float(reduce: _Reducer) -> _Reducer:
    return lambda x, axes: (in_float32(reduce) if x.is_float else reduce)(x, axes=axes)


def _log_sum_exp(x: Value, axes: list[int]) -> Value:
    peak = sym.greatest(x, axes)
    peak = sym.where(sym.is_finite(peak), peak, 0)
    return sym.function("LOG", sym.total(sym.function("EXP", x - peak), axes)) + peak


for _name, _reduce in {
    "ReduceSum": sym.total,
    "ReduceMean": sym.mean,
    "ReduceProd": sym.product,
    "ReduceMax": sym.greatest,
    "ReduceMin": sym.least,
    "ReduceL1": lambda x, axes: sym.total(abs(x), axes),
    "ReduceSumSquare": _in_float32_if_float(lambda x, axes: sym.total(x * x, axes)),
    "ReduceL2": in_float32(lambda x, axes: sym.sqrt(sym.total(x * x, axes))),
    "ReduceLogSum": in_float32(lambda x, axes: sym.function("LOG", sym.total(x, axes))),
    "ReduceLogSumExp": in_float32(_log_sum_exp),
}.items():
    lowers(_name)(reduction(_reduce))


@lowers("ArgMax")
def argmax(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
    axis = x.axis(axis)
    if select_last_index:
        places = x.shape[axis] - 1 - sym.argmax(sym.reverse(x, axis), axis)
    else:
        places = sym.argmax(x, axis)
    return places if keepdims else sym.squeeze(places, axis)


@lowers("ArgMin")
def argmin(x: Value, **attributes: int) -> Value:
    return argmax(sym.mirrored(x), **attributes)


def _cumulative(combine: Callable[[Value, Value], Value], neutral: int) -> Callable[..., Value]:
    def lowering(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
        along = x.axis(axis.item())
        terms = sym.promoted(x) if x.is_float else x
        terms = sym.reverse(terms, along) if reverse else terms
        terms = sym.pad(terms, {along: (1, -1)}, neutral) if exclusive else terms
        totals = sym.running(combine, terms, along, neutral)
        return sym.cast(sym.reverse(totals, along) if reverse else totals, x.dtype)

    return lowering


lowers("CumSum")(_cumulative(sym.add, 0))
lowers("CumProd")(_cumulative(sym.multiply, 1))


@lowers("TopK")
def top_k(
    x: Value, k: Value | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    """One pass over the input for each of up to 2,048 results."""
    axis, count = x.axis(axis), k.item() if isinstance(k, Value) else k
    if not 0 <= count <= x.shape[axis]:
        raise Malformed(f"k is {count}, but axis {axis} has {x.shape[axis]} elements")
    if count > _MOST_PICKED:
        raise Refusal(f"k is {count}; TOSA cannot sort, and up to {_MOST_PICKED} are picked singly")
    keys, places = x if largest else sym.mirrored(x), sym.iota(x.shape[axis], axis, x.rank)
    is_free, picks = (
        sym.full(x.shape, True, BOOL),
        [sym.full(sym.resized(x.shape, axis, 0), 0, INT64)],
    )
    for _ in range(count):
        best = sym.greatest(sym.where(is_free, keys, types.extremes(x.dtype)[0]), [axis])
        is_best = sym.equal(keys, best) | sym.is_nan(keys) if x.is_float else sym.equal(keys, best)
        picks.append(sym.argmax(is_free & is_best, axis))
        is_free &= ~sym.equal(places, picks[-1])
    indices = sym.concat(picks, axis)
    return sym.take_along(x, indices, axis), indices
