"""The few operations for which targets differ: dot products, rounding and wide multiplication."""

from tosakit.kernels.dsl import Code, KernelValue, join
from tosakit.kernels.isa.description import Dot
from tosakit.kernels.types import BOOL, I16, I32, I64


def accumulate(
    dot: Dot, total: KernelValue, inputs: KernelValue, weights: KernelValue
) -> KernelValue:
    """`total` plus the product of inputs and weights."""
    code = total.code
    if dot.total.is_float:
        return code.lanewise("fmuladd", inputs, weights, total)
    if dot.intrinsic is None:
        return total + inputs.to(dot.total) * weights.to(dot.total)
    if total.type.lanes < dot.rows * dot.columns:  # too few channels to fill a register
        whole = accumulate(dot, *(join([each, each]) for each in (total, inputs, weights)))
        return whole.part(0, total.type.lanes)
    if not dot.accumulates:
        return total + code.call(dot.intrinsic, total.type, inputs, weights)
    if "vpdp" in dot.intrinsic:  # every LLVM reads this older signature
        inputs, weights = inputs.view(I32), weights.view(I32)
    return code.call(dot.intrinsic, total.type, total, inputs, weights)


def round_to_whole(direction: str, value: KernelValue) -> KernelValue:
    """The `floor` or `ceil` of an fp32. Without an instruction, LLVM would call the C library."""
    code = value.code
    if code.target.architecture:
        return code.lanewise(direction, value)
    size = code.lanewise("fabs", value)
    # From 2**23 on an fp32 has no fraction, so adding that much rounds.
    rounded = code.select(code.compare("slt", size, 2.0**23), size + 2.0**23 - 2.0**23, size)
    nearest = code.lanewise("copysign", rounded, value)
    low, high, step = (value, nearest, -1) if direction == "floor" else (nearest, value, 1)
    whole = code.select(code.compare("slt", low, high), nearest + step, nearest)
    return code.lanewise("copysign", whole, value)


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
    if lanes == 16:
        # LLVM would merge a plain blend and the shuffle into a permutation across the register,
        # which competes with multiplications. It cannot see through this mask.
        code = value.code
        is_even = code.pure(I16, 'call i16 asm "", "=r,0"(i16 21845)').view(BOOL)
        return code.select(is_even, even.view(I32).shuffle(to_even), odd.view(I32))
    upper_halves = [lane + (lanes if lane % 2 else 1) for lane in range(lanes)]
    return even.view(I32).shuffle(upper_halves, odd.view(I32))
