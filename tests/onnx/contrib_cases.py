"""Nodes of onnxruntime's own operators, over their options."""

from itertools import product

import ml_dtypes
import numpy as np
from onnx import helper

from tests.onnx.models import Fixed, floats, single

CASES = {}
"""A function for each operator, which yields models with their inputs."""


def cases(function):
    CASES[function.__name__] = function
    return function


def node(op_type, *operands, **attributes):
    return single(op_type, *operands, domain="com.microsoft", **attributes)


def codes(*shape, dtype=np.uint8, low=None, high=None):
    info = ml_dtypes.iinfo(dtype)
    ends = info.min if low is None else low, info.max + 1 if high is None else high
    return np.random.default_rng(shape).integers(*ends, shape).astype(dtype)


def scales(*shape):
    return np.asarray(np.abs(floats(*shape, seed=9)) / 50 + 0.01, np.float32)


def some(**options):
    """Each option's first value, and then each other value on its own."""
    usual = {name: values[0] for name, values in options.items()}
    yield usual
    yield from (usual | {name: x} for name, values in options.items() for x in values[1:])


@cases
def gelu():
    x, bias = 3 * floats(2, 3, 8), floats(8)
    yield from (node(name, x) for name in ("Gelu", "FastGelu", "QuickGelu"))
    yield from (node(name, x, bias) for name in ("BiasGelu", "FastGelu"))
    yield node("QuickGelu", x, alpha=1.0)


@cases
def normalization():
    x, gamma, beta, bias = floats(2, 3, 8), *(floats(8, seed=n) for n in range(3))
    yield single("LayerNormalization", x, gamma, beta, opset=11, outputs=3)
    yield single("SimplifiedLayerNormalization", x, gamma, epsilon=0.1, outputs=2)
    yield single("SimplifiedLayerNormalization", x, floats(3, 8), axis=1, opset=14)
    for skip in (floats(2, 3, 8, seed=1), floats(1, 3, 8), floats(3, 8)):
        yield node("SkipLayerNormalization", x, skip, gamma)
        yield node("SkipLayerNormalization", x, skip, gamma, beta, bias, epsilon=0.1, outputs=4)
        yield node("SkipSimplifiedLayerNormalization", x, skip, gamma)
        yield node("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=4)


@cases
def embedding():
    ids, mask = np.int32([[4, 0, 2], [1, 1, 3]]), np.int32([[1, 1, 1], [1, 1, 0]])
    words, places, kinds, gamma, beta = *(floats(n, 8) for n in (5, 6, 2)), floats(8), scales(8)
    name = "EmbedLayerNormalization"
    yield node(name, ids, None, words, places, None, gamma, beta, outputs=2)
    yield node(name, ids, mask, words, places, kinds, gamma, beta, mask, epsilon=0.1, outputs=3)
    for positions in (ids, ids[:1]):
        yield node(name, ids, mask, words, places, kinds, gamma, beta, None, positions, outputs=2)
    tables = *(codes(n, 8) for n in (5, 6, 2)), codes(8), codes(8)[::-1].copy()
    codings = *(np.float32(n / 100) for n in range(1, 6)), *(np.uint8(n) for n in range(120, 125))
    yield node(f"Q{name}", ids, mask, *tables, mask, *codings, outputs=2)


@cases
def fused_products():
    x, w, b = floats(1, 4, 5, 5), floats(6, 2, 3, 3), floats(6)
    window = {"group": 2, "pads": [1, 0, 1, 2], "strides": [2, 1]}
    parameters = {"LeakyRelu": [0.2], "Clip": [-1.0, 2.0], "HardSigmoid": [0.3, 0.4]}
    for name in ("Relu", "Tanh", "Sigmoid", *parameters):
        activation = {"activation": name, "activation_params": parameters.get(name)}
        yield node("FusedConv", x, Fixed(w), Fixed(b), **window, **activation)
    yield node("FusedConv", x, w, b, floats(1, 6, 3, 5), activation="Relu", **window)
    given = {"activation_alpha": 0.3, "activation_beta": 0.4, "activation_gamma": 1.5}
    for name in [
        "Relu",
        "Elu",
        "LeakyRelu",
        "HardSigmoid",
        "Selu",
        "Softplus",
        "Softsign",
        "ThresholdedRelu",
    ]:
        operands = floats(3, 4), floats(6, 4), b
        yield node("FusedGemm", *operands, activation=name, transB=1, alpha=0.5, beta=2.0, **given)
    for flags in product((0, 1), repeat=4):
        named = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        yield node("FusedMatMul", floats(3, 3, 3, 3), floats(3, 3, 3, 3, seed=1), **named)
    yield node("FusedMatMul", floats(2, 3, 4), Fixed(floats(5, 4)), transB=1, alpha=0.3)
    yield node("FusedMatMul", floats(4), floats(4, 5), transA=1)


@cases
def integer_products():
    """Signed weights have 7 bits, or onnxruntime's sums would saturate on some processors."""
    a, bias = codes(2, 3, 8), floats(5)
    for b, shape in product((codes(8, 5), codes(8, 5, dtype=np.int8) // 2), [(), (5,)]):
        zero = codes(*shape, dtype=b.dtype, low=0, high=20)
        operands = a, Fixed(b), scales(), scales(*shape)
        yield node("MatMulIntegerToFloat", *operands)
        yield node("MatMulIntegerToFloat", *operands, np.uint8(99), Fixed(zero), bias)
        yield node("DynamicQuantizeMatMul", floats(2, 3, 8), Fixed(b), scales(*shape))
        yield node("DynamicQuantizeMatMul", floats(3, 8), b, scales(*shape), zero, bias)


@cases
def quantized_lstm():
    for (direction, ways), each in product((("forward", 1), ("bidirectional", 2)), [(), (16,)]):
        w, r = (Fixed(codes(ways, n, 16, dtype=np.int8) // 2) for n in (6, 4))
        coding = Fixed(scales(ways, *each) / 2), Fixed(np.zeros((ways, *each), np.int8))
        state = [floats(ways, 2, 4, seed=n) if each else None for n in range(2)]
        operands = floats(3, 2, 6), w, r, floats(ways, 32), None, *state, None, *coding, *coding
        yield node("DynamicQuantizeLSTM", *operands, direction=direction, hidden_size=4, outputs=3)


@cases
def n_bits():
    for bits, depth in product((2, 4, 8), (64, 40)):
        blocks = -(-depth // 16)
        sizes = {"K": depth, "N": 5, "bits": bits, "block_size": 16}
        operands = floats(2, 3, depth), Fixed(codes(5, blocks, 2 * bits)), Fixed(scales(5, blocks))
        zeros = Fixed(codes(5, -(-blocks * bits // 8)))
        yield node("MatMulNBits", *operands, **sizes)
        yield node("MatMulNBits", *operands, zeros, None, floats(5), **sizes)
        if bits == 4:
            yield node("MatMulNBits", *operands, Fixed(8 + floats(5, blocks)), **sizes)
            yield node("MatMulNBits", operands[0], *(x.array for x in operands[1:]), **sizes)
    a, b, groups = floats(1, 32), Fixed(codes(5, 2, 8)), Fixed(np.arange(32) % 2, np.int32)
    sizes = {"K": 32, "N": 5, "block_size": 16}
    yield node("MatMulNBits", a, b, Fixed(scales(10)), None, groups, **sizes)


@cases
def gathered_blocks():
    name, indices = "GatherBlockQuantized", np.int64([[2, -1], [0, 1]])
    for bits in (2, 4, 8):
        operands = Fixed(codes(5, 6 * bits)), indices, Fixed(scales(5, 3))
        for zeros in (None, Fixed(codes(5, -(-3 * bits // 8)))):
            yield node(name, *operands, zeros, bits=bits, block_size=16)
    for dtype, gather_axis, axis in product((ml_dtypes.int4, ml_dtypes.uint4), (0, 1), (0, 1)):
        shape = (2, 20) if axis == 0 else (24, 2)
        operands = Fixed(codes(24, 20, dtype=dtype)), 8 * indices, Fixed(scales(*shape))
        axes = {"gather_axis": gather_axis, "quantize_axis": axis, "block_size": 16}
        for zeros in (None, Fixed(codes(*shape, dtype=dtype))):
            yield node(name, *operands, zeros, **axes)


def rotary_tables(half):
    angles = floats(12, half)
    return np.cos(angles), np.sin(angles)


@cases
def rotary():
    places = np.int64([3]), np.int64([[0, 1, 2], [7, 5, 6]])
    for x, positions, interleaved in product(
        (floats(2, 3, 32), floats(2, 4, 3, 8)), places, (0, 1)
    ):
        yield node("RotaryEmbedding", x, positions, *rotary_tables(4), interleaved=interleaved)
        part = {"rotary_embedding_dim": 4, "num_heads": 4, "interleaved": interleaved, "scale": 2.0}
        yield node("RotaryEmbedding", x, positions, *rotary_tables(2), **part)


def masks(length):
    flags = codes(2, 3, length, dtype=np.int32, low=0, high=2)
    flags[..., 0] = 1
    return None, np.int32([length, 2]), flags[:, 0].copy(), flags


@cases
def multi_head_attention():
    for past, unidirectional in product((0, 2), (0, 1)):
        q, k, v = (floats(2, 3, 8, seed=n) for n in range(3))
        cache = [floats(2, 2, past, 4, seed=n) if past else None for n in range(2)]
        options = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 3 if past else 1}
        for mask in masks(past + 3):
            yield node("MultiHeadAttention", q, k, v, None, mask, None, *cache, **options)
        rest = floats(24), masks(past + 3)[2], floats(1, 2, 3, past + 3), *cache
        yield node(
            "MultiHeadAttention", q, k, v, *rest, scale=0.3, mask_filter_value=-2.0, **options
        )
    yield node("MultiHeadAttention", q, floats(2, 5, 8), floats(2, 5, 6), floats(22), num_heads=2)
    keys, values = (floats(2, 2, 5, 4, seed=n) for n in range(2))
    yield node("MultiHeadAttention", q, keys, values, floats(24), num_heads=2)


@cases
def attention():
    x, weights, bias = floats(2, 3, 6), Fixed(floats(6, 24)), Fixed(floats(24))
    for past, unidirectional in product((0, 2), (0, 1)):
        cache = floats(2, 2, 2, past, 4) if past else None
        options = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 2 if past else 1}
        for mask in masks(past + 3):
            yield node("Attention", x, weights, bias, mask, cache, **options)
        quantized = codes(2, 3, 6), Fixed(codes(6, 24)), bias, scales(), scales(24) / 4
        zeros = np.uint8(120), np.full(24, 130, np.uint8)
        yield node("QAttention", *quantized, masks(past + 3)[2], *zeros, cache, **options)
    yield node("Attention", x, weights, bias, np.int32([3, 2, 1, 0]), num_heads=2, scale=0.2)
    sizes = {"num_heads": 2, "qkv_hidden_sizes": [10, 10, 4]}
    yield node("Attention", x, weights, bias, None, None, floats(2, 1, 3, 3), **sizes)


@cases
def group_query_attention():
    steps = [  # tokens, the length of the cache, and the last place of each sequence
        (3, None, [2, 2]),
        (3, 0, [2, 1]),
        (3, 8, [2, 2]),
        (1, 4, [4, 2]),
        (1, 8, [3, 5]),
        (3, 4, [6]),
        (2, 8, [4]),
    ]
    choices = {
        "packed": [False, True],
        "do_rotary": [0, 1],
        "local_window_size": [None, 2],
        "softcap": [None, 0.7],
        "scale": [None, 0.9],
        "smooth_softmax": [None, 1],
        "causal": [None, 0],
        "more": [None, "bias", "sinks", "positions"],
    }
    for (count, stored, lasts), chosen in product(steps, some(**choices)):
        options, batch, total = dict(chosen), len(lasts), max(lasts) + 1
        if options["local_window_size"] and min(lasts) < count - 1:
            continue  # what padding sees through a window is unspecified
        tokens = [floats(batch, count, size, seed=n) for n, size in enumerate((128, 64, 64))]
        if options.pop("packed"):
            tokens = [np.concatenate(tokens, 2), None, None]
        cache = [None if stored is None else floats(batch, 2, stored, 32, seed=n) for n in (0, 1)]
        more = options.pop("more")
        if more == "positions":
            options |= {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0}
        rest = (
            *(rotary_tables(8 if more else 16) if options["do_rotary"] else (None, None)),
            codes(batch, count, dtype=np.int64, low=0, high=9) if more == "positions" else None,
            floats(batch, 1, count, total) if more == "bias" else None,
            floats(4) if more == "sinks" else None,
        )
        operands = *tokens, *cache, np.int32(lasts), Fixed(total, np.int32), *rest
        yield node(
            "GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, outputs=3, **options
        )


def quantized_operators():
    """test_quantized.py judges their results."""
    coding = Fixed(0.1, np.float32), Fixed(3, np.uint8)
    x, matrix = (codes(1, 2, 4, 4), *coding), (codes(4, 4), *coding)
    yield from (node(f"QLinear{name}", *x, *x, *coding) for name in ("Add", "Mul"))
    yield node("QLinearSigmoid", *x, *coding)
    yield node("QLinearLeakyRelu", *x, *coding, alpha=0.1)
    softmax = node("QLinearSoftmax", *x, *coding, axis=1)
    softmax[0].graph.node[0].attribute.append(helper.make_attribute("opset", 13))
    yield softmax
    yield node("QLinearGlobalAveragePool", *x, *coding, channels_last=1)
    yield node("QLinearAveragePool", *x, *coding, kernel_shape=[2, 2], strides=[1, 2])
    yield node("QLinearConcat", *coding, *x, *x, axis=1)
    yield node("QLinearWhere", x[0] > 99, *x, *x, *coding)
    yield node("QGemm", *matrix, *matrix, Fixed([1, 2, 3, 4], np.int32), *coding, alpha=0.5)
    yield node("QuantizeLinear", floats(4), *coding, axis=0)
    yield node("DequantizeLinear", *x, axis=0)
