"""Random data for an operand."""

import numpy as np

from tosakit.ir.types import TensorType
from tosakit.numerics.block_scale import quantize, real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import is_real, precision
from tosakit.testgen.rng import Rng

_LARGEST_SHAPE_ENTRY = 4


def limits(dtype: DType) -> tuple[int, int]:
    """The least and greatest integer that TOSA allows."""
    return (-7, 7) if dtype is DType.INT4 else dtype.limits


def random_data(rng: Rng, declared: TensorType, is_moderate: bool = False) -> Array:
    """Data of one of several magnitudes. Moderate data is fit to be multiplied and added up."""
    dtype, shape = declared.dtype, declared.shape
    if is_real(dtype):
        return stored(_reals(rng, declared, is_moderate), declared)
    low, high = (1, _LARGEST_SHAPE_ENTRY) if dtype is DType.SHAPE else limits(dtype)
    if dtype.bits > 16 and dtype is not DType.SHAPE:
        bits = rng.pick(8, 16) if is_moderate else rng.pick(4, 8, 16, dtype.bits - 2, dtype.bits)
        low, high = -(1 << bits - 1), (1 << bits - 1) - 1
    return np.asarray(rng.arrays.integers(low, high, shape, endpoint=True), dtype.numpy)


def extreme_data(rng: Rng, declared: TensorType) -> Array:
    """Integers at the ends of their range, and -1."""
    low, high = limits(declared.dtype)
    choices = rng.pick([low], [high], [low, high], [low, high, -1])
    return np.asarray(rng.arrays.choice(choices, declared.shape), declared.numpy)


def every_pattern(declared: TensorType) -> Array:
    """The bit patterns of a narrow type, one after another."""
    patterns = np.arange(declared.size).astype(f"u{declared.numpy.itemsize}")
    return without_subnormals(patterns.view(declared.numpy).reshape(declared.shape), declared.dtype)


def stored(values: Array, declared: TensorType) -> Array:
    """Real numbers in a tensor's type."""
    dtype, values = declared.dtype, np.asarray(values)
    if declared.scale:
        return quantize(values, dtype, declared.scale.size)
    if dtype is DType.MXINT8:
        return np.asarray(np.rint(values * 64).clip(*dtype.limits), dtype.numpy)
    if dtype is DType.FP8UE8M0:
        return round_to(np.asarray(np.abs(values) + 1), dtype)
    highest = precision(dtype).highest
    return without_subnormals(round_to(np.asarray(values.clip(-highest, highest)), dtype), dtype)


def without_subnormals(x: Array, dtype: DType) -> Array:
    """Where an implementation may flush an input, no one result is right."""
    if not dtype.is_float or not precision(dtype).may_flush:
        return x
    with np.errstate(invalid="ignore"):
        magnitude = np.abs(real(x))
    is_subnormal = (magnitude > 0) & (magnitude < precision(dtype).normal_min)
    return np.where(is_subnormal, np.zeros((), x.dtype), x) if is_subnormal.any() else x


def converted(x: Array, old: TensorType, new: TensorType, rng: Rng) -> Array:
    """Data for a tensor whose type has changed: its own if the elements are the same, else any."""
    if old.element == new.element:
        return np.resize(x, new.shape)
    if x.size == 1 and not x.dtype.names and not x.any():
        return np.zeros(new.shape, new.numpy)  # a zero point must stay 0
    return random_data(rng, new, is_moderate=True)


def _reals(rng: Rng, declared: TensorType, is_moderate: bool) -> Array:
    arrays, shape = rng.arrays, declared.shape
    kind = "units" if is_moderate else rng.pick("units", "halves", "hundreds", "any exponent")
    if kind == "halves":  # ties, equal pairs, and sums that need no rounding
        return np.asarray(arrays.integers(-8, 8, shape, endpoint=True) / 2)
    values = arrays.uniform(-2, 2, shape)
    if kind == "any exponent":
        reach = np.log2(precision(declared.dtype).highest) + 2
        return np.asarray(values * np.exp2(arrays.uniform(-reach, reach - 2, shape)))
    return np.asarray(values * (150 if kind == "hundreds" else 1))
