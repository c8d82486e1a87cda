"""What `GraphBuilder` fills in, and what it refuses."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tosakit
from tosakit.ops import operators_in
from tosakit.versions import Version


@pytest.fixture
def b():
    return tosakit.GraphBuilder()


def run(b, value, *inputs):
    return tosakit.Session(b.finish({"y": value}), engine="reference").run(inputs)["y"]


def test_every_operator_has_a_documented_method():
    for operator in operators_in(Version.V1_0) + operators_in(Version.V1_1):
        assert inspect.getdoc(getattr(tosakit.GraphBuilder, operator.name.lower()))


@pytest.mark.parametrize("version", ["1.0", "1.1", "0.80"])
def test_a_quantised_layer_is_saved_and_gives_what_numpy_does(version, tmp_path):
    rng = np.random.default_rng(0)
    x, weight = rng.integers(-128, 128, (1, 4, 4, 3)), rng.integers(-127, 128, (2, 1, 1, 3))
    b = tosakit.GraphBuilder(version=version)
    acc = b.conv2d(b.input("x", x.shape, "int8"), weight, [7, -9], stride=(3, 3), input_zp=5)
    y = b.rescale(acc, scale=[2**-8, 2**-9], dtype="int8", output_zp=-3)
    tosakit.save(b.finish({"y": y}), tmp_path / "layer.tosa", version)

    sums = (x[:, ::3, ::3] - 5) @ weight[:, 0, 0].T + [7, -9]
    expected = (np.floor(sums / [256, 512] + 0.5) - 3).clip(-128, 127)
    result = tosakit.Session(tosakit.load(tmp_path / "layer.tosa")).run([x])["y"]
    assert (y.shape, y.dtype, result.tolist()) == ((1, 2, 2, 2), np.int8, expected.tolist())


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize(
    ("given", "add", "expected"),
    [
        ("int16", lambda b, x: b.conv2d(x, np.ones((1, 1, 1, 2))), "int48"),
        ("fp16", lambda b, x: b.conv2d(x, np.ones((1, 1, 1, 2)), [0.5]), "fp16"),
        ("int8", lambda b, x: b.mul(x, 2), "int32"),
        ("int8", lambda b, x: b.argmax(x, 3), "int32"),
        ("int8", lambda b, x: b.resize(x, (2, 1, 2, 1), "NEAREST"), "int8"),
        ("int8", lambda b, x: b.resize(x, (2, 1, 2, 1), "BILINEAR"), "int32"),
        ("bf16", lambda b, x: b.resize(x, (2, 1, 2, 1), "BILINEAR"), "bf16"),
        ("fp16", lambda b, x: b.matmul(b.reshape(x, (1, 4, 2)), np.ones((1, 2, 2))), "fp16"),
        ("fp32", lambda b, x: b.gather(b.reshape(x, (1, 4, 2)), [[0]]), "fp32"),
        ("fp32", lambda b, x: b.greater(x, 0), "bool"),
        ("fp32", lambda b, x: b.add([1.5], [2.5]), "fp32"),
        ("fp32", lambda b, x: b.add(1, 2.0), "fp32"),
        ("fp32", lambda b, x: b.exp(1), "fp32"),
        ("bool", lambda b, x: b.select(x, 1, 0), "int32"),
        ("bool", lambda b, x: b.select(x, 1, 0.0), "fp32"),
        ("bool", lambda b, x: b.select(x, np.int8(1), 0), "int8"),
        ("int32", lambda b, x: b.gather([[[1.0]]], b.reshape(x, (1, 8))), "fp32"),
        ("int32", lambda b, x: b.gather([[[1.0]]], np.int32([[0]])), "fp32"),
        ("int32", lambda b, x: b.resize(np.ones(x.shape), (2, 1, 2, 1), "BILINEAR"), "fp32"),
        ("fp32", lambda b, x: b.abs(np.float16([1])), "fp16"),
        ("int8", lambda b, x: b.avg_pool2d(x, (2, 2)), "int8"),
        ("int8", lambda b, x: b.concat([x, np.ones((1, 2, 2, 2))], 0), "int8"),
    ],
)
def test_types_follow_from_the_operands(version, given, add, expected):
    b = tosakit.GraphBuilder(version)
    graph = b.finish({"y": add(b, b.input("x", (1, 2, 2, 2), given))})
    assert graph.outputs[0].element == expected


def test_the_widest_accumulator_is_the_default(b):
    x = b.input("x", (1, 2, 2, 1), np.float16)
    pools = {"wide": b.avg_pool2d(x, (2, 2)), "narrow": b.avg_pool2d(x, (2, 2), acc_type="fp16")}
    assert [it.attributes["acc_type"] for it in b.finish(pools).operators] == ["fp32", "fp16"]


def test_constants_broadcast_and_bounds_may_be_left_out(b):
    y = b.clamp(b.pad(b.sub(b.input("x", (1, 2), "float32"), [1, 2]), (0, 0, 1, 0)), max_val=1)
    assert run(b, y, [[-1e30, 9.0]]).tolist() == [[0, np.float32(-1e30), 1]]


def test_a_constant_is_a_copy(b):
    values = np.int32([1, 2])
    constant = b.const(values)
    values[0] = 9
    assert run(b, constant).tolist() == [1, 2]


@pytest.mark.parametrize(("dtype", "bits"), [("int32", 31), ("int48", 15)])
def test_a_real_scale_keeps_the_multipliers_precision(dtype, bits):
    scales = [*np.exp(np.random.default_rng(0).uniform(-20, 5, 200)), 1 - 2**-40, 2 ** (bits - 3)]
    b = tosakit.GraphBuilder()
    (op,) = b.finish({"y": b.rescale(b.input("x", (len(scales),), dtype), scales)}).operators
    multiplier, shift = (each.value.astype(float) for each in op.inputs[1:3])
    np.testing.assert_allclose(multiplier / 2**shift, scales, rtol=2**-bits)


def test_unsigned_zero_points_are_given_as_they_are_meant(b):
    y = b.rescale(b.input("x", (2,), "int8"), 1, input_zp=200, input_unsigned=True)
    assert run(b, y, np.uint8([255, 100])).tolist() == [55, -100]


def test_shape_arithmetic_gives_later_shapes():
    b = tosakit.GraphBuilder("1.1")
    x = b.input("x", (2, 3), "fp32")
    assert b.reshape(x, b.mul_shape(b.dim(x, 0), b.dim(x, 1))).shape == (6,)


def test_any_value_may_be_an_output_under_any_free_name(b):
    x = b.input("x", (), "int32")
    once = b.add(x, 1, name="twice")
    twice = b.add(once, 1)
    graph = b.finish({"twice": twice, "again": twice, "same": x, "seven": 7})
    outputs = tosakit.Session(graph).run([5])
    assert outputs == {"twice": 7, "again": 7, "same": 5, "seven": 7}
    assert [each.op for each in b.finish({"y": once}).operators] == ["ADD", "ADD"]


def test_a_variable_is_read_where_it_is_used(b):
    state = b.variable("state", 1.0)
    before = b.variable_read(state)

    def doubled():
        b.variable_write(state, b.add(state, state))
        return state

    (after,) = b.cond_if(b.input("go", (), bool), doubled, lambda: state)
    session = tosakit.Session(b.finish({"before": before, "after": after}))
    seen = [tuple(session.run([go]).values()) for go in (True, False, True)]
    assert seen == [(1, 2), (2, 2), (2, 4)]


@pytest.mark.parametrize("go", [True, False])
def test_a_block_may_return_a_value_from_outside(b, go):
    x, other = b.input("x", (), "int32"), b.input("other", (), "int32")
    (chosen,) = b.cond_if(go, lambda: x, lambda: b.cond_if(True, lambda: other, lambda: 0))
    (y,) = b.while_loop(lambda y: b.greater(0, y), lambda y: chosen, -1)
    assert run(b, y, 3, 4) == (3 if go else 4)


def test_a_branch_may_only_write_a_variable(b):
    state = b.variable("state", 1.0)
    assert b.cond_if(True, lambda: b.variable_write(state, 5), lambda: None) == ()
    assert run(b, state) == 5


def test_refused_control_flow_leaves_no_blocks(b):
    with pytest.raises(tosakit.InvalidGraphError, match="block-signature"):
        b.cond_if(True, lambda: b.cond_if(True, lambda: 1, lambda: 2), lambda: 1.0)
    assert list(b.finish({"y": 1}).graph.blocks) == ["main"]


def test_a_custom_operator_has_the_outputs_that_it_declares(b):
    (y,) = b.custom("twice", [b.input("x", (2,), "int8")], [((2,), "int8")], domain_name="acme")
    session = tosakit.Session(b.finish({"y": y}), custom={"acme::twice": lambda x, _: 2 * x[0]})
    assert session.run([[1, 2]])["y"].tolist() == [2, 4]


def test_a_broken_rule_raises_at_its_line_and_leaves_no_trace(b):
    x = b.input("x", (1, 8, 8, 3), "int8")
    with pytest.raises(tosakit.InvalidGraphError) as raised:
        b.conv2d(x, np.ones((4, 3, 3, 5)))
    (problem,) = raised.value.diagnostics
    assert (problem.operator, problem.rule) == ("CONV2D", "dimension")
    assert problem.location == f"test_graph_builder.py:{raised.tb.tb_lineno}"
    assert list(b.finish({"y": b.reverse(x, 1)}).tensors) == ["x", "y"]


def test_a_run_names_the_line_that_added_the_operator(b):
    y, line = b.intdiv(1, b.input("x", (), "int32")), inspect.currentframe().f_lineno
    with pytest.raises(tosakit.UnpredictableError, match=rf"test_graph_builder.py:{line}\)"):
        run(b, y, 0)


def leaked(b, x):
    inner = []
    b.cond_if(True, lambda: inner.append(b.abs(x)) or x, lambda: x)
    return b.abs(inner[0])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda b, x: b.add(x, 0.5), "'input2' holds float64"),
        (lambda b, x: b.add(x, 2**31), "int32 runs from"),
        (lambda b, x: b.add(x, "one"), "no type of TOSA's"),
        (lambda b, x: b.add(x, [[1], [2, 3]]), "not an array"),
        (lambda b, x: b.add(x, b.const([1.0])), "operand-type"),
        (lambda b, x: b.const(np.uint8([200]), "int8"), "int8 runs from"),
        (lambda b, x: b.const([1e6], "fp16"), "beyond the range"),
        (lambda b, x: b.const([1], "int64"), "type-row"),
        (lambda b, x: b.exp(x), "type-row"),
        (lambda b, x: b.cast(x, "float64"), "no type of TOSA's"),
        (lambda b, x: b.cast(x, "fp32", input_unsigned=True), "needs TOSA 1.1"),
        (lambda b, x: b.dim(x, 0), "it exists in"),
        (lambda b, x: b.clamp(b.cast(x, "int8"), -200), "'min_val' holds -200"),
        (lambda b, x: b.reverse(x, 0.0), "must be of type int"),
        (lambda b, x: b.transpose(x, 0), "sequence of integers"),
        (lambda b, x: b.concat(x, 0), "must be a list"),
        (lambda b, x: b.concat([], 0), "CONCAT"),
        (lambda b, x: b.select(x == 0, x, 1), "use equal"),
        (lambda b, x: x if b.greater(x, 0) else 0, "use cond_if"),
        (lambda b, x: b.abs(x, name=1), "must be of type str"),
        (lambda b, x: b.const(1, name=1), "must be of type str"),
        (lambda b, x: b.custom("f", x, []), "must be a list"),
        (lambda b, x: b.custom("f", [x], ((2,), "int8")), "pairs"),
        (lambda b, x: b.custom("f", [x], [], implementation_attrs="a"), "must be of type bytes"),
        (lambda b, x: b.rescale(x), "takes a scale"),
        (lambda b, x: b.rescale(x, 1, multiplier=1, shift=2), "takes a scale"),
        (lambda b, x: b.rescale(x, float("nan")), "must be from 0"),
        (lambda b, x: b.rescale(x, -1), "must be from 0"),
        (lambda b, x: b.input("x", (1,), "int8"), "no other tensor has"),
        (lambda b, x: b.input("z", (None, 3), "int8"), "sequence of integers"),
        (lambda b, x: b.input("z", (-1, 3), "int8"), "at least 1"),
        (lambda b, x: b.variable("v", [1], "int32"), "type-row"),
        (lambda b, x: b.variable_write(x, x), "not a variable"),
        (lambda b, x: b.variable_write(b.variable("v", [1.0]), [1.0, 2.0]), "output-shape"),
        (lambda b, x: b.cond_if(True, lambda: x, lambda: 1.0), "block-signature"),
        (lambda b, x: b.cond_if(True, x, x), "takes functions"),
        (lambda b, x: b.while_loop(lambda y: y, lambda y: y, x), "condition"),
        (lambda b, x: tosakit.GraphBuilder().abs(x), "another builder"),
        (leaked, "has ended"),
        (lambda b, x: b.finish(x), "takes a dict"),
        (lambda b, x: b.finish({"x": b.abs(x)}), "a name of its own"),
        (lambda b, x: tosakit.GraphBuilder("0.40"), "0.40"),
    ],
)
def test_a_mistake_is_named(b, mistake, words):
    with pytest.raises(tosakit.TosaError, match=words):
        mistake(b, b.input("x", (2,), "int32"))


@pytest.mark.slow
def test_mypy_sees_the_methods(tmp_path):
    program = "import tosakit\nb = tosakit.GraphBuilder()\nb.conv2d(1, 2, strides=(1, 1))\n"
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file=",
        f"--cache-dir={tmp_path}",
        "-c",
        program,
    ]
    environment = os.environ | {"MYPYPATH": str(Path(tosakit.__file__).parents[1])}
    report = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert 'Unexpected keyword argument "strides"' in report
