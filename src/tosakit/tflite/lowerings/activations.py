"""Activations. One of quantised data is a table, unless a RESCALE and a CLAMP say it."""

import math

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.types import INT8, INT16, INT32
from tosakit.tflite.integer import fixed_point, sigmoids
from tosakit.tflite.integer.scaling import Multiplier, centred, limited, saturated, scaled
from tosakit.tflite.integer.tables import Library, looked_up, populated, tabulated
from tosakit.tflite.invocation import BYTES, FLOATS, QUANTIZED, Invocation
from tosakit.tflite.registry import lowers

_REALS = (*FLOATS, *QUANTIZED)
_CUBIC, _ROOT_2_OVER_PI = 0.044715, math.sqrt(2 / math.pi)


@lowers("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", elementwise=True)
def relu(op: Invocation) -> Value:
    x = op.input(0, _REALS)
    if x.is_float:
        return op.activated(x, op.name)
    given, wanted = op.grid(), op.output_grid([x.dtype])
    if op.is_micro and op.name == "RELU6":  # it ignores the output's scale
        return limited(x, *given.nearest([0, 6]).tolist())
    if given != wanted:
        x = scaled(x, given.scale / wanted.scale, x.dtype, given.zero_point, wanted.zero_point)
    return op.activated(x, op.name)


@lowers("LEAKY_RELU", elementwise=True)
def leaky_relu(op: Invocation) -> Value:
    x, alpha = op.input(0, _REALS), op.option("alpha")
    if x.is_float:
        return sym.where(x > 0, x, x * alpha)
    given, wanted = op.grid(), op.output_grid([x.dtype])

    def compute(codes: Value) -> Value:
        steps = centred(codes, given.zero_point)
        below = scaled(steps, given.scale * abs(alpha) / wanted.scale)
        above = scaled(steps, given.scale / wanted.scale)
        result = sym.where(steps >= 0, above, -below if alpha < 0 else below)
        return saturated(result, x.dtype, wanted.zero_point)

    return tabulated(x, compute) if x.dtype in BYTES else compute(x)


@lowers("PRELU", elementwise=True)
def prelu(op: Invocation) -> Value:
    x = op.input(0, _REALS)
    if x.is_float:
        return sym.where(x >= 0, x, x * op.input(1, [x.dtype]))
    given, slope, wanted = op.grid(), op.grid(1), op.output_grid([x.dtype])
    steps, alpha = centred(x, given.zero_point), centred(op.input(1, QUANTIZED), slope.zero_point)
    if op.input(1).dtype == INT16:
        op.note_fault("litert", "reads its int16 slopes as int8")
    # Each element gets one of the two terms, and the other is 0.
    above = scaled(sym.maximum(steps, 0), given.scale / wanted.scale)
    below = scaled(sym.minimum(steps, 0) * alpha, given.scale * slope.scale / wanted.scale)
    return saturated(above + below, x.dtype, wanted.zero_point)


@lowers("LOGISTIC", "TANH", elementwise=True)
def sigmoid(op: Invocation) -> Value:
    x, is_tanh = op.input(0, _REALS), op.name == "TANH"
    if x.is_float:
        return sym.function("TANH" if is_tanh else "SIGMOID", x)
    given, wanted = op.grid(), op.output_grid([x.dtype])
    if x.dtype == INT16:
        return looked_up(x, sigmoids.interpolated(is_tanh, *sigmoids.stretch(is_tanh, given.scale)))
    if op.is_micro and x.dtype == INT8:
        return looked_up(x, sigmoids.of_bytes(is_tanh, given))

    def formula(x: Array, c: Library) -> Array:
        return c("tanh", x) if is_tanh else 1 / (1 + c("exp", -x))

    return populated(formula, x, given, wanted)


@lowers("ELU", elementwise=True)
def elu(op: Invocation) -> Value:
    x = op.input(0, (*FLOATS, INT8))
    if x.is_float:
        return sym.where(x < 0, sym.expm1(x), x)

    def formula(x: Array, c: Library) -> Array:
        return np.where(x < 0, c("exp", x) - 1 if op.is_micro else c("expm1", x), x)

    return populated(formula, x, op.grid(), op.output_grid([x.dtype]))


@lowers("GELU", elementwise=True)
def gelu(op: Invocation) -> Value:
    x, is_approximate = op.input(0, _REALS), op.option("approximate")
    if x.is_float and is_approximate:
        return x * 0.5 * (sym.function("TANH", (x + x * x * x * _CUBIC) * _ROOT_2_OVER_PI) + 1)
    if x.is_float:
        return x * 0.5 * (sym.function("ERF", x * math.sqrt(0.5)) + 1)

    def formula(x: Array, c: Library) -> Array:
        if is_approximate:
            return np.asarray(0.5 * x * (1 + c("tanh", _ROOT_2_OVER_PI * (x + _CUBIC * x * x * x))))
        return np.asarray(0.5 * x * c("erfc", x * -math.sqrt(0.5)))

    return populated(formula, x, op.grid(), op.output_grid([x.dtype]))


@lowers("HARD_SWISH", elementwise=True)
def hard_swish(op: Invocation) -> Value:
    x = op.input(0, (*FLOATS, *BYTES))
    if x.is_float:
        return x * sym.clamp(x + 3, 0, 6) / 6
    return tabulated(x, lambda codes: _hard_swish(op, codes))


def _hard_swish(op: Invocation, codes: Value) -> Value:
    """In 16-bit fixed point: the input on the output's scale, times a ramp from 0 to 1."""
    given, wanted = op.grid(), op.output_grid([codes.dtype])
    real = np.float64 if op.is_micro else np.float32
    fine, fine_scale = centred(codes, given.zero_point) * 128, given.scale / 128
    outer = Multiplier.of(real(fine_scale / wanted.scale))
    inner = Multiplier.of(real(fine_scale / (3 / 32768)))
    if not -16 < outer.exponent <= 0 or not -16 < inner.exponent <= 16:
        raise Refusal("its scales are too far apart for the 16 bits of its reference kernel")
    exponent = int(inner.exponent)
    ramp = fixed_point.doubled(fine, max(exponent - 1, 0), 16)
    ramp = fixed_point.product(ramp, inner.short_fraction, 16)
    ramp = fixed_point.doubled(ramp, 1, 16) if exponent > 0 else fixed_point.halved(ramp, -exponent)
    ramp = sym.shift_right(ramp + (1 << 15), 1)
    result = (
        ramp * fixed_point.product(fine, outer.short_fraction, 16) / sym.constant(1 << 15, INT32)
    )
    return saturated(fixed_point.halved(result, -outer.exponent), wanted.dtype, wanted.zero_point)
