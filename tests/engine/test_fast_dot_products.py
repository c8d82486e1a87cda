"""Convolutions and matrix products on kernels equal those of the reference engine."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engines import assert_engines_agree, fallbacks, outcome
from tests.support.random_graphs import (
    DOT_CASES,
    DOT_TYPES,
    FP32,
    I8,
    I32,
    GraphMaker,
    dot_product_graph,
)
from tosakit.versions import Version

pytestmark = pytest.mark.usefixtures("eager_threads")


@pytest.mark.parametrize(("op", "types"), DOT_CASES)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), threads=st.sampled_from([1, 2]))
def test_sizes_around_the_tiles(op, types, seed, threads):
    graph, inputs = dot_product_graph(seed, op, types)
    assert not fallbacks(graph)
    assert_engines_agree(graph, inputs, threads)


def convolution(op, types, image, weights, **geometry):
    maker = GraphMaker(sum(image))
    input_type, weight_type, output_type, accumulator = DOT_TYPES[types]
    const = maker.builder.const
    columns = weights[2] * weights[3] if op == "DEPTHWISE_CONV2D" else weights[0]
    operands = [
        maker.input(input_type, image, maker.rng.integers(-3, 4, image)),
        const(maker.rng.integers(-7, 8, weights), weight_type),
        const(maker.data(output_type, columns), output_type),
        const([5 * (input_type is I8)], input_type),
        const([-125 * (types == "int8")], weight_type),
    ]
    if op != "TRANSPOSE_CONV2D":
        geometry = {"pad": [1] * 4, "stride": [1, 1], "dilation": [1, 1]} | geometry
    result = maker.builder.add(op, operands, output_type, acc_type=accumulator, **geometry)
    return maker.finish(result)


BLOCKED = {
    "rows in blocks": ("CONV2D", (2, 37, 41, 5), (20, 3, 3, 5), {}),
    "a line too long for a block": ("CONV2D", (1, 2, 1501, 67), (9, 3, 3, 67), {}),
    "pointwise in blocks": ("CONV2D", (1, 31, 29, 40), (70, 1, 1, 40), {"pad": [0] * 4}),
    "weights that stay bytes": ("CONV2D", (1, 5, 5, 171), (101, 3, 3, 171), {}),
    "one position": ("CONV2D", (1, 1, 1, 301), (250, 1, 1, 301), {"pad": [0] * 4}),
    "far dilation": (
        "CONV2D",
        (1, 33, 33, 9),
        (8, 3, 3, 9),
        {"pad": [36] * 4, "dilation": [36] * 2},
    ),
    "far padding": ("CONV2D", (1, 3, 2, 3), (4, 2, 2, 3), {"pad": [300, 0, 0, 200]}),
    "depthwise in blocks": ("DEPTHWISE_CONV2D", (2, 45, 71, 41), (3, 3, 41, 1), {"stride": [2, 2]}),
    "depthwise, very wide": ("DEPTHWISE_CONV2D", (1, 1, 65537, 1), (3, 3, 1, 2), {}),
    "depthwise, long kernel": ("DEPTHWISE_CONV2D", (1, 30, 700, 3), (2, 601, 3, 1), {}),
    "stride beyond the kernel": (
        "TRANSPOSE_CONV2D",
        (1, 19, 23, 6),
        (10, 2, 3, 6),
        {"out_pad": [-1, 2, -2, 0], "stride": [5, 2]},
    ),
}


@pytest.mark.parametrize("types", ["int8", "int16", "fp32"])
@pytest.mark.parametrize("case", BLOCKED)
def test_sizes_beyond_one_block(case, types):
    op, image, weights, geometry = BLOCKED[case]
    graph, inputs = convolution(op, types, image, weights, **geometry)
    assert not fallbacks(graph)
    assert_engines_agree(graph, inputs, threads=2)


def matmul(maker, a, b, output_type, a_zp=0, op="MATMUL"):
    zero_points = [maker.builder.const([each], a.type.dtype) for each in (a_zp, 0)]
    return maker.finish(maker.builder.add(op, [a, b, *zero_points], output_type))


def test_pairs_of_products_do_not_saturate():
    maker = GraphMaker(0)
    a, b = maker.input(I8, (1, 1, 2), [[[127, 127]]]), maker.builder.const([[[127], [127]]], I8)
    (result,) = outcome(*matmul(maker, a, b, I32, a_zp=-128), "fast").values()
    assert result.item() == 64770


def test_a_passing_overflow_of_the_accumulator_is_unpredictable():
    maker, depth = GraphMaker(0), 140_000
    a = maker.input(I8, (1, 1, depth), np.full((1, 1, depth), 127))
    b = maker.builder.const(np.repeat([127, -127], depth // 2).reshape(1, depth, 1), I8)
    assert "accumulator-overflow" in outcome(*matmul(maker, a, b, I32, a_zp=-128), "fast")


@pytest.mark.parametrize(
    ("op", "left", "right"),
    [
        ("MATMUL", (2, 3, 7, 5), (1, 3, 5, 9)),
        ("MATMUL", (4, 7, 5), (5, 9)),
        ("MATMUL_T", (7, 5), (3, 9, 5)),
    ],
)
def test_batches_broadcast(op, left, right):
    maker = GraphMaker(1, Version.V1_1)
    graph, inputs = matmul(maker, maker.input(FP32, left), maker.input(FP32, right), FP32, op=op)
    assert not fallbacks(graph)
    assert_engines_agree(graph, inputs)


def test_floats_do_not_depend_on_the_threads():
    graph, inputs = convolution("CONV2D", "fp32", (1, 30, 30, 32), (48, 3, 3, 32))
    noise = {name: np.random.default_rng(0).normal(size=x.shape) for name, x in inputs.items()}
    noise = {name: x.astype(np.float32) for name, x in noise.items()}
    (one,), (five,) = (outcome(graph, noise, "fast", threads).values() for threads in (1, 5))
    (exact,) = outcome(graph, noise, "reference").values()
    assert one.tobytes() == five.tobytes()
    np.testing.assert_allclose(one, exact, rtol=0, atol=1e-5 * np.abs(exact).max())
