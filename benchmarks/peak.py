"""The most multiply-accumulates that one core does in a second: its dot product, and no loads."""

import ctypes
from functools import cache

from side_by_side import best_times

from tosakit.kernels.dsl import Code, Variable
from tosakit.kernels.instructions import accumulate
from tosakit.kernels.llvm import LoadedCode, compile_source
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.targets import host_target
from tosakit.kernels.types import F32, I8, I16, I32

_TURNS, _SUMS = 100_000, 12


@cache
def peak_rate(is_float):
    target = host_target()
    dot = target.dot(F32) if is_float else target.dot(I8, I16, rows=_SUMS)
    code, sums = Code(target), dot.rows * dot.columns
    memory = Pointer.parameter(code, "%memory", dot.operand)
    places = [memory.cast(dot.total) + index * sums for index in range(_SUMS)]
    totals = [Variable(place.load(sums)) for place in places]
    weights = memory.load(dot.columns * dot.group)
    for _ in code.range(_TURNS):
        for total in totals:  # each is its own operand, so that no product can be shared
            total.value = accumulate(dot, total.value, total.value.view(dot.operand), weights)
    for place, total in zip(places, totals, strict=True):
        place.store(total.value)
    source = code.module("peak", "ptr %memory", code.constant(I32, 0))
    loaded = LoadedCode([compile_source(source, target.triple)], target.triple)
    function, zeros = ctypes.CFUNCTYPE(None)(loaded.address("peak")), (ctypes.c_int64 * 256)()
    seconds = best_times({"peak": lambda: function(zeros)}, 0.5)["peak"]
    return _TURNS * _SUMS * sums * dot.group / seconds
