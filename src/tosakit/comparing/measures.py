"""Sums from which the errors of a tensor follow, over any number of samples."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tosakit.numerics.dtypes import Array

_LOWEST_SQNR = -100.0
_BINS = 48


class ErrorMeasures(NamedTuple):
    sqnr: float | None
    """The power of A's values over that of the error, in dB. None if there is no error."""
    cosine: float | None
    """None if either side is all zeros."""
    saturated: float
    """The share of B's elements that are at an end of their range."""


@dataclass(slots=True)
class ErrorSums:
    count: int = 0
    saturated: int = 0
    signal: float = 0.0
    noise: float = 0.0
    expected_power: float = 0.0
    actual_power: float = 0.0
    product: float = 0.0

    def add(self, signal: Array, expected: Array, actual: Array, saturated: int) -> None:
        """`signal` is A's own tensor, which sets the level however the layer is fed."""
        self.count += actual.size
        self.saturated += saturated
        self.signal += power(signal[np.isfinite(signal)])
        is_finite = np.isfinite(expected) & np.isfinite(actual)
        if not is_finite.all():
            if not np.array_equal(expected[~is_finite], actual[~is_finite], equal_nan=True):
                self.noise = math.inf
            expected, actual = expected[is_finite], actual[is_finite]
        self.noise += power(actual - expected)
        self.expected_power += power(expected)
        self.actual_power += power(actual)
        self.product += float(np.vdot(expected, actual))

    def measures(self) -> ErrorMeasures | None:
        if not self.count:
            return None
        sqnr, norms = None, math.sqrt(self.expected_power) * math.sqrt(self.actual_power)
        if self.noise:
            ratio = self.signal / self.noise
            sqnr = max(10 * math.log10(ratio), _LOWEST_SQNR) if ratio else _LOWEST_SQNR
        cosine = min(self.product / norms, 1.0) if norms else None
        return ErrorMeasures(sqnr, cosine, self.saturated / self.count)


def power(values: Array) -> float:
    return float(np.vdot(values, values))


class Histogram:
    """Of both sides' values. Those beyond its ends count in its outermost bins."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = (low, high) if low < high else (low - 1 - abs(low), high + 1)
        self.counts = np.zeros((2, _BINS), np.int64)

    def add(self, *sides: Array) -> None:
        for counts, values in zip(self.counts, sides, strict=True):
            places = (values[np.isfinite(values)] - self.low) * (_BINS / (self.high - self.low))
            counts += np.bincount(places.clip(0, _BINS - 1).astype(np.intp), minlength=_BINS)
