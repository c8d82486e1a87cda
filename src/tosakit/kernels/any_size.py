"""Integer kernels that take every size as an operand, and are called straight from NumPy.

They are slower than a planned graph, but cost neither a plan nor a compilation for each layer.
That suits a caller who runs a network once with each of many changes.
"""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from operator import add
from typing import Literal

import numpy as np

from tosakit.kernels.dsl import Code, KernelValue, Operand, Variable
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import KernelCall, NativeFunction
from tosakit.kernels.library import Library
from tosakit.kernels.targets import host_target
from tosakit.kernels.types import I16, I32, I64, Type
from tosakit.numerics.dtypes import Array

Saturating = Literal["sums", "pairs", None]

LANES = 16
_PLACES = 4
_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64
)


class _WholeKernel(NativeFunction):
    """One call does all the work. Arrays are contiguous, and the output is the last operand."""

    def __call__(self, *operands: Array | int) -> None:
        words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in operands]
        function, _code = _loaded(self)
        function((ctypes.c_int64 * len(words))(*words), None, 0, -1)


@cache
def _loaded(kernel: _WholeKernel) -> tuple[Callable[..., int], object]:
    """The function, and what keeps its code in memory."""
    from tosakit.kernels.llvm import LoadedCode

    library = Library([kernel], host_target())
    library.compile()
    code = LoadedCode(library.objects.values(), library.target.triple)
    return _SIGNATURE(code.address(library.symbols[kernel])), code


def _clip(value: KernelValue, low: Operand, high: Operand) -> KernelValue:
    return value.code.lanewise("smin", value.code.lanewise("smax", value, low), high)


def _block_starts(code: Code, size: KernelValue, block: int) -> Iterator[KernelValue]:
    """A loop. The last block moves back to end with the axis."""
    for index in code.count_up((size + (block - 1)) // block):
        yield code.lanewise("smin", index * block, size - block)


@dataclass(frozen=True)
class WindowSums(_WholeKernel):
    """`output[p, c] = bias[c] + sum(x[places[p] + steps[k]] * weights[k, c] for k)`, in int32.

    Operands: the numbers of places, steps and channels, then `places` and `steps` in int64, `x`,
    `weights` in int16, `bias` and `output`. There are at least `LANES` channels.
    """

    is_depthwise: bool
    """Whether `c` is added to the index of `x`."""
    saturating: Saturating = None
    """What is held to 16 bits. `pairs` of products need an even number of steps."""

    def to_ir(self, name: str, target: CpuTarget) -> str:
        code = Code(target)
        call = KernelCall(code)
        height, depth, channels = (call.size() for _ in range(3))
        places, steps, x, weights, bias = map(call.operand, (I64, I64, I32, I16, I32))
        output = call.operand(I32, read_only=False)
        group = 2 if self.saturating == "pairs" else 1

        def product(row: KernelValue, step: KernelValue, channel: KernelValue) -> KernelValue:
            at = x + (places + row).load() + channel * self.is_depthwise + (steps + step).load()
            weight = (weights + channel + step * channels).load(LANES).to(I32)
            return at.load(LANES, self.is_depthwise) * weight

        def held(value: KernelValue, what: Saturating) -> KernelValue:
            return _clip(value, *I16.limits) if what == self.saturating else value

        for top in _block_starts(code, height, _PLACES):
            rows = [code.lanewise("smax", top + at, 0) for at in range(_PLACES)]
            for channel in _block_starts(code, channels, LANES):
                totals = [Variable(code.constant(I32.times(LANES), 0)) for _ in rows]
                for turn in code.count_up(depth // group):
                    for row, total in zip(rows, totals, strict=True):
                        term = reduce(
                            add, (product(row, turn * group + k, channel) for k in range(group))
                        )
                        total.value = held(total.value + held(term, "pairs"), "sums")
                for row, total in zip(rows, totals, strict=True):
                    biased = total.value + (bias + channel).load(LANES)
                    (output + row * channels + channel).store(biased)
        return code.module(name, KernelCall.PARAMETERS, code.constant(I32, 0))


@dataclass(frozen=True)
class ShiftedProducts(_WholeKernel):
    """`clip((x * multiplier + addend >> shift) + zero_point, low, high)`, for int32 `x`.

    Operands: the numbers of elements and channels, `zero_point`, `low`, `high`, then an int64
    table, `x` and `output`. The table's rows are the multipliers, the shifts, and the addends of
    positive and of negative elements; each goes on around the channels for `LANES` more entries.
    There are at least `LANES` elements.
    """

    result: Type

    def to_ir(self, name: str, target: CpuTarget) -> str:
        code = Code(target)
        call = KernelCall(code)
        count, channels, zero_point, low, high = (call.size() for _ in range(5))
        table, x = call.operand(I64), call.operand(I32)
        output = call.operand(self.result, read_only=False)
        for start in _block_starts(code, count, LANES):
            multiplier, shift, positive, negative = (
                (table + (channels + LANES) * row + start % channels).load(LANES)
                for row in range(4)
            )
            value = (x + start).load(LANES).to(I64)
            addend = code.select(code.compare("slt", value, 0), negative, positive)
            product = value * multiplier.to(I32).to(I64)  # which takes one instruction
            scaled = code.binary("add", product + addend >> shift, zero_point)
            (output + start).store(_clip(scaled, low, high).to(self.result))
        return code.module(name, KernelCall.PARAMETERS, code.constant(I32, 0))
