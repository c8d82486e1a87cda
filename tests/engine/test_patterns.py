"""Attention, softmax, norms and rotary embeddings, each as one step."""

import numpy as np
import pytest

import tosakit
from tests.support.dynamic_graphs import opened
from tests.support.engines import (
    assert_engines_agree,
    assert_same,
    outcome,
    planned_steps,
    run_on_kernels,
)
from tests.support.random_graphs import FP32, I32
from tests.support.transformer_graphs import PATTERNS, PartMaker, pattern_graph
from tosakit.compiler.row_groups import RowGroup


def groups(graph):
    return [step for step in planned_steps(graph) if isinstance(step.accumulation, RowGroup)]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_is_one_step(pattern, eager_threads):
    for seed in range(4):
        graph, inputs = pattern_graph(seed, pattern)
        copies = 2 if pattern == "attention" and seed else 0  # of shared heads, for all their rows
        assert len(planned_steps(graph)) == 1 + copies
        assert_engines_agree(graph, inputs, threads=2)


@pytest.mark.parametrize("pattern", PATTERNS[1:4])
def test_rows_that_come_in_another_order_than_they_leave(pattern, eager_threads):
    assert_engines_agree(*pattern_graph(6, pattern), threads=2)


@pytest.mark.parametrize("pattern", PATTERNS[:4])
def test_special_values_are_those_of_separate_steps(pattern, monkeypatch):
    graph, inputs = pattern_graph(3, pattern, is_exact=False)
    data = list(inputs.values())[3 if pattern == "attention" else 0]  # its mask
    rows = data.reshape(-1, data.shape[-1])
    rows[0], rows[1, 1:], rows[2, 0], rows[3, -1], rows[4] = -np.inf, -np.inf, np.inf, np.nan, 0
    rows[5], rows[6, 1] = -3e38, 3e38
    (result,) = run_on_kernels(graph, inputs).values()
    (expected,) = outcome(graph, inputs, "reference").values()
    assert np.isnan(expected).any()
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)
    monkeypatch.setattr("tosakit.compiler.patterns.PATTERNS", {})
    assert not groups(graph)
    assert result.tobytes() == run_on_kernels(graph, inputs).popitem()[1].tobytes()


def test_attention_at_any_size_whatever_came_before(eager_threads):
    maker = PartMaker(0)
    shapes = (4, 5, 8), (4, 7, 8), (4, 7, 8), (1, 5, 7)
    graph, inputs = maker.finish(maker.attention(*(maker.input(FP32, x) for x in shapes), True))
    graph = opened(graph)
    session = tosakit.Session(graph, 2, "fast")
    for rows, length in ((5, 7), (2, 130), (97, 2), (200, 33), (1, 40), (3, 17)):
        sizes = {5: rows, 7: length}
        given = {k: maker.data(FP32, [sizes.get(n, n) for n in x.shape]) for k, x in inputs.items()}
        assert_same(session.run(given), outcome(graph, given, "reference"))


def test_what_is_also_an_output_is_stored():
    maker = PartMaker(0)
    weights = maker.softmax(maker.input(FP32, (4, 9, 9)), True)
    graph, inputs = maker.finish(weights, maker.matmul(weights, maker.input(FP32, (4, 9, 5))))
    assert len(planned_steps(graph)) == 2
    assert_engines_agree(graph, inputs)


@pytest.mark.parametrize("crossing", ["transposed", "reversed", "right side"])
def test_rows_that_read_other_rows_are_not_grouped_with_them(crossing, eager_threads):
    maker = PartMaker(0)
    x = maker.input(FP32, (1, 200, 200))
    weights = maker.softmax(x, True)
    if crossing == "right side":
        result = maker.matmul(weights, maker.apply("ADD", weights, x))
    else:
        turn = {"transposed": {"perms": (0, 2, 1)}, "reversed": {"axis": 1}}[crossing]
        other = maker.apply("TRANSPOSE" if "perms" in turn else "REVERSE", weights, **turn)
        result = maker.softmax(maker.apply("ADD", weights, other), True)
    graph, inputs = maker.finish(result)
    assert groups(graph)
    np.testing.assert_allclose(
        *(outcome(graph, inputs, engine, 2).popitem()[1] for engine in ("fast", "reference")), 1e-5
    )


def test_a_broken_requirement_within_a_group_is_found():
    maker = PartMaker(0)
    x = maker.input(I32, (8, 20), np.full((8, 20), 2**30))
    doubled = maker.apply("ADD", x, x)
    greatest = maker.apply("REDUCE_MAX", doubled, axis=1, nan_mode="PROPAGATE")
    graph, inputs = maker.finish(maker.apply("MINIMUM", x, greatest, nan_mode="PROPAGATE"))
    assert groups(graph)
    assert run_on_kernels(graph, inputs) is None


def test_one_long_row_is_left_for_threads_to_share():
    maker = PartMaker(0)
    assert not groups(maker.finish(maker.softmax(maker.input(FP32, (1, 1 << 20)), False))[0])
