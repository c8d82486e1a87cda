"""Weights that stay as narrow in the graph as the model has them, for kernels to read so."""

import ml_dtypes
import numpy as np

from tosakit import symbolic as sym
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.types import INT8
from tosakit.symbolic.value import Value, unfolded

_LEAST_WEIGHTS = 1 << 16
_NARROW_TYPES = tuple(map(np.dtype, (np.int8, np.int16, np.float16, ml_dtypes.bfloat16)))
_NIBBLE_OFFSETS = {np.dtype(ml_dtypes.int4): 8, np.dtype(ml_dtypes.uint4): 0}


def is_weight_matrix(x: Value) -> bool:
    return x.is_constant and x.rank - x.shape.count(1) == 2 and x.size >= _LEAST_WEIGHTS


def kept_narrow(x: Value) -> Value:
    """The same tensor. If it is a large matrix of narrow constants, its widening is not folded."""
    return unfolded(x) if is_weight_matrix(x) and x.dtype in _NARROW_TYPES else x


def bit_fields(data: Value, bits: int) -> Value:
    """The unsigned fields of int8 data, the lowest first, along a new last axis."""
    shifts = sym.constant(range(0, 8, bits), INT8)
    fields = pointwise("LOGICAL_RIGHT_SHIFT", [sym.unsqueeze(data, -1), shifts])
    return pointwise("BITWISE_AND", [fields, sym.constant(2**bits - 1, INT8)])


def widened_codes(x: Value, depth_axis: int) -> tuple[Value, int]:
    """As float32, and by how much that is too great. Four-bit weights are paired along an axis."""
    if not (is_weight_matrix(x) and x.dtype in _NIBBLE_OFFSETS and x.shape[depth_axis] % 2 == 0):
        return sym.as_float32(kept_narrow(x)), 0
    offset = _NIBBLE_OFFSETS[x.dtype]
    codes = np.moveaxis(x.value(), depth_axis, -1).astype(INT8, order="C") + offset
    pairs = unfolded(sym.constant(codes[..., ::2] | codes[..., 1::2] << 4))
    wide = sym.reshape(sym.as_float32(bit_fields(pairs, 4)), codes.shape)
    return sym.move_axis(wide, -1, depth_axis), offset
