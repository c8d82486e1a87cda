"""The scalar and vector types that kernels compute in."""

from typing import Any, NamedTuple

import numpy as np


class Type(NamedTuple):
    """`lanes` signed integers or IEEE floats of `bits` each. A lone lane is a scalar."""

    bits: int
    is_float: bool = False
    lanes: int = 1

    def __repr__(self) -> str:
        """The type as LLVM writes it."""
        element = _FLOAT_NAMES[self.bits] if self.is_float else f"i{self.bits}"
        return element if self.lanes == 1 else f"<{self.lanes} x {element}>"

    def times(self, lanes: int) -> "Type":
        """The same element in another number of lanes."""
        return Type(self.bits, self.is_float, lanes)

    @property
    def suffix(self) -> str:
        """The type as it appears in the name of an intrinsic."""
        element = f"{'f' if self.is_float else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    @property
    def bytes(self) -> int:
        """The size of one element."""
        return self.bits // 8

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer element."""
        if self.bits == 1:
            return 0, 1
        return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1

    def holds(self, low: int, high: int) -> bool:
        least, greatest = self.limits
        return least <= low and high <= greatest

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(f"{'f' if self.is_float else 'i'}{self.bytes}")


_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}

BOOL = Type(1)
I8 = Type(8)
I16 = Type(16)
I32 = Type(32)
I64 = Type(64)
F16 = Type(16, True)
F32 = Type(32, True)
F64 = Type(64, True)

EXACT_IN_FP32 = 1 << 24
"""fp32 holds every integer of up to this magnitude."""
