"""Activations, and the softmax family."""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from tosakit import symbolic as sym
from tosakit.onnx.registry import choice, floats_in_float32, in_float32, lowers
from tosakit.symbolic import Refusal, Value, types


@lowers("Relu")
def relu(x: Value) -> Value:
    return sym.clamp(x, 0, np.inf)


@lowers("Clip")
def clip(
    x: Value, min: Value | float | None = None, max: Value | float | None = None, *, opset: int
) -> Value:
    """A bound that is left out is the largest finite number, so infinities are clipped."""
    defaults: tuple[float, float]
    if x.is_float:
        largest = float(ml_dtypes.finfo(x.dtype if opset >= 11 else np.float32).max)  # type: ignore[no-untyped-call]
        defaults = -largest, largest
    else:
        defaults = types.limits(x.dtype)
    low, high = (_as_bound(y, x, usual) for y, usual in zip((min, max), defaults, strict=True))
    if (
        low.is_constant
        and high.is_constant
        and not np.isnan([low.item() + 0.0, high.item() + 0.0]).any()
    ):
        return sym.clamp(x, low.item(), high.item())
    return sym.minimum(sym.maximum(x, low), high)


def _as_bound(given: Value | float | None, x: Value, default: float) -> Value:
    if isinstance(given, Value):
        return sym.reshape(given, [])
    return sym.constant(default if given is None else given, x.dtype)


@lowers("LeakyRelu")
@in_float32
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return sym.where(x < 0, x * alpha, x)


@lowers("PRelu")
def parametric_relu(x: Value, slope: Value) -> Value:
    return sym.where(x < 0, x * slope, x)


@lowers("ThresholdedRelu")
@in_float32
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return sym.where(x > alpha, x, 0)


@lowers("Shrink")
@floats_in_float32
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    if not x.is_float:
        return _shrunk_integers(x, bias, lambd)
    return sym.where(x < -lambd, x + bias, sym.where(x > lambd, x - bias, 0))


def _shrunk_integers(x: Value, bias: float, lambd: float) -> Value:
    if not (abs(bias) < 2**31 and abs(lambd) < 2**62):
        raise Refusal(f"bias is {bias} and lambd is {lambd}, which is too much for integers")
    wide = sym.cast(x, types.INT64)
    is_below, is_above = wide < -math.floor(lambd), wide > math.floor(lambd)

    def moved(is_chosen: Value, by: float) -> Value:
        """`x + by`, rounded towards zero."""
        chosen, whole = sym.where(is_chosen, x, 0), math.floor(by)
        total = chosen + sym.cast(sym.constant(whole), x.dtype)
        return total if by == whole else total + sym.cast(wide < -whole, x.dtype)

    return sym.where(
        is_below, moved(is_below, bias), sym.where(is_above, moved(is_above, -bias), 0)
    )


@lowers("Elu")
@in_float32
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return sym.where(x < 0, alpha * sym.expm1(x), x)


@lowers("Selu")
@in_float32
def selu(
    x: Value, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Value:
    return gamma * elu(x, alpha=alpha)


@lowers("Celu")
@in_float32
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return sym.where(x < 0, alpha * sym.expm1(x / alpha), x)


@lowers("HardSigmoid")
@in_float32
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return sym.clamp(x * alpha + beta, 0, 1)


@lowers("HardSwish")
@in_float32
def hard_swish(x: Value) -> Value:
    return x * hard_sigmoid(x, alpha=1 / 6)


@lowers("Swish")
@in_float32
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * sym.function("SIGMOID", x * alpha)


@lowers("Softplus")
@in_float32
def softplus(x: Value) -> Value:
    return relu(x) + sym.log1p(sym.function("EXP", -abs(x)))


@lowers("Softsign")
@in_float32
def softsign(x: Value) -> Value:
    return x / (1 + abs(x))


@lowers("Mish")
@in_float32
def mish(x: Value) -> Value:
    return x * sym.function("TANH", softplus(x))


@lowers("Gelu")
@in_float32
def gelu(x: Value, *, approximate: str = "none") -> Value:
    if choice("approximate", approximate, "none", "tanh") == "none":
        step = sym.function("ERF", x * math.sqrt(0.5))
    else:
        step = sym.function("TANH", (x + 0.044715 * x * x * x) * math.sqrt(2 / math.pi))
    return x * 0.5 * (step + 1)


def softmax_axis(x: Value, axis: int | None, opset: int) -> int:
    return x.axis((-1 if opset >= 13 else 1) if axis is None else axis)


def along_softmax_axis(
    compute: Callable[[Value, int], Value], x: Value, axis: int | None, opset: int
) -> Value:
    """Before opset 13, the axes from `axis` on count as one."""
    axis = softmax_axis(x, axis, opset)
    if opset >= 13 or sym.count(x, range(axis, x.rank)) == x.shape[axis]:
        return compute(x, axis)
    rows = sym.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
    return sym.reshape(compute(rows, 1), x.shape)


def probabilities(x: Value, axis: int) -> Value:
    grown = sym.function("EXP", x - sym.greatest(x, [axis]))
    return grown / sym.total(grown, [axis])


@lowers("Softmax")
@in_float32
def softmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    return along_softmax_axis(probabilities, x, axis, opset)


@lowers("LogSoftmax")
@in_float32
def log_softmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    def compute(x: Value, axis: int) -> Value:
        shifted = x - sym.greatest(x, [axis])
        return shifted - sym.function("LOG", sym.total(sym.function("EXP", shifted), [axis]))

    return along_softmax_axis(compute, x, axis, opset)


@lowers("Hardmax")
def hardmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    def compute(x: Value, axis: int) -> Value:
        if not x.size:
            return x
        places = sym.iota(x.shape[axis], axis, x.rank)
        return sym.cast(sym.equal(sym.argmax(x, axis), places), x.dtype)

    return along_softmax_axis(compute, x, axis, opset)
