"""Five graphs of other tools, each built again in a few lines from its constants."""

import numpy as np
import pytest

import tosakit


def conv2d_1x1(weight, bias):
    b = tosakit.GraphBuilder()
    x = b.input("x", (1, 49, 42, 28), "int8")
    y = b.conv2d(x, b.const(weight, "int4"), bias, input_zp=51, pad=(0, 9, 9, 0))
    return b.finish({"y": y})


def depthwise_conv2d_5x5(weight, bias):
    b = tosakit.GraphBuilder()
    x = b.input("x", (1, 4, 65537, 1), "int8")
    y = b.depthwise_conv2d(x, weight, bias, input_zp=-118, weight_zp=-50, pad=(1, 1, 1, 0))
    return b.finish({"y": y})


def transpose_conv2d_2x2(weight, bias):
    b = tosakit.GraphBuilder()
    x = b.input("x", (1, 49, 33, 1), "int8")
    y = b.transpose_conv2d(x, b.const(weight, "int4"), bias, input_zp=69, out_pad=(1, 0, -1, 0))
    return b.finish({"y": y})


def transpose_conv2d_5x5(weight, bias):
    b = tosakit.GraphBuilder()
    x = b.cast(b.input("x", (8, 14, 20, 5), "fp16"), "fp32")  # 1.0 has no fp16 x fp16 into fp32
    y = b.transpose_conv2d(x, weight, bias, out_pad=(-1, -1, 1, 0), stride=(8, 1))
    return b.finish({"y": y})


def onnx_convtranspose(weight):
    b = tosakit.GraphBuilder()
    x = b.transpose(b.input("x", (2, 3, 4, 5), "fp32"), (0, 2, 3, 1))
    y = b.transpose_conv2d(x, weight, out_pad=(-1, 1, -1, 1), stride=(3, 3))
    return b.finish({"y": b.transpose(y, (0, 3, 1, 2))})


def assert_gives(graph, given, stored):
    x, expected = np.load(given), np.load(stored)
    result = tosakit.Session(graph, engine="reference").run([x])["y"]
    tolerance = 1e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "build", [conv2d_1x1, depthwise_conv2d_5x5, transpose_conv2d_2x2, transpose_conv2d_5x5]
)
def test_arms_conformance_tests(shared_data, build):
    (folder,) = (shared_data / "first-graphs").glob(f"{build.__name__}_*")
    (convolution,) = tosakit.load(folder / "test.tosa").operators
    graph = build(*(each.value for each in convolution.inputs[1:]))
    assert_gives(graph, folder / "input-0.npy", folder / "expected-result-0.npy")


def test_pytorchs_transposed_convolution(shared_data):
    pytest.importorskip("onnx")
    folder = shared_data / "first-graphs" / "onnx_convtranspose"
    _, convolution, _ = tosakit.load(folder / "TestOperators.test_convtranspose.expect").operators
    graph = onnx_convtranspose(convolution.inputs[1].value)
    assert_gives(graph, folder / "input.npy", folder / "expected.npy")
