"""Cases that other converters got wrong, and the first model: PyTorch's ConvTranspose."""

import numpy as np
import pytest

import tosakit
from tests.onnx.models import Fixed, assert_same, ours, single

KERNEL = Fixed([[[1, 10, 100]]], np.float32)


def result(*arguments, **attributes):
    return ours(*single(*arguments, **attributes))[0].ravel().tolist()


@pytest.mark.parametrize(
    ("x", "attributes", "expected"),
    [
        ([1, 2, 3], {"pads": [1, 1], "output_padding": [1]}, [10, 102, 20, 203, 30, 300]),
        ([1, 2, 3], {"auto_pad": "SAME_UPPER"}, [1, 10, 102, 20, 203, 30]),
        ([1, 2, 3], {"auto_pad": "SAME_LOWER"}, [10, 102, 20, 203, 30, 300]),
        ([1, 2, 3, 4], {"pads": [3, 3]}, [20, 203, 30]),
    ],
)
def test_conv_transpose_crops_the_right_ends(x, attributes, expected):
    assert result("ConvTranspose", np.float32([[x]]), KERNEL, strides=[2], **attributes) == expected


def test_average_pool_does_not_count_what_ceil_mode_adds():
    x = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    assert result("AveragePool", x, ceil_mode=1, count_include_pad=1, **window)[-1] == 4


def test_quantize_rounds_to_even_before_adding_the_zero_point():
    x = np.float32([0.25, 0.75, 1.25, 1.75])
    assert result("QuantizeLinear", x, Fixed(0.5, np.float32), Fixed(1, np.uint8)) == [1, 3, 3, 5]


def test_cast_truncates():
    assert result("Cast", np.float32([2.7, -2.7]), to=6) == [2, -2]


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize(
    "path",
    [
        "first-graphs/onnx_convtranspose/TestOperators.test_convtranspose.expect",
        "as-copied/onnx_convtranspose.txt",
    ],
)
def test_first_model_gives_its_stored_result(shared_data, cli, tmp_path, path, engine):
    folder = shared_data / "first-graphs" / "onnx_convtranspose"
    arguments = "-i", folder / "input.npy", "-o", tmp_path, "--engine", engine
    assert cli("run", shared_data / path, *arguments).status == 0
    assert_same([np.load(tmp_path / "2.npy")], [np.load(folder / "expected.npy")])


def test_first_model_takes_another_weight(shared_data):
    folder = shared_data / "first-graphs" / "onnx_convtranspose"
    graph = tosakit.load(folder / "TestOperators.test_convtranspose.expect")
    inputs = {"onnx::ConvTranspose_0": np.load(folder / "input.npy")}
    session = tosakit.Session(graph, engine="reference")
    assert not session.run(inputs | {"weight": np.zeros((3, 3, 3, 3), np.float32)})["2"].any()
    assert session.run(inputs)["2"].any()
