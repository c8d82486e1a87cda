"""Sums of products: exact for integers, in fp64 for floats, and watched for overflow."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import EllipsisType, MappingProxyType

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.precision import precision
from tosakit.ops.accuracy import Accuracy, DotProduct, Tensors
from tosakit.ops.call import Call
from tosakit.ops.common import require_fit
from tosakit.ops.rules import requirement

ACCUMULATOR_OVERFLOW = requirement(
    "accumulator-overflow", "Every partial sum, in the specification's order, fits the accumulator."
)

Term = tuple[tuple[slice, ...] | EllipsisType, Array]
"""Where in the output to add, and what."""

_EXACT_IN_FP32 = 1 << 24


@dataclass(frozen=True, slots=True)
class Factors:
    """The two sides of a dot product, less their zero points, as floats so that BLAS can help.

    Integer sums stay exact: fp32 is used only if none can pass 2**24, and fp64 outlasts int48.
    """

    left: Array
    right: Array
    watched: DType | None
    """The accumulator's type if a partial sum might leave it."""

    def products(self, left: Array, right: Array) -> Iterator[Array]:
        """Terms that add up to `left @ right`: one, or one per product if sums are watched."""
        if self.watched:
            for step in range(left.shape[-1]):
                yield left[..., step, None] * right[..., step, None, :]
        elif right.ndim == 2:
            yield (left.reshape(-1, left.shape[-1]) @ right).reshape(*left.shape[:-1], -1)
        else:
            yield left @ right


def factors(
    op: Call, left: Array, left_zp: int, right: Array, right_zp: int, summed: tuple[int, ...]
) -> Factors:
    """Prepare two operands. `summed` lists the axes of `right` that one output sums over."""
    accumulator = op.output.dtype
    if accumulator.is_float:
        return Factors(real(left), real(right), None)
    right = right.astype(np.float32) - np.float32(right_zp)
    peak = max(int(left.max()) - left_zp, left_zp - int(left.min()))
    bound = peak * int(np.abs(right).sum(axis=summed, dtype=np.float64).max())
    working = np.float32 if bound <= _EXACT_IN_FP32 else np.float64
    left = left.astype(working)
    left -= left_zp
    watched = accumulator if bound > accumulator.limits[1] else None
    return Factors(left, right.astype(working, copy=False), watched)


def accumulate(
    op: Call, shape: Shape, like: Array, terms: Iterable[Term], watched: DType | None
) -> Array:
    """The sum of the terms, in order, in the dtype of `like`."""
    total = np.zeros(shape, like.dtype)
    for where, term in terms:
        total[where] += term
        if watched:
            require_fit(op, total, watched, "the running sum", ACCUMULATOR_OVERFLOW)
    return total


def add_bias(op: Call, total: Array, bias: Array) -> Array:
    """A dot product's result, with the bias of each channel."""
    dtype = op.output.dtype
    if dtype.is_float:
        total += real(bias)
        return total
    peak = max(total.max(), -total.min()) + np.abs(bias.astype(np.float64)).max()
    if peak > dtype.limits[1]:
        biased = total.astype(np.int64) + bias
        return require_fit(op, biased, dtype, "the sum with its bias", ACCUMULATOR_OVERFLOW)
    result = total.astype(dtype.numpy)
    result += bias
    return result


def magnitudes(op: Call, *inputs: Array) -> list[Array]:
    """The operands from which a dot product's bounds are worked out."""
    operands = [
        x if operand.constant else magnitude(x, declared.dtype)
        for operand, declared, x in zip(op.operands, op.inputs, inputs, strict=True)
    ]
    if op.attr("local_bound") is False:
        # Such an implementation, a Winograd convolution say, may mix errors across the input.
        operands[0] = np.full(inputs[0].shape, operands[0].max())
    return operands


def magnitude(x: Array, dtype: DType) -> Array:
    """Absolute values, none of them subnormal, since those may be flushed."""
    least = precision(DType.FP32 if x.dtype.names else dtype).normal_min
    return np.asarray(np.maximum(np.abs(real(x)), least))


def _over_magnitudes(op: Call, *inputs: Array) -> Tensors:
    return op.evaluate(magnitudes(op, *inputs), precise=True)


def dot_product_accuracy(
    length: Callable[[Call], int],
    bounds: Callable[..., Tensors] = _over_magnitudes,
    accumulators: Mapping[DType, DType] = MappingProxyType({}),
) -> Accuracy:
    """The accuracy class of an operator whose results are sums of so many products.

    `accumulators` has the accumulator for each output type, where no attribute names it.
    """

    def criterion(op: Call, *inputs: Array) -> DotProduct:
        output = op.output.dtype
        accumulator = op.attr("acc_type") or accumulators.get(output, output)
        spare_bits = precision(accumulator).fraction_bits - precision(output).fraction_bits
        roundings = math.ceil(length(op) / 2 ** (spare_bits / 2))
        factors = []
        for operand, declared, x in zip(op.operands, op.inputs, inputs, strict=True):
            if operand.name == "bias":
                roundings += bool(x.any())
            elif not operand.constant:
                factors.append(declared.dtype)
        units, squares = roundings, roundings
        if accumulator is DType.FP32 and all(dtype.bits <= 8 for dtype in factors):
            # Narrow products may be summed in blocks at a lower precision.
            units, squares = (max(roundings, min(roundings, 64) << bits) for bits in (10, 20))
        elif set(factors) == {DType.FP32}:
            units *= 3  # fp32 may be done as several bf16 products
        return DotProduct(roundings, 2 * units, 4 * 0.4 * squares)

    return Accuracy(criterion, bounds)
