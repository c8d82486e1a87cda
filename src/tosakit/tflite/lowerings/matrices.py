"""FULLY_CONNECTED and BATCH_MATMUL."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.convolution import batched_product
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT8, INT16, INT32, UINT8
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import centred, saturated
from tosakit.tflite.integer.single_rounding import rounded_in_full, rounded_once
from tosakit.tflite.invocation import FLOATS, QUANTIZED, Invocation
from tosakit.tflite.lowerings import products
from tosakit.tflite.registry import lowers


@lowers("FULLY_CONNECTED")
def fully_connected(op: Invocation) -> Value:
    x, weight = op.input(0, (*FLOATS, *QUANTIZED)), op.input(1, rank=2)
    if op.option("weights_format"):
        raise Refusal("its weights are shuffled for one of LiteRT's optimised kernels")
    (units, depth), keeps_axes = weight.shape, op.option("keep_num_dims")
    if not weight.size or x.size % depth or (keeps_axes and x.shape[-1:] != (depth,)):
        raise Malformed(f"{x} does not divide into rows for the weights {weight}")
    rows, bias = sym.reshape(x, (x.size // depth, depth)), products.bias_of(op, 2, x, units)
    if x.is_float:
        result = products.float_dense(op, rows, 1, bias)
    else:
        result = _quantized(op, rows, op.input(1, [UINT8 if x.dtype == UINT8 else INT8]), bias)
    shape = *(x.shape[:-1] if keeps_axes else rows.shape[:1]), units
    return sym.reshape(op.activated(result), shape)


def _quantized(op: Invocation, rows: Value, weight: Value, bias: Value | None) -> Value:
    given, wanted, scales = op.grid(), op.output_grid(), op.channel_scales(1, 0)
    weight_zp = products.weight_zero_point(op, 1)
    rounds_once = not op.is_micro and op.tensor(1).sparsity is None
    factors = products.factors_of(given, scales, wanted)
    if rows.dtype != INT16:
        sums = products.dense(rows, weight, bias, (given.zero_point, weight_zp))
        sums = products.with_reach(sums, rows.shape[1], bias)
        return (rounded_once if rounds_once else products.requantized)(sums, factors, wanted)
    offsets = np.zeros(weight.shape[0], np.int64) + (bias.value() if bias else 0)
    if given.zero_point:
        offsets -= given.zero_point * (weight.value().astype(np.int64) - weight_zp).sum(1)
    if rounds_once:
        return _by_bytes(rows, weight, weight_zp, offsets, factors, wanted)
    sums = products.dense(rows, weight, sym.constant(offsets), (0, weight_zp))
    return products.requantized(sums, factors, wanted, products.has_int32_sums(op, bias))


def _by_bytes(
    rows: Value, weight: Value, weight_zp: int, bias: Array, factors: Array, wanted: Grid
) -> Value:
    """Nothing can take int48 sums apart, so each byte of the input gets int32 sums of its own."""
    whole = centred(rows)
    high, low = saturated(sym.shift_right(whole, 8), INT8), saturated(whole & 255, INT8, -128)
    terms = [
        (products.dense(low, weight, None, (-128, weight_zp)), 0),
        (products.dense(high, weight, None, (0, weight_zp)), 8),
    ]
    return rounded_in_full(terms, bias, factors, wanted)


@lowers("BATCH_MATMUL")
def batch_matmul(op: Invocation) -> Value:
    a = op.input(0, (*FLOATS, INT8, INT16))
    b = op.input(1, [a.dtype, INT8])
    if min(a.rank, b.rank) < 2:
        raise Malformed(f"{a} and {b} are not both matrices")
    a = sym.move_axis(a, -1, -2) if op.option("adj_x") else a
    b = sym.move_axis(b, -1, -2) if op.option("adj_y") else b
    if a.shape[-1] != b.shape[-2] or not a.shape[-1]:
        raise Malformed(f"{a} and {b} cannot be multiplied as matrices")
    if b.is_float:
        return batched_product(a, b)
    if a.is_float:
        op.input(0, [FLOAT32])
        if sum(size > 1 for size in a.shape[:-2]) > 1 or sum(size > 1 for size in b.shape[:-2]) > 1:
            op.note_fault("litert", "mixes up the scales of rows along several batch axes")
        rows = products.QuantizedRows.of(a, range(-1, 0), op.option("asymmetric"))
        scales = op.channel_scales(1, -2 if op.option("adj_y") else -1)
        weight_sums = sym.unsqueeze(products.summed(b, b.rank - 2), -2)
        return rows.times(lambda codes: batched_product(codes, b), weight_sums, scales)
    if op.output.dtype == INT32 and a.dtype == INT8:
        return batched_product(a, b)
    first, second, wanted = op.grid(0), op.grid(1), op.output_grid([a.dtype])
    if a.dtype == INT16 and (first.zero_point or second.zero_point):
        raise Refusal("TOSA's MATMUL of int16 takes no zero points")
    factors = products.factors_of(first, np.array([second.scale]), wanted)

    def finish(sums: Value) -> Value:
        sums = products.with_reach(sums, a.shape[-1]) if sums.dtype == INT32 else sums
        return products.requantized(sums, factors, wanted)

    return batched_product(a, sym.cast(b, a.dtype), (first.zero_point, second.zero_point), finish)
