"""Attention."""

import math

import numpy as np
import onnx

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.activations import probabilities
from tosakit.onnx.lowerings.matrices import matmul
from tosakit.onnx.registry import choice, lowers, require_positive, require_rank, require_shape
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL, FLOAT32, INT64


@lowers("Attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    key_lengths: Value | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    outputs: int,
) -> tuple[Value, ...]:
    """The scores and their softmax are always in float32."""
    queries = by_head(query, q_num_heads)
    keys, values = by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    require_rank(4, past_key=past_key, past_value=past_value)
    require_shape(queries.shape[:1], nonpad_kv_seqlen=key_lengths)
    require_positive(head_size=queries.shape[3], kv_num_heads=keys.shape[1])
    choice("qk_matmul_output_mode", str(qk_matmul_output_mode), *"0123")
    if past_key and past_value:
        keys, values = sym.concat([past_key, keys], 2), sym.concat([past_value, values], 2)
    factor = 1 / math.sqrt(queries.shape[3]) if scale is None else scale
    scores = grouped_product(queries, sym.move_axis(keys, 2, 3)) * factor
    count, length = scores.shape[2:]
    bias, places = _as_bias(mask, length), sym.iota(length)
    start = sym.constant(past_key.shape[2] if past_key else 0, INT64)
    if key_lengths:
        ends = sym.along(sym.clamp(key_lengths, 0, length), 0, 4)
        bias += _as_bias(places < ends, length)
        start = start if past_key else ends - count
    ahead = places - (sym.iota(count, 0, 2) + start)
    for distance, most in (
        (ahead, 0 if is_causal else right_window_size),
        (-ahead, left_window_size),
    ):
        if most >= 0:
            bias += _as_bias(distance <= most, length)
    if outputs == 4 and _onnx_caps_after_the_mask():
        stages = [scores, scores + bias, capped(scores + bias, softcap)]
    else:
        bounded = capped(scores, softcap)
        stages = [scores, bounded, bounded + bias]
    sees_nothing = sym.equal(sym.greatest(sym.with_rank(bias, 4), [3]), -np.inf)
    stages.append(sym.where(sees_nothing, 0, probabilities(stages[2], 3)))
    result = sym.demoted(grouped_product(stages[3], values), query)
    result = heads_joined(result) if query.rank == 3 else result
    return result, keys, values, sym.demoted(stages[qk_matmul_output_mode], query)


def capped(scores: Value, softcap: float) -> Value:
    return sym.function("TANH", scores / softcap) * softcap if softcap > 0 else scores


def _onnx_caps_after_the_mask() -> bool:
    """ONNX swapped these stages, which the fourth output shows, without a new operator version."""
    diagram = onnx.defs.get_schema("Attention").doc or ""
    return 0 <= diagram.find("at_mask---Add") < diagram.find("softcap (if provided)")


def by_head(x: Value, heads: int) -> Value:
    """`[batch, head, position, feature]`."""
    if x.rank == 4:
        return x
    if x.rank != 3 or heads < 1:
        raise Malformed(f"an operand is {x}; it needs rank 4, or rank 3 and a number of heads")
    return sym.move_axis(sym.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), 2, 1)


def heads_joined(x: Value) -> Value:
    """Back from `by_head`."""
    return sym.reshape(sym.move_axis(x, 1, 2), (x.shape[0], x.shape[2], x.shape[1] * x.shape[3]))


def grouped_product(a: Value, b: Value) -> Value:
    """Each head of `b` serves a run of the heads of `a`."""
    if not b.shape[1] or a.shape[1] % b.shape[1]:
        raise Malformed(f"{a.shape[1]} heads of queries cannot share {b.shape[1]} heads")
    count = a.shape[1] // b.shape[1] * a.shape[2]
    rows = sym.reshape(sym.promoted(a), (a.shape[0], b.shape[1], count, a.shape[3]))
    return sym.reshape(matmul(rows, sym.promoted(b)), (*a.shape[:3], b.shape[3]))


def _as_bias(mask: Value | None, length: int) -> Value:
    if mask is None:
        return sym.constant(0, FLOAT32)
    bias = sym.where(mask, sym.constant(0, FLOAT32), -np.inf) if mask.dtype == BOOL else mask
    return sym.pad(sym.as_float32(bias), {bias.axis(-1): (0, length - bias.shape[-1])}, -np.inf)
