"""Exponential, trigonometric and hyperbolic functions."""

import math
from functools import partial

from tosakit import symbolic as sym
from tosakit.onnx.registry import in_float32, lowers
from tosakit.symbolic import Value

_TAN_PI_8 = math.sqrt(2) - 1
# Up to tan(pi/8), ten terms of the Taylor series of atan(x)/x reach float32's precision.
_ATAN_SERIES = tuple((-1) ** n / (2 * n + 1) for n in reversed(range(10)))
_SQUARE_DWARFS_ONE = 1e9

for _name in ("Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid"):
    lowers(_name)(partial(sym.function, _name.upper()))
lowers("Log1p")(in_float32(sym.log1p))
lowers("Expm1")(in_float32(sym.expm1))


@lowers("Erf")
def erf(x: Value) -> Value:
    return sym.function("ERF", x) if x.is_float else sym.cast(erf(sym.as_float32(x)), x.dtype)


@lowers("Tan")
@in_float32
def tan(x: Value) -> Value:
    return sym.function("SIN", x) / sym.function("COS", x)


@lowers("Atan")
@in_float32
def atan(x: Value) -> Value:
    size = abs(x)
    near = sym.where(size > 1, 1 / size, size)
    is_far = near > _TAN_PI_8
    reduced = sym.where(is_far, (near - 1) / (near + 1), near)
    angle = reduced * sym.polynomial(reduced * reduced, _ATAN_SERIES)
    angle = sym.where(is_far, angle + math.pi / 4, angle)
    return sym.with_sign_of(x, sym.where(size > 1, math.pi / 2 - angle, angle))


@lowers("Asin")
@in_float32
def asin(x: Value) -> Value:
    return atan(x / sym.sqrt((1 - x) * (1 + x)))


@lowers("Acos")
@in_float32
def acos(x: Value) -> Value:
    return 2 * atan(sym.sqrt((1 - x) / (1 + x)))


@lowers("Cosh")
@in_float32
def cosh(x: Value) -> Value:
    root = sym.function("EXP", abs(x) * 0.5)  # exp(x) itself overflows before cosh does
    return root * 0.5 * root + 0.5 / (root * root)


@lowers("Sinh")
@in_float32
def sinh(x: Value) -> Value:
    return sym.function("TANH", x) * cosh(x)


def _log_of_twice(x: Value) -> Value:
    return sym.function("LOG", x) + math.log(2)


@lowers("Asinh")
@in_float32
def asinh(x: Value) -> Value:
    size = abs(x)
    moderate = sym.log1p(size + x * x / (1 + sym.sqrt(1 + x * x)))
    return sym.with_sign_of(x, sym.where(size > _SQUARE_DWARFS_ONE, _log_of_twice(size), moderate))


@lowers("Acosh")
@in_float32
def acosh(x: Value) -> Value:
    excess = x - 1
    moderate = sym.log1p(excess + sym.sqrt(excess) * sym.sqrt(x + 1))
    return sym.where(x > _SQUARE_DWARFS_ONE, _log_of_twice(x), moderate)


@lowers("Atanh")
@in_float32
def atanh(x: Value) -> Value:
    return (sym.log1p(x) - sym.log1p(-x)) * 0.5
