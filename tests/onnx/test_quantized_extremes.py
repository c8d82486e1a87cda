"""Quantised operators at extreme scales, zero points, values and ranks, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tosakit
from tests.onnx.models import (
    Fixed,
    assemble,
    assert_agrees,
    assert_same,
    floats,
    load,
    ours,
    quantize,
    single,
    theirs,
    written,
)
from tests.onnx.qdq import Network, codes

FLOAT32_NOISE = 2.0**-21  # relative to the sum of the magnitudes of a result's terms


def is_integer(model):
    return tosakit.check(load(model), profile="PRO-INT") == []


class Extreme(Network):
    """Its scales lie within a factor of 10**12, and many of its values at or beside zero.

    With `magnitudes`, it sums the magnitudes of the same terms.
    """

    def __init__(self, seed, magnitudes=False):
        super().__init__([np.int8, np.uint8][seed % 2])
        self.random, self.magnitudes = np.random.default_rng(seed), magnitudes

    def scale(self, *shape):
        decades = self.random.choice([1, 3, 6])
        return np.float32(10 ** self.random.uniform(-decades, decades, shape))

    def zero(self, *shape):
        return self.random.choice([-128, 127, 0, 0, 37], shape)

    def _around(self, zero, shape):
        spread = self.random.choice([0, 0, 1, 3, 300], shape)
        return (zero + self.random.integers(-spread, spread + 1)).clip(-128, 127)

    def _term(self, real):
        return self.node("Abs", real) if self.magnitudes else real

    def data(self, *shape):
        zero, name = self.zero(), f"x{len(self.inputs)}"
        real = self.input(*shape, scale=self.scale(), zero=zero)
        values = self._around(zero, shape) + 128 * (self.dtype.kind == "u")
        self.inputs[name] = values.astype(self.dtype)
        return self._term(real)

    def weights(self, *shape, axis=0):
        zeros = np.int8(self.zero(shape[axis]) * self.random.integers(2))
        values = self._around(zeros.reshape(-1, *[1] * (len(shape) - 1 - axis)), shape)
        operands = np.int8(values), self.scale(shape[axis]), zeros
        return self._term(self.node("DequantizeLinear", *operands, axis=axis))

    def bias(self, *shape):
        signs = self.random.choice([-1, 0, 1], shape)
        return self._term(np.float32(signs * self.scale(*shape) * self.scale()))

    def difference(self, a, b):
        return self.node("Add" if self.magnitudes else "Sub", a, b)


def image(n):
    return n.data(2, 3, 5, 4)


PATTERNS = {
    "add": lambda n: n.node("Add", n.data(200), n.data(200)),
    "sub": lambda n: n.difference(n.data(20, 10), n.data(10)),
    "sum": lambda n: n.node("Sum", n.data(200), n.data(200), n.data(200)),
    "add-constant": lambda n: n.node("Add", n.data(50, 4), n.bias(4)),
    "add-then-constant": lambda n: n.difference(
        n.node("Add", n.data(50, 4), n.data(50, 4)), n.bias(4)
    ),
    "mul": lambda n: n.node("Mul", n.data(200), n.data(200)),
    "mul-constant": lambda n: n.node("Add", n.node("Mul", n.data(50, 4), n.data(50, 4)), n.bias(4)),
    "requantize": lambda n: n.data(200),
    "concat": lambda n: n.node("Concat", n.data(90), n.data(90), n.bias(9), axis=0),
    "max-pool": lambda n: n.node("MaxPool", image(n), kernel_shape=[2, 2]),
    "average-pool": lambda n: n.node("AveragePool", image(n), kernel_shape=[2, 3], pads=[1] * 4),
    "global-pool": lambda n: n.node("GlobalAveragePool", n.data(2, 40, 3)),
    "reduce-sum": lambda n: n.node("ReduceSum", n.data(90, 3), [1]),
    "resize": lambda n: n.node("Resize", image(n), "", np.float32([1, 1, 2, 2]), mode="linear"),
    "conv": lambda n: n.node("Conv", image(n), n.weights(4, 3, 1, 2), n.bias(4)),
    "transposed": lambda n: n.node(
        "ConvTranspose", image(n), n.weights(3, 4, 1, 2, axis=1), n.bias(4)
    ),
    "gemm": lambda n: n.node("Gemm", n.data(40, 3), n.weights(3, 4, axis=1), n.bias(4), alpha=0.3),
    "matmul": lambda n: n.node(
        "Add", n.node("MatMul", n.data(2, 9, 3), n.data(2, 3, 9)), n.bias(9)
    ),
}


def check_pattern(name, seed, engine):
    """Within a step, and equal where the real result is not near a half."""
    network, absolute = Extreme(seed), Extreme(seed, magnitudes=True)
    real, terms = PATTERNS[name](network), PATTERNS[name](absolute)
    scale, zero = network.scale(), network.zero()
    model = network.model(real, scale, zero)
    (result,) = ours(model, network.inputs, engine)
    reals, size = (
        theirs(assemble(n.nodes, n.inputs, [output], n.constants), n.inputs)[0].astype(float)
        for n, output in ((network, real), (absolute, terms))
    )
    steps = result.astype(int) - 128 * (result.dtype.kind == "u")
    allowed = 0.5 + 1 / 15 + size * FLOAT32_NOISE / scale
    assert (np.abs(steps - (reals / scale + zero).clip(-128, 127)) <= allowed).all(), seed
    return is_integer(model)


@pytest.mark.parametrize("name", PATTERNS)
def test_extreme_scales(name):
    in_integers = [check_pattern(name, seed, "reference") for seed in range(20)]
    assert name == "sum" or sum(in_integers) >= 5


@pytest.mark.slow
@pytest.mark.parametrize("name", PATTERNS)
def test_many_extreme_scales(name):
    for seed in range(20, 120):
        check_pattern(name, seed, "reference" if seed % 50 else "fast")


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("mask_scale", [3921568.6, np.finfo("f").max / 255])
def test_a_quantised_attention_mask(mask_scale, engine):
    n = Network()
    scores = n.input(6, scale=0.1, zero=0)
    n.inputs = {"x0": np.int8([1, 12, 30, -50, 100, 7]), "x1": np.uint8([255] * 5 + [0])}
    mask = n.node("DequantizeLinear", "x1", np.float32(mask_scale), np.uint8(255))
    model = n.model(n.node("Add", scores, mask), 0.1, 0)
    assert is_integer(model)
    assert ours(model, n.inputs, engine)[0].tolist() == [1, 12, 30, -50, 100, -128]


def test_masked_attention_from_onnxruntimes_quantiser(tmp_path):
    model = written(
        """g (float[8,4] q, float[4,8] k, float[1,8] mask) => (float[8,8] y) {
        scores = MatMul(q, k)  masked = Add(scores, mask)  y = Relu(masked) }"""
    )
    del model.opset_import[1]
    inputs = {"q": floats(8, 4), "k": floats(4, 8), "mask": np.float32([[0] * 6 + [-1e9] * 2])}
    quantize(model, tmp_path / "int8.onnx", [inputs])
    model = onnx.load(tmp_path / "int8.onnx")
    assert len(np.unique(theirs(model, inputs)[0])) > 10
    assert_agrees(model, inputs, rtol=0.005)


@pytest.mark.parametrize("scale", [2**-8, 2**-12, 2**-16, 0.3])
@pytest.mark.parametrize("length", [3, 1000])
@pytest.mark.parametrize("input_scale", [1e-9, 0.036, 1e9])
def test_softmax_at_any_scale(input_scale, length, scale):
    n = Network()
    model = n.model(n.node("Softmax", n.input(20, length, scale=input_scale)), scale, -128)
    n.inputs["x0"][:10] = -128
    n.inputs["x0"][:10, :2] = [[127, -30 + 9 * row] for row in range(10)]
    (result,), (expected,) = ours(model, n.inputs), theirs(model, n.inputs)
    assert np.abs(result.astype(int) - expected).max() <= 1


def test_sums_that_int32_cannot_hold():
    n, depth = Network(), 40000
    a, b = n.input(1, depth, zero=-128), n.input(depth, 2, zero=-128)
    n.inputs["x0"][:] = n.inputs["x1"][:] = 127
    assert_agrees(n.model(n.node("MatMul", a, b), 30000), n.inputs)


@pytest.mark.parametrize("scale", [1e-21, 1e20])
def test_scales_whose_product_float32_cannot_hold(scale):
    n = Network()
    result = n.node(
        "MatMul", n.input(2, 1, scale=scale, zero=0), n.input(1, 1, scale=scale, zero=0)
    )
    inputs = {"x0": np.int8([[0], [127]]), "x1": np.int8([[127]])}
    assert_agrees(assemble(n.nodes, inputs, [result], n.constants), inputs, rtol=1e-6)


def test_weights_beside_a_large_bias_keep_their_digits_if_it_is_taken_off_again():
    n = Network()
    weight = n.node("DequantizeLinear", np.int8([[[3], [-77]]]), np.float32(2**-20))
    sums = n.node("Conv", n.input(1, 2, 50, scale=1), weight, np.float32([2**14]))
    model = n.model(n.node("Sub", sums, np.float32(2**14)), 2**-9 / 3)
    assert_agrees(model, n.inputs)


def grid(scale, zero=9):
    return Fixed(scale, np.float32), Fixed(zero, np.uint8)


@pytest.mark.parametrize("ratio", [0.37, 3e7])
@pytest.mark.parametrize("op_type", ["QLinearConv", "QGemm"])
def test_an_int32_bias_keeps_every_digit(op_type, ratio):
    depth, tail = 1001, (1, 1) if op_type == "QLinearConv" else ()
    x, w = np.full((1, depth, *tail), 255, np.uint8), np.full((3, depth, *tail), 255, np.uint8)
    bias, out = Fixed(np.int32([0, 3, -11]) - 255 * 255 * depth), grid(0.021 / ratio, 100)
    operands = x, *grid(0.07, 0), Fixed(w), *grid(0.3, 0)
    if tail:
        assert_agrees(*single(op_type, *operands, *out, bias))
    else:
        assert_agrees(*single(op_type, *operands, bias, *out, transB=1, domain="com.microsoft"))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("scale", [1e-42, 0.1, 3e38])
def test_quantising_any_float(scale, dtype):
    x = np.float32([0, scale, -scale, 3e-41, np.inf, -np.inf, 3.4e38, -3.4e38, np.nan])
    model, inputs = single("QuantizeLinear", x, Fixed(scale, "f"), Fixed(7, dtype))
    assert_same([ours(model, inputs)[0][:-1]], [theirs(model, inputs)[0][:-1]])


def assert_within_a_step(model, inputs):
    (result,), (expected,) = ours(model, inputs), theirs(model, inputs)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert np.abs(result.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize("is_global", [False, True])
def test_qlinear_pools_of_any_rank(is_global, rank, channels_last):
    x = codes(np.uint8, *(2, 3, 4, 5, 6)[:rank])
    op_type = "QLinearGlobalAveragePool" if is_global else "QLinearAveragePool"
    attributes = {"kernel_shape": None if is_global else [2] * (rank - 2)}
    attributes |= {"channels_last": channels_last, "domain": "com.microsoft"}
    assert_within_a_step(*single(op_type, x, *grid(0.1), *grid(0.11), **attributes))


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_qlinear_softmax_of_any_rank(rank, opset):
    operands = codes(np.uint8, *(2, 3, 4)[:rank]), *grid(0.02), *grid(1 / 256, 0)
    model, inputs = single("QLinearSoftmax", *operands, domain="com.microsoft")
    model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    assert_within_a_step(model, inputs)


SHAPES = [(4,), (3, 4), (2, 3, 4)], [(4,), (4, 5), (2, 4, 5)]


@pytest.mark.parametrize("right", SHAPES[1])
@pytest.mark.parametrize("left", SHAPES[0])
def test_quantised_matrix_products_of_any_rank(left, right):
    a, b = codes(np.uint8, *left), codes(np.uint8, *right, seed=1)
    scaled = a, *grid(0.1, 120), Fixed(b), *grid(0.1, 130), *grid(3, 128)
    assert_within_a_step(*single("QLinearMatMul", *scaled))

    rows = codes(np.uint8, *left[:-1], 1)
    columns = codes(np.uint8, *right[:-2], 1, 5) if len(right) > 1 else np.uint8(7)
    expected = (a.astype(np.int32) - rows) @ (b.astype(np.int32) - columns)
    assert_same(ours(*single("MatMulInteger", a, b, rows, columns)), [np.asarray(expected)])
