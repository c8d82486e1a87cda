"""AArch64's instruction sets, the fastest first."""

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
