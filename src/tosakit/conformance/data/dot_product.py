"""The six data sets for floating-point dot products, from the specification's Appendix A."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import precision

DATA_SETS = range(6)
INPUT, WEIGHT, BIAS = range(3)

_MULTIPLIER = 0x705A5E75  # spells TOSASETS
_EXP2_CUBIC = ("0x1.c6af84b912394p-5", "0x1.ebfce50fac4f3p-3", "0x1.62e42ff0c52d6p-1")


@dataclass(frozen=True, slots=True)
class DotProductSet:
    """One of the sets, for the operands of one operator."""

    number: int
    length: int
    """KS, the number of products in one result."""
    bound: float
    """B: see `largest_factor`."""
    is_early: bool = False
    """Follow the wording of 0.80.0 and 0.90, in which sets 1 to 4 are different."""

    def operand(
        self, operator: str, role: int, shape: Shape, kernel: Sequence[int] = (), axis: int = 0
    ) -> Array:
        """The fp32 data of an INPUT, a WEIGHT or a BIAS. FFT2D's imaginary part is operand 1.

        `kernel` is that of a convolution or a pool, and `axis` that of REDUCE_SUM.
        """
        count, skipped = math.prod(shape), 0
        if operator == "FFT2D":
            role, skipped = INPUT, role * count
        place = np.broadcast_to(_place_in_kernel(operator, role, shape, kernel, axis), shape)
        values = self._values(role, np.concatenate([np.zeros(skipped, np.int64), place.ravel()]))
        return values[skipped:].astype(np.float32).reshape(shape)

    def _values(self, role: int, place: Array) -> Array:
        count, number = place.size, self.number
        first_sequence = (2 if self.is_early and number not in (1, 5) else 3) * number
        if number == 1:
            return self._large_exponents(role, first_sequence + role, count)
        if role == BIAS:
            return np.zeros(count)
        if number in (0, 4):
            # One operand is zero wherever the other is not.
            is_live = (sequence(first_sequence, count) < 0) == (role == WEIGHT)
            values = sequence(first_sequence + 1, count)
            if number == 0:
                return np.where(is_live, values, 0)
            scaled = np.where(is_live, self._scaled(values, self.length), 0)
            return np.where(place == self.length // 2, np.where(is_live, 0.5, -0.5), scaled)
        if number == 3:
            exponent, factor = sequence(first_sequence + role, 2 * count).reshape(-1, 2).T
            first = 16 if self.is_early else np.where(exponent < 0, -16, 16)
            return np.where(place == 0, first, _expf(2 * exponent) * factor)
        values = sequence(first_sequence + role, count)
        if number == 2:
            return np.where(place == 0, 1, values.astype(np.float64) / math.sqrt(self.length))
        # The specification divides by the root of KS, but Arm's suites are made with KS + 1.
        return self._scaled(values, self.length + 1)

    def _large_exponents(self, role: int, number: int, count: int) -> Array:
        if self.is_early:
            sign, spread = np.ones(count), sequence(number, count)
        else:
            sign, spread = sequence(number, 2 * count).reshape(-1, 2).T
        values = np.where(sign < 0, -0.75, 0.75).astype(np.float32) + spread / np.float32(4)
        if role != BIAS:
            return self._scaled(values, self.length + 1)
        bound = np.float32(self.bound)
        return np.asarray(bound * bound / np.float32(self.length + 1) * values)

    def _scaled(self, values: Array, length: int) -> Array:
        return self.bound / math.sqrt(length) * values.astype(np.float64)


def sequence(number: int, count: int) -> Array:
    """The first values of the specification's pseudo-random sequence `set_data(number, i)`."""
    multiplier = (8 * number + 1) * _MULTIPLIER % (1 << 32)
    # The recurrence r = r * m + 1 sums the powers of m.
    powers = np.cumprod(np.full(count, multiplier, np.uint32), dtype=np.uint32)
    state = np.cumsum(powers, dtype=np.uint32) + np.uint32(1)
    magnitude = (state & np.uint32(0x7FFFFFFF)).astype(np.float32) / np.float32(0x7FFFFFFF)
    return np.where(state >> np.uint32(31), -magnitude, magnitude)


def largest_factor(inputs: Sequence[DType], output: DType) -> float:
    """B, the greatest value that the input types can hold and whose square fits the output."""
    bound = math.sqrt(precision(output).highest)
    for dtype in (*inputs, *inputs):  # twice, because one type's value may not be the other's
        bound = min(bound, precision(dtype).highest)
        step = float(precision(dtype).ulp(np.asarray(bound)))
        bound -= bound % step
    return float(round_to(np.asarray(bound), DType.FP32))


def _expf(x: Array) -> Array:
    """The C library's fp32 `exp`, whose last bit now and then differs from the nearest."""
    steps = x.astype(np.float64) * (32 / math.log(2))
    whole = np.rint(steps)
    cubic = np.polyval([*map(float.fromhex, _EXP2_CUBIC), 1], (steps - whole) / 32)
    return np.asarray(np.exp2(whole / 32) * cubic, np.float32)


def suits(operator: str, role: int, rank: int, kernel: Sequence[int], axis: int) -> bool:
    """Whether an operand of this rank has the axes that the operator sums over."""
    if operator == "REDUCE_SUM" and role != BIAS:
        return -rank <= axis < rank
    if role == BIAS or operator.endswith("FFT2D"):
        return True
    if operator.startswith(("MATMUL", "FULLY_CONNECTED")):
        return rank > (operator == "MATMUL" and role == WEIGHT)
    return role == WEIGHT or (rank == len(kernel) + 2 and all(size > 0 for size in kernel))


def _place_in_kernel(
    operator: str, role: int, shape: Shape, kernel: Sequence[int], axis: int
) -> Array:
    """k for each element, as an array that broadcasts to the operand's shape."""
    index = np.indices(shape, sparse=True)
    if role == BIAS:
        return np.zeros((), np.int64)
    if operator == "REDUCE_SUM":
        return index[axis]
    if operator == "MATMUL" and role == WEIGHT:
        return index[-2]
    if operator.startswith(("MATMUL", "FULLY_CONNECTED")):
        return index[-1]
    if operator == "DEPTHWISE_CONV2D" and role == WEIGHT:
        return _row_major(index[:2], shape[:2])
    if operator == "DEPTHWISE_CONV2D":
        return _row_major(index[1:-1], kernel)
    if role == WEIGHT or operator.endswith("FFT2D"):
        return _row_major(index[1:], shape[1:])
    return _row_major(index[1:], (*kernel, shape[-1]))


def _row_major(index: Sequence[Array], sizes: Sequence[int]) -> Array:
    """The offset of each position within its tile of these sizes."""
    offset = np.zeros((), np.int64)
    for position, size in zip(index, sizes, strict=True):
        offset = offset * size + position % size
    return offset
