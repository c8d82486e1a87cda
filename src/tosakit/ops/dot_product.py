"""Sums of products: exact for integers, in fp64 for floats, and watched for overflow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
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
