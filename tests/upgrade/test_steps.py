"""Each step against the old specification's arithmetic, written out as plain loops."""

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tosakit
from tests.support.documents import as_binary, as_text, block, document, operator, tensor
from tosakit.errors import UnusableError
from tosakit.formats.tosa import to_bytes
from tosakit.upgrade import convert, upgrade
from tosakit.versions import Version


def graph_of(number, operators, tensors, inputs="x", outputs="y"):
    return tosakit.load(as_text(document(number, block(operators, tensors, inputs, outputs)))).graph


def run(graph, **inputs):
    return tosakit.Session(graph, engine="reference").run(inputs)["y"]


def assert_gives(graph, expected, targets=(Version.V1_0, Version.V0_80), **inputs):
    """The graph gives this result as it is, and in each of the versions it converts to."""
    upgraded = upgrade(graph)
    assert upgraded.upgraded_from is graph.version
    assert graph.main.tensors.keys() <= upgraded.main.tensors.keys()
    assert {node.origin for node in upgraded.main.nodes} <= {n.origin for n in graph.main.nodes}
    np.testing.assert_array_equal(run(graph, **inputs), expected)
    for version in targets:
        result = run(tosakit.load(to_bytes(convert(graph, version))).graph, **inputs)
        np.testing.assert_array_equal(result.ravel(), expected.astype(result.dtype).ravel())


def int8s(*shape):
    return np.random.default_rng(shape).integers(-128, 128, shape, np.int8)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def old_convolution(node, x, weight, size, constant_weight=True):
    node |= {"quant_info_type": "ConvQuantInfo", "quant_info": {"input_zp": 3, "weight_zp": -2}}
    constants = [operator("CONST", "", name) for name in ("bw" if constant_weight else "b")]
    tensors = [
        tensor("x", x.shape, "INT8"),
        tensor("w", weight.shape, "INT8", weight if constant_weight else None),
        tensor("b", [1], "INT32", np.int32([7])),
        tensor("y", [1, *size, 1], "INT32"),
    ]
    return graph_of("0.23.0", [*constants, node], tensors, "x" if constant_weight else "x w")


@given(pairs(1, 6), pairs(1, 3), pairs(1, 4), pairs(1, 2), pairs(0, 5), pairs(0, 3))
def test_a_convolution_of_0_23_need_not_fit(size, kernel, stride, dilation, before, after):
    reach = (np.array(kernel) - 1) * dilation + 1
    places = ((np.add(size, before) + after - reach) // stride + 1).tolist()
    assume(min(places) > 0)
    x, weight = int8s(1, *size, 2), int8s(1, *kernel, 2)
    expected = np.full((1, *places, 1), 7)
    for place, tap in product(np.ndindex(*places), np.ndindex(*kernel)):
        source = np.multiply(place, stride) - before + np.multiply(tap, dilation)
        if (source >= 0).all() and (source < size).all():
            expected[0, *place] += (x[0, *source] - np.int64([3])) @ (
                weight[0, *tap] + np.int64([2])
            )
    padding = [before[0], after[0], before[1], after[1]]
    node = operator(
        "CONV2D", "x w b", "y", "Conv", padding=padding, stride=stride, dilation=dilation
    )
    assert_gives(old_convolution(node, x, weight, places), expected, x=x)


@given(pairs(1, 4), pairs(1, 3), pairs(1, 3), pairs(1, 3), pairs(0, 7), pairs(1, 9), st.booleans())
def test_a_transposed_convolution_of_0_23(size, kernel, stride, dilation, crop, places, constant):
    x, weight = int8s(1, *size, 2), int8s(1, *kernel, 2)
    expected = np.full((1, *places, 1), 7)
    for source, tap in product(np.ndindex(*size), np.ndindex(*kernel)):
        place = np.multiply(source, stride) - crop + np.multiply(tap, dilation)
        if (place >= 0).all() and (place < places).all():
            expected[0, *place] += (x[0, *source] - np.int64([3])) @ (
                weight[0, *tap] + np.int64([2])
            )
    attrs = {"outpad": crop, "stride": stride, "dilation": dilation, "output_shape": expected.shape}
    node = operator("TRANSPOSE_CONV2D", "x w b", "y", "TransposeConv", **attrs)
    inputs = {"x": x} if constant else {"x": x, "w": weight}
    assert_gives(old_convolution(node, x, weight, places, constant), expected, **inputs)


def test_a_vast_dilation_is_refused_before_it_is_allocated():
    attrs = {"outpad": [0, 0], "stride": [1, 1], "dilation": [1, 2**31 - 1]}
    node = operator(
        "TRANSPOSE_CONV2D", "x w b", "y", "TransposeConv", output_shape=[1] * 4, **attrs
    )
    with pytest.raises(UnusableError, match="once dilated"):
        upgrade(old_convolution(node, int8s(1, 1, 1, 2), int8s(1, 2, 2, 2), (1, 1)))


def test_a_pad_of_0_23_adds_its_zero_point():
    node = operator("PAD", "x", "y", "Pad", padding=[1, 0], pad_const_int=5)
    node |= {"quant_info_type": "PadQuantInfo", "quant_info": {"input_zp": -7}}
    graph = graph_of("0.23.0", [node], [tensor("x", [1], "INT8"), tensor("y", [2], "INT8")])
    assert_gives(graph, np.array([-2, 9]), x=np.int8([9]))


@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 5), st.data())
def test_an_integer_resize_of_0_30_becomes_todays(height, shift, count, data):
    unit = 1 << shift
    stride, offset = data.draw(st.integers(1, 3 * unit)), data.draw(st.integers(-unit, 2 * unit))
    assume((count - 1) * stride + offset < height * unit)
    x = int8s(1, height, 1, 1)
    expected = np.zeros((1, count, 1, 1), np.int64)
    for place in range(count):
        row, fraction = divmod(place * stride + offset, unit)
        above, below = (int(x[0, each, 0, 0]) for each in (max(row, 0), min(row + 1, height - 1)))
        expected[0, place] = (above * (unit - fraction) + below * fraction) * unit
    attrs = {"output_size": [count, 1], "stride": [stride, 1], "offset": [offset, 0]}
    node = operator("RESIZE", "x", "y", "Resize", shift=shift, mode="BILINEAR", **attrs)
    tensors = [tensor("x", x.shape, "INT8"), tensor("y", expected.shape, "INT32")]
    assert_gives(graph_of("0.30.0", [node], tensors), expected, x=x)


def float_resize(stride):
    attrs = {"output_size": [1, 4], "stride_fp": [1, stride], "offset_fp": [0, 0]}
    node = operator("RESIZE", "x", "y", "Resize", mode="NEAREST", **attrs)
    tensors = [tensor("x", [1, 1, 2, 1], "FLOAT"), tensor("y", [1, 1, 4, 1], "FLOAT")]
    return graph_of("0.30.0", [node], tensors)


def test_a_float_resize_stays_legacy_unless_its_positions_are_exact():
    x, expected = np.float32([3, 5]).reshape(1, 1, 2, 1), np.reshape([3, 3, 5, 5], (1, 1, 4, 1))
    assert_gives(float_resize(0.25), expected, x=x)
    assert_gives(float_resize(0.3), expected, targets=(), x=x)
    with pytest.raises(UnusableError, match=r"RESIZE #0.*positions"):
        convert(float_resize(0.3), Version.V1_0)


def rescale(source, target, **attrs):
    scales = {"multiplier": [3 << 28], "shift": [29], "scale32": True}
    return operator("RESCALE", source, target, "Rescale", **scales, **attrs)


SIDES = [
    ("INT8", False, -5),
    ("INT8", True, 200),
    ("INT16", False, 0),
    ("INT16", True, 0),
    ("INT16", True, 32768),
    ("INT32", False, 0),
]


@pytest.mark.parametrize(("source", "target"), list(product(SIDES, SIDES)), ids=str)
def test_every_signedness_of_a_rescale_of_0_80(source, target):
    def numpy(side):
        return np.dtype("u" * side[1] + side[0].lower())

    flags = {"input_unsigned": source[1], "output_unsigned": target[1]}
    node = rescale("x", "y", input_zp=source[2], output_zp=target[2], **flags)
    graph = graph_of("0.80.1", [node], [tensor("x", [8], source[0]), tensor("y", [8], target[0])])
    if {numpy(source).name, numpy(target).name} == {"uint16", "int32"}:
        assert tosakit.check(graph)
        return
    x = np.array([0, 1, -1, 127, -128, 199, 32767, -32768]).astype(numpy(source))
    limits = np.iinfo(numpy(target))
    scaled = ((x.astype(np.int64) - source[2]) * 3 + 1 >> 1) + target[2]
    expected = scaled.clip(limits.min, limits.max).astype(target[0].lower())
    assert_gives(graph, expected, x=x.view(source[0].lower()))


def test_unsigned_types_become_flags():
    operators = [rescale("x", "t", input_zp=128), rescale("t", "y", output_zp=130)]
    tensors = [tensor("x", [3], "UINT8"), tensor("t", [3], "INT8"), tensor("y", [3], "UINT8")]
    graph, x = graph_of("0.40.0", operators, tensors), np.uint8([0, 136, 255])
    assert run(graph, x=x).dtype == np.uint8
    assert_gives(graph, np.uint8([0, 148, 255]), x=x)


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_narrow_types_could_be_shifted_as_far_as_int32(direction):
    node = operator(f"LOGICAL_{direction}_SHIFT", "x n", "y")
    graph = graph_of("0.70.0", [node], [tensor(name, [3], "INT8") for name in "xny"], "x n")
    expected = np.int8([-2, 0, 0] if direction == "LEFT" else [127, 0, 0])
    assert_gives(graph, expected, x=np.int8([-1] * 3), n=np.int8([1, 8, 31]))


def fully_connected(*more, output="y"):
    node = operator("FULLY_CONNECTED", "x w b", output, "FullyConnected")
    operators = [operator("CONST", "", "w"), operator("CONST", "", "b"), node, *more]
    tensors = [
        tensor("x", [1, 2], "INT16"),
        tensor("w", [2, 2], "INT8", np.int8([1, 2, 3, 4])),
        tensor("b", [2], "INT48", np.uint8([5, 0, 0, 0, 0, 0] * 2)),
        tensor(output, [1, 2], "INT48"),
    ]
    return operators, tensors


def test_an_int48_fully_connected_is_expressible_only_with_its_rescale():
    x = np.int16([[10, 100]])
    graph = graph_of("0.70.0", *fully_connected())
    assert_gives(graph, np.array([[215, 435]]), targets=[Version.V0_80], x=x)
    with pytest.raises(UnusableError, match=r"FULLY_CONNECTED #2.*int48"):
        convert(graph, Version.V1_0)
    node = operator("RESCALE", "t", "y", "Rescale", multiplier=[8], shift=[2])
    operators, tensors = fully_connected(node, output="t")
    graph = graph_of("0.70.0", operators, [*tensors, tensor("y", [1, 2], "INT16")])
    assert_gives(graph, np.array([[430, 870]]), x=x)


def test_a_narrow_float_convolution_keeps_its_fp32_result():
    attrs = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]}
    tensors = [tensor(name, [1, 1, 1, 1], "FP16") for name in "xw"]
    tensors += [tensor("b", [1], "FP32"), tensor("y", [1, 1, 1, 1], "FP32")]
    graph = graph_of(
        "0.70.0", [operator("CONV2D", "x w b", "y", "Conv", **attrs)], tensors, "x w b"
    )
    x = np.full((1, 1, 1, 1), 2047, np.float16)
    assert_gives(graph, np.full(x.shape, 2047 * 2047 + 0.5), x=x, w=x, b=np.float32([0.5]))


def test_clamp_bounds_wider_than_the_type():
    node = operator("CLAMP", "x", "y", "Clamp", min_int=-1000, max_int=100)
    graph = graph_of("0.40.0", [node], [tensor(name, [2], "INT8") for name in "xy"])
    assert_gives(graph, np.array([-128, 100]), x=np.int8([-128, 127]))


def test_an_inferred_size_is_worked_out():
    node = operator("RESHAPE", "x", "y", "Reshape", new_shape=[-1, 2])
    graph = graph_of("0.70.0", [node], [tensor("x", [4], "INT8"), tensor("y", [-1, 2], "INT8")])
    assert_gives(graph, np.array([[0, 1], [2, 3]]), x=np.arange(4, dtype=np.int8))


def shape_arithmetic(constant):
    """Reshapes x[6] to [dim(x) / d, d]."""
    operators = [
        *([operator("CONST_SHAPE", "", "d")] if constant else []),
        operator("DIM", "x", "size", "Axis", axis=0),
        operator("DIV_SHAPE", "size d", "rows"),
        operator("CONCAT_SHAPE", "rows d", "shape"),
        operator("RESHAPE", "x shape", "y"),
    ]
    tensors = [tensor(name, [1], "SHAPE") for name in ("size", "rows")]
    tensors += [tensor("d", [1], "SHAPE", np.int64([2]) if constant else None)]
    tensors += [
        tensor("shape", [2], "SHAPE"),
        tensor("x", [6], "INT8"),
        tensor("y", [3, 2], "INT8"),
    ]
    return graph_of("0.90.0", operators, tensors, "x" if constant else "x d")


def test_shape_arithmetic_is_folded_or_else_left_to_1_1():
    x = np.arange(6, dtype=np.int8)
    assert_gives(shape_arithmetic(constant=True), x.reshape(3, 2), x=x)
    graph = shape_arithmetic(constant=False)
    assert_gives(graph, x.reshape(3, 2), targets=[Version.V1_1], x=x, d=np.int64([2]))
    with pytest.raises(UnusableError, match="DIV_SHAPE #1"):
        convert(graph, Version.V1_0)


def test_ordinary_operators_did_the_shape_arithmetic_of_0_80():
    operators = [
        operator("CONST", "", "c"),
        operator("DIM", "x", "size", "Axis", axis=0),
        operator("MUL", "size c", "product", "Mul"),
        operator("CONCAT", "product size", "both", "Axis", axis=0),
        operator("REVERSE", "both", "y", "Axis", axis=0),
    ]
    tensors = [tensor(name, [], "SHAPE") for name in ("size", "product")]
    tensors += [tensor(name, [2], "SHAPE") for name in ("both", "y")]
    tensors += [tensor("c", [], "SHAPE", np.uint8([7, 0, 0, 0, 0, 0])), tensor("x", [3], "INT8")]
    assert_gives(graph_of("0.80.1", operators, tensors), np.array([3, 21]), x=np.int8([0] * 3))


def test_a_graph_of_the_release_candidate():
    constants = {
        "shift": ("INT8", np.int8([1])),
        "multiplier": ("INT32", np.int32([1 << 30])),
        "places": ("INT8", np.int8([30])),
    }
    operators = [
        *(operator("CONST", "", name) for name in constants),
        operator("CONST_SHAPE", "", "padding"),
        operator("MUL", "x x shift", "square"),
        operator("RESCALE", "square multiplier places", "t", "Rescale", scale32=True, output_zp=-3),
        operator("CLAMP", "t", "u", "Clamp", min_val=[0xFE], max_val=[9]),
        operator("PAD", "u padding", "y", "Pad", pad_const=[0xFF]),
    ]
    tensors = [tensor(name, [1], *fields) for name, fields in constants.items()]
    tensors += [tensor("padding", [2], "SHAPE", np.int64([1, 0])), tensor("y", [4], "INT8")]
    tensors += [tensor(name, [3], "INT32") for name in ("x", "square")]
    tensors += [tensor(name, [3], "INT8") for name in "tu"]
    fields = document("1.0.0", block(operators, tensors), draft=True)
    for data in (as_text(fields), as_binary(fields, "1.0-rc")):
        graph = tosakit.load(data).graph
        assert graph.version is Version.V1_0_RC
        assert_gives(graph, np.array([-1, -2, 2, 9]), x=np.int32([0, 3, 7]))


@pytest.mark.parametrize("shift", [-1, 64])
def test_the_shift_of_a_0_23_product_has_six_bits(shift):
    node = operator("MUL", "x x", "y", "Mul", shift=shift)
    graph = graph_of("0.23.0", [node], [tensor(name, [2], "INT32") for name in "xy"])
    assert [problem.rule for problem in tosakit.check(graph)] == ["mul-shift"]
