"""FFTs, narrow floats, SCATTER, and arguments that only a run gives."""

import numpy as np
import pytest

import tosakit
from tests.support.engines import assert_engines_agree, fallbacks, outcome, run_on_kernels
from tests.support.random_graphs import (
    DOT_CASES,
    FP8,
    FP16,
    FP32,
    I8,
    I16,
    I32,
    I48,
    SCALE,
    GraphMaker,
    dot_product_graph,
    narrow_product_graph,
)
from tosakit.runtime.model import TosaModel
from tosakit.versions import Version


def assert_kernels_agree(graph, inputs):
    assert not fallbacks(graph)
    assert_engines_agree(graph, inputs)


def transform(op, shape, **attrs):
    maker = GraphMaker(0)
    parts = [
        maker.input(FP32, shape, maker.rng.normal(size=shape)) for _ in range(1 + (op == "FFT2D"))
    ]
    return maker.finish(*maker.builder.add_many(op, parts, [FP32] * 2, local_bound=True, **attrs))


@pytest.mark.parametrize("shape", [(1, 1, 1), (11, 1, 512), (1, 8, 1), (3, 16, 32)])
@pytest.mark.parametrize(
    ("op", "attrs"), [("RFFT2D", {}), ("FFT2D", {}), ("FFT2D", {"inverse": True})]
)
def test_transforms_meet_the_specifications_bounds(op, attrs, shape):
    graph, inputs = transform(op, shape, **attrs)
    assert not fallbacks(graph)
    tosakit.assert_conforms(TosaModel(graph), run_on_kernels(graph, inputs), inputs=inputs)


def test_a_transform_spreads_infinities_as_its_sums_do():
    graph, inputs = transform("RFFT2D", (1, 4, 8))
    inputs[graph.main.inputs[0]][0, 1, 2] = np.inf
    np.testing.assert_equal(*(outcome(graph, inputs, each) for each in ("fast", "reference")))


@pytest.mark.parametrize("dtype", FP8)
def test_rounding_to_fp8(dtype):
    """Every fp16, which has each tie, and its neighbours in fp32."""
    bits = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32).view(np.int32)
    x = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)
    maker = GraphMaker(0)
    with np.errstate(invalid="ignore"):
        assert_kernels_agree(
            *maker.finish(maker.builder.add("CAST", [maker.input(FP32, x.shape, x)], dtype))
        )


@pytest.mark.parametrize("nan_mode", ["PROPAGATE", "IGNORE"])
@pytest.mark.parametrize("dtype", FP8)
def test_padding_never_wins_a_pool_of_fp8(dtype, nan_mode):
    maker = GraphMaker(0)
    x = maker.input(dtype, (1, 2, 2, 1), np.reshape([-448, -1, 2, np.nan], (1, 2, 2, 1)))
    window = {"kernel": [2, 2], "stride": [1, 1], "pad": [1] * 4, "nan_mode": nan_mode}
    assert_kernels_agree(*maker.finish(maker.builder.add("MAX_POOL2D", [x], **window)))


def test_narrow_products():
    for seed in range(24):
        assert_kernels_agree(*narrow_product_graph(seed))


def test_scales_that_fp32_cannot_multiply_out_still_give_the_product():
    maker, operands = GraphMaker(0, Version.V1_1), []
    for exponent in (127, -127):
        operands.append(maker.input(FP8[0], (1, 1, 32), np.full((1, 1, 32), 4.0)))
        operands.append(maker.input(SCALE, (1, 1, 1), [[[2.0**exponent]]]))
    product = maker.builder.add("MATMUL_T_BLOCK_SCALED", operands, FP32, block_size=32)
    assert outcome(*maker.finish(product), "fast")[product.name] == 512


@pytest.mark.parametrize("indices", [[4, 0, 2], [1, 3, 1], [0, 5, 1], [-1, 0, 1]])
def test_scatter_checks_its_indices(indices):
    maker = GraphMaker(0)
    places = maker.input(I32, (2, 3), [[0, 1, 2], indices])
    operands = maker.input(I8, (2, 5, 37)), places, maker.input(I8, (2, 3, 37))
    assert_kernels_agree(*maker.finish(maker.builder.add("SCATTER", operands)))


def test_dot_products_with_zero_points_from_inputs():
    cases = [*DOT_CASES, *[case for case in DOT_CASES if case[1] == "int8"] * 2]
    for seed, case in enumerate(cases):
        assert_kernels_agree(*dot_product_graph(seed, *case, is_dynamic=True))


def with_arguments(seed):
    maker = GraphMaker(seed)
    maker.is_dynamic, b = True, maker.builder
    if seed % 2:
        x = maker.input(maker.pick(I8, I16, I32, I48), maker.pick((), (9,), (2, 3, 17)))
        return maker.finish(maker.rescale(x, maker.pick(I8, I16, I32)))
    dtype = maker.pick(I8, I8, I16, I32, FP16)
    x, zero_points = maker.input(dtype, (1, 4, 4, 9)), [maker.zero_point(dtype) for _ in "ab"]
    if dtype is I32 or seed % 3 == 0:
        shift = maker.argument([maker.pick(0, 1, 9, 63) * (dtype is I32)], I8)
        return maker.finish(b.add("MUL", [x, x, shift], I32 if dtype.is_integer else None))
    window = {"kernel": [2, 2], "stride": [2, 2], "pad": [1] * 4}
    accumulator = I32 if dtype.is_integer else FP32
    pooled = b.add("AVG_POOL2D", [x, *zero_points], acc_type=accumulator, **window)
    return maker.finish(pooled, b.add("NEGATE", [x, *zero_points]))


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(1000), marks=pytest.mark.slow)])
def test_other_operators_with_arguments_from_inputs(seeds):
    for seed in seeds:
        assert_kernels_agree(*with_arguments(seed))
