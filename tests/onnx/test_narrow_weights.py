"""Quantised and half-precision weights reach the kernels as narrow as the model has them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import tosakit
from tests.onnx.models import assemble, assert_same, floats, load, operators, ours, theirs
from tests.onnx.qdq import Network
from tests.support.engines import planned_steps

DEPTH, COLUMNS = 256, 320
RNG = np.random.default_rng(0)


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def dequantized(dtype, shape, scales, **attributes):
    constants = {"q": codes(dtype, *shape), "s": floats(*scales), "z": codes(dtype, *scales)}
    return helper.make_node("DequantizeLinear", ["q", "s", "z"], ["w"], **attributes), constants


def cast(shape):
    node = helper.make_node("Cast", ["q"], ["w"], to=TensorProto.FLOAT)
    return node, {"q": floats(*shape).astype(np.float16)}


PLAIN, TURNED = (DEPTH, COLUMNS), (COLUMNS, DEPTH)
WIDENINGS = {
    "int8": (dequantized(np.int8, PLAIN, ()), 1),
    "uint8 by column": (dequantized(np.uint8, PLAIN, [COLUMNS]), 1),
    "int8 by column, turned": (dequantized(np.int8, TURNED, [COLUMNS], axis=0), 1),
    "int8 by row": (dequantized(np.int8, PLAIN, [DEPTH], axis=0), 1),
    "int8 blocks": (dequantized(np.int8, PLAIN, (8, COLUMNS), axis=0, block_size=32), 1),
    "int4 blocks": (dequantized(ml_dtypes.int4, PLAIN, (8, COLUMNS), axis=0, block_size=32), 0.5),
    "uint4 blocks, turned": (
        dequantized(ml_dtypes.uint4, TURNED, (COLUMNS, 4), block_size=64),
        0.5,
    ),
    "int4 by column": (dequantized(ml_dtypes.int4, PLAIN, [COLUMNS]), 0.5),
    "fp16": (cast(PLAIN), 2),
    "fp16, turned": (cast(TURNED), 2),
}


def largest_read(model):
    return max(
        view.buffer.bytes for step in planned_steps(load(model).graph) for view in step.reads()
    )


@pytest.mark.parametrize("name", WIDENINGS)
def test_widened_weights(name):
    (widening, constants), bytes_each = WIDENINGS[name]
    product = helper.make_node("Gemm", ["x", "w", "b"], ["y"], transB=int("turned" in name))
    inputs = {"x": floats(2, DEPTH)}
    model = assemble([widening, product], inputs, ["y"], constants | {"b": floats(COLUMNS)})
    assert_same(ours(model, inputs, "fast"), theirs(model, inputs))
    assert largest_read(model) == DEPTH * COLUMNS * bytes_each


def test_a_half_precision_gemm():
    inputs = {"x": floats(1, DEPTH).astype(np.float16)}
    constants = {"w": floats(*TURNED).astype(np.float16), "b": floats(COLUMNS).astype(np.float16)}
    product = helper.make_node("Gemm", ["x", "w", "b"], ["y"], transB=1)
    model = assemble([product], inputs, ["y"], constants)
    assert_same(ours(model, inputs, "fast"), theirs(model, inputs), rtol=1e-3)
    assert largest_read(model) == DEPTH * COLUMNS * 2


@pytest.mark.parametrize("bits", [4, 8])
def test_matmul_n_bits_for_any_count_of_rows(bits):
    constants = {
        "q": codes(np.uint8, COLUMNS, 8, 4 * bits),
        "s": floats(COLUMNS, 8),
        "z": codes(np.uint8, COLUMNS, bits),
    }
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": 32}
    node = helper.make_node(
        "MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", **sizes
    )
    model = assemble([node], {"x": floats(1, DEPTH)}, ["y"], constants)
    assert largest_read(model) == DEPTH * COLUMNS * bits // 8
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    session = tosakit.Session(load(model), 2, "fast")
    for rows in (7, 1, 2, 101, 200):
        inputs = {"x": floats(rows, DEPTH)}
        assert_same(list(session.run(inputs).values()), theirs(model, inputs))


@pytest.mark.parametrize("name", ["int8 by column, turned", "uint4 blocks, turned", "fp16, turned"])
def test_an_embedding_for_any_count_of_tokens(name):
    (widening, constants), bytes_each = WIDENINGS[name]
    nodes = [widening, helper.make_node("Gather", ["w", "x"], ["y"])]
    model = assemble(nodes, {"x": np.array([1, 2])}, ["y"], constants)
    assert largest_read(model) == DEPTH * COLUMNS * bytes_each
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "tokens"
    session = tosakit.Session(load(model), 1, "fast")
    for count in (5, 1, 40):
        inputs = {"x": RNG.integers(-COLUMNS, COLUMNS, count)}
        assert_same(list(session.run(inputs).values()), theirs(model, inputs), rtol=0)


def test_a_large_quantised_convolution_still_makes_room_for_its_bias(monkeypatch):
    """One channel has all but vanished, so that its bias is beyond int32."""
    n, scales = Network(), np.full(COLUMNS, 2**-12, np.float32)
    scales[0] = 2**-40
    weight = n.node("DequantizeLinear", codes(np.int8, COLUMNS, DEPTH, 1), scales, axis=0)
    sums = n.node("Conv", n.input(1, DEPTH, 3, scale=2**-6), weight, floats(COLUMNS))
    model = n.model(sums, 2**-4)
    assert_same(ours(model, n.inputs), theirs(model, n.inputs), atol=2**-4)
    kept = operators(load(model))
    monkeypatch.setattr("tosakit.symbolic.narrow._LEAST_WEIGHTS", 1 << 30)
    assert kept == operators(load(model))
