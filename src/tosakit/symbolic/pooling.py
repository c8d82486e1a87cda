"""Pools of channels-last tensors.

TOSA's own pools serve for one and two dimensions without dilation. Other windows are built an axis
at a time from runs of doubling length, so that memory does not grow with the kernel.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic import types
from tosakit.symbolic.pointwise import PROPAGATE_NAN
from tosakit.symbolic.value import Value
from tosakit.symbolic.windows import WindowAxis, as_one_row, fitted

_Tensors = Sequence[Value]
"""Of one shape, which slide together."""


def max_pool(pixels: Value, axes: Sequence[WindowAxis]) -> Value:
    if _is_native(axes):
        return _native("MAX_POOL2D", pixels, axes, **PROPAGATE_NAN)
    return _pooled(sym.maximum, pixels, axes, types.extremes(pixels.dtype)[0])


def max_pool_labels(pixels: Value, axes: Sequence[WindowAxis], labels: Value) -> Value:
    """The label of each window's first greatest element, or -1 if it holds only padding.

    `labels` are integers from 0 up, which broadcast to the input.
    """

    def first_greatest(earlier: _Tensors, later: _Tensors) -> _Tensors:
        (a, label), (b, _) = earlier, later
        is_later = (b > a) | (label < 0)
        if a.is_float:
            is_later |= sym.is_nan(b) & ~sym.is_nan(a)
        return [sym.where(is_later, *pair) for pair in zip(later, earlier, strict=True)]

    tensors = pixels, sym.expand(labels, pixels.shape)
    return _slid(first_greatest, tensors, axes, (types.extremes(pixels.dtype)[0], -1))[1]


def average_pool(pixels: Value, axes: Sequence[WindowAxis], counts_padding: bool = False) -> Value:
    """Of floats, or with TOSA's own pool of integers, whose halves are rounded away from zero."""
    if counts_padding:
        pixels = sym.pad(pixels, {at: (axis.before, axis.after) for at, axis in enumerate(axes, 1)})
        sized = zip(axes, pixels.shape[1:-1], strict=True)
        axes = [replace(axis, size=size, before=0, after=0) for axis, size in sized]
    if _is_native(axes):
        zeros = [sym.constant([0], pixels.dtype)] * 2
        sums = DType.FP32 if pixels.is_float else DType.INT32
        return _native("AVG_POOL2D", pixels, axes, zeros, acc_type=sums)
    means = window_sums(sym.promoted(pixels), axes) / window_counts(axes)[..., None]
    return sym.demoted(means, pixels)


def window_sums(pixels: Value, axes: Sequence[WindowAxis]) -> Value:
    return _pooled(sym.add, pixels, axes, 0)


def window_counts(axes: Sequence[WindowAxis], counts_padding: bool = False) -> Array:
    """How many elements each window averages. What lies past the padding is never counted."""
    sym.affordable(axis.count for axis in axes)
    counts = []
    for axis in axes:
        ends = (-axis.before, axis.size + axis.after) if counts_padding else (0, axis.size)
        first, last = (-((axis.starts() - end) // axis.dilation) for end in ends)
        counts.append(last.clip(0, axis.kernel) - first.clip(0, axis.kernel))
    return np.asarray(reduce(np.multiply.outer, counts))


def _is_native(axes: Sequence[WindowAxis]) -> bool:
    return len(axes) <= 2 and all(
        axis.reach == axis.kernel > max(axis.before, axis.overhang) for axis in axes
    )


def _native(
    op: str, pixels: Value, axes: Sequence[WindowAxis], more: _Tensors = (), **attrs: Any
) -> Value:
    if len(axes) == 1:
        return as_one_row(partial(_native, op, more=more, **attrs), axes[0], pixels)
    pixels, window = fitted(pixels, axes)
    shape = pixels.shape[0], *(axis.count for axis in axes), pixels.shape[-1]
    attrs |= {"kernel": tuple(axis.kernel for axis in axes), **window}
    return sym.apply(op, [pixels, *more], pixels.dtype, shape, **attrs)


def _pooled(
    combine: Callable[[Value, Value], Value], pixels: Value, axes: Sequence[WindowAxis], fill: float
) -> Value:
    return _slid(lambda a, b: [combine(a[0], b[0])], [pixels], axes, [fill])[0]


def _slid(
    combine: Callable[[_Tensors, _Tensors], _Tensors],
    runs: _Tensors,
    axes: Sequence[WindowAxis],
    fills: Sequence[float],
) -> _Tensors:
    """The taps of each window combined in row-major order, by an associative function."""
    for at, axis in reversed(list(enumerate(axes, 1))):
        margins = {at: (axis.before, axis.overhang)}
        runs = [sym.pad(x, margins, fill) for x, fill in zip(runs, fills, strict=True)]
        parts, start = [], 0
        for bit in range(axis.kernel.bit_length()):  # each element of `runs` has 2**bit taps
            span, length = axis.dilation << bit, runs[0].shape[at]
            if axis.kernel >> bit & 1:
                places = range(start, start + axis.count * axis.stride, axis.stride)
                parts.append([sym.strided(x, at, places) for x in runs])
                start += span
            if axis.kernel >> bit > 1:
                halves = range(max(length - span, 0)), range(span, length)
                runs = combine(*([sym.strided(x, at, half) for x in runs] for half in halves))
        runs = reduce(combine, parts[1:], parts[0])
    return runs
