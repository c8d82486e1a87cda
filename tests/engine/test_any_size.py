"""Graphs with dynamic shapes: one plan for many sizes, with the reference engine's results."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import tosakit
from tests.support.chain_graphs import chain_graph
from tests.support.dynamic_graphs import attention, opened
from tests.support.engines import assert_engines_agree, assert_same, outcome
from tests.support.graphs import type_of
from tests.support.random_graphs import DOT_OPERATORS, FP32, I8, GraphMaker, dot_product_graph
from tosakit.compiler import matrix_products, planner
from tosakit.compiler.views import aligned_bytes
from tosakit.errors import TosaError
from tosakit.ir.types import DYNAMIC
from tosakit.kernels.targets import runnable_targets
from tosakit.reference.interpreter import Interpreter
from tosakit.versions import Version

LENGTHS = (5, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 130)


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


@pytest.mark.parametrize("channels", [1, 24])
def test_an_unpadded_image_whose_channels_are_declared_dynamic(channels):
    maker = GraphMaker(0)
    x, shapes = maker.input(FP32, (2, 5, 4, channels)), ((8, 3, 3, channels), 8)
    weights, bias = (maker.builder.const(maker.data(FP32, shape), FP32) for shape in shapes)
    operands = [x, weights, bias, maker.zero_point(FP32), maker.zero_point(FP32)]
    window = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]}
    graph, inputs = maker.finish(maker.builder.add("CONV2D", operands, acc_type=FP32, **window))
    assert_engines_agree(opened(graph), inputs)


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
    maker = GraphMaker(0, Version.V1_1)
    x = maker.builder.input(type_of("fp32[1,1,?,2]"), name="x")
    window = {"kernel": [1, 3], "stride": [1, 1], "pad": [0, 0, 1, 1], "acc_type": FP32}
    operands = [x, maker.zero_point(FP32), maker.zero_point(FP32)]
    y = maker.builder.add("AVG_POOL2D", operands, x.type, name="y", **window)
    session = tosakit.Session(maker.builder.graph([y]), 1, "fast")
    with caplog.at_level(logging.INFO, "tosakit.extents"):
        for length in (4, 9):
            data = np.full((1, 1, length, 2), 3, np.float32)
            assert session.run({"x": data})["y"].tolist() == data.tolist()
    (message,) = caplog.messages
    assert "planning again for the sizes s = [9]" in message
    assert "s[0]-4==0" in message


def product_graph(op, rows, depth, columns, offset=0):
    """With weights that start `offset` bytes into a cache line."""
    maker = GraphMaker(0, Version.V1_1)
    shape = (1, depth, columns) if op == "MATMUL" else (1, columns, depth)
    data = aligned_bytes(offset + 4 * depth * columns)[offset:].view(np.float32).reshape(shape)
    data[...] = maker.data(FP32, shape)
    operands = [maker.input(FP32, (1, rows, depth)), maker.builder.const(data, FP32)]
    product = maker.builder.add(op, [*operands, *(maker.zero_point(FP32) for _ in "ab")])
    return *maker.finish(product), data


def reads_in_place(session, inputs, weights):
    (launch,) = session._program_for(inputs)[0].executable().schedule.launches
    return any(np.shares_memory(view.buffer.data, weights) for view in launch.reads[1:])


@pytest.mark.parametrize("target", [None, "avx2", "portable"])
@pytest.mark.parametrize("op", ["MATMUL", "MATMUL_T"])
def test_many_weights_are_read_in_place(op, target, monkeypatch, eager_threads):
    if target and target not in runnable_targets():
        pytest.skip(f"this processor has no {target}")
    monkeypatch.setenv("TOSAKIT_TARGET", target or "")
    monkeypatch.setattr(planner, "_MOST_PACKED_BYTES", 0)
    monkeypatch.setattr(matrix_products, "_MOST_ROWS_PACKED", 0)
    small = (1, 131, 300), (3, 5, 70), (5, 9, 3), (8, 259, 65), (55, 77, 250)
    swept = (1, 37, 3101), (1, 5, 4000), (1, 999, 19)
    for sizes in (*small, *swept, (2, 37, 3100), (101, 131, 1530)):
        graph, inputs, weights = product_graph(op, *sizes)
        assert_engines_agree(graph, inputs, 2)
        assert reads_in_place(tosakit.Session(graph, 1, "fast"), inputs, weights)


@pytest.mark.parametrize(
    ("op", "rows", "offset", "is_packed"),
    [
        ("MATMUL", 1, 4, False),
        ("MATMUL", 8, 0, False),
        ("MATMUL", 8, 4, True),
        ("MATMUL_T", 8, 0, True),
        ("MATMUL_T", 70, 0, False),
    ],
)
def test_many_weights_are_packed_where_that_saves_time(op, rows, offset, is_packed, monkeypatch):
    graph, inputs, weights = product_graph(op, rows, 259, 130, offset)
    inputs = {name: x * np.float32(0.3) for name, x in inputs.items()}  # sums that are rounded
    packed = tosakit.Session(graph, 1, "fast").run(inputs)
    monkeypatch.setattr(planner, "_MOST_PACKED_BYTES", 0)
    session = tosakit.Session(graph, 1, "fast")
    assert reads_in_place(session, inputs, weights) != is_packed
    for name, result in session.run(inputs).items():  # so an address cannot change a result
        assert result.tobytes() == packed[name].tobytes()


def test_plans_share_their_packed_weights():
    maker = GraphMaker(0, Version.V1_1)
    x = maker.builder.input(type_of("int8[?,?,600]"), name="x")
    weights = maker.builder.const(maker.data(I8, (1, 600, 512)), I8)
    operands = [x, weights, maker.zero_point(I8), maker.zero_point(I8)]
    graph = maker.builder.graph([maker.builder.add("MATMUL", operands, type_of("int32[?,?,512]"))])
    session, packed = tosakit.Session(graph, 1, "fast"), []
    for batch in (1, 2):
        specialisation, _, sizes, _ = session._prepare(
            {"x": maker.data(I8, (batch, 9, 600))}, False
        )
        (launch,) = specialisation.program.executable(sizes=sizes).schedule.launches
        packed.append(max((view.buffer.data for view in launch.reads[1:]), key=len))
    assert packed[0] is packed[1]
