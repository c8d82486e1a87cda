"""Loops, branches and variables in generated code."""

import signal
import sys
import tracemalloc
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

import tosakit
from tests.support.engines import assert_same, fallbacks, outcome, planned_steps
from tests.support.flow_graphs import COUNTER, CUSTOM, flow_graph
from tests.support.random_graphs import BOOL, FP32, I32
from tosakit.compiler.scattering import Scatter
from tosakit.ir.graph import Constant
from tosakit.ir.types import TensorType
from tosakit.runtime import dispatch
from tosakit.transform.builder import Builder


def ending(session, inputs):
    try:
        return session.run(inputs)
    except tosakit.TosaError as error:
        return str(error)


def assert_runs_agree(seed, threads):
    graph, runs = flow_graph(seed)
    options = {"custom": CUSTOM, "loop_limit": 2 if seed % 7 == 0 else 9}
    plain, fast = (tosakit.Session(graph, threads, x, **options) for x in ("reference", "fast"))
    for inputs in runs:
        expected = ending(plain, inputs)
        program, _ = fast._program_for(inputs)
        spent = program._seconds_spent
        assert_same(ending(fast, inputs), expected)
        assert program._seconds_spent == spent  # the reference engine has given no result
        assert_same(fast.variables, plain.variables)
    assert set(fallbacks(graph)) <= {"CUSTOM"}


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(1500), marks=pytest.mark.slow)])
def test_the_engines_agree(seeds):
    for seed in seeds:
        assert_runs_agree(seed, 1)


@pytest.mark.usefixtures("eager_threads")
def test_blocks_that_are_worth_threads():
    for seed in range(15):
        assert_runs_agree(seed, 2)


def test_every_tensor_can_be_observed():
    for seed in range(12):
        graph, (inputs, *_) = flow_graph(seed)
        options = {"custom": CUSTOM, "intermediates": True}
        assert_same(*(outcome(graph, inputs, x, **options) for x in ("fast", "reference")))


def filling(rows):
    """A loop that writes its count into that row of a table, up to the input `stop`."""
    table, main = TensorType(I32, (1, rows, 1)), Builder()
    types = [COUNTER, COUNTER, table]
    test, body = Builder(name="test"), Builder(name="body")
    count, stop, _ = map(test.input, types)
    main.blocks["test"] = test.block([test.add("GREATER", [stop, count], BOOL)])
    count, stop, values = map(body.input, types)
    row = body.add("MINIMUM", [count, body.const(rows - 1, I32)])
    shaped = [body.add("RESHAPE", [x, body.shape([1] * n)]) for x, n in ((row, 2), (count, 3))]
    following = body.add("ADD", [count, body.const(1, I32)])
    main.blocks["body"] = body.block([following, stop, body.add("SCATTER", [values, *shaped])])
    first = [
        main.const(0, I32),
        main.input(COUNTER, name="stop"),
        main.const(np.zeros(table.shape), I32),
    ]
    results = main.add_many("WHILE_LOOP", first, types, cond_graph="test", body_graph="body")
    return main.graph(results[2:])


def test_a_loop_changes_rows_of_its_state_without_copying_it():
    graph = filling(1000)
    large = [step for step in planned_steps(graph)[-1].taken if step.output.size == 1000]
    assert [type(step.accumulation) for step in large if step.output.shape[-1] == 1] == [Scatter]
    (table,) = outcome(graph, {"stop": np.int32(1000)}, "auto").values()
    assert table.ravel().tolist() == list(range(1000))


def test_the_loop_limit_is_exact_and_needs_no_second_run():
    session = tosakit.Session(filling(2), 1)
    assert next(iter(session.run([np.int32(1_000_000)]).values())).max() == 999_999
    with pytest.raises(tosakit.UnusableError, match=r"WHILE_LOOP.*after 1000000 turns"):
        session.run([np.int32(1_000_001)])


def test_ctrl_c_stops_a_loop(monkeypatch):
    monkeypatch.setattr(dispatch, "_WORK_PER_STRETCH", 100_000)
    session, calls = tosakit.Session(filling(2), 1), []
    executable = session._program_for({"stop": np.int32(0)})[0].executable()
    native = executable._run_blocks

    def interrupted_in_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return native(*arguments)

    monkeypatch.setattr(executable, "_run_blocks", interrupted_in_third)
    with pytest.raises(KeyboardInterrupt):
        session.run([np.int32(1000)])
    assert next(iter(session.run([np.int32(1000)]).values())).ravel().tolist() == [0, 999]


def test_a_cache_is_changed_in_place_and_put_back_when_a_run_fails():
    b, start = Builder(), np.zeros((1, 1000, 256), np.float32)
    cache = b.declare(
        TensorType(FP32, start.shape), "cache", data=Constant.of(start), variable="cache"
    )
    rows, row, x = b.input(FP32, (1, 1, 256)), b.input(I32, (1, 1)), b.input(I32, (1, 1))
    b.node("SCATTER", [cache, row, rows], [cache])
    graph = b.graph([b.add("GATHER", [cache, x])])
    session, ones = tosakit.Session(graph, 1, "fast"), np.ones((1, 1, 256), np.float32)

    def run(value, written, read):
        (result,) = session.run([value * ones, np.int32([[written]]), np.int32([[read]])]).values()
        return result[0, 0, 0]

    assert run(1, 7, 7) == 1
    snapshot = session.variables["cache"]
    tracemalloc.start()
    try:
        assert (run(2, 8, 7), run(3, 7, 8)) == (1, 2)
        assert tracemalloc.get_traced_memory()[1] < start.nbytes / 10
    finally:
        tracemalloc.stop()
    with pytest.raises(tosakit.UnpredictableError, match="GATHER"):
        run(4, 7, 1000)
    assert (run(5, 9, 7), snapshot[0, 7, 0], start.any()) == (3, 1, False)
    session.reset()
    assert run(6, 9, 7) == 0


def run_until_call(session, number):
    """Whether a run is interrupted, by Ctrl-C at the start of that Python call within it."""
    calls = count()

    def trace(*_):
        if next(calls) == number:
            raise KeyboardInterrupt

    earlier = sys.gettrace()
    with suppress(KeyboardInterrupt):
        sys.settrace(trace)
        try:
            session.run()
        finally:
            sys.settrace(earlier)
    return next(calls) > number


def test_ctrl_c_at_any_moment_changes_all_variables_or_none():
    b = Builder()
    table, total = (
        b.declare(TensorType(I32, x.shape), name, data=Constant.of(x), variable=name)
        for name, x in (("table", np.int32([[[0], [0]]])), ("total", np.int32([[[0]]])))
    )
    following = b.add("ADD", [total, b.const([[[1]]], I32)])
    b.node("SCATTER", [table, b.const([[1]], I32), following], [table])
    b.node("IDENTITY", [following], [total])
    session, number = tosakit.Session(b.graph([following]), 1, "fast"), 0
    while session.run() and run_until_call(session, number):
        assert session.variables["table"][0, 1] == session.variables["total"], number
        number += 1
    assert number > 10


def test_calls_that_share_blocks_are_not_planned_without_end():
    main, inner = Builder(), None
    for depth in range(41):
        b = main if depth == 40 else Builder(name=f"level{depth}")
        given = b.input(BOOL), b.input(COUNTER)
        blocks = {"then_graph": inner, "else_graph": inner}
        result = (
            b.add("COND_IF", [given[0], *given], COUNTER, **blocks)
            if inner
            else b.add("ABS", given[1:])
        )
        if b is not main:
            main.blocks[inner := b.name] = b.block([result])
    inputs = [np.array(True), np.int32(-3)]
    assert [*tosakit.Session(main.graph([result]), 1, "fast").run(inputs).values()] == [3]
