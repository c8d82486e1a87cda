"""Layer and RMS normalisation of a sum."""

from collections.abc import Callable, Sequence
from functools import partial

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.normalization import layer_normalization, rms_and_inverse
from tosakit.onnx.lowerings.quantization import dequantize
from tosakit.onnx.registry import Byte, Real, Whole, lowers, padded, require_rank, require_shape
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL, INT32

_EPSILON = 1e-12


@lowers("SimplifiedLayerNormalization")
def simplified(
    x: Real, scale: Real, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Value, Value]:
    """onnxruntime's name for RMSNormalization."""
    return rms_and_inverse(x, scale, axis, epsilon)


def _skip_sum(x: Value, skip: Value, bias: Value | None, **vectors: Value | None) -> Value:
    require_rank(2, or_more=True, input=x)
    require_shape(x.shape[-1:], bias=bias, **vectors)
    total = sym.promoted(x) + sym.promoted(skip)
    if total.shape != x.shape:
        raise Malformed(f"skip is {skip}, which does not broadcast to {x}")
    return total + sym.promoted(bias) if bias else total


@lowers("com.microsoft::SkipLayerNormalization")
def skip_layer_normalization(
    x: Real,
    skip: Real,
    gamma: Real,
    beta: Real | None = None,
    bias: Real | None = None,
    *,
    epsilon: float = _EPSILON,
) -> tuple[Value, ...]:
    total = _skip_sum(x, skip, bias, gamma=gamma, beta=beta)
    result, mean, inverse = layer_normalization(total, gamma, beta, epsilon=epsilon)
    return sym.demoted(result, x), mean, inverse, sym.demoted(total, x)


@lowers("com.microsoft::SkipSimplifiedLayerNormalization")
def skip_simplified(
    x: Real, skip: Real, gamma: Real, bias: Real | None = None, *, epsilon: float = _EPSILON
) -> tuple[Value, ...]:
    total = _skip_sum(x, skip, bias, gamma=gamma)
    result, inverse = rms_and_inverse(total, gamma, -1, epsilon)
    return result, sym.full(inverse.shape, 0, inverse.dtype), inverse, sym.demoted(total, x)


def _embedded(
    ids: Sequence[Value | None],
    tables: Sequence[Value | None],
    to_floats: Sequence[Callable[[Value], Value]],
    mask: Value | None,
) -> tuple[Value, Value]:
    """The sum of the rows for words, positions and segments, and the length of each sequence."""
    words, positions, segments = ids
    assert words and tables[0]
    require_rank(2, input_ids=words, position_ids=positions, word_embedding=tables[0])
    require_shape(words.shape, segment_ids=segments, mask=mask)
    if (segments is None) != (tables[2] is None):
        raise Malformed("it must have both segment_ids and segment_embedding, or neither")
    places = words, positions or sym.iota(words.shape[1]), segments
    first, *others = (
        to_float(sym.take(table, at, 0))
        for table, at, to_float in zip(tables, places, to_floats, strict=True)
        if table and at
    )
    is_word = sym.equal(mask, 1) if mask else sym.full((words.shape[0], 1), False, BOOL)
    return sum(others, first), sym.squeeze(sym.total(sym.cast(is_word, INT32), [1]), 1)


@lowers("com.microsoft::EmbedLayerNormalization")
def embed(
    ids: Whole,
    segment_ids: Whole | None,
    words: Real,
    positions: Real,
    segments: Real | None,
    gamma: Real,
    beta: Real,
    mask: Whole | None = None,
    position_ids: Whole | None = None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: int = 1,
) -> tuple[Value, ...]:
    tables = words, positions, segments
    total, lengths = _embedded((ids, position_ids, segment_ids), tables, [sym.promoted] * 3, mask)
    result = layer_normalization(total, gamma, beta, epsilon=epsilon)[0]
    return sym.demoted(result, words), lengths, sym.demoted(total, words)


@lowers("com.microsoft::QEmbedLayerNormalization")
def quantized_embed(
    ids: Whole,
    segment_ids: Whole | None,
    words: Byte,
    positions: Byte,
    segments: Byte | None,
    gamma: Byte,
    beta: Byte,
    mask: Whole | None,
    *codings: Value | None,
    epsilon: float = _EPSILON,
) -> tuple[Value, ...]:
    def to_float(number: int, codes: Value) -> Value:
        scale, zero_point = padded(codings, 10)[number::5]
        if not (scale and scale.is_float and scale.size == 1):
            raise Malformed(f"its input {8 + number} is {scale}; it must be one scale")
        return dequantize(codes, sym.as_float32(scale), zero_point)

    to_floats = [partial(to_float, number) for number in range(3)]
    tables = words, positions, segments
    total, lengths = _embedded((ids, None, segment_ids), tables, to_floats, mask)
    scale, bias = to_float(3, gamma), to_float(4, beta)
    return layer_normalization(total, scale, bias, epsilon=epsilon)[0], lengths
