"""From its second run on a small graph takes a shorter way, which must behave like the first."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tosakit
from tests.support.chain_graphs import chain_graph
from tests.support.engines import assert_same, outcome
from tests.support.random_graphs import BOOL, I8, I32, GraphMaker
from tosakit.errors import TosaError


def again(session, inputs):
    try:
        return session.run(inputs)
    except TosaError as error:
        return str(error)


def warmed(op, dtype=I32):
    maker = GraphMaker(0)
    a, b = (maker.input(dtype, (2, 3), np.ones((2, 3))) for _ in "ab")
    graph, inputs = maker.finish(maker.builder.add(op, [a, b]))
    session = tosakit.Session(graph, 1, "fast")
    session.run(inputs)
    return graph, session, list(inputs)


def test_later_runs_of_random_graphs_agree_with_the_reference_engine():
    direct = 0
    for graph, inputs in map(chain_graph, range(12)):
        session = tosakit.Session(graph, 2, "fast")
        again(session, inputs)
        others = {name: np.flip(x) for name, x in inputs.items()}
        assert_same(again(session, others), outcome(graph, others, "reference"))
        direct += session._direct is not None
    assert direct >= 4


ONES = np.ones((2, 3), np.int32)


@pytest.mark.parametrize(
    "second",
    [
        ONES * (2**31 - 1),
        ONES.astype(np.int64) << 40,
        ONES.astype(">i4"),
        ONES.astype(np.float32) / 2,
        ONES[:1],
        ONES.T,
        np.arange(6, dtype=np.int32).reshape(3, 2).T,
        ONES.tolist(),
        None,
    ],
)
def test_odd_and_wrong_inputs_are_treated_as_in_a_first_run(second):
    graph, session, names = warmed("ADD")
    assert session._direct
    inputs = dict(zip(names, (ONES, second), strict=True))
    for given in (
        inputs,
        list(inputs.values()),
        [ONES],
        {**inputs, "more": ONES},
        {"x": 1, "y": 2},
    ):
        assert_same(again(session, given), outcome(graph, given, "fast"))
    (total,) = session.run([ONES, ONES]).values()
    assert (total == 2).all()


def test_booleans_are_still_checked():
    graph, session, _ = warmed("LOGICAL_AND", BOOL)
    odd = [np.full((2, 3), 2, np.uint8).view(bool), np.ones((2, 3), bool)]
    assert_same(again(session, odd), outcome(graph, odd, "fast"))


def test_threads_get_their_own_results():
    _, session, _ = warmed("BITWISE_OR", I8)

    def run(number):
        return session.run([np.full((2, 3), number % 100, np.int8)] * 2)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(2000)))
    assert all(
        (x == number % 100).all() for number, each in enumerate(results) for x in each.values()
    )


def test_an_error_reads_as_in_a_first_run(tmp_path):
    pytest.importorskip("onnx")
    (tmp_path / "m.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 21]>
        g (int32 n, float x) => (float y) { turns = Cast <to = 7> (n)  go = Equal (n, n)
        y = Loop (turns, go, x) <body = b (int64 i, bool on, float v) => (bool more, float u) {
            more = Identity (on)  u = Neg (v) }> }""")
    session = tosakit.Session(tosakit.load(tmp_path / "m.onnxtxt"), 1, "fast", loop_limit=5)
    few, many = ([np.array(n, np.int32), np.ones((), np.float32)] for n in (2, 9))
    first = again(session, many)
    session.run(few)
    assert again(session, many) == first
    assert session._direct(few) == {"y": 1}
