"""AArch64's instruction sets, the fastest first."""

import ctypes
import sys

from tosakit.kernels.isa.description import CpuTarget, Dot
from tosakit.kernels.types import I8, I32

_SDOT = Dot(I8, I32, 1, 4, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8")
_SMMLA = Dot(I8, I32, 2, 2, 8, "llvm.aarch64.neon.smmla.v4i32.v16i8")

TARGETS = (
    CpuTarget(
        "neon-i8mm", "aarch64", ("neon", "dotprod", "i8mm"), registers=32, dots=(_SMMLA, _SDOT)
    ),
    CpuTarget("neon-dot", "aarch64", ("neon", "dotprod"), registers=32, dots=(_SDOT,)),
    CpuTarget("neon", "aarch64", ("neon",), registers=32),
)

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_LINUX_BITS = {"dotprod": (_AT_HWCAP, 20), "i8mm": (_AT_HWCAP2, 13)}


def host_features() -> set[str]:
    """Those of this Arm processor, which LLVM does not list."""
    if sys.platform == "darwin":
        return {"neon", "dotprod"}  # every Mac has these
    if sys.platform == "linux":
        read = ctypes.CDLL(None).getauxval
        return {"neon"} | {
            name
            for name, (word, bit) in _LINUX_BITS.items()
            if read(ctypes.c_ulong(word)) >> bit & 1
        }
    return {"neon"}
