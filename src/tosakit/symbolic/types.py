"""A source model's element types, and the TOSA types that hold them.

TOSA has no unsigned arithmetic, so an unsigned integer is held less half its range: uint8 200 is
int8 72. That keeps the order of values, and is the form that quantised operators want.
"""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic.errors import Refusal

Type = np.dtype[Any]
Bounds = tuple[int, int]
"""The least and greatest value that an integer tensor may hold."""

BOOL: Type = np.dtype(np.bool_)
INT8: Type = np.dtype(np.int8)
UINT8: Type = np.dtype(np.uint8)
INT16: Type = np.dtype(np.int16)
INT32: Type = np.dtype(np.int32)
INT64: Type = np.dtype(np.int64)
FLOAT32: Type = np.dtype(np.float32)
FLOAT64: Type = np.dtype(np.float64)
POWER_OF_TWO: Type = np.dtype(ml_dtypes.float8_e8m0fnu)

_HELD: dict[DType, tuple[type, ...]] = {
    DType.BOOL: (np.bool_,),
    DType.INT8: (
        np.int8,
        np.uint8,
        ml_dtypes.int4,
        ml_dtypes.uint4,
        ml_dtypes.int2,
        ml_dtypes.uint2,
    ),
    DType.INT16: (np.int16, np.uint16),
    DType.INT32: (np.int32, np.uint32),
    DType.INT64: (np.int64, np.uint64),
    DType.FP16: (np.float16,),
    DType.BF16: (ml_dtypes.bfloat16,),
    DType.FP8E4M3: (ml_dtypes.float8_e4m3fn,),
    DType.FP8E5M2: (ml_dtypes.float8_e5m2,),
    DType.FP32: (
        np.float32,
        np.float64,  # only as a constant, which is folded in full precision
        ml_dtypes.float8_e4m3fnuz,
        ml_dtypes.float8_e5m2fnuz,
        ml_dtypes.float4_e2m1fn,
        ml_dtypes.float8_e8m0fnu,
    ),
}
_HOLDERS: dict[Type, DType] = {
    np.dtype(each): holder for holder, types in _HELD.items() for each in types
}


def holder(dtype: Type) -> DType:
    """The TOSA type that can hold every value of a source's type."""
    if dtype not in _HOLDERS:
        raise Refusal(f"TOSA has no {'strings' if dtype.kind == 'O' else dtype.name}")
    return _HOLDERS[dtype]


def run_time_holder(dtype: Type) -> DType:
    """The same, for a tensor that is not a constant."""
    if dtype == FLOAT64:
        raise Refusal("TOSA has no float64; export the model in float32")
    return holder(dtype)


def is_float(dtype: Type) -> bool:
    return holder(dtype).is_float


def is_integer(dtype: Type) -> bool:
    return holder(dtype).is_integer


@cache
def limits(dtype: Type) -> Bounds:
    """The range of an integer type, or of bool."""
    if dtype == BOOL:
        return 0, 1
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def extremes(dtype: Type) -> tuple[float, float]:
    """The values that nothing is below and above."""
    return (-np.inf, np.inf) if is_float(dtype) else limits(dtype)


def within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def offset(dtype: Type) -> int:
    """How much less than its value an element is held as."""
    return 1 << 8 * dtype.itemsize - 1 if dtype.kind == "u" else 0


def to_held(array: Array, held_as: DType) -> Array:
    if array.dtype.kind == "u":
        return np.asarray(array ^ array.dtype.type(offset(array.dtype))).view(held_as.numpy)
    return array if array.dtype == FLOAT64 else array.astype(held_as.numpy, copy=False)


def from_held(array: Array, dtype: Type) -> Array:
    if dtype.kind == "u":
        return np.asarray(array.view(dtype) ^ dtype.type(offset(dtype)))
    return array.astype(dtype, copy=False)
