"""Session: state, custom operators, loops, dynamic shapes and the arrays that it hands out."""

import os
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tosakit
from tests.support.graphs import case, const, fed, running_total, shape, type_of, zeros
from tests.validate.breaches import CUSTOM, counting
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version

engines = pytest.mark.parametrize("engine", ["reference", "fast"])


@engines
@pytest.mark.parametrize("operators", [("VARIABLE_READ", "VARIABLE_WRITE"), ("IDENTITY",) * 2])
def test_variables_keep_their_state_within_a_session(engine, operators):
    graph = running_total(*operators)
    session = tosakit.Session(graph, engine=engine)
    assert [session.run({"x": [step]})["sum"].item() for step in (1.0, 2.0)] == [11, 13]
    assert session.variables["total"].tolist() == [13]
    assert tosakit.Session(graph, engine=engine).run({"x": [1.0]})["sum"].item() == 11
    resumed = tosakit.Session(graph, engine=engine, variables=session.variables)
    assert resumed.run({"x": [1.0]})["sum"].item() == 14


@engines
def test_a_failed_run_leaves_variables_as_they_were(engine):
    session = tosakit.Session(running_total(), engine=engine)
    with pytest.raises(tosakit.UnpredictableError):
        session.run({"x": [np.nan]})
    assert session.variables["total"].tolist() == [10]


def test_threads_take_turns_with_variables():
    session = tosakit.Session(running_total(), engine="reference")
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda _: session.run({"x": [1.0]})["sum"].item(), range(200))
    assert sorted(sums) == list(range(11, 211))


@engines
@pytest.mark.parametrize("key", ["twice", "acme::twice"])
def test_custom_operator_is_a_python_function(engine, key):
    doubling = CUSTOM._replace(inputs={"input-0": [21]})
    assert doubling.run(engine, custom={key: lambda inputs, attrs: 2 * inputs[0]}).tolist() == [42]


def test_a_loop_runs_past_ten_thousand_turns():
    assert counting(10_500).run() == 10_500


def test_a_loop_may_take_exactly_the_limit():
    assert counting(5).run(loop_limit=5) == 5


@engines
def test_dynamic_dimensions_are_bound_by_each_run(engine):
    builder = Builder(Version.V1_1)
    x = builder.input(type_of("int32[?,2]"), name="x")
    rows = builder.add("DIM", [x], type_of("shape[1]"), axis=0)
    size = builder.add("MUL_SHAPE", [rows, builder.shape([2])], type_of("shape[1]"))
    flat = builder.add("RESHAPE", [x, size], type_of("int32[?]"))
    graph = builder.graph([builder.add("ADD", [flat, flat], type_of("int32[?]"), name="y")])
    session = tosakit.Session(graph, engine=engine)
    for count in (1, 3, 1):
        data = np.arange(2 * count).reshape(count, 2)
        assert session.run({"x": data})["y"].tolist() == list(range(0, 4 * count, 2))
    with pytest.raises(
        tosakit.UnusableError, match=r"cannot have shape \[2,3\]: it is int32\[\?,2\]"
    ):
        session.run({"x": np.zeros((2, 3), np.int32)})


def test_a_shape_input_may_decide_an_output_shape():
    tile = case("TILE", [fed("int8", [1, 2]), fed("shape", [2])], "int8[?]", version=Version.V1_1)
    assert tile.run().tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"no data is given for 'input-0' \(int8\[2,3\]\)"),
        ({"x": 0}, "'x' is not an input of the graph; its inputs are 'input-0'"),
        ({"input-0": np.zeros((3, 2), np.int8)}, r"has shape \[3, 2\]"),
        ({"input-0": np.full((2, 3), 300)}, "holds 300"),
        (np.zeros((1, 2, 3), np.int8), "takes a dict"),
        ([np.zeros((2, 3), np.int8)] * 2, "2 arrays are given for the inputs 'input-0'"),
    ],
)
def test_unusable_inputs_are_refused(inputs, message):
    with pytest.raises(tosakit.UnusableError, match=message):
        tosakit.Session(case("IDENTITY", ["int8[2,3]"], "int8").graph).run(inputs)


@engines
@pytest.mark.parametrize("operand", [fed("int8", [1, 2]), const("int8", [1, 2])])
def test_changing_an_output_changes_nothing_else(engine, operand):
    reshape = case("RESHAPE", [operand, shape(2, 1)], "int8")
    session = tosakit.Session(reshape.graph, engine=engine)
    session.run(reshape.inputs)["result-0"][:] = 0
    assert session.run(reshape.inputs)["result-0"].tolist() == [[1], [2]]


def negations(count):
    builder = Builder()
    x = builder.input(DType.FP32, [4], "step-0")
    zero = builder.const([0], DType.FP32, "zero")
    for step in range(1, count + 1):
        x = builder.add("NEGATE", [x, zero, zero], name=f"step-{step}")
    return builder.graph([x]), {"step-0": np.ones(4, np.float32)}


@engines
def test_intermediates_follow_the_outputs(engine):
    graph, inputs = negations(3)
    tensors = tosakit.Session(graph, engine=engine, intermediates=True).run(inputs)
    assert next(iter(tensors)) == "step-3"
    firsts = {name: array[0] for name, array in tensors.items()}
    assert firsts == {"zero": 0, "step-0": 1, "step-1": -1, "step-2": 1, "step-3": -1}


def test_tensors_are_freed_after_their_last_use():
    graph, inputs = negations(20)
    seen, alive = [], []

    def observe(name, array):
        seen.append(weakref.ref(array))
        alive.append(sum(each() is not None for each in seen))

    tosakit.Session(graph, engine="reference").run(inputs, observe=observe)
    assert max(alive) <= 4  # the graph's input, the constant, and one node's operand and result


def test_an_old_graph_keeps_its_own_tensors_and_dtypes():
    attrs = {"multiplier": [1 << 30], "shift": [30], "input_zp": 128, "output_zp": 0}
    attrs |= {"scale32": True, "rounding_mode": "SINGLE_ROUND", "version": Version.V0_40}
    old = case("RESCALE", [fed("uint8", [200])], "int8", **attrs)
    tensors = tosakit.Session(old.graph, intermediates=True).run(old.inputs)
    assert {name: each.tolist() for name, each in tensors.items()} == {
        "result-0": [72],
        "input-0": [200],
    }


@pytest.mark.parametrize("options", [{"engine": "gpu"}, {"threads": 0}, {"level": "4k"}])
def test_unknown_options_are_refused(options):
    with pytest.raises(tosakit.UnusableError):
        tosakit.Session(case("NEGATE", ["int8[1]", *zeros("int8")], "int8").graph, **options)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: tosakit.check("graph.tosa"), "check takes a graph"),
        (lambda: tosakit.save("graph.tosa", "other.tosa"), "save takes a graph"),
        (lambda: tosakit.load('{\n"regions": []}'), "text as bytes"),
    ],
)
def test_a_path_and_a_graph_are_not_taken_for_each_other(call, says):
    with pytest.raises(tosakit.UnusableError, match=says):
        call()


def test_a_graph_can_be_sent_to_another_process(tmp_path):
    tosakit.save(running_total(), tmp_path / "graph.tosa")
    graph = pickle.loads(pickle.dumps(tosakit.load(tmp_path / "graph.tosa")))
    assert tosakit.Session(graph).run({"x": [1.0]})["sum"] == 11


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_to_a_pipe_does_not_replace_it(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        tosakit.save(running_total(), pipe)
        assert pipe.is_fifo() and tosakit.check(tosakit.load(reader.read())) == []


def test_a_long_list_of_missing_inputs_is_cut_short():
    graph = case("CONCAT", ["int8[1]"] * 20, "int8", axis=0).graph
    with pytest.raises(tosakit.UnusableError, match=r"'input-7' \(int8\[1\]\) and 12 more"):
        tosakit.Session(graph).run()
