"""Reductions, running totals and TopK."""

from collections.abc import Callable

from tosakit import symbolic as sym
from tosakit.onnx.registry import Ints, floats_in_float32, ints, lowers
from tosakit.symbolic import Value, selection, types
from tosakit.symbolic.scans import cumulative
from tosakit.symbolic.types import INT8, INT64
from tosakit.symbolic.whole_numbers import LARGEST_ROOT, integer_log, integer_root, summed_in_halves

_NEGLIGIBLE_GAP = 64  # below the greatest term of a sum of exponentials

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


def _sum(x: Value, axes: list[int]) -> Value:
    return summed_in_halves(lambda terms: sym.total(terms, axes), x, sym.count(x, axes))


def _norm(x: Value, axes: list[int]) -> Value:
    if x.is_float:
        return sym.sqrt(sym.total(x * x, axes))
    wide = sym.cast(x, INT64)
    bounded = sym.clamp(wide, -LARGEST_ROOT, LARGEST_ROOT)
    squares = bounded * bounded
    if bounded is not wide:  # a square past int64 would wrap, where a sum reports its overflow
        squares += sym.where(sym.equal(bounded, wide), 0, squares)
    return sym.cast(integer_root(sym.total(squares, axes)), x.dtype)


def _log_sum(x: Value, axes: list[int]) -> Value:
    if x.is_float:
        return sym.function("LOG", sym.total(x, axes))
    return sym.cast(integer_log(sym.total(sym.cast(x, INT64), axes)), x.dtype)


def _log_sum_exp(x: Value, axes: list[int]) -> Value:
    def excess(differences: Value) -> Value:
        return sym.function("LOG", sym.total(sym.function("EXP", differences), axes))

    peak = sym.greatest(x, axes)
    if x.is_float:
        peak = sym.where(sym.is_finite(peak), peak, 0)
        return excess(x - peak) + peak
    floor = sym.maximum(peak, types.limits(x.dtype)[0] + _NEGLIGIBLE_GAP) - _NEGLIGIBLE_GAP
    more = excess(-sym.as_float32(sym.clamp(peak - sym.maximum(x, floor), 0, _NEGLIGIBLE_GAP)))
    whole = sym.function("FLOOR", sym.maximum(more, 0))
    below = peak + sym.cast(sym.rounded(whole, INT8), x.dtype)
    return below + sym.cast((below < 0) & (more > whole), x.dtype)


for _name, _reduce in {
    "ReduceSum": _sum,
    "ReduceMean": sym.mean,
    "ReduceProd": sym.product,
    "ReduceMax": sym.greatest,
    "ReduceMin": sym.least,
    "ReduceL1": lambda x, axes: sym.total(abs(x), axes),
    "ReduceSumSquare": floats_in_float32(lambda x, axes: sym.total(x * x, axes)),
    "ReduceL2": floats_in_float32(_norm),
    "ReduceLogSum": floats_in_float32(_log_sum),
    "ReduceLogSumExp": floats_in_float32(_log_sum_exp),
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
        return cumulative(combine, x, axis.item(), neutral, bool(exclusive), bool(reverse))

    return lowering


lowers("CumSum")(_cumulative(sym.add, 0))
lowers("CumProd")(_cumulative(sym.multiply, 1))


@lowers("TopK")
def top_k(
    x: Value, k: Value | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    """One pass over the input for each of up to 2,048 results. With a computed k, as NonZero."""
    return selection.top_k(x, k.item() if isinstance(k, Value) else k, axis, bool(largest))
