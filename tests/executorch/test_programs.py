"""Programs made in code, beside NumPy's account of what ExecuTorch does."""

import json
import pickle
import random
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

import tosakit
from fuzz import targets
from tests.executorch.programs import Program
from tests.robustness.test_damaged_files import damaged
from tests.support.graphs import case, const, running_total, type_of
from tosakit.formats import tosa
from tosakit.formats.flatbuffers.binary_writer import write_binary
from tosakit.formats.pte.layout import BUNDLE, BUNDLE_IDENTIFIER
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version

CHANNELS_LAST = (0, 2, 3, 1)
both_engines = pytest.mark.parametrize("engine", ["reference", "fast"])


def run(data, *inputs, engine="reference", **options):
    outputs = tosakit.Session(tosakit.load(data, **options), 1, engine).run(inputs)
    return list(outputs.values())


def assert_same(result, expected):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(result, expected)


def adder(shape="fp32[2,3]", version=Version.V1_0):
    return case("ADD", [shape, shape], shape, version=version).graph


def refusal(data, **options):
    with pytest.raises(tosakit.UnusableError) as raised:
        tosakit.load(data, **options)
    return str(raised.value)


@both_engines
@pytest.mark.parametrize(
    ("real", "coded", "scale", "zero_point", "axis", "limits"),
    [
        (np.float32, np.int8, 0.1, -3, None, None),
        (np.float32, np.int8, 0.5, 1, None, (-127, 100)),
        (np.float32, np.uint8, 0.037, 131, None, None),
        (np.float16, np.uint16, 0.003, 30000, None, None),
        (np.float32, np.int32, 1e-8, 0, None, (1 - 2**31, 2**31 - 1)),
        (np.float32, np.int8, [0.1, 0.5, 0.03], [5, -7, 0], 1, None),
        (np.float32, np.int16, [0.001, 0.5], [0, 0], -3, None),
    ],
)
def test_quantising_rounds_as_executorch_does(engine, real, coded, scale, zero_point, axis, limits):
    shape, program = (2, 3, 200), Program().method()
    arguments = scale, zero_point, axis, limits
    q = program.coded(
        "quantize", program.input(real, shape), program.tensor(coded, shape), *arguments
    )
    y = program.coded("dequantize", q, program.tensor(real, shape), *arguments)
    along = [-1 if axis is not None and each == axis % 3 else 1 for each in range(3)]
    scales, zeros = np.float32(scale).reshape(along), np.reshape(zero_point, along)
    x = (np.random.default_rng(0).integers(-400, 400, shape) / 2 * scales).astype(real)  # ties
    x[0, 0, :5] = [np.inf, -np.inf, 6e4, -0.0, np.nan]
    low, high = limits or (np.iinfo(coded).min, np.iinfo(coded).max)
    rounded = np.rint(np.float32(1) / scales * x.astype(np.float32)).astype(np.float64)
    expected = np.fmax(rounded + zeros, low).clip(max=high).astype(coded)
    integers, reals = run(program.finish(q, y), x, engine=engine)
    assert_same(integers, expected)
    assert_same(reals, ((expected - zeros).astype(np.float32) * scales).astype(real))


def in_a_row(inline=False, version=Version.V1_0):
    """A constant passed to one delegate, and its result twice to the next."""
    program = Program(inline).method()
    x, weights = program.input("f4", (2, 3)), program.constant(np.float32([[1, 2, 3], [4, 5, 6]]))
    y = program.delegate(adder(version=version), x, weights, program.tensor("f4", (2, 3)))
    z = program.delegate(adder(), y, y, program.tensor("f4", (2, 3), at=x))
    return program.finish(z, y, z)


@pytest.mark.parametrize("version", [Version.V0_80, Version.V1_0, Version.V1_1])
@pytest.mark.parametrize("inline", [False, True])
def test_delegates_in_a_row(inline, version):
    z, y, again = run(in_a_row(inline, version), np.ones((2, 3), np.float32))
    assert y.tolist() == [[2, 3, 4], [5, 6, 7]]
    assert z.tolist() == again.tolist() == (2 * y).tolist()


def test_a_bundle_is_opened_as_its_program():
    bundle = b"".join(write_binary({"program": in_a_row()}, BUNDLE, BUNDLE_IDENTIFIER))
    assert run(bundle, np.zeros((2, 3), np.float32))[1].tolist() == [[1, 2, 3], [4, 5, 6]]


def with_dim_orders():
    """The delegate reverses the innermost axis of memory, which is the channels."""
    program, shape = Program().method(), (1, 2, 3, 4)
    weights = np.arange(24, dtype=np.float32).reshape(shape)
    builder = Builder()
    total = builder.add("ADD", [builder.input(DType.FP32, (1, 3, 4, 2)) for _ in range(2)])
    graph = builder.graph([builder.add("REVERSE", [total], axis=3)])
    x, y = (make("f4", shape, CHANNELS_LAST) for make in (program.input, program.tensor))
    program.delegate(graph, x, program.constant(weights, CHANNELS_LAST), y)
    return program.finish(y), weights


@both_engines
def test_ports_have_pytorchs_axes_whatever_their_dim_order(engine):
    data, weights = with_dim_orders()
    assert_same(run(data, weights**2, engine=engine)[0], (weights**2 + weights)[:, ::-1])


@pytest.mark.parametrize(
    ("options", "is_old"),
    [
        ({"tosa_version": b"TOSA-0.80.0+MI", "permute_memory_format": b"nhwc"}, True),
        ({"tosa_spec": b"TOSA-0.80+MI"}, True),
        ({"tosa_spec": b"TOSA-1.0+FP", "compile_flags": b""}, True),
        ({"tosa_spec": b"TOSA-1.0+FP"}, False),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_an_old_payloads_nhwc_is_noticed_even_where_the_shapes_fit(options, is_old, channels):
    program, shape = Program().method(), (1, channels, 3, 3)
    graph = case("ABS", [f"fp32[1,3,3,{channels}]"], "fp32").graph
    ports = program.input("f4", shape), program.tensor("f4", shape)
    data = program.finish(program.delegate(graph, *ports, **options))
    if is_old and channels > 1:
        assert "takes NHWC where it is passed NCHW; --entry picks" in refusal(data)
        assert tosakit.load(data, entry="0").inputs[0].shape == (1, 3, 3, 3)
    else:
        assert tosakit.load(data).inputs[0].shape == shape


def with_buffer(start=None, **fields):
    """Adds its input to a buffer, which the delegate sees through a view."""
    program = Program().method()
    if start is None:
        buffer = program.tensor("f4", (6,), **fields)
    else:
        buffer = program.constant(start, mutable=True, **fields)
    x, view = program.input("f4", (2, 3)), program.tensor("f4", (2, 3), at=buffer)
    total = program.delegate(adder(), x, view, program.tensor("f4", (2, 3)))
    program.copy_(buffer, program.tensor("f4", (6,), at=total))
    return program.finish(view)


@both_engines
@pytest.mark.parametrize("start", [None, np.arange(6, dtype=np.float32)])
def test_a_mutable_buffer_lasts_between_runs(engine, start):
    graph = tosakit.load(with_buffer(start, extra={"name": "layer.cache"}))
    session, x = tosakit.Session(graph, 1, engine), np.full((2, 3), 2, np.float32)
    first = np.zeros(6) if start is None else start
    for turn in (1, 2, 3):
        assert session.run([x])["output_0"].ravel().tolist() == (first + 2 * turn).tolist()
    assert session.variables["layer.cache"].tolist() == (first + 6).tolist()
    assert pickle.loads(pickle.dumps(session)).run([x])["output_0"][0, 0] == 8
    assert tosakit.Session(graph, 1, engine).run([x])["output_0"][0, 0] == 2


def test_delegates_share_no_variable():
    program = Program().method()
    x, sums = program.input("f4", (1,)), [program.tensor("f4", (1,)) for _ in range(2)]
    for total in sums:
        program.delegate(running_total(), x, total, program.tensor("i1", (1,)))
    assert [each.item() for each in run(program.finish(*sums), np.float32([1]))] == [11, 11]


def test_each_delegate_keeps_its_own_blocks():
    def choice(op):
        main = Builder()
        for name, operator in (("then", op), ("else", "IDENTITY")):
            branch = Builder(name=name)
            main.blocks[name] = branch.block(
                [branch.add(operator, [branch.input(DType.FP32, [1])])]
            )
        operands = [main.input(DType.BOOL), main.input(DType.FP32, [1])]
        blocks = {"then_graph": "then", "else_graph": "else"}
        return main.graph([main.add("COND_IF", operands, type_of("fp32[1]"), **blocks)])

    program = Program().method()
    operands = program.input("?", ()), program.input("f4", (1,))
    ys = [
        program.delegate(choice(op), *operands, program.tensor("f4", (1,)))
        for op in ("CEIL", "FLOOR")
    ]
    assert [y.item() for y in run(program.finish(*ys), np.array(True), np.float32([1.5]))] == [2, 1]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (np.int64([-5, 2**31 - 1]), np.int32),
        (np.int32([-5, 7]), np.int64),
        (np.uint8([200, 3]), np.float32),
        (np.int32([200, 300]), np.uint8),
        (np.array([True, False]), np.float16),
        (np.int8([0, -4]), bool),
        (np.float16([0.1, 3]), ml_dtypes.bfloat16),
    ],
)
def test_copies_may_change_the_type(given, wanted):
    program = Program().method()
    x, options = program.input(given.dtype, (2,)), map(program.number, (False, None))
    y = program.kernel(
        "dim_order_ops::_to_dim_order_copy.out", x, *options, program.tensor(wanted, (2,))
    )
    assert_same(run(program.finish(y), given)[0], given.astype(wanted))


def test_views_permutations_and_moves():
    program = Program().method()
    x, moved = program.input("i2", (2, 3)), program.tensor("i2", (6,), allocation=None)
    y = program.kernel(
        "aten::permute_copy.out", x, program.number([-1, 0]), program.tensor("i2", (3, 2))
    )
    z = program.kernel("aten::view_copy.out", y, program.number([-1]), program.tensor("i2", (6,)))
    program.instruction("MoveCall", source=z, target=moved)
    program.instruction("FreeCall")
    assert run(program.finish(moved), np.int16([[1, 2, 3], [4, 5, 6]]))[0].tolist() == [
        1,
        4,
        2,
        5,
        3,
        6,
    ]


def test_a_payload_says_which_axes_are_dynamic():
    program = Program().method()
    x, q, y = (
        make(t, (8, 3), dynamism=1)
        for make, t in ((program.input, "f4"), *[(program.tensor, "i1")] * 2)
    )
    program.coded("quantize", x, q, 0.5, 0)
    program.delegate(
        case("BITWISE_NOT", ["int8[?,3]"], "int8[?,3]", version=Version.V1_1).graph, q, y
    )
    data = program.finish(y)
    assert tosakit.load(data).inputs[0].shape == (None, 3)
    assert run(data, np.ones((5, 3), np.float32))[0].tolist() == [[~2] * 3] * 5


@both_engines
def test_an_unsigned_output_stays_unsigned_at_any_size(engine):
    program = Program().method()
    x = program.input("f4", (8, 3), dynamism=1)
    q, y = (program.tensor("u1", (8, 3), dynamism=1) for _ in range(2))
    program.coded("quantize", x, q, 0.5, 128)
    graph = case("REVERSE", ["int8[?,3]"], "int8[?,3]", axis=1, version=Version.V1_1).graph
    data = program.finish(program.delegate(graph, q, y))
    (result,) = run(data, np.float32([[-1, 0, 36]] * 5), engine=engine)
    assert_same(result, np.uint8([[200, 128, 126]] * 5))


@pytest.mark.parametrize(("unused", "says"), [((4,), None), ((2, 3), "but its graph takes")])
def test_an_argument_that_the_payload_lacks_is_skipped_unless_that_is_ambiguous(unused, says):
    program = Program().method()
    inputs = [program.input("f4", shape) for shape in (unused, (2, 3), (2, 3))]
    data = program.finish(program.delegate(adder(), *inputs, program.tensor("f4", (2, 3))))
    if says:
        assert says in refusal(data)
    else:
        ones = np.ones((2, 3), np.float32)
        assert run(data, np.zeros(4, np.float32), ones, ones)[0].tolist() == (2 * ones).tolist()


def test_integer_ports_take_their_scales_from_the_programs_constant_methods():
    program = Program()
    for name, value in (("input0_scale", 0.25), ("input0_zp", 7)):
        program.method(name).finish(program.number(value))
    x = program.method("infer").input("i1", (2,))
    y = program.delegate(
        case("REVERSE", ["int8[2]"], "int8", axis=0).graph, x, program.tensor("i1", (2,))
    )
    graph = tosakit.load(program.finish(y))
    assert [(port.scale, port.zero_point) for port in graph.inputs + graph.outputs] == [
        (0.25, 7)
    ] * 2


def test_entries():
    program = Program()
    for name, op in (("up", "CEIL"), ("down", "FLOOR")):
        x = program.method(name).input("f4", (1,))
        data = program.finish(
            program.delegate(case(op, ["fp32[1]"], "fp32").graph, x, program.tensor("f4", (1,)))
        )
    results = [
        run(data, np.float32([1.5]), entry=each)[0].item() for each in ("up", "down", "up:0")
    ]
    assert results == [2, 1, 2]
    assert "--entry picks one of up, up:0, down, down:0" in refusal(data)
    assert "no entry 'up:1'" in refusal(data, entry="up:1")


def test_what_cannot_run_is_named():
    program = Program().method()
    x = program.input("f4", (2,))
    program.instruction("JumpFalseCall")
    y = program.delegate(b"XN00", x, program.tensor("f4", (2,)), backend="XnnpackBackend")
    message = refusal(program.finish(program.kernel("aten::cumsum.out", y, x)))
    assert all(word in message for word in ("control flow", "XnnpackBackend", "aten::cumsum.out"))


def test_memory_that_is_not_understood_is_refused():
    program = Program().method()
    program.input("f4", (8,))
    part = program.tensor("f4", (2,), allocation={"memory": 1, "low": 8})
    assert "a part of another tensor's memory" in refusal(program.finish(part))
    external = program.tensor("f4", (2,), allocation=None, extra={"name": "w", "is_external": True})
    assert "'w' lies in a .ptd file" in refusal(program.finish(external))


def test_an_invalid_payload_loads_and_check_says_where():
    program = Program().method()
    graph = case("REVERSE", ["fp32[2]"], "fp32[2]", axis=5).graph
    y = program.delegate(graph, program.input("f4", (2,)), program.tensor("f4", (2,)))
    (problem,) = tosakit.check(tosakit.load(program.finish(y)))
    assert (problem.rule, problem.place) == ("axis", "#0 in 'main' of forward:0")


def test_calls_that_share_a_payload_count_towards_the_limit(monkeypatch):
    program = Program().method()
    x = program.input("f4", (2, 3))
    program.delegate(adder(), x, x, x)
    program.now["chains"][0]["instructions"] *= 40
    monkeypatch.setenv("TOSAKIT_MAX_OPERATORS", "100")
    assert "operators in the delegates" in refusal(program.finish(x))


def test_the_users_own_line_is_the_location_that_is_shown():
    frames = ["net/model.py", "env/site-packages/torch/nn/conv.py", "executorch/exir/pass_base.py"]
    torch_info = {
        "stack_trace": [f'File "{path}", line {n}, in f' for n, path in enumerate(frames, 27)],
        "nn_module_stack": {"a": ["", "Net"], "b": ["stem.0", "torch.nn.Conv2d"]},
    }
    location = json.dumps({"aten_info": {"node_name": "conv"}, "torch_info": torch_info})
    problem = tosakit.Diagnostic("invalid", "axis", "wrong", location=location)
    assert str(problem).endswith("(from stem.0 (Conv2d), net/model.py:27)")


def quantised():
    program = Program().method()
    graph = case("BITWISE_OR", ["int8[2,3]", const("int8", [[0]])], "int8").graph
    x, q, r = program.input("f4", (2, 3)), *(program.tensor("i1", (2, 3)) for _ in range(2))
    program.coded("quantize", x, q, 0.5, 3)
    program.delegate(tosa.to_bytes(graph), q, r)
    return program.finish(program.coded("dequantize", r, x, [1.0, 2.0], None, 0))


@pytest.mark.parametrize("files", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_damaged_programs_raise_only_tosakits_errors(tmp_path, monkeypatch, files):
    for name, value in targets.LIMITS.items():
        monkeypatch.setenv(name, value)
    start = np.ones(6, np.float32)
    seeds = [in_a_row(), in_a_row(True), with_dim_orders()[0], with_buffer(start), quantised()]
    rng, statuses = random.Random(0), Counter()
    for _ in range(files):
        try:
            targets.pte(damaged(rng, rng.choice(seeds)), tmp_path)
            statuses[0] += 1
        except tosakit.TosaError as error:
            statuses[error.exit_code] += 1
    assert min(statuses[0], statuses[3]) > files / 20, statuses
