"""onnxruntime's attention operators. Tensors by head are `[batch, head, position, feature]`."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.activations import probabilities
from tosakit.onnx.lowerings.arithmetic import add
from tosakit.onnx.lowerings.attention import by_head, capped, grouped_product, heads_joined
from tosakit.onnx.lowerings.contrib.dynamic import matmul_integer_to_float
from tosakit.onnx.lowerings.contrib.rotary import rotated
from tosakit.onnx.lowerings.matrices import matmul
from tosakit.onnx.registry import (
    Byte,
    Real,
    Whole,
    lowers,
    require_positive,
    require_rank,
    require_shape,
)
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT32, INT64

_FILTER = -10000.0


def _refuse_any(**features: object) -> None:
    if used := [name for name, is_used in features.items() if is_used]:
        raise Refusal(f"tosakit has no lowering for its {' and '.join(used)}")


def _scores(queries: Value, keys: Value, scale: float) -> Value:
    require_positive(head_size=queries.shape[3])
    factor = scale or 1 / math.sqrt(queries.shape[3])
    return grouped_product(queries, sym.move_axis(keys, 2, 3)) * factor


def _unless(is_seen: Value, penalty: float = -np.inf) -> Value:
    return sym.where(is_seen, sym.constant(0, FLOAT32), penalty)


def _cache(key: Value | None, value: Value | None) -> list[Value]:
    require_rank(4, past_key=key, past_value=value)
    if (key is None) != (value is None):
        raise Malformed("it must have both past_key and past_value, or neither")
    return [key, value] if key and value else []


def _parts(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    if len(sizes) != 3 or sum(sizes) != x.shape[x.axis(axis)]:
        raise Malformed(f"{x} does not divide into queries, keys and values of {list(sizes)}")
    return [sym.section(x, axis, *ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _unmasked(mask: Value, batch: int, length: int) -> Value:
    """Which keys are seen, from flags, or from the ends and perhaps the starts of the sequences."""
    places, mask = sym.iota(length), sym.cast(mask, INT64)
    if mask.shape == (batch,):
        return places < sym.along(mask, 0, 4)
    if mask.shape == (2 * batch,):
        ends, starts = (sym.along(each, 0, 4) for each in sym.split(mask, 0, 2))
        return (places < ends) & (places >= starts)
    if mask.rank == 2:  # a single column would move all scores alike
        flags = sym.reshape(mask > 0, (mask.shape[0], 1, 1, mask.shape[1]))
        return sym.constant(True) if mask.shape[1] == 1 else flags
    if mask.rank == 3:
        return sym.unsqueeze(mask > 0, 1)
    raise Refusal(f"tosakit has no lowering for a mask of {mask}")


def _attended(
    heads: Sequence[Value],
    past: Sequence[Value],
    mask: Value | None,
    bias: Value | None,
    scale: float,
    unidirectional: int,
    penalty: float,
) -> tuple[Value, Value, Value]:
    """The result in float32, and all keys and values so far."""
    queries, keys, values = heads
    if past:
        keys, values = (sym.concat(pair, 2) for pair in zip(past, heads[1:], strict=True))
    scores = _scores(queries, keys, scale)
    batch, _, count, length = shape = scores.shape
    if bias:
        scores += sym.promoted(bias)
    if mask:
        scores += _unless(_unmasked(mask, batch, length), penalty)
    require_shape(shape, **{"the sum of scores, bias and mask": scores})
    if unidirectional and count > 1:
        start = past[0].shape[2] if past else 0
        if start + count < length:  # onnxruntime lets the last query alone see those left over
            raise Refusal("it is unidirectional, but has more new keys than queries")
        scores += _unless(sym.iota(length) <= sym.iota(count, 0, 2) + start)
    return heads_joined(grouped_product(probabilities(scores, 3), values)), keys, values


@lowers("com.microsoft::MultiHeadAttention")
def multi_head_attention(
    query: Real,
    key: Real | None = None,
    value: Real | None = None,
    bias: Real | None = None,
    mask: Whole | None = None,
    attention_bias: Real | None = None,
    past_key: Real | None = None,
    past_value: Real | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _FILTER,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Value, ...]:
    """Not with a cache that is updated in place."""
    past, heads = _cache(past_key, past_value), []
    for x in filter(None, (query, key, value)):
        is_packed = x.rank == 5
        parts = [sym.element(x, 3, at) for at in range(x.shape[3])] if is_packed else []
        heads += [sym.move_axis(each, 2, 1) for each in parts] or [by_head(x, num_heads)]
    if len(heads) != 3:
        raise Malformed(f"it has {len(heads)} of queries, keys and values; it needs all three")
    if bias:
        shares = _parts(bias, 0, [x.shape[1] * x.shape[3] for x in heads])
        for at in range(1 if key and key.rank == 4 else 3):  # keys by head have theirs already
            heads[at] += sym.reshape(shares[at], (heads[at].shape[1], 1, heads[at].shape[3]))
    options = scale, unidirectional, mask_filter_value
    result, keys, values = _attended(heads, past, mask, attention_bias, *options)
    return sym.demoted(result, query), keys, values


def _self_attended(
    projected: Value,
    sizes: Sequence[int],
    num_heads: int,
    past: Value | None,
    mask: Value | None,
    bias: Value | None,
    options: tuple[float, int, float],
    outputs: int,
) -> tuple[Value, ...]:
    require_rank(3, input=projected)
    require_rank(5, past=past)
    parts = _parts(projected, 2, sizes or [projected.shape[2] // 3] * 3)
    earlier = [sym.squeeze(x, 0) for x in sym.split(past, 0, 2)] if past else []
    heads = [by_head(each, num_heads) for each in parts]
    result, *present = _attended(heads, earlier, mask, bias, *options)
    return sym.demoted(result, projected), *([sym.stack(present, 0)] if outputs > 1 else [])


@lowers("com.microsoft::Attention")
def attention(
    x: Real,
    weights: Real,
    bias: Real | None = None,
    mask: Whole | None = None,
    past: Real | None = None,
    attention_bias: Real | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = _FILTER,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Value, ...]:
    """Not with `do_rotary`, or a cache that is updated in place."""
    _refuse_any(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require_rank(2, weights=weights)
    require_shape(weights.shape[1:], bias=bias)
    projected = add(matmul(x, weights), bias) if bias else matmul(x, weights)
    options = scale, unidirectional, mask_filter_value
    return _self_attended(
        projected, qkv_hidden_sizes, num_heads, past, mask, attention_bias, options, outputs
    )


@lowers("com.microsoft::QAttention")
def quantized_attention(
    x: Byte,
    weights: Byte,
    bias: Real,
    x_scale: Real,
    weight_scale: Real,
    mask: Whole | None = None,
    x_zero: Byte | None = None,
    weight_zero: Byte | None = None,
    past: Real | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = _FILTER,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Value, ...]:
    """As com.microsoft::Attention."""
    _refuse_any(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    projected = matmul_integer_to_float(
        x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    )
    options = scale, unidirectional, mask_filter_value
    return _self_attended(projected, (), num_heads, past, mask, None, options, outputs)


def _cached(past: Value | None, new: Value, starts: Value, length: int) -> Value:
    """A cache of this length: `past` up to each sequence's start, then `new`, then zeros."""
    batch, heads, count, size = new.shape
    if past is None or sym.is_all(starts, 0):
        return sym.pad(new, {2: (0, length - count)})
    require_shape((batch, heads, past.shape[2], size), past=past)
    offsets = sym.cast(sym.iota(length, 2, 4), INT32) - sym.along(starts, 0, 4)
    if count > 1:
        places = sym.expand(sym.clamp(offsets, 0, count - 1), (batch, heads, length, 1))
        rows = sym.reshape(new, (batch * heads, count, size))
        moved = sym.gather_rows(rows, sym.reshape(places, (batch * heads, length)))
        new = sym.reshape(moved, (batch, heads, length, size))
    earlier = sym.pad(past, {2: (0, length - past.shape[2])})
    return sym.where(offsets < 0, earlier, sym.where(offsets < count, new, 0))


def _checked(indices: Value, count: int) -> Value:
    """The same int32s, by way of a GATHER that reports those outside `range(count)`."""
    table = sym.cast(sym.iota(count, 1, 3), INT32)
    return sym.reshape(sym.gather_rows(table, sym.unsqueeze(indices, 0)), indices.shape)


@lowers("com.microsoft::GroupQueryAttention")
def group_query_attention(
    query: Real,
    key: Real | None,
    value: Real | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Whole,
    total_length: Whole,
    cos: Real | None = None,
    sin: Real | None = None,
    positions: Whole | None = None,
    attention_bias: Real | None = None,
    sinks: Real | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Value, ...]:
    """Not with a quantised or sliding cache, norms of queries and keys, or `qk_output`."""
    _refuse_any(
        k_quant_type=k_quant_type != "NONE",
        v_quant_type=v_quant_type != "NONE",
        sliding_window_cache=sliding_window_cache,
    )
    if local_window_size == 0:
        raise Refusal("local_window_size is 0, so no query sees any key")
    require_rank(3, query=query, key=key, value=value)
    require_rank(4, attention_bias=attention_bias)
    require_positive(num_heads=num_heads, kv_num_heads=kv_num_heads)
    require_shape([num_heads], head_sink=sinks)
    counts = num_heads, kv_num_heads, kv_num_heads
    if key and value:
        heads = [by_head(*pair) for pair in zip((query, key, value), counts, strict=True)]
    else:
        heads = _parts(by_head(query, sum(counts)), 1, counts)
    batch, _, count, size = heads[0].shape
    require_shape((batch, kv_num_heads, count, size), key=heads[1], value=heads[2])
    past = _cache(past_key, past_value)
    total, stored = total_length.item(), past[0].shape[2] if past else 0
    if not 0 < count <= total <= stored + count:
        facts = f"there are {count} tokens and a cache of {stored}"
        raise Malformed(f"total_sequence_length is {total}, but {facts}")
    length = max(total, stored)
    lasts = sym.reshape(sym.cast(last_places, INT32), [batch])
    if total == count:  # the prompt, which may be padded at its end
        starts, lasts = sym.full([batch], 0, INT32), _checked(sym.maximum(lasts, 0), count)
    else:
        starts = _checked(lasts - (count - 1), total - count + 1)
    places = sym.unsqueeze(starts, 1) + sym.cast(sym.iota(count), INT32)
    if do_rotary:
        if not (cos and sin):
            raise Malformed("do_rotary needs cos_cache and sin_cache")
        if positions and positions.size and total == count:  # a prompt has only its first read
            first = sym.section(sym.reshape(positions, [positions.size]), 0, 0, 1)
            positions = first + sym.cast(places, first.dtype)
        for at in range(2):
            tokens = sym.move_axis(heads[at], 1, 2)
            turned = rotated(tokens, positions or places, cos, sin, rotary_interleaved)
            heads[at] = sym.move_axis(turned, 2, 1)
    keys = _cached(past_key, heads[1], starts, length)
    values = _cached(past_value, heads[2], starts, length)
    scores = capped(_scores(heads[0], sym.section(keys, 2, 0, total), scale), softcap)
    if attention_bias:
        scores += sym.promoted(sym.section(attention_bias, 3, 0, total))
    newest = sym.along(lasts, 0, 4)
    if causal:
        newest = sym.minimum(sym.reshape(places, (batch, 1, count, 1)), newest)
    ages = newest - sym.cast(sym.iota(total), INT32)
    is_seen = ages >= 0
    if 0 <= local_window_size < 2**31:
        is_seen &= ages < local_window_size
    scores += _unless(is_seen)
    if sinks or smooth_softmax == 1:  # one more score, whose share goes to no value
        sink = sym.along(sym.promoted(sinks), 1, 4) if sinks else sym.constant(0, FLOAT32)
        scores = sym.concat([scores, sym.expand(sink, (*scores.shape[:3], 1))], 3)
    shares = sym.section(probabilities(scores, 3), 3, 0, total)
    result = heads_joined(grouped_product(shares, sym.section(values, 2, 0, total)))
    return sym.demoted(result, query), keys, values
