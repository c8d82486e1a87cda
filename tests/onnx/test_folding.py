"""Constants folded into a convolution change the last places of its result, and nothing else."""

import numpy as np
import pytest

from tests.onnx.models import Fixed, assemble, floats, load, operators, ours, single, theirs
from tests.onnx.qdq import Network

LARGEST = np.finfo(np.float32).max
SPECIAL = np.float32([0, 1, 0.25, 3, 1e-45, 1e-38, 1e-25, 1e25, LARGEST, np.inf, np.nan])
ORDINARY = np.float32([0, 0, 1, 0.25, 3, 1e-15, 1e15])


def finished(network, output, x):
    return assemble(network.nodes, {"x": x}, [output], network.constants), {"x": x}


def assert_same_floats(result, expected):
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=3e-45)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[is_number]), np.signbit(expected[is_number]))


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_a_mask_of_the_least_float(engine):
    n = Network()
    output = n.node("Mul", n.node("MatMul", "x", np.float32([[2]])), -LARGEST)
    (result,) = ours(*finished(n, output, np.float32([[0], [0.25]])), engine)
    assert_same_floats(result, np.float32([[-0.0], [-LARGEST / 2]]))


@pytest.mark.parametrize("steps", [["Mul"], ["Add"], ["Sub"], ["Mul", "Add"], ["Add", "Mul"]])
@pytest.mark.parametrize("op_type", ["MatMul", "Conv", "ConvTranspose"])
def test_special_constants_after_a_product(op_type, steps):
    """Each step is held to what onnxruntime gives for the result of the product alone."""
    random = np.random.default_rng(len(op_type))
    shape = (-1, 1) if op_type == "MatMul" else (-1, 1, 1)
    x = np.concatenate([ORDINARY, -ORDINARY, np.float32([np.inf, np.nan])]).reshape(shape)
    for _ in range(25):
        weight = random.choice(np.float32([0.75, -3, 1e-20, 1e20]))
        n = Network()
        output = n.node(op_type, "x", weight.reshape([1] * x.ndim))
        (expected,) = ours(*finished(n, output, x))
        for step in steps:
            constant = random.choice(SPECIAL) * random.choice(np.float32([1, -1]))
            output = n.node(step, output, constant)
            (expected,) = theirs(*single(step, expected, Fixed(constant)))
        assert_same_floats(ours(*finished(n, output, x))[0], expected)


def batch_norm(n, source, gain, mean):
    ones = np.ones(len(gain), np.float32)
    return n.node("BatchNormalization", source, gain, ones / 4, mean, ones * 3)


def test_an_ordinary_batch_norm_is_folded_whatever_its_signs():
    n = Network()
    sums = n.node("Conv", "x", floats(3, 2, 3, 3), floats(3))
    output = batch_norm(n, sums, np.float32([-2, 0, 0.5]), floats(3))
    model, inputs = finished(n, output, floats(1, 2, 5, 5))
    assert operators(load(model)) == {"TRANSPOSE": 2, "CONV2D": 1}
    np.testing.assert_allclose(ours(model, inputs)[0], theirs(model, inputs)[0], atol=1e-5)


@pytest.mark.parametrize(("gain", "mean"), [(1, 1e7), (1e10, 1e30)])
def test_batch_norm_takes_the_mean_off_first(gain, mean):
    n, x = Network(), np.float32(mean) + np.float32([[0], [1], [2]])
    output = batch_norm(n, "x", np.float32([gain]), np.float32([mean]))
    expected = (x - np.float32(mean)) / np.sqrt(3 + 1e-5) * gain + 0.25
    np.testing.assert_allclose(ours(*finished(n, output, x))[0], expected, rtol=1e-6)


@pytest.mark.parametrize(("op_type", "zero"), [("Add", 0.0), ("Add", -0.0), ("Sub", -0.0)])
def test_a_zero_may_change_the_sign_of_a_zero(op_type, zero):
    model, inputs = single(op_type, np.float32([0.0, -0.0]), Fixed(zero, "f"))
    assert_same_floats(ours(model, inputs)[0], theirs(model, inputs)[0])


def test_integer_constants_whose_sum_overflows():
    n = Network()
    sums = n.node("MatMulInteger", "x", np.int8([[100]]))
    output = n.node("Add", n.node("Add", sums, np.int32(2**31 - 1)), np.int32(50))
    assert ours(*finished(n, output, np.int8([[-1]])))[0].item() == 2**31 - 51
