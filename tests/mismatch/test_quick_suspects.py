"""The kernels that try suspects on large layers give what NumPy gives."""

import math

import numpy as np
import pytest

from tests.support.graphs import case, const, fed
from tosakit.mismatch.suspects import SUSPECTS, quickly
from tosakit.numerics.dtypes import DType
from tosakit.testgen.example import Example


def convolution(rng, operator):
    axes, is_depthwise = 2 + (operator == "CONV3D"), operator == "DEPTHWISE_CONV2D"
    kernel, stride, dilation = rng.integers(1, (4, 3, 3), (axes, 3)).T
    pad, places = rng.integers(0, 2, (axes, 2)), rng.integers(1, 5, axes)
    size = (places - 1) * stride + (kernel - 1) * dilation + 1 - pad.sum(1)
    size += 2 * stride * (size < 1)
    depth, channels = (rng.integers(16, 35), rng.integers(1, 3))[:: 1 if is_depthwise else -1]
    weight = (*kernel, depth, channels) if is_depthwise else (channels, *kernel, depth)
    biases = rng.choice([1, depth * channels if is_depthwise else channels])
    operands = [
        fed("int8", rng.integers(-128, 128, (rng.integers(1, 3), *size, depth))),
        const("int8", rng.integers(-128, 128, weight)),
        const("int32", rng.integers(-9999, 9999, biases)),
        *(const("int8", rng.integers(-128, 128, 1)) for _ in range(2)),
    ]
    window = {"pad": pad.ravel().tolist(), "stride": stride.tolist(), "dilation": dilation.tolist()}
    return case(operator, operands, "int32", acc_type=DType.INT32, **window)


def rescaling(rng, _operator):
    source, target = rng.choice(["int8", "int16", "int32"], 2).tolist()
    channels, peak = rng.integers(1, 40), min(np.iinfo(source).max, 1 << 17)
    x = fed(source, rng.integers(-peak, peak, (17, channels)))
    count = rng.choice([1, channels])
    multiplier, shift = rng.integers(1 << 30, 1 << 31, count), rng.integers(28, 42, count)
    zero_points = [const(x, rng.integers(-128, 128, 1) * (x == "int8")) for x in (source, target)]
    attributes = {
        "scale32": True,
        "per_channel": bool(count > 1),
        "rounding_mode": str(rng.choice(["SINGLE_ROUND", "DOUBLE_ROUND"])),
        "input_unsigned": source == "int8" != target != "int32" and bool(rng.integers(2)),
        "output_unsigned": False,
    }
    scales = [const("int32", multiplier), const("int8", shift)]
    return case("RESCALE", [x, *scales, *zero_points], target, **attributes)


@pytest.mark.parametrize("operator", ["CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "RESCALE"])
def test_each_suspect_and_the_right_result(monkeypatch, operator):
    make = rescaling if operator == "RESCALE" else convolution
    for seed in range(40 if make is rescaling else 16):
        example = Example(*make(np.random.default_rng(seed), operator))
        op = example.call(example.operations[0])
        op.host = type("Host", (), {"written_version": op.version})
        inputs = [example.sources[name] for name in op.node.inputs]
        for compute in [quickly.evaluate, *(x.compute for x in SUSPECTS if x.could_affect(op))]:
            monkeypatch.setattr(quickly, "_LEAST_ELEMENTS", math.inf)
            wanted = compute(op, inputs)
            monkeypatch.setattr(quickly, "_LEAST_ELEMENTS", 16)
            assert quickly.can_convolve(op) or quickly.can_rescale(op)
            np.testing.assert_array_equal(compute(op, inputs), wanted, strict=True)
