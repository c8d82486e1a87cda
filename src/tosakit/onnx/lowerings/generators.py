"""Operators that make a tensor from attributes or shapes."""

import math
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.numerics.dtypes import Array
from tosakit.onnx.registry import lowers, require_rank, require_shape
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT64

_EXACT_FLOATS = 1 << 23
_VALUE_TYPES = {"float": FLOAT32, "int": INT64, "string": np.dtype(object)}


@lowers("Constant")
def constant(**attributes: Any) -> Value:
    if len(attributes) != 1:
        raise Malformed(f"it has {len(attributes)} attributes; it must have one")
    ((name, value),) = attributes.items()
    return sym.constant(value, _VALUE_TYPES.get(name.removeprefix("value_").removesuffix("s")))


@lowers("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Array | None = None) -> Value:
    if value is not None and value.size != 1:
        raise Malformed(f"value has {value.size} elements; it must have one")
    fill = np.zeros((), FLOAT32) if value is None else value.reshape(())
    return sym.full(shape.ints(), fill, fill.dtype)


@lowers("Shape")
def shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return sym.constant(x.shape[start:end], INT64)


@lowers("Size")
def size(x: Value) -> Value:
    return sym.constant(x.size, INT64)


@lowers("Range")
def range_(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    if wholes := _as_whole_numbers(start, limit, delta):
        return sym.cast(range_(*wholes), start.dtype)
    if start.is_float:  # a float is no extent, so the result is worked out between stages
        limit.value("data")
    first, last, step = start.item(), limit.item(), delta.item()
    if step == 0 or (start.is_float and not math.isfinite((last - first) / step)):
        raise Malformed(f"steps of {step} do not lead from {first} to {last}")
    count = math.ceil((last - first) / step) if start.is_float else -((first - last) // step)
    places = sym.iota(max(count, 0))
    if start.is_float or is_fixed(first, count, step):
        return sym.constant(first + places.value() * step, start.dtype)
    return sym.cast(places * step + first, start.dtype)


def _as_whole_numbers(*floats: Value) -> list[Value] | None:
    """If some are sizes that were cast to float32, and the others are whole too."""
    wholes = []
    for x in floats:
        if x.dtype == FLOAT32 and x.op == "CAST" and x.inputs[0].sizes is not None:
            wholes.append(sym.cast(x.inputs[0], INT64))
        elif x.is_constant and x.size == 1 and x.item() % 1 == 0 and abs(x.item()) < _EXACT_FLOATS:
            wholes.append(sym.cast(x, INT64))
        else:
            return None
    has_sizes = not all(x.is_constant for x in floats)
    return wholes if has_sizes and all(abs(x.item()) < _EXACT_FLOATS for x in wholes) else None


@lowers("EyeLike")
def eye_like(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    require_rank(2, input=x)
    rows, columns = sym.affordable(x.shape)
    k = min(max(k, -rows), columns)
    return sym.constant(np.eye(rows, columns, k, bool), element_type(dtype) if dtype else x.dtype)


@lowers("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1, opset: int) -> Value:
    if not math.isfinite(depth.item()):
        raise Malformed(f"depth is {depth.item()}")
    require_shape([2], values=values)
    length, axis = int(depth.item()), indices.axis(axis, extra=1)
    places = sym.iota(length, axis, indices.rank + 1)
    indices = sym.unsqueeze(sym.cast(indices, INT64), axis)
    is_hot = sym.equal(indices, places)
    if opset >= 11:
        is_hot |= sym.equal(indices, places - length)
    return sym.where(is_hot, sym.element(values, 0, 1), sym.element(values, 0, 0))
