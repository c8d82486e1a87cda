"""How each element type is stored, and how floats get to fp32 and back.

An expression holds a tensor as it is stored, so each operator's result is rounded to its type even
within a fused chain.
"""

import numpy as np

from tosakit.compiler.expr import Expr, Range, Unsupported, is_nan, look_up, minimum, select
from tosakit.ir.types import TensorType
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import F16, F32, I8, I16, I32, Type
from tosakit.numerics.dtypes import DType

_MAGNITUDE_MASK = 0x7FFFFFFF
_INFINITY_BITS = 0x7F800000
_BF16_NAN_BITS = 0x7FC0
# The bits of the fraction, the exponent's bias, and what too large a number and NaN become.
_FP8 = {DType.FP8E4M3: (3, 7, 0x7F, 0x7F), DType.FP8E5M2: (2, 15, 0x7C, 0x7E)}


def storage(type: TensorType) -> Type:
    """fp32 as itself; everything else as an integer of its container's width."""
    return F32 if type.numpy == np.float32 else Type(8 * type.numpy.itemsize)


def stored_range(type: TensorType) -> Range | None:
    """The bounds of what is stored, if that is the number itself rather than its bits."""
    is_number = type.dtype is DType.BOOL or (type.dtype.is_integer and type.numpy.kind == "i")
    return type.dtype.limits if is_number else None


def decode(stored: Expr, dtype: DType, target: CpuTarget) -> Expr:
    """The number that stored bits stand for: a float as fp32, anything else as it is."""
    if dtype is DType.FP32 or not dtype.is_float:
        return stored
    if dtype is DType.BF16:
        return (stored << 16).reinterpret(F32)
    if dtype is DType.FP16 and target.converts_half:
        return stored.reinterpret(F16).to(F32)
    count = 1 << stored.type.bits
    with np.errstate(invalid="ignore"):  # signalling NaNs
        table = np.arange(count, dtype=f"u{stored.type.bytes}").view(dtype.numpy).astype(np.float32)
    return look_up(table, F32, stored.unsigned())


def encode(number: Expr, dtype: DType, target: CpuTarget) -> Expr:
    """The bits that store a number, which for a float means rounding to nearest even."""
    if dtype is DType.FP32 or not dtype.is_float:
        return number
    if dtype is DType.FP16 and target.converts_half:
        return number.to(F16).reinterpret(I16)
    if dtype in _FP8:
        return _to_fp8(number, *_FP8[dtype])
    if dtype is not DType.BF16:
        raise Unsupported
    bits = number.reinterpret(I32)
    magnitude = minimum(bits & _MAGNITUDE_MASK, _INFINITY_BITS)
    is_odd = (magnitude >> 16) & 1
    rounded = (magnitude + 0x7FFF + is_odd) >> 16
    sign = (bits >> 16) & -0x8000
    return select(is_nan(number), _BF16_NAN_BITS, rounded | sign).to(I16)


def _to_fp8(number: Expr, fraction: int, bias: int, overflow: int, nan: int) -> Expr:
    bits, dropped = number.reinterpret(I32), 23 - fraction
    magnitude = minimum(bits & _MAGNITUDE_MASK, _INFINITY_BITS)
    is_odd = (magnitude >> dropped) & 1
    normal = (magnitude + ((1 << dropped - 1) - 1 - (127 - bias << 23)) + is_odd) >> dropped
    # Adding a number whose last place is the least subnormal rounds to a count of those.
    size, exponent = magnitude.reinterpret(F32), 24 - bias - fraction
    subnormal = (size + 2.0**exponent).reinterpret(I32) & 0xFF
    rounded = select(size < 2.0 ** (1 - bias), subnormal, minimum(normal, overflow))
    return (select(is_nan(number), nan, rounded) | ((bits >> 24) & -0x80)).to(I8)
