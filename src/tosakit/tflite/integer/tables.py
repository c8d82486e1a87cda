"""Functions of one quantised tensor, as look-ups."""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Value, types
from tosakit.symbolic.effects import notice
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.rescaling import rescale
from tosakit.symbolic.types import FLOAT32, INT16, INT32
from tosakit.tflite.integer.grids import Grid, round_away
from tosakit.tflite.integer.scaling import bounded, centred

Library = Callable[[str, Array], Array]
"""Applies the function of C's mathematical library that has this name, such as `exp`."""
Formula = Callable[[Array, Library], Array]
"""A kernel's function of reals, in their own precision."""

_SEGMENTS = 512
_EXACT = {"exp": np.exp, "expm1": np.expm1, "log": np.log, "tanh": np.tanh}


def looked_up(x: Value, results: Array) -> Value:
    """`results` has an entry for each integer of the type of `x`, from the least."""
    if x.dtype.itemsize == results.itemsize == 1:
        codes = np.arange(types.limits(x.dtype)[0], types.limits(x.dtype)[1] + 1)
        if np.array_equal(results.astype(int) - results[0], codes - codes[0]):
            return sym.reinterpret(x, results.dtype)
        return pointwise("TABLE", [x], results.dtype, more=[sym.constant(results)])
    return sym.take(sym.constant(results), centred(x, types.limits(x.dtype)[0]), 0)


def tabulated(x: Value, compute: Callable[[Value], Value]) -> Value:
    """`compute(x)`, as a look-up in its results for every input."""
    low, high = types.limits(x.dtype)
    return looked_up(x, compute(sym.constant(np.arange(low, high + 1), x.dtype)).value())


def interpolated(x: Value, table: Array) -> Value:
    """TOSA's TABLE of an int16 in 513 entries, whose results have 7 more bits."""
    sums = pointwise("TABLE", [x], INT32, more=[sym.constant(table, INT16)])
    return bounded(sums, 1 << 22)


def between_entries(x: Value, table: Array) -> Value:
    """The kernels' look-up of an int16 in 513 entries."""
    slopes = np.diff(table.astype(np.int64))
    if abs(slopes).max() < 1 << 15:
        return rescale(interpolated(x, table), 2.0**-7, INT16)
    steps = slopes.astype(INT16)[:, None] * np.arange(128) + 64 >> 7  # the kernels' int16 wraps
    return looked_up(x, (table[:-1, None] + steps).astype(INT16).ravel())


def populated(formula: Formula, x: Value, given: Grid, wanted: Grid) -> Value:
    """As the kernels do it: bytes through a table of them all, and int16 by interpolation."""
    if x.dtype == INT16:
        scales = np.array([given.scale, wanted.scale], FLOAT32)
        table = segment_table(formula, scales, given.zero_point, wanted.zero_point)
        return between_entries(x, table)
    inverse = np.float32(1 / wanted.scale)

    def codes(library: Library) -> Array:
        return wanted.saturated(round_away(formula(given.reals(), library) * inverse))

    return looked_up(x, _with_c_library(codes))


def segment_table(formula: Formula, scales: Array, input_zp: int, output_zp: int = 0) -> Array:
    """The 513 entries for an int16, worked out in the precision of the two `scales`.

    Each is moved by half the error that interpolation would make in the middle of its segment.
    """
    real, limits = scales.dtype.type, np.array(types.limits(INT16))
    first, last = (limits - input_zp).astype(real) * scales[0]
    least, most = (limits - output_zp).astype(real) * scales[1]
    step, inverse = (last - first) / real(_SEGMENTS), real(1 << 16) / (most - least)
    starts = first + np.arange(_SEGMENTS + 1, dtype=real) * step

    def entries(library: Library) -> Array:
        ends, middles, top = (
            formula(x, library) * inverse
            for x in (starts, starts[:-1] + step / real(2), np.array([last]))
        )
        samples = round_away(ends[:-1])
        error = round_away((ends[1:] + samples) / 2) - round_away(middles)
        table = np.append(samples - round_away(error / 2), round_away(top))
        return np.asarray(np.nan_to_num(table.clip(*limits)), INT16)

    return _with_c_library(entries)


def _with_c_library(make: Callable[[Library], Array]) -> Array:
    """A table as the kernels on this machine make it. C libraries differ in the last place."""
    table = make(_c_function)
    if not np.array_equal(table, make(_correctly_rounded)):
        notice(
            "its table depends on the last bit of a function of the C library; "
            "it follows this machine's, and with another library may be one step off"
        )
    return table


def _correctly_rounded(name: str, x: Array) -> Array:
    function = _EXACT.get(name) or np.vectorize(getattr(math, name))
    return np.asarray(function(x.astype(float)), x.dtype)


def _c_function(name: str, x: Array) -> Array:
    if x.dtype != FLOAT32:
        return _correctly_rounded(name, x)
    function = _c_library()[f"{name}f"]
    function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float
    return np.array([function(each) for each in x.tolist()], FLOAT32)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)  # Python links it
