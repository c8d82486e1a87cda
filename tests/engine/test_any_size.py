"""Graphs with dynamic shapes: one plan for many sizes, with the reference engine's results."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import tosakit
from tests.support.engines import assert_engines_agree, assert_same, outcome
from tests.support.graphs import type_of
from tests.support.random_graphs import (
    DOT_OPERATORS,
    FP32,
    I8,
    I32,
    GraphMaker,
    chain_graph,
    dot_product_graph,
)
from tosakit.errors import TosaError
from tosakit.ir.types import DYNAMIC
from tosakit.reference.interpreter import Interpreter
from tosakit.versions import Version

LENGTHS = (5, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 130)


def opened(graph):
    """With every size dynamic, but those of constants and of one element."""

    def dynamic(tensor):
        shape = tuple(
            1 if size == 1 and is_input(tensor) else DYNAMIC for size in tensor.type.shape
        )
        return tensor if tensor.data else replace(tensor, type=replace(tensor.type, shape=shape))

    def is_input(tensor):
        return tensor.name in graph.main.inputs

    main = replace(graph.main, tensors={name: dynamic(x) for name, x in graph.main.tensors.items()})
    return replace(graph, version=Version.V1_1, blocks={main.name: main})


def result(session, inputs):
    try:
        return session.run(inputs)
    except TosaError as error:
        return str(error)


def assert_agree_at_other_sizes(graph, inputs, seed):
    """Each size in turn changes wherever it stands, which may also make the call invalid."""
    maker, graph = GraphMaker(seed), opened(graph)
    session = tosakit.Session(graph, 2, "fast")
    sizes = sorted({size for array in inputs.values() for size in array.shape} - {1})
    for old in (None, *sizes[:3]):
        new = maker.pick(*LENGTHS[:-1])
        shapes = {name: [new if n == old else n for n in x.shape] for name, x in inputs.items()}
        given = {name: np.resize(x, shapes[name]) for name, x in inputs.items()}
        assert_same(result(session, given), outcome(graph, given, "reference"))


@pytest.mark.parametrize("op", DOT_OPERATORS)
@pytest.mark.parametrize("type_name", ["int8", "fp32"])
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 30), marks=pytest.mark.slow)])
def test_dot_products_agree_at_any_size(op, type_name, seeds, eager_threads):
    for seed in seeds:
        assert_agree_at_other_sizes(*dot_product_graph(seed, op, type_name), seed)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.slow)])
def test_chains_agree_at_any_size(seeds, eager_threads):
    for seed in seeds:
        assert_agree_at_other_sizes(*chain_graph(seed, 6), seed)


def test_a_batch_of_any_size_takes_the_shorter_way_of_3x3_filters():
    maker = GraphMaker(0)
    x = maker.input(FP32, (3, 8, 8, 16))
    weights, bias = (maker.builder.const(maker.data(FP32, n), FP32) for n in ((16, 3, 3, 16), 16))
    operands = [x, weights, bias, maker.zero_point(FP32), maker.zero_point(FP32)]
    window = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]}
    graph, inputs = maker.finish(maker.builder.add("CONV2D", operands, acc_type=FP32, **window))
    given = {x.name: replace(x, type=replace(x.type, shape=(DYNAMIC, 8, 8, 16)))}
    graph = opened(graph)
    main = replace(graph.main, tensors=graph.main.tensors | given)
    assert_engines_agree(replace(graph, blocks={main.name: main}), inputs)


def attention(dtype):
    """The sums and peaks of (q k') v, for keys that are a cache and one more."""
    maker = GraphMaker(0, Version.V1_1)
    builder, name = maker.builder, dtype.label
    wide = FP32 if dtype is FP32 else I32

    def add(op, inputs, element=dtype, **attrs):
        return builder.add(op, inputs, type_of(f"{element.label}[?,?,?]"), **attrs)

    query, cache = (builder.input(type_of(f"{name}[3,?,20]"), name=each) for each in "qc")
    keys = add("CONCAT", [cache, query], axis=1)
    zero_points = [maker.zero_point(dtype) for _ in "ab"]
    scores = add("MATMUL", [query, add("TRANSPOSE", [keys], perms=[0, 2, 1]), *zero_points], wide)
    weights = scores if dtype is FP32 else add("CAST", [scores], I8)
    mixed = add("MATMUL", [weights, keys, *zero_points], wide)
    reduced = [
        add(op, [scores], wide, axis=at) for op in ("REDUCE_SUM", "REDUCE_MAX") for at in (1, 2)
    ]
    return builder.graph([mixed, *reduced, add("TRANSPOSE", [scores], wide, perms=[0, 2, 1])])


@pytest.mark.parametrize("dtype", [FP32, I8])
def test_new_lengths_need_no_new_plan(dtype, caplog, monkeypatch, eager_threads):
    graph, maker = attention(dtype), GraphMaker(1)
    calls = [
        {"q": maker.data(dtype, (3, rows, 20)) // 2, "c": maker.data(dtype, (3, past, 20)) // 2}
        for rows, past in zip((*LENGTHS, 1, 1, 1), (*LENGTHS[::-1], 2, 15, 70), strict=True)
    ]
    expected = [outcome(graph, inputs, "reference") for inputs in calls]
    monkeypatch.delattr(Interpreter, "run")
    session = tosakit.Session(graph, 2, "fast")
    with caplog.at_level(logging.INFO, "tosakit.extents"):
        for inputs, wanted in zip(calls, expected, strict=True):
            assert_same(session.run(inputs), wanted)
    assert not caplog.messages


def test_results_do_not_depend_on_earlier_sizes():
    graph, rng = attention(FP32), np.random.default_rng(0)
    calls = [
        {name: rng.standard_normal((3, size, 20), np.float32) for name in "qc"}
        for size in (2, 20, 90)
    ]
    forwards, backwards = (tosakit.Session(graph, threads, "fast") for threads in (1, 2))
    later = [backwards.run(inputs) for inputs in calls[::-1]][::-1]
    for inputs, wanted in zip(calls, later, strict=True):
        assert_same(forwards.run(inputs), wanted)


def test_a_size_that_has_to_be_fixed_is_reported(caplog):
    builder = GraphMaker(0, Version.V1_1).builder
    x = builder.input(type_of("int8[2,?]"), name="x")
    graph = builder.graph([builder.add("ARGMAX", [x], type_of("int32[2]"), name="y", axis=1)])
    session = tosakit.Session(graph, 1, "fast")
    with caplog.at_level(logging.INFO, "tosakit.extents"):
        for length in (4, 9):
            data = np.arange(2 * length, dtype=np.int8).reshape(2, -1)
            assert session.run({"x": data})["y"].tolist() == [length - 1] * 2
    (message,) = caplog.messages
    assert "planning again for the sizes s = [9]" in message
    assert "s[0]-4==0" in message
