"""Casts."""

from tosakit import symbolic as sym
from tosakit.onnx.registry import lowers
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed


@lowers("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """Not to or from strings and float8e8m0; float64 only for constants."""
    return sym.cast(x, element_type(to), bool(saturate))


@lowers("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    """As Cast."""
    return sym.cast(x, like.dtype, bool(saturate))


@lowers("BitCast")
def bit_cast(x: Value, *, to: int) -> Value:
    """Between integers, and from bool."""
    dtype = element_type(to)
    if dtype.itemsize != x.dtype.itemsize:
        raise Malformed(f"{x.dtype} and {dtype} differ in width")
    if x.dtype == dtype:
        return x
    if x.dtype.kind not in "biu" or dtype.kind not in "iu":
        raise Refusal("TOSA cannot read or make the bits of a float")
    return sym.cast(x, dtype)
