"""How near to the fp64 result an operator must come.

A criterion is one of the compliance modes of a test's descriptor, and its fields have the names
that they have there. An operator's `Accuracy` says which criterion holds for a call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.precision import Precision


@dataclass(frozen=True)
class Criterion:
    """A rule for judging one tensor, given its fp64 reference and perhaps a tensor of bounds."""

    mode: ClassVar[str]
    needs_bounds: ClassVar[bool] = False

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        """The error that each element may have."""
        return np.zeros(reference.shape)

    def __str__(self) -> str:
        return self.mode.lower().replace("_", " ")


@dataclass(frozen=True)
class Exact(Criterion):
    """No error, but any NaN for a NaN, either zero for a zero, and subnormals may be flushed."""

    mode = "EXACT"


@dataclass(frozen=True)
class Ulp(Criterion):
    """Within some units in the last place."""

    mode = "ULP"
    ulp: float
    ulp_lower: float = 0.0
    """What is allowed towards zero, if that differs."""

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        return self.ulp * limits.ulp(reference)

    def __str__(self) -> str:
        return f"{self.ulp:g} ULP" + (f", {self.ulp_lower:g} towards zero" * bool(self.ulp_lower))


@dataclass(frozen=True)
class AbsError(Criterion):
    """The bound of the transcendental functions, which grows with their argument."""

    mode, needs_bounds = "ABS_ERROR", True
    base_bound: float = 0.0
    lower_bound: float = 0.0
    normal_divisor: float = 1.0
    bound_as_magnitude: bool = False
    max_compare: float = 0.0

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        magnitude, units = (bounds, 0.0) if self.bound_as_magnitude else (reference, bounds)
        margin = error_bound(
            limits, magnitude, units + self.base_bound, self.lower_bound, self.normal_divisor
        )
        return np.asarray(np.maximum(margin, self.max_compare))

    def __str__(self) -> str:
        return "absolute error"


@dataclass(frozen=True)
class Precomputed(Criterion):
    """The bounds are the errors allowed."""

    mode, needs_bounds = "PRECOMPUTED", True

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        return bounds

    def __str__(self) -> str:
        return "precomputed error"


@dataclass(frozen=True)
class MaxRelative(Criterion):
    """Relative to the input's greatest magnitude."""

    mode = "MAX_RELATIVE"
    max: float
    scale: float = 0.006
    ulp_bound: float = 20.0

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        relative = self.max * self.scale
        if not limits.may_flush:
            # fp8 is blended at a higher precision, then cast.
            return relative + error_bound(limits, np.abs(reference) + relative, 1.0)
        units = error_bound(limits, np.asarray(self.max), self.ulp_bound)
        return np.full(reference.shape, np.maximum(relative, units))

    def __str__(self) -> str:
        return f"error relative to {self.max:g}"


@dataclass(frozen=True)
class ReduceProduct(Criterion):
    """Half a unit in the last place for each of `n` factors."""

    mode = "REDUCE_PRODUCT"
    n: int

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        growth = np.power(1 + 2.0 ** (-limits.fraction_bits - 1), float(self.n)) - 1
        return np.asarray(np.maximum(np.abs(reference), limits.normal_min) * growth)

    def __str__(self) -> str:
        return f"product of {self.n}"


@dataclass(frozen=True)
class FromBlock(Criterion):
    """One unit in the last place of a value before its block's scale, which the bounds hold."""

    mode, needs_bounds = "FROM_BLOCK", True

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        unit = limits.ulp(reference / bounds) * bounds
        return np.where(unit > 0, np.maximum(unit, limits.normal_min), 0.0)


@dataclass(frozen=True)
class DotProduct(Criterion):
    """Limits on each error and on the errors' variance and bias.

    The bounds are the same sums over magnitudes. Half a unit in their last place is the unit.
    """

    mode, needs_bounds = "DOT_PRODUCT", True
    ksb: int
    """How many roundings to the output's precision one sum may take."""
    abs_bound: float = 0.0
    variance_error_bound: float = 0.0
    s: int = -1
    """The specification's data set, or -1 for other data."""

    @property
    def most_units(self) -> float:
        return self.abs_bound or 2 * self.ksb

    @property
    def most_variance(self) -> float:
        return self.variance_error_bound or 4 * 0.4 * self.ksb

    def __str__(self) -> str:
        return f"dot product, {self.most_units:g} units"


@dataclass(frozen=True)
class FpSpecial(Criterion):
    """For dot products of special values: the right sign, and NaN, infinite or finite as due."""

    mode, needs_bounds = "FP_SPECIAL", True

    def __str__(self) -> str:
        return "special values"


@dataclass(frozen=True)
class RescaleInexact(Criterion):
    """Integers from those of the reference to those of the bounds."""

    mode, needs_bounds = "RESCALE_INEXACT", True
    unsigned_data: bool = False

    def __str__(self) -> str:
        return "inexact rescale"


@dataclass(frozen=True)
class Tolerance(Criterion):
    """Not the specification's, which bounds single operators only.

    An error may be this share of the element's magnitude plus the tensor's root mean square.
    """

    mode = "TOLERANCE"
    share: float

    def margin(self, reference: Array, bounds: Array, limits: Precision) -> Array:
        is_finite = np.isfinite(reference)
        magnitude = np.where(is_finite, np.abs(reference), 0.0)
        typical = np.sqrt(np.square(magnitude).sum() / max(int(is_finite.sum()), 1))
        return np.asarray(self.share * (magnitude + typical))

    def __str__(self) -> str:
        return f"tolerance {self.share:g}"


EXACT = Exact()

Tensors = Array | Sequence[Array]


@dataclass(frozen=True, slots=True)
class Accuracy:
    """An operator's accuracy class. Each function takes the call, then its inputs in fp64."""

    criterion: Callable[..., Criterion] | None = None
    """Without it, results are exact. It is not asked about integer outputs unless `integers`."""
    bounds: Callable[..., Tensors] | None = None
    reference: Callable[..., Tensors] | None = None
    """What to compare with, where that is not the operator's result in fp64."""
    integers: bool = False


def within_ulps(count: float) -> Accuracy:
    return Accuracy(lambda op, *inputs: Ulp(count))


# Truncation is allowed for bf16.
ROUNDED = Accuracy(lambda op, *inputs: Ulp(1.0 if op.output.dtype is DType.BF16 else 0.5))


def rescaled_blocks(values: DType) -> Ulp:
    """The criterion of block-scaled values whose scale the implementation may choose."""
    return Ulp(2.0 if values is DType.FP8E4M3 else 1.0)


def exp_units(dtype: DType) -> float:
    """The error of EXP at 0, in units in the last place, on which other bounds build."""
    return 3.0 if dtype is DType.FP32 else 1.0


def error_bound(
    limits: Precision,
    magnitude: Array,
    units: Array | float,
    least: Array | float = 0.0,
    divisor: float = 1.0,
) -> Array:
    """Some units in the last place of a magnitude, and at least `least` of those of 1."""
    floored = np.maximum(np.abs(magnitude), limits.normal_min)
    bound = np.fmax(floored * units, least) * 2.0 ** (-limits.fraction_bits / divisor)
    return np.where(np.isfinite(units) | (magnitude != 0), bound, 0.0)
