"""Quantised models become integer TOSA, and agree with onnxruntime to within a step."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime.quantization import QuantFormat, QuantType

import tosakit
from tests.onnx import models
from tests.onnx.models import (
    Fixed,
    assemble,
    assert_agrees,
    floats,
    load,
    ours,
    single,
    theirs,
    written,
)
from tests.onnx.qdq import Network, codes

PROFILE = {"profile": "PRO-INT", "level": "8k"}


def assert_integer_and_close(model, inputs, share=0.01):
    """No operator is in float, and at most a share of the results is off, by one."""
    assert tosakit.check(load(model), **PROFILE) == []
    (result,), (expected,) = ours(model, inputs), theirs(model, inputs)
    assert result.dtype == expected.dtype
    assert len(np.unique(expected)) > 4
    gaps = np.abs(result.astype(int) - expected)
    assert gaps.max() <= 1
    assert gaps.mean() <= share


def image(n):
    return n.input(2, 4, 9, 8)


def pool(n, **attributes):
    return n.node("AveragePool", image(n), kernel_shape=[3, 3], **attributes)


def conv(n, **attributes):
    return n.node("Conv", image(n), n.weight(6, 4, 3, 3), floats(6), **attributes)


def silu(n):
    x = image(n)
    return n.node("Mul", x, n.node("Sigmoid", x))


PATTERNS = {
    "conv": lambda n: conv(n, pads=[1, 1, 1, 1], strides=[2, 2]),
    "conv-relu": lambda n: n.node("Relu", conv(n)),
    "conv-clip-flatten": lambda n: n.node(
        "Flatten", n.node("Clip", conv(n), np.float32(-1), np.float32(2))
    ),
    "conv-zero-points": lambda n: n.node(
        "Conv", image(n), n.weight(6, 4, 3, 3, zero_points=True), pads=[1] * 4
    ),
    "conv-1d": lambda n: n.node("Conv", n.input(2, 4, 30), n.weight(6, 2, 3), group=2),
    "depthwise": lambda n: n.node("Conv", image(n), n.weight(8, 1, 3, 3), group=4, pads=[1] * 4),
    "transposed": lambda n: n.node(
        "ConvTranspose", image(n), n.weight(4, 3, 3, 3, axis=1), floats(3), strides=[2, 2]
    ),
    "transposed-groups": lambda n: n.node(
        "ConvTranspose", image(n), n.weight(4, 3, 2, 2, axis=1), strides=[2, 2], group=2
    ),
    "gemm": lambda n: n.node("Gemm", n.input(20, 9), n.weight(7, 9), floats(7), transB=1),
    "matmul-bias": lambda n: n.node(
        "Add", n.node("MatMul", n.input(2, 20, 9), n.weight(9, 7, axis=1)), floats(7)
    ),
    "matmul-transposed": lambda n: n.node("MatMul", image(n), n.node("Transpose", n.weight(7, 8))),
    "matmul-batched": lambda n: n.node("MatMul", n.input(3, 9, 2), n.input(3, 2, 8, zero=4)),
    "add": lambda n: n.node("Add", image(n), n.input(4, 1, 1, scale=0.0123, zero=30)),
    "add-constant": lambda n: n.node("Add", image(n), floats(8)),
    "sub": lambda n: n.node("Sub", image(n), n.input(2, 4, 9, 8, scale=0.0171)),
    "mul": lambda n: n.node("Mul", image(n), n.input(2, 4, 1, 1, scale=0.0107, zero=3)),
    "silu": silu,
    "gelu": lambda n: n.node("Gelu", image(n)),
    "requantize": image,
    "max-pool": lambda n: n.node("MaxPool", image(n), kernel_shape=[3, 3], pads=[1] * 4),
    "average-pool": lambda n: pool(n, pads=[1] * 4, strides=[2, 2], ceil_mode=1),
    "average-pool-padded": lambda n: pool(n, pads=[1] * 4, count_include_pad=1),
    "global-pool": lambda n: n.node("GlobalAveragePool", n.input(4, 50, 3, 2)),
    "mean": lambda n: n.node("ReduceMean", image(n), [1, 3]),
    "concat": lambda n: n.node("Concat", image(n), n.input(2, 1, 9, 8, scale=0.1), axis=1),
    "pad": lambda n: n.node("Pad", image(n), [0, 0, 1, 1, 0, 0, 2, 0]),
    "resize": lambda n: n.node("Resize", image(n), "", np.float32([1, 1, 2, 2])),
    "resize-linear": lambda n: n.node(
        "Resize", image(n), "", np.float32([1, 1, 2, 3]), mode="linear"
    ),
}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", PATTERNS)
def test_pattern_is_integer(name, dtype):
    network = Network(dtype)
    assert_integer_and_close(network.model(PATTERNS[name](network)), network.inputs)


def test_softmax_is_integer():
    network = Network()
    result = network.node("Softmax", network.input(50, 10, scale=0.05))
    assert_integer_and_close(network.model(result, 1 / 256, -128), network.inputs)


@pytest.mark.parametrize("scale", [0.5, 2.0, 4 / 3])
def test_ties_go_to_even_where_scales_make_them_common(scale):
    network = Network()
    total = network.node("Add", network.input(500, scale=0.25), network.input(500, scale=0.5))
    model = network.model(total, scale)
    assert_integer_and_close(model, network.inputs, share=0 if scale != 4 / 3 else 0.1)


@pytest.mark.parametrize("op_type", ["Conv", "Gemm"])
def test_a_bias_too_large_for_its_scale(op_type):
    network, tail = Network(), (1, 1) if op_type == "Conv" else ()
    weight = codes(np.int8, 2, 5, *tail), np.float32([1e-9, 0.002]), np.int8([0, 0])
    operands = network.input(40, 5, *tail), network.node("DequantizeLinear", *weight, axis=0)
    result = network.node(op_type, *operands, np.float32([3, 1]), **({} if tail else {"transB": 1}))
    assert_integer_and_close(network.model(result), network.inputs)


def test_a_product_is_integer_even_if_its_result_is_not_quantised():
    network = Network()
    model = assemble(network.nodes, network.inputs, [conv(network)], network.constants)
    graph = load(model).graph
    (node,) = (each for each in graph.main.nodes if each.op == "CONV2D")
    assert str(graph.main.tensors[node.outputs[0]].type.dtype) == "int32"
    assert_agrees(model, network.inputs)


BYTES = st.sampled_from([np.int8, np.uint8])


@given(BYTES, BYTES, st.booleans(), st.booleans(), st.booleans())
def test_integer_products_with_any_zero_points(left, right, is_fixed, is_per_channel, is_conv):
    count = (6,) if is_per_channel else ()
    zeros = [codes(left), codes(right, *count, seed=1)]
    zeros = [Fixed(each) if is_fixed else each for each in zeros]
    x, w = codes(left, 2, 3, 5, 4), codes(right, *((6, 3, 3, 3) if is_conv else (4, 6)))
    op_type, attributes = ("ConvInteger", {"pads": [1] * 4}) if is_conv else ("MatMulInteger", {})
    model, inputs = single(op_type, x, Fixed(w), *zeros, **attributes)
    a, b = (np.asarray(getattr(each, "array", each), np.float32) for each in zeros)
    centred = x - a, w - (b.reshape(-1, 1, 1, 1) if is_conv else b)
    (expected,) = theirs(*single(op_type.removesuffix("Integer"), *centred, **attributes))
    np.testing.assert_array_equal(ours(model, inputs)[0], expected.astype(np.int32))


def small_network():
    constants = {"w1": floats(8, 3, 3, 3), "b1": floats(8), "w2": floats(8, 8, 1, 1) / 3}
    constants |= {"w3": floats(10, 16) / 3, "b3": floats(10)}
    model = models.written(
        """g (float[1,3,8,8] x) => (float[1,10] y) {
        a = Conv<pads = [1,1,1,1]>(x, w1, b1)  b = Relu(a)  c = Conv(b, w2)  d = Add(b, c)
        e = Sigmoid(d)  f = Mul(d, e)  g = LeakyRelu<alpha = 0.1>(c)  h = Concat<axis = 1>(f, g)
        i = AveragePool<kernel_shape = [2,2]>(h)  j = GlobalAveragePool(i)  k = Flatten(j)
        y = Gemm<transB = 1>(k, w3, b3) }""",
        opset=17,
    )
    del model.opset_import[1]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in constants.items())
    return model


@pytest.mark.parametrize(
    ("form", "activations"),
    [(QuantFormat.QDQ, QuantType.QInt8), (QuantFormat.QOperator, QuantType.QUInt8)],
)
def test_onnxruntimes_quantiser_gives_a_model_fit_for_an_npu(cli, tmp_path, form, activations):
    source, target = tmp_path / "int8.onnx", tmp_path / "int8.tosa"
    samples = [{"x": np.tanh(floats(1, 3, 8, 8, seed=seed))} for seed in range(8)]
    types = {"activation_type": activations, "weight_type": activations}
    models.quantize(small_network(), source, samples, quant_format=form, **types)

    plain = cli("convert", source, target, "--check")
    assert plain.status == 0
    assert "in float: no operator" in plain.out
    assert "--integer-io" in plain.out
    assert cli("check", target, "--profile", "PRO-INT").status == 2

    stripped = cli("convert", source, target, "--check", "--integer-io")
    assert stripped.status == 0
    assert "input 'x' is quantised to" in stripped.out
    assert cli("check", target, "--profile", "PRO-INT", "--level", "8k").status == 0


def test_convert_names_what_stayed_in_float(cli, tmp_path):
    network = Network()
    model = network.model(network.node("LogSoftmax", conv(network)))
    onnx.save(model, tmp_path / "m.onnx")
    assert (
        "in float: 1 LogSoftmax\n" in cli("convert", tmp_path / "m.onnx", tmp_path / "m.tosa").out
    )


def test_a_long_softmax_counts_its_many_small_terms():
    n = Network()
    model = n.model(n.node("Softmax", n.input(1, 30000, scale=0.1)), 2**-8, -128)
    n.inputs["x0"][:] = -40
    n.inputs["x0"][0, 0] = 60
    assert tosakit.check(load(model), **PROFILE) == []
    assert_agrees(model, n.inputs)


@pytest.mark.parametrize("mask", [-1e9, -np.inf])
def test_a_large_mask_costs_the_other_elements_nothing(mask):
    n = Network()
    model = n.model(n.node("Add", n.input(8), np.float32([mask, *[0] * 7])), 0.031, -9)
    assert tosakit.check(load(model), **PROFILE) == []
    assert_agrees(model, n.inputs)


def test_a_float_bias_may_be_finer_than_the_sums():
    model = written("""g (int8[2,1] x) => (int8[2,1] y)
        <float one = {1}, float s = {0.1}, int8 z = {0}, int8[1,1] w = {2}, float[1] c = {0.4}> {
        a = DequantizeLinear(x, one)
        b = DequantizeLinear(w, one)
        sums = Gemm(a, b, c)
        y = QuantizeLinear(sums, s, z) }""")
    assert tosakit.check(load(model), **PROFILE) == []
    assert_agrees(model, {"x": np.int8([[1], [2]])})


def test_qlinear_where():
    a, b, out = ([Fixed(x, np.float32), Fixed(9, np.uint8)] for x in (0.031, 0.02, 0.043))
    operands = floats(8) > 0, codes(np.uint8, 8), *a, codes(np.uint8, 8, seed=1), *b, *out
    assert_agrees(*single("QLinearWhere", *operands, domain="com.microsoft"))
