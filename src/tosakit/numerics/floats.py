"""Floating-point arithmetic as TOSA defines it, beyond what NumPy has."""

import math
from functools import cache

import numpy as np

from tosakit.numerics.dtypes import Array, DType

_ERF_STEPS = 128  # Taylor expansions per unit
_ERF_REACH = 6  # beyond it, erf is 1 in fp64
_ERF_TERMS = 7


def widened(x: Array) -> Array:
    """`x` in a dtype that NumPy computes in: fp32 for the narrow floats, which it holds exactly.

    Rounding the fp32 sum or product of two narrow floats again gives the correctly rounded result.
    """
    if x.dtype.kind in "biu" or x.dtype in (np.float32, np.float64):
        return x
    return x.astype(np.float32)


def round_to(x: Array, dtype: DType) -> Array:
    """`x` rounded once, to nearest with ties to even, to a floating-point type."""
    if x.dtype == dtype.numpy:
        return x
    with np.errstate(all="ignore"):
        x = x.astype(np.float64) if x.dtype.kind in "biu" else widened(x)
        if x.dtype == np.float64 and dtype not in (DType.FP32, DType.FP16):
            x = _round_to_odd(x)  # ml_dtypes goes by way of fp32, which would round twice
        return x.astype(dtype.numpy)


def _round_to_odd(x: Array) -> Array:
    nearest = x.astype(np.float32)
    is_even = nearest.view(np.uint32) & 1 == 0
    towards_x = np.where(x > nearest, np.float32(np.inf), np.float32(-np.inf))
    return np.where(is_even & (nearest != x), np.nextafter(nearest, towards_x), nearest)


def maximum(a: Array, b: Array, nan_mode: str) -> Array:
    """The greater of each pair, and `a` where two zeros differ in sign."""
    a, b = widened(a), widened(b)
    return _break_ties(np.fmax(a, b) if nan_mode == "IGNORE" else np.maximum(a, b), a == b, a)


def minimum(a: Array, b: Array, nan_mode: str) -> Array:
    """The lesser of each pair, and `b` where two zeros differ in sign."""
    a, b = widened(a), widened(b)
    return _break_ties(np.fmin(a, b) if nan_mode == "IGNORE" else np.minimum(a, b), a == b, b)


def _break_ties(result: Array, tied: Array, winner: Array) -> Array:
    result = np.asarray(result)
    if result.dtype.kind == "f":
        np.copyto(result, winner, where=tied)
    return result


def erf(x: Array) -> Array:
    """The error function of fp64 values, to within two units in the last place."""
    magnitude = np.fmin(np.abs(x), _ERF_REACH)
    step = np.rint(magnitude * _ERF_STEPS).astype(np.intp)
    distance = magnitude - step / _ERF_STEPS
    total = np.zeros_like(magnitude)
    for coefficients in _erf_taylor_coefficients()[::-1]:
        total = total * distance + coefficients[step]
    return np.where(np.isnan(x), x, np.copysign(total, x))


@cache
def _erf_taylor_coefficients() -> list[Array]:
    centre = np.arange(_ERF_REACH * _ERF_STEPS + 1) / _ERF_STEPS
    value = np.array([math.erf(each) for each in centre])
    terms = [value, 2 / math.sqrt(math.pi) * np.exp(-centre * centre)]
    # From the differential equation y'' = -2xy'.
    for n in range(_ERF_TERMS - 1):
        terms.append(-2 * (centre * (n + 1) * terms[n + 1] + n * terms[n]) / ((n + 1) * (n + 2)))
    return terms
