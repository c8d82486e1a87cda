"""Which real numbers the elements of a tensor stand for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosakit.comparing.sides import Side
from tosakit.datasets.sets import is_written_unsigned
from tosakit.ir.graph import Node
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait

_CONVOLUTIONS = operators_with(Trait.CONVOLUTION)
_KEEPING_THE_SCALE = (*operators_with(Trait.MOVES_DATA), "CLAMP", "MAX_POOL2D", "PAD")
_LEAST_BIAS = 50  # a smaller one is rounded too coarsely to give a scale
_SAME_WEIGHTS, _SAME_BIAS = 0.98, 0.999  # cosines


@dataclass(frozen=True, slots=True)
class Scale:
    """An element `q`, read as `dtype`, stands for `(q - zero_point) * step`."""

    dtype: np.dtype[Any]
    step: float = 1.0
    zero_point: int = 0
    origin: str | None = None
    """How it is known: `declared`, from a `bias`, `fitted` to the values, or to the `reader`."""

    @property
    def is_code(self) -> bool:
        """Whether the integers are narrow, as those of a quantised tensor are."""
        return self.dtype.kind in "iu" and self.dtype.itemsize <= 2

    @property
    def limits(self) -> tuple[int, int]:
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max

    @property
    def range(self) -> tuple[float, float]:
        low, high = ((end - self.zero_point) * self.step for end in self.limits)
        return low, high

    def is_like(self, other: "Scale") -> bool:
        """Whether the same bits mean the same. A scale that is not known is taken to agree."""
        if not (self.is_code and other.is_code):
            return self.dtype == other.dtype
        is_open = not (self.origin and other.origin)
        is_same = is_open or np.allclose(self.range, other.range, 1e-6, 0)
        return self.dtype.itemsize == other.dtype.itemsize and is_same

    def real(self, held: Array) -> Array:
        values = real(held.view(self.dtype))
        return (values - self.zero_point) * self.step if self.origin else values

    def held(self, values: Array, dtype: np.dtype[Any]) -> Array:
        """The nearest elements, as the bits of `dtype`."""
        if self.dtype.kind in "iu":
            values = (np.rint(np.nan_to_num(values) / self.step) + self.zero_point).clip(
                *self.limits
            )
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.dtype, order="C").view(dtype)

    def saturated(self, held: Array) -> int:
        """How many elements are at an end of the range. An end that stands for 0 is a ReLU's."""
        ends = [end for end in self.limits if end != self.zero_point] if self.origin else []
        return sum(int(np.count_nonzero(held.view(self.dtype) == end)) for end in ends)

    def fitted(self, held: Array, values: Array) -> "Scale":
        """The scale under which these elements come nearest to `values`."""
        codes = held.view(self.dtype)
        low, high = self.limits
        for chosen in ((low < codes) & (codes < high), np.ones(codes.shape, bool)):
            x, q = values[chosen & np.isfinite(values)], real(codes[chosen & np.isfinite(values)])
            # The noise is in the codes, so it is they that are regressed on the values.
            if x.size > 1 and (covariance := float(np.mean((x - x.mean()) * q))) > 0:
                step = float(x.var()) / covariance
                return Scale(self.dtype, step, round(q.mean() - x.mean() / step), "fitted")
        return self


def declared_scale(side: Side, name: str) -> Scale:
    """As far as the model says it."""
    declared, source = side.type(name), side.sources.get(name)
    scale = Scale(declared.numpy)
    is_unsigned = (
        (source and source.is_unsigned)
        or is_written_unsigned(side.main, name)
        or any(x.attrs.get("input_unsigned") and x.inputs[0] == name for x in side.readers[name])
    )
    if is_unsigned and declared.numpy.kind == "i":
        scale = Scale(np.dtype(f"u{declared.numpy.itemsize}"))
    if source and source.scale and source.scale > 0 and scale.dtype.kind in "iu":
        zero_point = (source.zero_point or 0) + scale.limits[0] * source.is_offset
        return Scale(scale.dtype, source.scale, zero_point, "declared")
    return scale


def scales_from_biases(quantised: Side, floating: Side) -> dict[str, Scale]:
    """The scales that the convolutions of one graph take their inputs to have.

    A TOSA graph holds only ratios of scales. But a bias is in steps of the input's scale times the
    weights', and the float graph has the real bias and weights.
    """
    originals, scales = list(_convolutions(floating, is_float=True)), {}
    for node, weights, bias in _convolutions(quantised, is_float=False):
        steps = (_input_step(weights, bias, *each[1:]) for each in originals)
        zero_point = quantised.main.constant(node.inputs[3])
        if zero_point is None or not (step := next(filter(None, steps), None)):
            continue
        name = node.inputs[0]
        scale = Scale(quantised.type(name).numpy, step, zero_point.item(), "bias")
        scales[name] = scale
        while quantised.operator(name) in _KEEPING_THE_SCALE:
            name = quantised.main.producers[name].inputs[0]
            scales[name] = scale
    return scales


def weight_rows(side: Side, node: Node) -> Array | None:
    """A convolution's constant weights, less their zero point, in a row for each output channel."""
    if node.op not in _CONVOLUTIONS or len(node.inputs) != 5:
        return None
    weights, zero_point = (side.main.constant(node.inputs[at]) for at in (1, 4))
    if weights is None or zero_point is None:
        return None
    values: Array = real(weights) - real(zero_point).item()
    if node.op == "DEPTHWISE_CONV2D":
        return values.reshape(values.shape[0] * values.shape[1], -1).T
    return values.reshape(len(values), -1)


def _convolutions(side: Side, is_float: bool) -> Iterator[tuple[Node, Array, Array]]:
    for node in side.example.operations:
        if node.op in _CONVOLUTIONS and side.type(node.inputs[0]).dtype.is_float == is_float:
            weights, bias = weight_rows(side, node), side.main.constant(node.inputs[2])
            if weights is not None and bias is not None and bias.size == len(weights):
                yield node, weights, real(bias)


def _input_step(weights: Array, bias: Array, real_weights: Array, real_bias: Array) -> float | None:
    """None unless the two are the same convolution."""
    if weights.shape != real_weights.shape or np.abs(bias).max() < _LEAST_BIAS:
        return None
    steps = (weights * real_weights).sum(1) / np.maximum(np.square(weights).sum(1), 1)
    is_live = steps > 0
    scaled, real_bias = (bias * steps)[is_live], real_bias[is_live]
    if (
        _cosine(weights * steps[:, None], real_weights) > _SAME_WEIGHTS
        and _cosine(scaled, real_bias) > _SAME_BIAS
    ):
        return float(scaled @ real_bias / (scaled @ scaled))
    return None


def _cosine(x: Array, y: Array) -> float:
    return float(np.vdot(x, y) / (np.linalg.norm(x) * np.linalg.norm(y) or np.inf))
