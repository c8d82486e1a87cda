"""The few operations for which targets differ: dot products and fixed-point multiplication."""

from dataclasses import dataclass

from tosakit.kernels.dsl import Code, KernelValue, join
from tosakit.kernels.targets import CpuTarget
from tosakit.kernels.types import F32, F64, I8, I16, I32, I64, Type


@dataclass(frozen=True)
class Dot:
    """A way to add products of inputs and weights to a register of sums."""

    operand: Type
    total: Type
    group: int = 1
    """How many neighbouring products go into each lane."""
    intrinsic: str | None = None
    accumulates: bool = True
    """Whether the instruction adds by itself, or needs a register for its products."""
    input_bias: int = 0
    """What must be added to signed inputs for an instruction that takes them unsigned."""

    def lanes(self, target: CpuTarget) -> int:
        return target.vector_bits // self.total.bits

    def step(self, total: KernelValue, inputs: KernelValue, weights: KernelValue) -> KernelValue:
        """`total` plus, in each lane, the products of a group of inputs and weights."""
        code = total.code
        if self.total.is_float:
            return code.lanewise("fmuladd", inputs, weights, total)
        if self.intrinsic is None:
            return total + inputs.to(self.total) * weights.to(self.total)
        if not self.accumulates:
            return total + code.call(self.intrinsic, total.type, inputs, weights)
        if "vpdp" in self.intrinsic:  # every LLVM reads this older signature
            inputs, weights = inputs.view(I32), weights.view(I32)
        return code.call(self.intrinsic, total.type, total, inputs, weights)


FLOAT_DOT = Dot(F32, F32)
DOUBLE_DOT = Dot(F64, F64)


def _has_vnni(target: CpuTarget) -> bool:
    return "avxvnni" in target.features or "avx512vnni" in target.features


def word_dot(target: CpuTarget) -> Dot:
    """The best exact way to sum products of 16-bit integers in 32 bits."""
    if _has_vnni(target):
        return Dot(I16, I32, 2, f"llvm.x86.avx512.vpdpwssd.{target.vector_bits}")
    if "avx512bw" in target.features:
        return Dot(I16, I32, 2, "llvm.x86.avx512.pmaddw.d.512", accumulates=False)
    if "avx2" in target.features:
        return Dot(I16, I32, 2, "llvm.x86.avx2.pmadd.wd", accumulates=False)
    return Dot(I16, I32)


def byte_dot(target: CpuTarget) -> Dot | None:
    """An exact way to sum products of bytes. AVX2 has none: its `pmaddubsw` saturates."""
    if _has_vnni(target):
        return Dot(I8, I32, 4, f"llvm.x86.avx512.vpdpbusd.{target.vector_bits}", input_bias=128)
    if "dotprod" in target.features:
        return Dot(I8, I32, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8")
    return None


def multiply_high(
    code: Code, value: KernelValue, factor: KernelValue, addend: KernelValue
) -> KernelValue:
    """The upper half of `value * factor + addend`, for 32-bit factors and a 64-bit addend."""
    lanes = max(value.type.lanes, factor.type.lanes, addend.type.lanes)
    operands = [each.splat(lanes) for each in (value, factor, addend)]
    if "avx2" not in code.target.features or lanes < 4:
        value, factor, addend = operands
        return ((value.to(I64) * factor.to(I64) + addend) >> 32).to(I32)
    width = min(lanes, code.target.lanes)
    return join(
        [
            _multiply_high_x86(*(each.part(start, width) for each in operands))
            for start in range(0, lanes, width)
        ]
    )


def _multiply_high_x86(value: KernelValue, factor: KernelValue, addend: KernelValue) -> KernelValue:
    """`pmuldq` multiplies only the even lanes, so the odd ones take a second turn."""
    lanes = value.type.lanes
    name = {4: "sse41.pmuldq", 8: "avx2.pmul.dq", 16: "avx512.pmul.dq.512"}[lanes]
    to_even = [lane | 1 for lane in range(lanes)]
    turns = ((value, factor), (value.shuffle(to_even), factor.shuffle(to_even)))
    even, odd = (
        value.code.call(f"llvm.x86.{name}", I64.times(lanes // 2), *factors)
        + addend.shuffle(range(parity, lanes, 2))
        for parity, factors in enumerate(turns)
    )
    upper_halves = [lane + (lanes if lane % 2 else 1) for lane in range(lanes)]
    return even.view(I32).shuffle(upper_halves, odd.view(I32))
