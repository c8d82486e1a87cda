"""Products whose weights stay as narrow as they are stored."""

import numpy as np
import pytest

import tosakit
from tests.support.engines import assert_engines_agree, assert_same, outcome, planned_steps
from tests.support.random_graphs import FP32, I8
from tests.support.transformer_graphs import (
    WEIGHT_FORMS,
    PartMaker,
    embedding_graph,
    narrow_weights_graph,
)
from tosakit.compiler.narrow_products import NarrowProduct
from tosakit.kernels.narrow_product import NarrowProductKernel
from tosakit.kernels.targets import TARGET_VARIABLE, runnable_targets
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.build import Build


def is_narrow(graph):
    return any(isinstance(step.accumulation, NarrowProduct) for step in planned_steps(graph))


@pytest.mark.parametrize("target", ["", "avx2", "portable"])
@pytest.mark.parametrize("form", WEIGHT_FORMS)
def test_random_products(form, target, monkeypatch, eager_threads):
    if target and target not in runnable_targets():
        pytest.skip(f"this processor lacks {target}")
    monkeypatch.setenv(TARGET_VARIABLE, target)
    for seed in range(1 if target else 3):
        graph, inputs = narrow_weights_graph(len(form) + len(target) + seed, form)
        assert is_narrow(graph)
        assert_engines_agree(graph, inputs, threads=2)


@pytest.mark.parametrize("form", WEIGHT_FORMS)
def test_a_tied_embedding_is_never_widened(form):
    graph, inputs = embedding_graph(len(form), form)
    assert max(x.buffer.bytes for step in planned_steps(graph) for x in step.reads()) <= 260 * 128
    assert_engines_agree(graph, inputs)
    next(iter(inputs.values()))[0, 1] = 260
    assert "GATHER" in outcome(graph, inputs, "reference")
    assert_engines_agree(graph, inputs)


def test_many_rows_are_cut_into_tasks(eager_threads):
    graph, inputs = narrow_weights_graph(0, "int4", rows=203)
    assert is_narrow(graph)
    assert_engines_agree(graph, inputs, threads=2)


@pytest.mark.parametrize("rows", [1, 6])
def test_a_few_rows_by_the_fp32_weights_of_a_large_model(rows, monkeypatch):
    monkeypatch.setattr("tosakit.compiler.planner._MOST_PACKED_BYTES", 0)
    maker = PartMaker(rows)
    weights = maker.weights("fp32", 75, 3, 16)
    graph, inputs = maker.finish(maker.linear(maker.input(FP32, (1, rows, 48)), weights))
    (launch,) = Build(graph, Interpreter(graph), observed=False).schedule.launches
    assert isinstance(launch.kernel, NarrowProductKernel)
    assert_engines_agree(graph, inputs)


def test_a_small_model_with_many_rows_has_its_weights_packed():
    assert not is_narrow(narrow_weights_graph(0, "fp16", rows=100)[0])


@pytest.mark.parametrize("rows", [1, 9])
def test_special_scales_and_inputs_give_what_widened_weights_do(rows):
    maker = PartMaker(0)
    codes = maker.rng.integers(1, 4, (64, 2, 32)).astype(np.int8)
    codes[1, 0, 0] = 0
    scales = np.full((64, 2, 1), 2.0**-10, np.float32)
    scales[:5, 0, 0] = np.inf, np.inf, np.nan, 0, -np.inf
    weights = maker.apply("MUL", maker.cast(maker.builder.const(codes, I8), FP32), scales)
    x = maker.input(FP32, (1, rows, 64), np.full((1, rows, 64), 2.0**126))
    graph, inputs = maker.finish(maker.linear(x, maker.reshape(weights, 64, 64)))
    assert is_narrow(graph)
    assert_engines_agree(graph, inputs)


def test_other_readers_and_observers_get_the_widened_weights():
    maker = PartMaker(0)
    weights = maker.weights("int4", 128, 4, 32)
    x = maker.input(FP32, (1, 1, 128))
    total = maker.apply("ADD", weights, maker.reshape(x, 1, 128))
    graph, inputs = maker.finish(maker.linear(x, weights), total, weights)
    assert is_narrow(graph)
    assert_engines_agree(graph, inputs)
    fast, reference = {}, {}
    tosakit.Session(graph, 1, "fast").run(inputs, observe=fast.__setitem__)
    tosakit.Session(graph, 1, "reference").run(inputs, observe=reference.__setitem__)
    assert_same(fast, reference)


def test_a_scale_for_each_weight_is_folded():
    maker = PartMaker(0)
    codes = maker.cast(maker.builder.const(maker.data(I8, (64, 64)), I8), FP32)
    weights = maker.apply("MUL", codes, maker.data(FP32, (64, 64)))
    graph, inputs = maker.finish(maker.linear(maker.input(FP32, (1, 1, 64)), weights))
    assert not is_narrow(graph)
    assert_same(outcome(graph, inputs, "fast"), outcome(graph, inputs, "reference"))
