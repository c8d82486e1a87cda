"""x86-64's instruction sets, the fastest first.

Without VNNI there is no exact dot product of bytes: `pmaddubsw` saturates.
"""

import ctypes
import sys
from dataclasses import replace

from tosakit.kernels.isa.description import CpuTarget, Dot
from tosakit.kernels.types import F32, I8, I16, I32


def _vnni(bits: int) -> tuple[Dot, ...]:
    return (
        Dot(I8, I32, 1, bits // 32, 4, f"llvm.x86.avx512.vpdpbusd.{bits}", input_bias=128),
        Dot(I16, I32, 1, bits // 32, 2, f"llvm.x86.avx512.vpdpwssd.{bits}"),
    )


def _extended(base: CpuTarget, name: str, *features: str) -> CpuTarget:
    return replace(base, name=name, features=(*base.features, *features))


_AVX2 = CpuTarget(
    "avx2",
    "x86_64",
    ("avx2", "fma", "f16c", "bmi2"),
    vector_bits=256,
    dots=(Dot(I16, I32, 1, 8, 2, "llvm.x86.avx2.pmadd.wd", accumulates=False),),
)
_AVX_VNNI = replace(_extended(_AVX2, "avx-vnni", "avxvnni"), dots=_vnni(256))
_AVX512 = replace(
    _extended(_AVX2, "avx512", "avx512f", "avx512bw", "avx512dq", "avx512vl"),
    vector_bits=512,
    registers=32,
    dots=(Dot(I16, I32, 1, 16, 2, "llvm.x86.avx512.pmaddw.d.512", accumulates=False),),
    level_2_bytes=400 << 10,
)
_AVX512_VNNI = replace(_extended(_AVX512, "avx512-vnni", "avx512vnni"), dots=_vnni(512))
_AVX512_VBMI = _extended(_AVX512_VNNI, "avx512-vbmi", "avx512vbmi")

_AMX = replace(
    _extended(_AVX512_VBMI, "amx", "amx-tile", "amx-int8", "amx-bf16"),
    matrix_dots=(
        Dot(I8, I32, 16, 16, 4, "llvm.x86.tdpbssd", groups=16),
        Dot(I16, F32, 16, 16, 2, "llvm.x86.tdpbf16ps", groups=16),
    ),
    level_2_bytes=800 << 10,
    is_tested=False,
)

TARGETS = (_AMX, _AVX512_VBMI, _AVX512_VNNI, _AVX512, _AVX_VNNI, _AVX2)

_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def enable_matrix_unit() -> bool:
    """Whether the system lets this process use it. Linux has to be asked first."""
    if sys.platform != "linux":
        return True
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return bool(ctypes.CDLL(None).syscall(*request) == 0)
