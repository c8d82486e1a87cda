"""What onnx has added since 1.21. The installed one may lack it, so lowerings fold constants."""

import numpy as np
import pytest

from tests.onnx.models import assert_same, floats
from tosakit import symbolic as sym
from tosakit.onnx.quantized.propagation import lower
from tosakit.symbolic.remainders import floored_remainder


def folded(operator, *operands, **attributes):
    return lower(operator, *map(sym.constant, operands), **attributes).value()


@pytest.mark.parametrize(
    ("direction", "expected"), [("LEFT", [-6, -128, 0, 0, 0]), ("RIGHT", [-2, 32, -1, 0, -1])]
)
def test_shifts_of_signed_integers(direction, expected):
    x, places = np.int8([-3, 64, -3, 3, -3]), np.int8([1, 1, 8, -1, -1])
    assert folded("BitShift", x, places, direction=direction).tolist() == expected


def test_a_floored_remainder_has_the_sign_of_the_divisor():
    a, b = np.float32([[5.5], [-5.5], [4]]), np.float32([2, -2, np.inf])
    assert_same([floored_remainder(sym.constant(a), sym.constant(b)).value()], [np.mod(a, b)])


def test_gemm_of_a_batch():
    a, b, c = floats(2, 4, 3), floats(4, 5), floats(5)
    assert_same([folded("Gemm", a, b, c, transA=1)], [a.swapaxes(1, 2) @ b + c])


def test_scattered_means_of_integers_round_down():
    operands = np.int8([100, -1, 7]), np.int32([0, 1, 0]), np.int8([100, -2, 101])
    assert folded("ScatterElements", *operands, reduction="mean").tolist() == [100, -2, 7]


def test_space_to_depth_undoes_depth_to_space():
    x, attributes = floats(1, 8, 2, 3), {"blocksize": 2, "mode": "CRD"}
    image = folded("DepthToSpace", x, **attributes)
    assert_same([folded("SpaceToDepth", image, **attributes)], [x])


@pytest.mark.parametrize(("operator", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_functions_that_are_accurate_near_zero(operator, function):
    x = np.float32([1e-8, -0.5, 3])
    assert_same([folded(operator, x)], [function(x)], atol=0)


def test_attention_within_a_window():
    zeros, values = np.zeros((1, 1, 4, 1), np.float32), np.float32([[[[1], [3], [8], [10]]]])
    window = {"left_window_size": 1, "right_window_size": 0}
    result, *_ = lower("Attention", *map(sym.constant, (zeros, zeros, values)), outputs=1, **window)
    assert result.value().ravel().tolist() == [1, 2, 5.5, 9]
