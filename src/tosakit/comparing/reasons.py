"""Why a layer adds the error that it does."""

from typing import NamedTuple

import numpy as np

from tosakit.comparing.measures import power
from tosakit.comparing.scales import Scale
from tosakit.numerics.dtypes import Array

_LEAST_CHANNELS = 4
_DOMINANCE = 8  # the largest channel's peak over the median one's
_FULL_USE = 0.5  # of a range


class Reason(NamedTuple):
    id: str
    summary: str

    def __str__(self) -> str:
        return f"[{self.id}] {self.summary}"


class ErrorParts:
    """Splits a layer's own error into clipping, rounding, and what arose before those.

    `scale` is that of its result if it is quantised, and `weights` have a row for each channel.
    """

    def __init__(self, scale: Scale | None, weights: Array | None) -> None:
        self._scale = scale
        self._weight_peaks = None if weights is None else np.abs(weights).max(axis=1)
        self._count = self._beyond = 0
        self._clipped = self._rounded = self._ideal_power = self._product = 0.0
        self._low, self._high = np.inf, -np.inf
        self._peaks = self._errors = np.zeros(())
        """By channel: the greatest magnitude, and the power of the error that is left."""

    def add(self, expected: Array, actual: Array) -> None:
        rows = (-1, expected.shape[-1] if expected.ndim else 1)
        is_finite = np.isfinite(expected) & np.isfinite(actual)
        expected, actual = (np.where(is_finite, x, 0).reshape(rows) for x in (expected, actual))
        ideal = expected
        if scale := self._scale:
            inside, ideal = (
                expected.clip(*scale.range),
                scale.real(scale.held(expected, scale.dtype)),
            )
            self._beyond += int(np.count_nonzero(np.abs(expected - inside) > scale.step / 2))
            self._clipped += power(expected - inside)
            self._rounded += power(ideal - inside)
        self._count += expected.size
        self._ideal_power += power(ideal)
        self._product += float(np.vdot(actual - ideal, ideal))
        self._low, self._high = min(self._low, expected.min()), max(self._high, expected.max())
        self._peaks = np.maximum(self._peaks, np.abs(expected).max(axis=0))
        self._errors = self._errors + np.square(actual - ideal).sum(axis=0)

    def reason(self) -> Reason:
        rest, scale = float(self._errors.sum()), self._scale
        # A result that is one step off for the noise before it counts in `rest`, but a finer step
        # would lessen that too.
        if scale and 2 * self._rounded >= max(rest, 2 * self._clipped):
            return self._coarse(scale)
        if scale and self._clipped >= rest:
            share = f"{self._beyond / self._count:.2%} of the values lie outside the range"
            spans = f"{_span(*scale.range)}; they run from {_span(self._low, self._high)}"
            return Reason("range-clipped", f"{share} {spans}")
        if self._ideal_power and self._product**2 / self._ideal_power > rest / 2:
            gain = 1 + self._product / self._ideal_power
            return Reason("wrong-scale", f"its results are {gain:.3g} times what they should be")
        if self._weight_peaks is not None and (found := _dominant(self._weight_peaks, "weights")):
            return found
        if self._errors.size >= _LEAST_CHANNELS and self._errors.max() > rest / 2:
            share = f"{self._errors.max() / rest:.0%} of the error"
            return Reason("one-channel", f"channel {self._errors.argmax()} has {share}")
        where = "not in the rounding of its result" if scale else "and is spread over its channels"
        return Reason("arithmetic", f"the error arises in its weights or its arithmetic, {where}")

    def _coarse(self, scale: Scale) -> Reason:
        used, (low, high) = (self._high - self._low) / scale.step + 1, scale.limits
        is_full = self._peaks.max() > _FULL_USE * max(map(abs, scale.range))
        if is_full and (found := _dominant(self._peaks, "values")):
            return found
        levels = f"use {min(used, high - low + 1):,.0f} of the {high - low + 1:,} levels"
        facts = f"the values, from {_span(self._low, self._high)}, {levels}"
        return Reason("coarse-step", f"the step is {scale.step:.3g}; {facts}")


def bias_mismatch(own: Scale, implied: Scale | None) -> Reason | None:
    """A bias is in steps of its layer's input, so it is misread if only that scale is changed."""
    if own.origin != "declared" or implied is None or abs(np.log(own.step / implied.step)) < 0.1:
        return None
    facts = f"the step is {own.step:.3g}, but a layer that reads it has a bias for"
    return Reason("bias-mismatch", f"{facts} {implied.step:.3g}")


def _dominant(peaks: Array, what: str) -> Reason | None:
    """Channels share one scale, which the largest has set."""
    typical = float(np.median(peaks))
    if peaks.size < _LEAST_CHANNELS or peaks.max() <= _DOMINANCE * typical:
        return None
    facts = (
        f"reach {peaks.max():.3g} and set the scale, but the median channel's only {typical:.3g}"
    )
    return Reason("dominant-channel", f"the {what} of channel {peaks.argmax()} {facts}")


def _span(low: float, high: float) -> str:
    return f"{low:.3g} to {high:.3g}"
