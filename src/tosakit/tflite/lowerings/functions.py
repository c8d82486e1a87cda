"""Functions of one tensor that are not activations."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Value
from tosakit.symbolic.effects import notice
from tosakit.symbolic.types import BOOL, INT8, INT16, INT32
from tosakit.tflite.integer import fixed_point
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import Multiplier, centred, saturated, scaled
from tosakit.tflite.integer.tables import Library, looked_up, populated, tabulated
from tosakit.tflite.invocation import FLOATS, NUMBERS, Invocation
from tosakit.tflite.registry import lowers

_SIGNED = (*FLOATS, INT8, INT16)
_ROOT_BITS = 20


@lowers("SIN", "COS", "FLOOR", "CEIL", elementwise=True)
def same_as_tosa(op: Invocation) -> Value:
    x = op.input(0, FLOATS)
    return sym.function(op.name, x if op.name in ("SIN", "COS") else sym.exactly(x))


@lowers("ROUND", elementwise=True)
def round_to_even(op: Invocation) -> Value:
    x = op.input(0, FLOATS)
    return sym.demoted(sym.round_to_even(sym.promoted(sym.exactly(x))), x)


@lowers("NEG", elementwise=True)
def negate(op: Invocation) -> Value:
    return -op.input(0, NUMBERS)


@lowers("SQUARE", elementwise=True)
def square(op: Invocation) -> Value:
    return op.input(0, FLOATS) * op.input(0)


@lowers("SIGN", elementwise=True)
def sign(op: Invocation) -> Value:
    x = op.input(0, (*FLOATS, INT32))
    return sym.where(
        x > 0, sym.constant(1, x.dtype), sym.where(x < 0, sym.constant(-1, x.dtype), 0)
    )


@lowers("LOGICAL_NOT")
def logical_not(op: Invocation) -> Value:
    return ~op.input(0, [BOOL])


@lowers("ABS", elementwise=True)
def absolute(op: Invocation) -> Value:
    x = op.input(0, (*_SIGNED, INT32))
    if not op.is_quantized():
        return abs(x)
    given, wanted = op.grid(), op.output_grid([x.dtype])

    def compute(codes: Value) -> Value:
        size = abs(centred(codes, given.zero_point))
        return scaled(size, given.scale / wanted.scale, x.dtype, 0, wanted.zero_point)

    return tabulated(x, compute) if x.dtype == INT8 else compute(x)


@lowers("EXP", "LOG", elementwise=True)
def exp_or_log(op: Invocation) -> Value:
    x = op.input(0, _SIGNED)
    if x.is_float:
        return sym.function(op.name, x)
    wanted = op.output_grid([x.dtype])

    def formula(x: Array, c: Library) -> Array:
        return c("exp", x) if op.name == "EXP" else np.where(x <= 0, wanted.reals()[0], c("log", x))

    return populated(formula, x, op.grid(), wanted)


@lowers("SQRT", elementwise=True)
def sqrt(op: Invocation) -> Value:
    x = op.input(0, _SIGNED)
    if x.is_float:
        return sym.sqrt(x)
    given, wanted = _root_grids(op)
    return looked_up(x, wanted.saturated(np.trunc(np.sqrt(given.reals()) / wanted.scale)))


@lowers("RSQRT", elementwise=True)
def rsqrt(op: Invocation) -> Value:
    x = op.input(0, _SIGNED)
    if x.is_float:
        return 1 / sym.sqrt(x) if x.is_constant else sym.function("RSQRT", x)
    given, wanted = _root_grids(op)
    if x.dtype == INT8 or op.is_micro:
        return tabulated(x, lambda codes: _inverse_root(codes, given, wanted))
    most = np.float32(wanted.limits[1] * wanted.scale)
    return populated(lambda x, _: np.where(x <= 0, most, 1 / np.sqrt(x)), x, given, wanted)


def _root_grids(op: Invocation) -> tuple[Grid, Grid]:
    given = op.grid()
    if op.input(0).bounds[0] < given.zero_point:
        notice("its kernels stop at a negative input, for which this gives an end of its range")
    return given, op.output_grid([given.dtype])


def _inverse_root(codes: Value, given: Grid, wanted: Grid) -> Value:
    steps = centred(codes, given.zero_point)
    fraction, exponent = fixed_point.inverse_root(steps)
    root = fixed_point.multiplied(sym.constant(1, INT32), fraction, exponent + _ROOT_BITS)
    by = Multiplier.of(1 / (np.sqrt(given.scale) * wanted.scale))
    result = fixed_point.multiplied(root, by.fraction, by.exponent - _ROOT_BITS)
    return sym.where(
        steps > 0, saturated(result, wanted.dtype, wanted.zero_point), wanted.limits[1]
    )
