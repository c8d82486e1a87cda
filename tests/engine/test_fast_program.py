"""When `auto` compiles; threads, forks, state and memory."""

import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

import tosakit
from tests.support.engines import assert_same, outcome
from tests.support.random_graphs import FP32, I8, I32, GraphMaker
from tosakit import progress
from tosakit.errors import UnpredictableError, UnusableError
from tosakit.ir.graph import Constant
from tosakit.ir.types import TensorType
from tosakit.kernels.targets import TARGET_VARIABLE
from tosakit.runtime import dispatch, fast, workers


def products(dtype, size=24):
    maker = GraphMaker(3)
    x = maker.input(dtype, (1, size, size))
    for _ in range(3):
        x = maker.multiply(x, I32 if dtype is I8 else FP32, size)
        x = maker.rescale(x, I8, least_shift=38) if dtype is I8 else x
    return maker.finish(x)


def is_compiled(session, inputs):
    return bool(session._program_for(inputs)[0]._executables)


def test_a_small_run_does_not_import_llvm(tmp_path):
    tosakit.save(products(I8)[0], tmp_path / "graph.tosa")
    script = (
        "import sys, tosakit\n"
        "from tosakit.runtime.random_inputs import random_inputs\n"
        "graph = tosakit.load(sys.argv[1])\n"
        "tosakit.Session(graph).run(random_inputs(graph, 0))\n"
        "assert 'tosakit.runtime.fast' in sys.modules and 'llvmlite' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "graph.tosa"], check=True)


@pytest.fixture
def slow_clock(monkeypatch):
    """Each run on the reference engine seems to take 0.15 seconds."""
    ticks = iter(range(10**6))
    monkeypatch.setattr(fast, "time", SimpleNamespace(perf_counter=lambda: next(ticks) * 0.15))


@pytest.mark.usefixtures("slow_clock")
@pytest.mark.parametrize(("dtype", "compiles_later"), [(I8, True), (FP32, False)])
def test_use_makes_auto_compile_only_integer_graphs(dtype, compiles_later):
    graph, inputs = products(dtype)
    session = tosakit.Session(graph)
    first = session.run(inputs)
    assert not is_compiled(session, inputs)
    for _ in range(8):
        assert_same(session.run(inputs), first)
    assert is_compiled(session, inputs) == compiles_later


def test_auto_compiles_a_large_float_graph_at_once():
    graph, inputs = products(FP32, 80)
    session = tosakit.Session(graph)
    session.run(inputs)
    assert is_compiled(session, inputs)


@pytest.mark.usefixtures("eager_threads")
def test_one_session_runs_in_many_threads():
    graph, inputs = products(I8)
    calls = [{name: np.roll(x, shift) for name, x in inputs.items()} for shift in range(6)]
    expected = [outcome(graph, each, "reference") for each in calls]
    session = tosakit.Session(graph, 3, "fast")
    with ThreadPoolExecutor(4) as pool:
        for index, outputs in enumerate(pool.map(session.run, calls * 50)):
            assert_same(outputs, expected[index % len(calls)])


@pytest.mark.usefixtures("eager_threads")
def test_workers_that_come_after_the_run_touch_nothing(monkeypatch):
    graph, inputs = products(I8)
    late = []
    monkeypatch.setattr(workers, "offer", late.extend)
    (output,) = tosakit.Session(graph, 3, "fast").run(inputs).values()
    assert_same({graph.main.outputs[0]: output}, outcome(graph, inputs, "reference"))
    output[...] = 77
    assert [job() for job in late] == [0, 0]
    assert (output == 77).all()


@pytest.mark.usefixtures("eager_threads")
def test_workers_can_do_a_whole_run(monkeypatch):
    graph, inputs = products(I8)
    monkeypatch.setattr(workers, "offer", lambda jobs: [job() for job in jobs])
    assert_same(outcome(graph, inputs, "fast", 3), outcome(graph, inputs, "reference"))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("eager_threads")
def test_a_session_survives_a_fork_in_the_middle_of_a_run():
    graph, inputs = products(I8)
    session, stop = tosakit.Session(graph, 2, "fast"), threading.Event()
    expected = session.run(inputs)

    def keep_running():
        while not stop.is_set():
            session.run(inputs)

    def in_child():
        assert_same(session.run(inputs), expected)
        assert any(thread.name == "tosakit" for thread in threading.enumerate())
        assert_same(outcome(*products(I8, 9), "fast"), outcome(*products(I8, 9), "reference"))

    busy = threading.Thread(target=keep_running)
    busy.start()
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    stop.set()
    child.join(60)
    busy.join()
    assert child.exitcode == 0


def test_ctrl_c_stops_a_long_kernel_part_of_the_way(monkeypatch):
    monkeypatch.setattr(dispatch, "_WORK_PER_STRETCH", 1)
    maker = GraphMaker(0)
    graph, inputs = maker.finish(maker.multiply(maker.input(FP32, (1, 999, 99)), FP32, 99))
    session = tosakit.Session(graph, 1, "fast")
    executable = session._program_for(inputs)[0].executable()
    native, calls = executable._run_steps, []

    def interrupted_in_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return native(*arguments)

    monkeypatch.setattr(executable, "_run_steps", interrupted_in_third)
    with pytest.raises(KeyboardInterrupt):
        session.run(inputs)
    assert_same(session.run(inputs), outcome(graph, inputs, "reference"))
    assert len(calls) > 10


@pytest.mark.usefixtures("eager_threads")
def test_ctrl_c_while_workers_are_called_leaves_none_waiting(monkeypatch):
    maker = GraphMaker(0)
    graph, inputs = maker.finish(maker.multiply(maker.input(FP32, (1, 999, 99)), FP32, 99))
    started = []

    def start_only_one(jobs):
        started.append(threading.Thread(target=jobs[0], daemon=True))
        started[0].start()
        raise KeyboardInterrupt

    monkeypatch.setattr(workers, "offer", start_only_one)
    with pytest.raises(KeyboardInterrupt):
        tosakit.Session(graph, 8, "fast").run(inputs)
    started[0].join(10)
    assert not started[0].is_alive()


def test_runs_leave_no_memory_behind():
    graph, inputs = products(I8)
    session = tosakit.Session(graph, 1, "fast")
    session.run(inputs)
    tracemalloc.start()
    try:
        for _ in range(2000):
            session.run(inputs)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 10_000
    finally:
        tracemalloc.stop()


def test_outputs_do_not_change_with_the_next_run():
    graph, inputs = products(I8)
    session = tosakit.Session(graph, 1, "fast")
    first = session.run(inputs)
    session.run({name: ~x for name, x in inputs.items()})
    assert_same(first, outcome(graph, inputs, "reference"))


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_outputs_share_no_memory(engine):
    maker = GraphMaker(0)
    b, x = maker.builder, maker.input(I32, (2, 3))
    sources = x, b.add("ABS", [x]), b.const(np.ones((2, 3)), I32)
    views = [b.add("RESHAPE", [source, b.shape([6])]) for source in sources for _ in "ab"]
    graph, inputs = maker.finish(*sources, *views)
    arrays = [*outcome(graph, inputs, engine).values(), *inputs.values()]
    assert all(array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(*pair) for pair in combinations(arrays, 2))


def test_a_flagged_run_sees_variables_as_they_were_before_it():
    maker, greatest = GraphMaker(0), I32.limits[1]
    b, zero = maker.builder, Constant.of(np.zeros(1, np.float32))
    count = b.declare(TensorType(FP32, (1,)), "count", data=zero, variable="count")
    old, x = b.declare(count.type), maker.input(I32, (3,))
    b.node("VARIABLE_READ", [count], [old])
    new = b.add("ADD", [old, b.const([1], FP32)])
    b.node("VARIABLE_WRITE", [new], [count])
    total = b.add("REDUCE_SUM", [x], axis=0)
    session = tosakit.Session(b.graph([new, total]), 1, "fast")
    in_vain, broken = [greatest, -9, 5], [greatest, 5, -9]
    assert session.run({x.name: np.int32([1, 2, 3])})[new.name] == 1
    assert session.run({x.name: np.int32(in_vain)})[new.name] == 2
    with pytest.raises(UnpredictableError):
        session.run({x.name: np.int32(broken)})
    assert session.variables["count"] == 2


def test_a_tensor_too_large_for_memory_is_named(monkeypatch):
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", str(2**60))
    maker = GraphMaker(0)
    repeats = maker.builder.shape([2**30, 2**29])
    case = maker.finish(maker.builder.add("TILE", [maker.input(I8, (1, 1)), repeats]))
    assert "not enough memory for int8[1073741824,536870912]" in outcome(*case, "fast")


def test_a_target_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv(TARGET_VARIABLE, "z80")
    graph, inputs = products(I8)
    with pytest.raises(UnusableError, match=r"is 'z80', but this processor runs only .*portable"):
        tosakit.Session(graph, 1, "fast").run(inputs)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_shows_progress_on_a_terminal(
    is_terminal, monkeypatch, capsys, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(progress, "_DISCREET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    outcome(*products(I8), "fast")
    assert ("kernels compiled" in capsys.readouterr().err) == is_terminal
