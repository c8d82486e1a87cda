"""The reference engine equals naive loops, also in what it calls unpredictable."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tosakit
from tests.ops import scalar
from tests.support.graphs import case, const, fed, rescale, zeros
from tosakit.numerics.dtypes import DTYPES, DType
from tosakit.versions import Version

CONVOLUTION_ROWS = [
    ("int8", "int8", "int32", "int32"),
    ("int8", "int4", "int32", "int32"),
    ("int16", "int8", "int48", "int48"),
    ("fp16", "fp16", "fp16", "fp32"),
    ("bf16", "bf16", "bf16", "fp32"),
    ("fp32", "fp32", "fp32", "fp32"),
    ("fp8e4m3", "fp8e4m3", "fp16", "fp16"),
]
seeds = st.integers(0, 2**32).map(np.random.default_rng)


def integers(label):
    low, high = DTYPES[label].limits
    return st.sampled_from([low, low + 1, -1, 0, 1, high]) | st.integers(low, high)


def values(rng, label, shape):
    """Random data, a third of it at the ends of an integer type's range."""
    dtype = DTYPES[label]
    if dtype.is_float:
        return rng.uniform(-2, 2, shape).astype(dtype.numpy)
    spread = rng.integers(*dtype.limits, shape, endpoint=True)
    return np.where(rng.random(shape) < 1 / 3, rng.choice(dtype.limits, shape), spread).astype(
        dtype.numpy
    )


def assert_same_outcome(ours, compute):
    try:
        expected = compute()
    except scalar.Unpredictable:
        with pytest.raises(tosakit.UnpredictableError):
            ours.run()
    else:
        assert ours.run().tolist() == np.asarray(expected, object).tolist()


def sizes(count, low, high):
    return st.tuples(*[st.integers(low, high)] * count)


@pytest.mark.parametrize("kind", ["CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"])
@given(data=st.data(), row=st.sampled_from(CONVOLUTION_ROWS), rng=seeds)
def test_convolutions(kind, data, row, rng):
    axes = 3 if kind == "CONV3D" else 2
    size, kernel, stride, dilation = (data.draw(sizes(axes, 1, top)) for top in (4, 3, 6 - axes, 2))
    batch, channels, filters = data.draw(sizes(3, 1, 5 - axes))
    pad = list(data.draw(sizes(2 * axes, 0, 8 - 2 * axes)))
    if kind == "TRANSPOSE_CONV2D":
        pad = [amount + 1 - kernel[side // 2] for side, amount in enumerate(pad)]
        attrs = {"out_pad": pad}
        assume(
            all((size[i] - 1) * stride[i] + kernel[i] + sum(pad[2 * i :][:2]) > 0 for i in (0, 1))
        )
    else:
        for axis in range(axes):
            travel = size[axis] + sum(pad[2 * axis :][:2]) - (kernel[axis] - 1) * dilation[axis] - 1
            pad[2 * axis + 1] += -travel if travel < 0 else -travel % stride[axis]
        attrs = {"pad": pad, "dilation": dilation}
    is_depthwise = kind == "DEPTHWISE_CONV2D"
    x = values(rng, row[0], (batch, *size, channels))
    weight = values(
        rng, row[1], (*kernel, channels, filters) if is_depthwise else (filters, *kernel, channels)
    )
    bias = values(rng, row[2], data.draw(st.sampled_from([1, filters * channels**is_depthwise])))
    if bias.dtype.kind == "i" and data.draw(st.integers(0, 3)):
        bias //= 2  # mostly clear of overflow
    points = [data.draw(integers(label)) if label == "int8" else 0 for label in row[:2]]
    operands = [fed(row[0], x), const(row[1], weight), const(row[2], bias)]
    operands += [const(label, [point]) for label, point in zip(row, points, strict=False)]
    ours = case(kind, operands, row[2], stride=stride, acc_type=DTYPES[row[3]], **attrs)
    output = ours.graph.main.tensors["result-0"].type
    bits = None if output.dtype.is_float else output.dtype.bits

    def expected():
        return scalar.convolution(
            kind, x, weight, bias, points, stride, dilation, pad, output.shape, bits
        )

    if bits:
        assert_same_outcome(ours, expected)
    else:
        half_a_unit = {"fp16": 2**-11, "bf16": 2**-8, "fp32": 2**-24}[row[2]]
        np.testing.assert_allclose(
            ours.run().astype(float), expected().astype(float), half_a_unit, 1e-7
        )


@pytest.mark.parametrize("order", ["rises first", "alternates"])
def test_a_running_sum_may_overflow_although_the_total_fits(order):
    count = 140_000  # 70,000 products of 255 * 127 pass 2**31
    signs = (
        np.repeat([1, -1], count // 2) if order == "rises first" else np.tile([1, -1], count // 2)
    )
    a, b = fed("int8", np.full((1, 1, count), 127)), const("int8", 127 * signs.reshape(1, -1, 1))
    product = case("MATMUL", [a, b, const("int8", [-128]), const("int8", [0])], "int32")
    if order == "alternates":
        assert product.run().item() == 0
        return
    with pytest.raises(
        tosakit.UnpredictableError, match=r"at element \[0, 0, 0\], the running sum"
    ):
        product.run()


@given(data=st.data(), label=st.sampled_from(["int8", "int16"]), rng=seeds)
def test_pools(data, label, rng):
    kernel, stride, steps = (data.draw(sizes(2, 1, 4)) for _ in range(3))
    pad = [data.draw(st.integers(0, kernel[side // 2] - 1)) for side in range(4)]
    size = [(steps[i] - 1) * stride[i] + kernel[i] - sum(pad[2 * i :][:2]) for i in (0, 1)]
    assume(min(size) > 0)
    x = values(rng, label, (2, *size, 2))
    points = [data.draw(integers(label)) if label == "int8" else 0 for _ in range(2)]
    window = {"kernel": kernel, "stride": stride, "pad": pad}
    operands = [fed(label, x), *(const(label, [point]) for point in points)]
    means = case("AVG_POOL2D", operands, label, acc_type=DType.INT32, **window).run()
    peaks = case("MAX_POOL2D", operands[:1], label, **window).run()
    for index in np.ndindex(2, *steps, 2):
        cells = scalar.window_cells(x, *index, **window)
        assert means[index] == scalar.average(cells, *points, DTYPES[label].bits)
        assert peaks[index] == max(cells)


@given(
    data=st.data(),
    source=st.sampled_from(["int8", "int16", "int32", "int48"]),
    target=st.sampled_from(["int8", "int16", "int32"]),
    scale32=st.booleans(),
    double_round=st.booleans(),
)
def test_rescale(data, source, target, scale32, double_round):
    scale32 &= source != "int48"
    double_round &= scale32
    x = data.draw(st.lists(integers(source), min_size=3, max_size=3))
    multipliers = data.draw(sizes(3, 0, (1 << (31 if scale32 else 15)) - 1))
    shifts = data.draw(sizes(3, 2, 62) | sizes(3, 30, 40))
    points = [data.draw(integers(label)) if label == "int8" else 0 for label in (source, target)]
    mode = "DOUBLE_ROUND" if double_round else "SINGLE_ROUND"
    attrs = {"scale32": scale32, "rounding_mode": mode, "per_channel": True}
    low, high = DTYPES[target].limits

    def expected():
        scaled = (
            scalar.scale(value - points[0], multiplier, shift, scale32, double_round)
            for value, multiplier, shift in zip(x, multipliers, shifts, strict=True)
        )
        return [max(low, min(high, scalar.fit(each + points[1], 32))) for each in scaled]

    assert_same_outcome(
        rescale(fed(source, x), multipliers, shifts, target, *points, **attrs), expected
    )


INTEGER_OPERATORS = {
    "ADD": lambda a, b, bits: scalar.fit(a + b, bits),
    "SUB": lambda a, b, bits: scalar.fit(a - b, bits),
    "INTDIV": scalar.divide,
    "ABS": lambda a, bits: scalar.fit(abs(a), bits),
    "CLZ": lambda a, bits: 0 if a < 0 else bits - a.bit_length(),
}


@pytest.mark.parametrize("op", INTEGER_OPERATORS)
@given(data=st.data(), label=st.sampled_from(["int32", "int64"]))
def test_integer_arithmetic(op, data, label):
    operands = [data.draw(integers(label)) for _ in range(1 if op in ("ABS", "CLZ") else 2)]
    ours = case(op, [fed(label, each) for each in operands], label, version=Version.V1_1)
    assert_same_outcome(ours, lambda: INTEGER_OPERATORS[op](*operands, DTYPES[label].bits))


@given(data=st.data(), label=st.sampled_from(["int8", "int32", "int64"]), rounded=st.booleans())
def test_arithmetic_shift(data, label, rounded):
    bits = DTYPES[label].bits
    value, amount = data.draw(integers(label)), data.draw(st.integers(-1, bits))
    operands = [fed(label, value), fed(label, amount)]
    ours = case("ARITHMETIC_RIGHT_SHIFT", operands, label, round=rounded, version=Version.V1_1)
    assert_same_outcome(ours, lambda: scalar.shift_right(value, amount, bits, rounded))


@given(a=integers("int32"), b=integers("int32"), shift=st.integers(1, 63))
def test_shifted_product(a, b, shift):
    ours = case("MUL", [fed("int32", a), fed("int32", b), const("int8", [shift])], "int32")
    assert_same_outcome(ours, lambda: scalar.fit(a * b + (1 << shift - 1) >> shift, 32))


def test_padding_is_never_built():
    operands = [
        fed("int8", [[[[3]]]]),
        const("int8", [[[[5]]]]),
        const("int32", [7]),
        *zeros("int8"),
    ]
    far = 1 << 30
    geometry = {"pad": [far] * 4, "stride": [far] * 2, "dilation": [1, 1]}
    result = case("CONV2D", operands, "int32", acc_type=DType.INT32, **geometry).run()
    assert result.squeeze().tolist() == [[7, 7, 7], [7, 22, 7], [7, 7, 7]]
