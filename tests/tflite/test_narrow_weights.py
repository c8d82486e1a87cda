"""Weights that a DEQUANTIZE widens reach the kernels as narrow as the model has them."""

import numpy as np
import pytest

import tosakit
from tests.support.engines import planned_steps
from tests.support.tflite_models import ModelBuilder

DEPTH, UNITS = 256, 320


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point"),
    [("float16", None, 0), ("int8", 0.5, 3), ("int8", np.arange(1, UNITS + 1) / 4, 0)],
)
def test_a_fully_connected_layer(dtype, scale, zero_point):
    rng, builder = np.random.default_rng(0), ModelBuilder()
    codes = rng.integers(-9, 9, (UNITS, DEPTH)).astype(dtype)
    wide = builder.tensor("float32", codes.shape)
    builder.operator("DEQUANTIZE", [builder.constant(codes, scale, zero_point)], [wide])
    inputs = builder.input("float32", (1, DEPTH)), wide, -1
    builder.operator("FULLY_CONNECTED", inputs, [builder.output("float32", (1, UNITS))])
    model, x = tosakit.load(builder.bytes()), rng.integers(-3, 4, (1, DEPTH)).astype(np.float32)
    (result,) = tosakit.Session(model, 1, "fast").run({model.inputs[0].name: x}).values()
    expected = x @ (codes.astype(float) - zero_point).T * (1 if scale is None else scale)
    np.testing.assert_array_equal(result, expected)
    (step,) = planned_steps(model.graph)
    assert max(view.buffer.bytes for view in step.reads()) == codes.nbytes
