"""Weights of 2, 4 or 8 bits, with a scale for each block.

They stay packed in the graph. These operators expand them, from int8 `[..., bytes, 1]`:

    LOGICAL_RIGHT_SHIFT by [0, bits, ...], BITWISE_AND    or for 8 bits, BITWISE_XOR with -128
    CAST to fp32, RESHAPE, SUB of the zero points, MUL by the scales
"""

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.matrices import linear
from tosakit.onnx.registry import (
    Byte,
    Real,
    Whole,
    choice,
    lowers,
    require_positive,
    require_rank,
    require_shape,
)
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.integers import flip_sign_bit
from tosakit.symbolic.narrow import bit_fields
from tosakit.symbolic.types import FLOAT32, INT8, UINT8
from tosakit.symbolic.value import unfolded


def _bytes_of(packed: Value) -> Value:
    """The bits of a uint8 as an int8. A constant is not copied."""
    if packed.dtype != UINT8:
        raise Malformed(f"an operand is {packed}; packed data must be uint8")
    if packed.array is None:
        return flip_sign_bit(packed)
    signed = sym.constant(packed.array.view(INT8))
    signed.name = packed.name
    return signed


def _unpacked(data: Value, bits: int) -> Value:
    """The fields along the last axis, lowest first, as floats less `_offset(bits)`."""
    fields = flip_sign_bit(sym.unsqueeze(data, -1)) if bits == 8 else bit_fields(data, bits)
    return sym.reshape(sym.as_float32(fields), (*data.shape[:-1], data.shape[-1] * 8 // bits))


def _offset(bits: int) -> int:
    return 128 if bits == 8 else 0


def _middle(bits: int) -> Value:
    """The zero point if none is given."""
    return sym.constant(2 ** (bits - 1) - _offset(bits), FLOAT32)


@lowers("com.microsoft::MatMulNBits")
def matmul_n_bits(
    a: Real,
    b: Byte,
    scales: Real,
    zero_points: Value | None = None,
    groups: Whole | None = None,
    bias: Real | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Value:
    """The weights stay packed in the graph. It is computed in fp32 at any `accuracy_level`."""
    choice("bits", str(bits), "2", "4", "8")
    require_positive(K=K, N=N, block_size=block_size)
    if weight_prepacked:
        raise Refusal("its weights are packed in the layout of a GPU")
    if a.shape[-1:] != (K,):
        raise Malformed(f"A is {a}; its last axis must have K = {K} elements")
    require_shape([K], g_idx=groups)
    blocks = -(-K // block_size)

    def codes(packed: Value, *shape: int) -> Value:
        return _unpacked(unfolded(sym.reshape(_bytes_of(packed), shape)), bits)

    if zero_points is None:
        zeros = _middle(bits)
    elif zero_points.is_float:
        zeros = sym.reshape(sym.as_float32(zero_points), (N, blocks, 1)) - _offset(bits)
    else:
        zeros = sym.unsqueeze(sym.section(codes(zero_points, N, -1), 1, 0, blocks), 2)
    values = sym.reshape(codes(b, N, blocks, -1), (N, blocks, block_size))
    steps = sym.reshape(sym.as_float32(scales), (N, blocks, 1))
    if groups:  # each column names its block
        values = sym.section(sym.reshape(values, (N, -1, 1)), 1, 0, K)
        zeros, steps = (sym.take(x, groups, 1) if x.rank else x for x in (zeros, steps))
    weight = sym.section(sym.reshape((values - zeros) * steps, (N, -1)), 1, 0, K)
    wide_bias = bias and sym.as_float32(bias)
    return sym.cast(linear(sym.as_float32(a), sym.transpose(weight, (1, 0)), wide_bias), a.dtype)


@lowers("com.microsoft::GatherBlockQuantized")
def gather_block_quantized(
    data: Value,
    indices: Whole,
    scales: Real,
    zero_points: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """Only the rows that are gathered are expanded."""
    axis, along, is_packed = data.axis(gather_axis), data.axis(quantize_axis), data.dtype == UINT8
    choice("bits", str(bits), "2", "4", "8")
    require_rank(data.rank, scales=scales, zero_points=zero_points)
    if is_packed and bits < 8 and (axis == data.rank - 1 or along != data.rank - 1):
        raise Refusal("packed data must be quantised along its last axis, and gathered on another")
    length = data.shape[along] * (8 // bits if is_packed else 1)
    block_size = block_size or length
    require_positive(block_size=block_size)
    blocks = -(-length // block_size)
    require_shape(sym.resized(data.shape, along, blocks), scales=scales)

    def rows(x: Value, places: Value) -> Value:
        if is_packed and x is not scales:
            return _unpacked(sym.take(_bytes_of(x), places, axis), bits)
        return sym.as_float32(sym.take(x, places, axis))

    def for_each_element(parameters: Value) -> Value:
        if axis == along:
            return rows(parameters, sym.from_front(indices, length) / block_size)
        moved = along + indices.rank - 1 if along > axis else along
        return sym.take(rows(parameters, indices), sym.iota(length) / block_size, moved)

    usual = _middle(bits) if is_packed else sym.constant(0, FLOAT32)
    zeros = for_each_element(zero_points) if zero_points else usual
    return sym.cast((rows(data, indices) - zeros) * for_each_element(scales), scales.dtype)
