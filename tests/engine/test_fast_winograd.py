"""3x3 convolutions in fewer products: exact in integers, and within the bounds in floats."""

import numpy as np
import pytest

import tosakit
from tests.support.engines import assert_engines_agree, assert_same, outcome, run_on_kernels
from tests.support.random_graphs import FP32, I8, I32, GraphMaker, common_layer_graph
from tosakit.conformance.data.dot_product import DATA_SETS, DotProductSet, largest_factor
from tosakit.kernels.targets import TARGET_VARIABLE
from tosakit.kernels.winograd import WinogradKernel


def layer(image, weights, bias, zero_points=(0, 0), **attributes):
    maker = GraphMaker(0)
    dtype, total = (I8, I32) if image.dtype == np.int8 else (FP32, FP32)
    const = maker.builder.const
    operands = [maker.input(dtype, image.shape, image), const(weights, dtype), const(bias, total)]
    operands += [const([each], dtype) for each in zero_points]
    geometry = {"pad": [1] * 4, "stride": [1, 1], "dilation": [1, 1]} | attributes
    return maker.finish(maker.builder.add("CONV2D", operands, total, acc_type=total, **geometry))


def takes_winograd(graph, inputs):
    program, _ = tosakit.Session(graph, 1, "fast")._program_for(inputs)
    return any(isinstance(each, WinogradKernel) for each in program.executable().schedule.kernels)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("types", ["int8", "fp32"])
@pytest.mark.parametrize("op", ["CONV2D", "DEPTHWISE_CONV2D"])
def test_common_layers(op, types):
    for seed in range(100, 112):
        assert_engines_agree(*common_layer_graph(seed, op, types), threads=2)


@pytest.mark.parametrize("number", DATA_SETS)
def test_the_specifications_data_sets_meet_its_bounds(number):
    data = DotProductSet(number, 9 * 16, largest_factor([FP32, FP32], FP32))
    shapes = (1, 11, 12, 16), (16, 3, 3, 16), (16,)
    operands = (data.operand("CONV2D", role, shape, (3, 3)) for role, shape in enumerate(shapes))
    graph, inputs = layer(*operands)
    assert takes_winograd(graph, inputs)
    assert tosakit.verify(graph, outcome(graph, inputs, "fast"), inputs=inputs)


@pytest.mark.parametrize("factor", [30, 1e8])
def test_a_great_weight_that_meets_only_padding_stays_within_the_bounds(factor):
    weights = noise(16, 3, 3, 16)
    weights[:, 0, 0] *= factor
    graph, inputs = layer(noise(1, 8, 8, 16), weights, noise(16))
    assert takes_winograd(graph, inputs) == (factor < 100)
    assert tosakit.verify(graph, run_on_kernels(graph, inputs), inputs=inputs)


def test_a_local_bound_keeps_a_great_input_from_its_neighbours():
    image, weights = noise(1, 8, 8, 16), noise(16, 3, 3, 16)
    image[0, 3, 3], weights[:, 1, 1] = 1e20, 0
    graph, inputs = layer(image, weights, noise(16), local_bound=True)
    assert not takes_winograd(graph, inputs)
    assert tosakit.verify(graph, run_on_kernels(graph, inputs), inputs=inputs)


@pytest.mark.parametrize("special", [np.inf, np.nan, 3e38])
def test_infinity_is_not_turned_into_nan(special):
    image = np.ones((1, 8, 8, 16), np.float32)
    image[0, 3, 4, 5] = special
    graph, inputs = layer(image, np.ones((16, 3, 3, 16)), np.zeros(16))
    assert takes_winograd(graph, inputs)
    assert_same(outcome(graph, inputs, "fast"), outcome(graph, inputs, "reference"))


@pytest.mark.parametrize(("channels", "is_shorter"), [(917, True), (918, False)])
def test_the_greatest_integer_sums(channels, is_shorter, monkeypatch):
    monkeypatch.setenv(TARGET_VARIABLE, "portable")
    image, weights = np.full((1, 6, 6, channels), 127, np.int8), np.full((16, 3, 3, channels), -128)
    graph, inputs = layer(image, weights, np.zeros(16), (-128, 127))
    assert takes_winograd(graph, inputs) == is_shorter
    assert_engines_agree(graph, inputs)


def test_floats_do_not_depend_on_the_threads(eager_threads):
    graph, inputs = layer(noise(2, 29, 31, 24), noise(70, 3, 3, 24), noise(70))
    (one,), (five,) = (run_on_kernels(graph, inputs, threads).values() for threads in (1, 5))
    assert one.tobytes() == five.tobytes()
