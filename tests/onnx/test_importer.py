"""What a user of a lowered model sees: shapes, types, names, refusals and the backend."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import tosakit
from tests.onnx.models import (
    Fixed,
    assemble,
    assert_agrees,
    assert_same,
    floats,
    load,
    operators,
    single,
    theirs,
    written,
)
from tosakit.errors import UnusableError
from tosakit.onnx import backend

FLATTENING = """g (float[N,2,W] x, float[N,1] bias) => (y)
    <int64[1] zero = {0}, int64[1] rest = {-1}> {
    s = Shape(x)  n = Gather(s, zero)  shape = Concat<axis = 0>(n, rest)
    flat = Reshape(x, shape)  y = Add(flat, bias) }"""


def session(model, **options):
    return tosakit.Session(load(model), engine="reference", **options)


def test_shapes_come_from_the_inputs_and_their_arithmetic_folds():
    model = written(FLATTENING)
    graph = load(model)
    assert graph.awaits == ("x", "bias")
    cases = [{"x": floats(n, 2, 3), "bias": floats(n, 1)} for n in (1, 4, 7)] * 4
    with ThreadPoolExecutor(4) as pool:
        for inputs, outputs in zip(cases, pool.map(session(model).run, cases), strict=True):
            assert_same(outputs.values(), theirs(model, inputs))
    assert graph.bind(cases[0]).graph is graph.bind(cases[0]).graph


def test_a_given_shape_binds_its_symbols_for_other_inputs():
    graph = load(written(FLATTENING), shapes={"x": (4, 2, 3)})
    assert [port.shape for port in (*graph.inputs, *graph.outputs)] == [
        (4, 2, 3),
        (4, 1),
        (4, 6),
    ]
    assert operators(graph) == {"RESHAPE": 1, "ADD": 1}


def test_an_operand_that_tosa_needs_constant_specialises_the_model():
    model, inputs = single("Reshape", floats(2, 6), np.int64([3, 4]))
    running = session(model)
    assert load(model).awaits == ("x1",)
    for shape in ([3, 4], [-1, 2], [3, 4]):
        result = running.run(inputs | {"x1": np.int64(shape)})["y0"]
        np.testing.assert_array_equal(result, inputs["x0"].reshape(shape))
    with pytest.raises(UnusableError, match=r"cannot take the shape \[5, 5\]"):
        running.run(inputs | {"x1": np.int64([5, 5])})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"no data is given for 'x0' \(uint8\[2\]\)"),
        ({"x0": [1, 2], "z": 1}, "'z' is not an input of the model; its inputs are 'x0'"),
        ({"x0": [1, 2, 3]}, r"has shape \[3\], but the model declares uint8\[2\]"),
        ({"x0": [1, 256]}, r"holds 256 at \[1\], but uint8 runs from 0 to 255"),
        ({"x0": np.int8([-1, 1])}, "holds -1 at"),
        ({"x0": [1.0, 2.0]}, "holds float64, but the model declares uint8"),
    ],
)
def test_a_wrong_input_says_what_would_be_right(inputs, message):
    with pytest.raises(UnusableError, match=message):
        session(single("Abs", np.uint8([1, 2]))[0]).run(inputs)


def test_inputs_may_come_in_other_containers():
    running = session(single("Add", floats(2, 3), floats(2, 3))[0])
    x = floats(2, 3)
    result = running.run({"x0": np.asfortranarray(x.astype(">f4")), "x1": x.astype(float)})
    assert_same(result.values(), [x + x])


def test_int64_is_int32_only_while_the_values_allow():
    model, _ = single("Max", np.int64([0, 0]), Fixed([5]))
    assert str(load(model).graph.version) == "1.0"
    for values in ([1, 9], [2**40, -(2**40)]):
        assert_agrees(model, {"x0": np.int64(values)})


def test_outputs_may_be_inputs_constants_repeats_or_empty():
    nodes = [
        helper.make_node("Identity", ["x"], ["same"]),
        helper.make_node("Identity", ["same"], ["again"]),
        helper.make_node("Slice", ["x", "k", "k"], ["none"]),
    ]
    inputs = {"x": np.uint8([200, 3])}
    model = assemble(nodes, inputs, ["x", "same", "again", "k", "none"], {"k": np.int64([1])})
    x, k = inputs["x"], np.int64([1])
    assert_same(session(model).run(inputs).values(), [x, x, x, k, x[:0]])


def block():
    weights = {"w": floats(4, 4, 3, 3), "s": floats(4), "v": floats(4) ** 2}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["conv"], pads=[1] * 4),
        helper.make_node("BatchNormalization", ["conv", "s", "s", "s", "v"], ["norm"]),
        helper.make_node("Relu", ["norm"], ["relu"]),
        helper.make_node("Add", ["relu", "x"], ["sum"]),
        helper.make_node("MaxPool", ["sum"], ["pool"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["pool"], ["flat"]),
        helper.make_node("Tanh", ["flat"], ["y"]),
    ]
    inputs = {"x": floats(1, 4, 6, 6)}
    return assemble(nodes, inputs, ["y"], weights), inputs


def test_inner_transposes_cancel_and_batch_norm_folds():
    model, inputs = block()
    once = dict.fromkeys(["CONV2D", "CLAMP", "ADD", "MAX_POOL2D", "RESHAPE", "TANH"], 1)
    assert operators(load(model)) == once | {"TRANSPOSE": 2}
    assert_agrees(model, inputs)


def test_a_tensor_has_its_onnx_name_only_in_its_onnx_layout():
    model, inputs = block()
    tensors = session(model, intermediates=True).run(inputs)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, ["flat", "relu"]))
    _, flat, relu = theirs(model, inputs)
    assert "relu" not in tensors
    assert_same([tensors["flat"], tensors["relu:nhwc"]], [flat, relu.transpose(0, 2, 3, 1)])


@pytest.mark.parametrize("size", ["3", "N"])
def test_every_node_that_cannot_be_lowered_is_listed_at_once(size):
    text = f"""g (float[{size},3] x) => (a, b, c) {{
        d = ImageDecoder(x)  a = StringConcat(d, d)  b = local.Unknown(x)
        unused = StringNormalizer(x)  c = Cast<to = 8>(x) }}"""
    with pytest.raises(UnusableError) as refusal:
        load(written(text))
    found = {each.operator: each.message for each in refusal.value.diagnostics}
    assert found.keys() - {"Cast"} == {"ImageDecoder", "StringConcat", "local::Unknown"}
    assert "works on strings" in found["StringConcat"]
    assert ("strings" in found.get("Cast", "")) == (size == "3")  # that takes lowering to find


def test_an_old_version_of_an_operator_is_refused_with_advice():
    with pytest.raises(UnusableError, match=r"older than opset 7; .* onnx\.version_converter"):
        load(single("Add", floats(2), floats(2), opset=6)[0])


def test_backend():
    model, inputs = block()
    expected = theirs(model, inputs)
    prepared = backend.prepare(model, engine="reference")
    for given in (inputs, [inputs["x"]], inputs["x"]):
        assert_same(prepared.run(given), expected)
    assert_same([backend.run_model(model, inputs, engine="reference")["y"]], expected)
    node = helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert backend.run_node(node, [np.int32([1, 5]), np.int32(3)])[0].tolist() == [1, 3]
    assert (backend.supports_device("CPU"), backend.supports_device("CUDA")) == (True, False)
    assert backend.is_compatible(model)
    assert not backend.is_compatible(single("ImageDecoder", np.uint8([1]))[0])


@pytest.mark.parametrize(
    "name", ["float16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn"]
)
def test_a_wider_float_input_must_fit(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    session = tosakit.Session(load(single("Cast", np.zeros(2, dtype), to=1, opset=23)[0]))
    largest = float(ml_dtypes.finfo(dtype).max)
    assert session.run([np.float32([1, -largest])])["y0"].tolist() == [1, -largest]
    with pytest.raises(tosakit.UnusableError, match=r"at \[1\].* beyond the range"):
        session.run([np.float32([1, -2 * largest])])
