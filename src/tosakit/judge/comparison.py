"""The specification's checks, element by element."""

import math
from dataclasses import dataclass

import numpy as np

from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import Precision, in_fp64, is_real, precision
from tosakit.ops.accuracy import (
    Criterion,
    DotProduct,
    Exact,
    FpSpecial,
    RescaleInexact,
    Tolerance,
    Ulp,
)
from tosakit.reference.expectation import Expectation

_UNBIASED_DATA_SETS = (3, 4, 5)
_NOTHING = np.zeros(())


@dataclass(frozen=True, slots=True)
class Comparison:
    """A tensor beside what was expected of it."""

    actual: Array
    reference: Array
    accepted: Array
    margin: Array
    """The error that each element may have. It broadcasts to the tensor's shape."""
    statistic: str | None = None
    """What is wrong with the errors taken together."""

    @property
    def error(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(real(self.actual) - real(self.reference))

    @property
    def severity(self) -> Array:
        """Each error over its margin: at most 1 if accepted, and otherwise more."""
        with np.errstate(all="ignore"):
            ratio = np.abs(self.error) / self.margin
        inside = np.where(np.isnan(ratio), 0, np.minimum(ratio, 1))
        return np.where(self.accepted, inside, np.where(ratio > 1, ratio, np.inf))


def compare(expected: Expectation, actual: Array) -> Comparison:
    """Check an array of the expected shape, in its type's natural dtype."""
    criterion, reference, dtype = expected.criterion, expected.reference, expected.type.dtype
    bounds = _NOTHING if expected.bounds is None else expected.bounds
    actual = in_fp64(actual, dtype)
    with np.errstate(all="ignore"):
        if not is_real(dtype):
            return _integers(criterion, actual, reference, bounds)
        if actual.dtype.names:
            return _blocks(criterion, actual, reference, dtype)
        if isinstance(criterion, DotProduct):
            return _dot_products(criterion, actual, reference, bounds, dtype)
        if isinstance(criterion, FpSpecial):
            return _special_values(actual, reference, bounds)
        return _reals(criterion, actual, reference, bounds, precision(dtype))


def _integers(criterion: Criterion, actual: Array, reference: Array, bounds: Array) -> Comparison:
    if isinstance(criterion, Tolerance):
        margin = criterion.margin(real(reference), bounds, precision(DType.FP32))
        return Comparison(actual, reference, abs(real(actual) - real(reference)) <= margin, margin)
    if isinstance(criterion, RescaleInexact):
        read = as_unsigned if criterion.unsigned_data else np.asarray
        actual, low, high = (read(each) for each in (actual, reference, bounds))
        margin = (real(high) - real(low)) / 2
        return Comparison(actual, real(low) + margin, (low <= actual) & (actual <= high), margin)
    return Comparison(actual, reference, actual == reference, _NOTHING)


def _reals(
    criterion: Criterion, actual: Array, reference: Array, bounds: Array, limits: Precision
) -> Comparison:
    """The specification's `tosa_reference_check_fp_bnd`, on mirrored negative references."""
    outward = inward = criterion.margin(reference, bounds, limits)
    if isinstance(criterion, Ulp) and criterion.ulp_lower:
        inward = criterion.ulp_lower * limits.ulp(reference)
    is_negative = reference < 0
    value = np.where(is_negative, -actual, actual)
    least, most = np.abs(reference) - inward, np.abs(reference) + outward
    top = np.where(is_negative, -limits.lowest, limits.highest)
    bottom = np.where(is_negative, -limits.highest, limits.lowest)
    # A type with neither infinity nor NaN saturates.
    ceiling, floor = (np.inf, -np.inf) if limits.has_nan else (top, bottom)
    most = np.where(most > top, ceiling, most)
    least = np.where(least > top, ceiling, np.where(least < bottom, floor, least))
    accepted = (least <= value) & (value <= most)
    if limits.may_flush:
        accepted |= (value == 0) & (least < limits.normal_min)
    if not limits.has_infinity and limits.fraction_bits:  # such a value overflows, but no scale
        accepted |= np.isnan(value) & (most == np.inf)
    accepted |= ~np.isfinite(outward)
    accepted = np.where(np.isnan(reference), np.isnan(actual) | (not limits.has_nan), accepted)
    return Comparison(
        actual, reference, accepted, np.where(value < abs(reference), inward, outward)
    )


def _blocks(criterion: Criterion, actual: Array, reference: Array, dtype: DType) -> Comparison:
    """Its `tosa_reference_check_scale`: each value is judged under the scale that was chosen."""
    if isinstance(criterion, Tolerance):
        return _reals(criterion, real(actual), real(reference), _NOTHING, precision(DType.FP32))
    is_exact = isinstance(criterion, Exact)
    scale_limits, scale = precision(DType.FP8UE8M0), actual["scale"]
    scale_criterion = criterion if is_exact else Ulp(1.0)
    scales = _reals(scale_criterion, scale, reference["scale"], _NOTHING, scale_limits)
    wanted = reference["value"] if is_exact else real(reference) / scale
    values = _reals(criterion, actual["value"], wanted, _NOTHING, precision(dtype))
    accepted = scales.accepted & values.accepted
    if not is_exact:
        accepted |= np.isnan(reference["scale"])
    return Comparison(real(actual), real(reference), accepted, values.margin * scale)


def _special_values(actual: Array, reference: Array, bounds: Array) -> Comparison:
    is_alike = (
        (np.isnan(actual) == np.isnan(reference))
        & (np.isfinite(actual) == np.isfinite(reference))
        & (np.signbit(actual) == np.signbit(reference))
    )
    # An implementation may multiply padding too, and so make a NaN of an infinity.
    may_be_nan = np.isnan(reference) | np.isnan(bounds)
    accepted = is_alike | ((actual == 0) & (reference == 0)) | (np.isnan(actual) & may_be_nan)
    return Comparison(actual, reference, accepted, np.asarray(np.nan))


def _dot_products(
    criterion: DotProduct, actual: Array, reference: Array, bounds: Array, dtype: DType
) -> Comparison:
    """Its `tosa_reference_check_dotproduct`."""
    limits, most = precision(dtype), criterion.most_units
    half_ulp = 2.0 ** (-1 - limits.fraction_bits)
    may_overflow = np.isinf(real(round_to(np.asarray(bounds * (1 + most * half_ulp)), dtype)))
    is_free = np.isnan(bounds) | may_overflow
    unit = np.maximum(bounds * half_ulp, limits.normal_min)
    is_measured = ~(np.isnan(reference) | is_free | (bounds == 0))
    units = np.where(is_measured, (actual - reference) / unit, 0.0)
    accepted = np.select(
        [np.isnan(reference), is_free, bounds == 0],
        [np.isnan(actual), True, (actual == 0) & (reference == 0)],
        np.abs(units) <= most,
    )
    margin = np.where(is_measured, most * unit, np.where(is_free, np.inf, 0.0))
    return Comparison(actual, reference, accepted, margin, _statistics(criterion, units))


def _statistics(criterion: DotProduct, units: Array) -> str | None:
    """What is wrong with the bias or the variance of the errors, if anything."""
    most_squares = criterion.most_variance * units.size
    bias, most_bias = float(units.sum()), math.sqrt(10 * most_squares)
    if criterion.s in _UNBIASED_DATA_SETS and abs(bias) > most_bias:
        return (
            f"the errors are biased: they sum to {bias:.6g} units, and {most_bias:.6g} is allowed"
        )
    if (squares := float(np.square(units).sum())) > most_squares:
        allowed = f"{criterion.most_variance:.6g} is allowed"
        return f"the errors' variance is {squares / units.size:.6g} square units, and {allowed}"
    return None
