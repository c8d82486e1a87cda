"""Operators that run along axes."""

from collections.abc import Callable, Sequence

from tosakit import symbolic as sym
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.scans import cumulative
from tosakit.symbolic.selection import top_k
from tosakit.symbolic.types import BOOL, INT8, INT16, INT32, INT64, Type
from tosakit.tflite.integer.scaling import Multiplier, centred, scaled
from tosakit.tflite.invocation import FLOATS, NUMBERS, QUANTIZED, Invocation
from tosakit.tflite.lowerings.arithmetic import summed_bytes
from tosakit.tflite.registry import lowers

_PLAIN = (*FLOATS, INT32, INT64)
_REDUCERS: dict[str, tuple[Callable[[Value, Sequence[int]], Value], Sequence[Type]]] = {
    "SUM": (sym.total, NUMBERS),
    "MEAN": (sym.mean, NUMBERS),
    "REDUCE_PROD": (sym.product, _PLAIN),
    "REDUCE_MAX": (sym.greatest, NUMBERS),
    "REDUCE_MIN": (sym.least, NUMBERS),
    "REDUCE_ANY": (sym.greatest, [BOOL]),
    "REDUCE_ALL": (sym.least, [BOOL]),
}


@lowers(*_REDUCERS)
def reduce(op: Invocation) -> Value:
    compute, dtypes = _REDUCERS[op.name]
    x = op.input(0, dtypes)
    axes = sorted({x.axis(axis) for axis in op.ints(1)}) if x.rank else []
    if op.name == "MEAN" and not x.size:
        raise Refusal(f"it takes the mean of {x}, which is empty")
    if op.name in ("SUM", "MEAN") and x.dtype in QUANTIZED:
        result = _quantized_sum(op, x, axes)
    else:
        result = compute(x, axes)
    return result if op.option("keep_dims") else sym.squeeze(result, *axes)


def _quantized_sum(op: Invocation, x: Value, axes: Sequence[int]) -> Value:
    given, wanted = op.grid(), op.output_grid([x.dtype])
    by = Multiplier.of(given.scale / wanted.scale)
    if op.name == "MEAN":  # the division is folded into the multiplier, which is cut short
        count = int(sym.count(x, axes))
        places = min(count.bit_length() - 1, 31 + int(by.exponent))
        by = Multiplier((by.fraction << places) // count, by.exponent - places)
    sums = sym.total(centred(x, given.zero_point), axes)
    return scaled(sums, by, x.dtype, 0, wanted.zero_point)


@lowers("ARG_MAX", "ARG_MIN")
def arg_extreme(op: Invocation) -> Value:
    x, (axis,) = op.input(0, (*NUMBERS, BOOL)), op.ints(1, 1)
    places = sym.argmax(x if op.name == "ARG_MAX" else sym.mirrored(x), axis)
    return sym.cast(sym.squeeze(places, axis), INT64 if op.output.dtype == INT64 else INT32)


@lowers("TOPK_V2")
def greatest_few(op: Invocation) -> tuple[Value, Value]:
    values, places = top_k(op.input(0, NUMBERS), op.ints(1, 1)[0], -1)
    is_short = any(each.dtype == INT16 for each in op.operator.outputs[1:])
    return values, sym.cast(places, INT16 if is_short else INT32)


@lowers("CUMSUM")
def cumsum(op: Invocation) -> Value:
    x = op.input(0, (*_PLAIN, INT8))
    axis = x.axis(op.ints(1, 1)[0])

    def totals(terms: Value) -> Value:
        return cumulative(sym.add, terms, axis, 0, op.option("exclusive"), op.option("reverse"))

    return summed_bytes(op, lambda widen: totals(widen(x))) if x.dtype == INT8 else totals(x)
