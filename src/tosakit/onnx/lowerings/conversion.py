"""Casts."""

from tosakit import symbolic as sym
from tosakit.onnx.doubles import as_double, as_single, is_computed_double
from tosakit.onnx.registry import choice, lowers
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Value, types
from tosakit.symbolic.casts import to_power_of_two
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.narrow import kept_narrow
from tosakit.symbolic.types import FLOAT64, POWER_OF_TWO, Type
from tosakit.symbolic.value import NeedsValue


def _converted(x: Value, dtype: Type, saturate: int, round_mode: str) -> Value:
    if is_computed_double(x) and dtype != FLOAT64:
        if types.is_integer(dtype):  # the digits that float32 lacks could count
            raise NeedsValue(x)
        x = as_single(x)
    if dtype == POWER_OF_TWO:
        rounding = choice("round_mode", round_mode, "up", "down", "nearest")
        return to_power_of_two(sym.as_float32(x), bool(saturate), rounding)
    return sym.cast(kept_narrow(x) if dtype == types.FLOAT32 else x, dtype, bool(saturate))


@lowers("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """Not to or from strings. For float64, see [types](onnx.md#types)."""
    if element_type(to) == FLOAT64 != x.dtype:
        return as_double(x)
    return _converted(x, element_type(to), saturate, round_mode)


@lowers("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    """As Cast."""
    if is_computed_double(like) and x.dtype != FLOAT64:
        return as_double(x)
    return _converted(x, like.dtype, saturate, round_mode)


@lowers("BitCast")
def bit_cast(x: Value, *, to: int) -> Value:
    """TOSA cannot reach a float's bits, so with one the model is specialised to the input."""
    dtype = element_type(to)
    if dtype.itemsize != x.dtype.itemsize:
        raise Malformed(f"{x.dtype} and {dtype} differ in width")
    if x.dtype == dtype or (x.dtype.kind in "biu" and dtype.kind in "iu"):
        return sym.cast(x, dtype)
    if not (_fills_its_bytes(x.dtype) and _fills_its_bytes(dtype)) or dtype == types.BOOL:
        raise sym.Refusal(f"tosakit cannot take the bits of {x.dtype} as {dtype}")
    return sym.constant(x.value().view(dtype))


def _fills_its_bytes(dtype: Type) -> bool:
    return dtype.kind in "biuf" or dtype.itemsize > 1 or dtype.name.startswith("float8")
