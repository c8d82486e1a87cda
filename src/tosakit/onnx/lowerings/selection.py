"""Operators whose outputs' shapes depend on data, and which so need their operands' values.

Unless those are constants, each runs on NumPy between two stages of the model.
"""

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.onnx.registry import lowers, require_rank, require_shape
from tosakit.symbolic import Value
from tosakit.symbolic.types import INT64


@lowers("NonZero")
def non_zero(x: Value) -> Value:
    """It ends a [stage](onnx.md#shapes-that-depend-on-data), unless its input is a constant."""
    return sym.constant(np.argwhere(np.atleast_1d(x.value("data"))).T, INT64)


@lowers("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    """As NonZero, for its condition."""
    source = sym.reshape(x, [x.size]) if axis is None else x
    return sym.take(source, sym.constant(np.flatnonzero(condition.value("data"))), axis or 0)


@lowers("Unique")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> tuple[Value, ...]:
    """As NonZero."""
    rows, along = (sym.reshape(x, [x.size]), 0) if axis is None else (x, x.axis(axis))
    _, firsts, places, counts = np.unique(rows.value("data"), True, True, True, along)
    order = np.arange(firsts.size) if sorted else np.argsort(firsts)
    indices = firsts[order], np.argsort(order)[places.ravel()], counts[order]
    results = [sym.constant(each, INT64) for each in indices]
    return sym.take(rows, results[0], along), *results


@lowers("NonMaxSuppression")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """As NonZero."""
    require_rank(3, scores=scores)
    require_shape((scores.shape[0], scores.shape[2], 4), boxes=boxes)
    first, second = np.split(boxes.value("data"), 2, axis=2)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    limit, overlap = most.item() if most else 0, iou_threshold.item() if iou_threshold else 0
    chosen = []
    for batch, kind in np.ndindex(scores.shape[:2]):
        row = scores.value("data")[batch, kind]
        left = np.argsort(-row, kind="stable")
        left = left[row[left] > score_threshold.item()] if score_threshold else left
        for _ in range(min(limit, left.size)):
            if left.size:
                chosen.append((batch, kind, left[0]))
                left = left[1:][~(_overlaps(lows[batch, left], highs[batch, left]) > overlap)]
    return sym.constant(np.reshape(chosen, (-1, 3)), INT64)


def _overlaps(lows: Array, highs: Array) -> Array:
    """Intersection over union, of the first box with each other one."""
    areas = (highs - lows).prod(1)
    shared = (np.minimum(highs[0], highs[1:]) - np.maximum(lows[0], lows[1:])).clip(0).prod(1)
    return np.asarray(shared / (areas[0] + areas[1:] - shared))
