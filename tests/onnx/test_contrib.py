"""onnxruntime's own operators, singly and as its tools make them, against onnxruntime."""

import logging

import numpy as np
import onnx
import onnxruntime
import pytest

import tosakit
from tests.onnx.contrib_cases import CASES, codes, node, scales
from tests.onnx.models import (
    Fixed,
    assemble,
    assert_agrees,
    assert_same,
    floats,
    load,
    operators,
    oracle,
    ours,
    theirs,
    with_weights,
    written,
)
from tests.onnx.mutations import mutated_contrib
from tosakit.errors import Kind, UnpredictableError, UnusableError


@pytest.mark.parametrize("family", CASES)
def test_agrees_over_its_options(family):
    for model, inputs in CASES[family]():
        assert_agrees(model, inputs)


@pytest.mark.parametrize("family", CASES)
def test_agrees_on_the_fast_engine(family):
    *_, (model, inputs) = CASES[family]()
    assert_same(ours(model, inputs, "fast"), theirs(model, inputs))


@pytest.mark.parametrize("first", [0, pytest.param(200, marks=pytest.mark.slow)])
def test_changed_nodes_run_or_are_refused(monkeypatch, first):
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", str(1 << 26))
    malformed = 0
    for seed in range(first, 200 + 30 * first):
        try:
            ours(*mutated_contrib(seed))
        except (UnusableError, UnpredictableError) as error:
            malformed += error.diagnostics[0].kind is Kind.MALFORMED
    assert malformed > 50


def test_four_bit_weights_stay_packed():
    operands = floats(1, 256), Fixed(codes(64, 8, 16)), Fixed(scales(64, 8))
    model = load(node("MatMulNBits", *operands, K=256, N=64, block_size=32)[0])
    stored = sum(each.data.array.nbytes for each in model.tensors.values() if each.data)
    assert stored < 256 * 64 * 0.7
    steps = ("LOGICAL_RIGHT_SHIFT", "BITWISE_AND", "CAST", "SUB", "MUL", "CONV2D")
    assert operators(model).keys() == {*steps, "RESHAPE"}


def test_float16_gives_float32s_result_rounded():
    def product(dtype):
        a, steps = (x.astype(np.float16).astype(dtype) for x in (floats(3, 32), scales(5, 2)))
        return node("MatMulNBits", a, Fixed(codes(5, 2, 8)), steps, K=32, N=5, block_size=16)

    expected = theirs(*product(np.float32))[0].astype(np.float16)
    assert_same(ours(*product(np.float16)), [expected], rtol=1e-3)


def test_packed_queries_keys_and_values():
    """onnxruntime takes these only on a GPU."""
    packed = floats(2, 3, 2, 3, 4)
    q, k, v = (packed[:, :, :, at].reshape(2, 3, 8) for at in range(3))
    expected = theirs(*node("MultiHeadAttention", q, k, v, num_heads=2))
    for operands in ([packed], [q, packed[:, :, :, 1:]]):
        assert_same(ours(*node("MultiHeadAttention", *operands, num_heads=2)), expected)


def test_a_length_beyond_the_cache_is_reported():
    x, past = floats(1, 1, 8), floats(1, 1, 2, 8)
    operands = x, x, x, past, past, np.int32([3]), Fixed(3, np.int32)
    with pytest.raises(UnpredictableError, match="GroupQueryAttention"):
        ours(*node("GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1))


def test_an_unknown_attribute_is_unsupported():
    with pytest.raises(UnusableError, match=r"unsupported.*'novelty' is not known"):
        load(node("Gelu", floats(2), novelty=1)[0])


def small_transformer():
    """Embedding, attention and a feed-forward layer, in standard operators."""
    graph = onnx.parser.parse_graph("""g () => () {
        e = Gather(table, ids)
        q = MatMul(e, wq)  k = MatMul(e, wk)  v = MatMul(e, wv)
        kt = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, kt)  scaled = Mul(s, half)
        p = Softmax(scaled)  a = MatMul(p, v)  r = Add(a, e)
        n = LayerNormalization(r, gain, bias)
        u = MatMul(n, wu)  ub = Add(u, bias)  d = Div(ub, root)  erf = Erf(d)  e1 = Add(erf, one)
        g1 = Mul(ub, e1)  g2 = Mul(g1, half)
        o = MatMul(g2, wo)  gate = Sigmoid(o)  y = Mul(o, gate) }""")
    constants = {f"w{x}": floats(32, 32, seed=n) / 6 for n, x in enumerate("qkvuo")}
    constants |= {"table": floats(9, 32), "gain": floats(32), "bias": floats(32, seed=1)}
    constants |= dict(zip(("half", "one", "root"), np.float32([0.5, 1, 2**0.5]), strict=True))
    inputs = {"ids": np.int64([[1, 5, 8, 0]])}
    model = assemble(graph.node, inputs, ["y"], constants)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return onnx.shape_inference.infer_shapes(model), inputs


def optimised(model, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(path)


def dynamically_quantized(model, path):
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)
    try:
        quantize_dynamic(model, path, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
    return optimised(onnx.load(path), path)


@pytest.mark.parametrize(
    ("tool", "made"),
    [
        (optimised, {"FusedMatMul", "SkipLayerNormalization", "Gelu", "QuickGelu"}),
        (dynamically_quantized, {"DynamicQuantizeMatMul"}),
    ],
)
def test_what_onnxruntimes_tools_make(tmp_path, tool, made):
    source, inputs = small_transformer()
    model = tool(source, tmp_path / "model.onnx")
    assert made <= {each.op_type for each in model.graph.node}
    assert_agrees(model, inputs)


@pytest.mark.parametrize("family", ["n_bits", "group_query_attention"])
def test_a_written_file_passes_its_check(cli, tmp_path, family):
    model, inputs = next(CASES[family]())
    onnx.save(model, tmp_path / "model.onnx")
    for name, x in inputs.items():
        np.save(tmp_path / f"{name}.npy", x)
    given = [each for name in inputs for each in ("-i", f"{name}={tmp_path / name}.npy")]
    outcome = cli("convert", tmp_path / "model.onnx", tmp_path / "g.tosa", "--check", *given)
    assert (outcome.status, "agrees" in outcome.out) == (0, True)


def four_bit_decoder():
    """A layer as onnxruntime's model builder writes it, with both kinds of attention."""
    model = written("""g (int64[1,count] ids, int64[1,total] mask, float[1,1,past,16] keys,
        float[1,1,past,16] values) => (float[1,count,32] y, keys2, values2)
        <int64[1] axes = {1}, int64 one = {1}> {
        shape = Shape(mask)  size = Gather(shape, one)  length = Cast<to = 6>(size)
        sums = ReduceSum(mask, axes)  less = Sub(sums, one)  lasts = Cast<to = 6>(less)
        e = com.microsoft.GatherBlockQuantized<block_size = 16>(table, ids, steps)
        n = SimplifiedLayerNormalization(e, gain)
        qkv = com.microsoft.MatMulNBits<K = 32, N = 64, block_size = 16>(n, weights, steps)
        a, keys2, values2 = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
            (qkv, "", "", keys, values, lasts, length, cos, sin)
        r = com.microsoft.RotaryEmbedding(a, ids, cos, sin)
        m = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(r, r, a)
        y = com.microsoft.SkipSimplifiedLayerNormalization(m, e, gain) }""")
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    constants = {"table": codes(64, 16), "weights": codes(64, 2, 8), "steps": scales(64, 2)}
    constants |= {"gain": floats(32), "cos": floats(64, 8), "sin": floats(64, 8, seed=1)}
    return with_weights(model, **constants)


def test_a_decoder_is_lowered_once_for_all_lengths(caplog):
    model = four_bit_decoder()
    loaded = load(model)
    session, peer = tosakit.Session(loaded, 1, "fast"), oracle(model)
    caplog.set_level(logging.INFO, "tosakit.extents")
    for at, (count, past) in enumerate([(3, 0), (1, 3), (3, 4), (5, 0), (1, 4), (1, 20), (4, 9)]):
        if at == 3:  # it has seen a prompt, a token and a continuation
            caplog.clear()
        inputs = {"ids": np.arange(count)[None], "mask": np.ones((1, past + count), np.int64)}
        inputs |= {"keys": floats(1, 1, past, 16), "values": floats(1, 1, past, 16, seed=1)}
        assert_same(session.run(inputs).values(), peer.run(None, inputs))
    assert caplog.messages == []
    assert loaded.bind_any_size(inputs)


@pytest.mark.parametrize(
    ("keys", "more", "message"),
    [(5, (), "more new keys"), (3, (None, None, None, floats(1, 2, 2, 4)), "or neither")],
)
def test_attention_without_a_clear_meaning_is_refused(keys, more, message):
    operands = floats(1, 3, 8), floats(1, keys, 8), floats(1, keys, 8), *more
    with pytest.raises(UnusableError, match=message):
        load(node("MultiHeadAttention", *operands, num_heads=2, unidirectional=1)[0])


def test_an_empty_attention_window_is_refused():
    operands = *[floats(1, 3, 16)] * 3, None, None, np.int32([2]), Fixed(3, np.int32)
    sizes = {"num_heads": 1, "kv_num_heads": 1, "local_window_size": 0}
    with pytest.raises(UnusableError, match="no query sees any key"):
        load(node("GroupQueryAttention", *operands, **sizes)[0])
