"""Operators that reduce one axis: the REDUCE family, ARGMAX and ARGMIN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import widened
from tosakit.ops.accuracy import Accuracy, ReduceProduct
from tosakit.ops.call import Call
from tosakit.ops.common import AXIS, NAN_MODE, axis_in_range, rank_at_most, require_fit, same_shape
from tosakit.ops.definition import Attribute, Operand, Operator, Trait
from tosakit.ops.dot_product import ACCUMULATOR_OVERFLOW, dot_product_accuracy
from tosakit.ops.type_rows import FLOATS, FP8, INTEGERS, Rows, TypeTable
from tosakit.versions import OLDEST, Version


def _without_axis(op: Call, replacement: Shape = ()) -> list[Shape]:
    (shape,), axis = same_shape(op), op.attr("axis")
    return [(*shape[:axis], *replacement, *shape[axis + 1 :])]


def _first_greatest(x: Array, axis: int, nan_mode: str) -> Array:
    """The index of the first greatest element along an axis, which is kept with size 1."""
    if x.dtype.kind == "f" and nan_mode == "IGNORE":
        x = x == np.fmax.reduce(x, axis, keepdims=True)
    return np.asarray(np.argmax(x, axis, keepdims=True))


def _mirrored(x: Array) -> Array:
    """Values in the opposite order."""
    return -x if x.dtype.kind == "f" else ~x


def _argmax(op: Call, x: Array) -> Array:
    axis, nan_mode = op.attr("axis"), op.attr("nan_mode")
    x = widened(x) if op.operator.name == "ARGMAX" else _mirrored(widened(x))
    return _first_greatest(x, axis, nan_mode).squeeze(axis)


def _maximum(op: Call, x: Array) -> Array:
    axis = op.attr("axis")
    return np.take_along_axis(x, _first_greatest(widened(x), axis, op.attr("nan_mode")), axis)


def _minimum(op: Call, x: Array) -> Array:
    # Of two zeros, the specification's minimum keeps the later.
    return _mirrored(_maximum(op, np.flip(_mirrored(widened(x)), op.attr("axis"))))


def _sum(op: Call, x: Array) -> Array:
    axis, dtype = op.attr("axis"), op.output.dtype
    if dtype.is_float:
        return np.asarray(real(x).sum(axis, keepdims=True, initial=0.0))
    bound = max(int(x.max()), -int(x.min())) * x.shape[axis]
    if bound > dtype.limits[1]:
        running = np.cumsum(x.astype(np.int64 if bound < 1 << 63 else object), axis)
        require_fit(op, running, dtype, "the running sum", ACCUMULATOR_OVERFLOW)
    return np.asarray(x.sum(axis, np.int64, keepdims=True))


def _along_axis(reduce: Callable[..., Any]) -> Callable[..., Array]:
    return lambda op, x: reduce(x, op.attr("axis"), keepdims=True)


def _length(op: Call) -> int:
    return int(op.shape("input")[op.attr("axis")])


def _reduction(
    name: str, types: str, compute: Callable[..., Array], *more: Attribute, **fields: Any
) -> None:
    Operator(
        name,
        inputs=(Operand("input", "in_out_t", min_rank=1),),
        outputs=(Operand("output", "in_out_t", min_rank=1),),
        attributes=(AXIS, *more),
        types=TypeTable("in_out_t", Rows(types)),
        checks=(rank_at_most(4, until=Version.V0_70),),
        shape_checks=(axis_in_range,),
        infer=lambda op: _without_axis(op, (1,)),
        compute=compute,
        **fields,
        traits=Trait.REDUCTION,
    )


_reduction("REDUCE_ALL", "bool", _along_axis(np.all))
_reduction("REDUCE_ANY", "bool", _along_axis(np.any))
_reduction("REDUCE_MAX", f"{INTEGERS}|int64|{FLOATS}", _maximum, NAN_MODE)
_reduction("REDUCE_MIN", f"{INTEGERS}|int64|{FLOATS}", _minimum, NAN_MODE)
_reduction(
    "REDUCE_PRODUCT",
    FLOATS,
    lambda op, x: _along_axis(np.prod)(op, real(x)),
    accuracy=Accuracy(lambda op, x: ReduceProduct(_length(op))),
)
_reduction(
    "REDUCE_SUM",
    f"int32|int64|{FLOATS}",
    _sum,
    accuracy=dot_product_accuracy(_length, accumulators={DType.BF16: DType.FP32}),
)

_INDEX_TYPES = TypeTable(
    "in_t out_t",
    Rows(f"int8|{FP8}|{FLOATS} int32|int64"),
    Rows("int16 int32|int64", extension="EXT-INT16"),
    Rows("int32|int64 int64"),
)

for _name, _since in (("ARGMAX", OLDEST), ("ARGMIN", Version.V1_1)):
    Operator(
        _name,
        inputs=(Operand("input", "in_t", min_rank=1),),
        outputs=(Operand("output", "out_t"),),
        attributes=(AXIS, NAN_MODE),
        types=_INDEX_TYPES,
        checks=(rank_at_most(4, until=Version.V0_60),),
        shape_checks=(axis_in_range,),
        extensions=lambda op: ("EXT-ARGMIN",) if op.operator.name == "ARGMIN" else (),
        infer=_without_axis,
        compute=_argmax,
        since=_since,
    )
