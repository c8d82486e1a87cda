"""The greatest elements along an axis, in order."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import types
from tosakit.symbolic.errors import Malformed, Refusal
from tosakit.symbolic.types import BOOL, INT64
from tosakit.symbolic.value import Value

_MOST_PICKED = 2048


def top_k(x: Value, count: int, axis: int, largest: bool = True) -> tuple[Value, Value]:
    """The elements and their places. Of equal ones, the earlier comes first."""
    axis = x.axis(axis)
    if not 0 <= count <= x.shape[axis]:
        raise Malformed(f"k is {count}, but axis {axis} has {x.shape[axis]} elements")
    if x.is_constant or not is_fixed(count):  # with an extent, between two stages of the model
        indices = sym.constant(_descending(x, axis, largest).take(range(count), axis), INT64)
        return sym.take_along(x, indices, axis), indices
    if count > _MOST_PICKED:
        raise Refusal(f"k is {count}; TOSA cannot sort, and up to {_MOST_PICKED} are picked singly")
    keys, places = x if largest else sym.mirrored(x), sym.iota(x.shape[axis], axis, x.rank)
    is_free, picks = (
        sym.full(x.shape, True, BOOL),
        [sym.full(sym.resized(x.shape, axis, 0), 0, INT64)],
    )
    for _ in range(count):
        best = sym.greatest(sym.where(is_free, keys, types.extremes(x.dtype)[0]), [axis])
        is_best = sym.equal(keys, best) | sym.is_nan(keys) if x.is_float else sym.equal(keys, best)
        picks.append(sym.argmax(is_free & is_best, axis))
        is_free &= ~sym.equal(places, picks[-1])
    indices = sym.concat(picks, axis)
    return sym.take_along(x, indices, axis), indices


def _descending(x: Value, axis: int, largest: bool) -> Array:
    """The order in which `top_k` picks, with NaN first."""
    data = x.value("data")
    keys = data.astype(float) if x.is_float else data
    keys = keys if largest else -keys if x.is_float else ~keys
    ascending = np.argsort(np.flip(keys, axis), axis, kind="stable")
    return np.asarray(keys.shape[axis] - 1 - np.flip(ascending, axis))
