"""Kernels stay within their buffers: each lies against a page that it would be fatal to touch."""

import ctypes
import mmap
import sys
from functools import partial
from itertools import product

import numpy as np
import pytest

import tosakit
from tests.support.chain_graphs import chain_graph
from tests.support.dynamic_graphs import attention, opened
from tests.support.engines import assert_same, fallbacks, outcome
from tests.support.random_graphs import FP32, I8, I32, GraphMaker, dot_product_graphs
from tests.support.transformer_graphs import transformer_graphs
from tosakit.ir.extents import shape_at, value_of
from tosakit.ir.tracing import Variants
from tosakit.kernels.llvm import LoadedCode
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.build import Build

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect"),
    pytest.mark.parametrize("at_end", [False, True]),
]
KernelFunction = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)


def guarded(size, at_end, content=None):
    """Bytes that end, or start, at a forbidden page. They hold `content`, or else rubbish."""
    page = mmap.PAGESIZE
    room = size + -size % page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    memory.fill(0xA5)
    for start in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    inner = memory[page + at_end * (room - size) :][:size]
    if content is not None:
        inner[:] = np.frombuffer(content.tobytes(), np.uint8)
    return inner


def amount(kernel, name, sizes):
    return value_of(Variants(partial(getattr, kernel, name), "counting").at(sizes), sizes)


def run_guarded(graph, inputs, at_end):
    """The outputs, or None if flagged, with every buffer and scratch area in memory of its own."""
    specialisation, _, sizes, _ = tosakit.Session(graph, 1, "fast")._prepare(inputs, observed=False)
    graph = specialisation.graph
    make = partial(Build, graph, Interpreter(graph), observed=False)
    build = Variants(make, "planning").at(sizes) if sizes else make()
    schedule, library = build.schedule, build.library
    library.compile()
    code = LoadedCode(library.objects.values(), library.target.triple)
    given = {view.buffer: inputs[name] for name, view in schedule.inputs.items()}
    buffers = {view.buffer for launch in schedule.launches for view in launch.operands}
    memory = {x: guarded(value_of(x.bytes, sizes), at_end, given.get(x, x.data)) for x in buffers}
    for launch, (kernel, extents) in zip(schedule.launches, schedule.calls, strict=True):
        function = KernelFunction(code.address(library.symbols[kernel]))
        scratch = guarded(amount(launch.kernel, "scratch_bytes", sizes), at_end)
        arrays = (view.at(sizes).array(memory[view.buffer]) for view in launch.operands)
        addresses = np.array([*shape_at(extents, sizes), *(each.ctypes.data for each in arrays)])
        tasks = range(amount(launch.kernel, "tasks", sizes))
        flags = [function(addresses.ctypes.data, scratch.ctypes.data, task, -1) for task in tasks]
        if any(flags):
            return None
    return {
        name: view.at(sizes).array(memory[view.buffer]).view(graph.main.tensors[name].type.numpy)
        for name, view in schedule.outputs.items()
    }


def test_random_graphs(at_end):
    for graph, inputs in (
        *dot_product_graphs(),
        *transformer_graphs(),
        *map(chain_graph, range(20)),
    ):
        if not fallbacks(graph):
            expected, actual = (
                outcome(graph, inputs, "reference"),
                run_guarded(graph, inputs, at_end),
            )
            if isinstance(expected, str):
                assert actual is None
            else:
                assert_same(actual, expected)


def test_kernels_of_any_size(at_end):
    cases = [(opened(graph), inputs) for graph, inputs in list(dot_product_graphs())[::7]]
    cases += [(opened(graph), inputs) for graph, inputs in transformer_graphs()[::3]]
    maker = GraphMaker(0)
    for dtype, rows, past in product((FP32, I8), (1, 2, 7, 50), (2, 13, 35)):
        shapes = {"q": (3, rows, 20), "c": (3, past, 20)}
        cases.append((attention(dtype), {k: maker.data(dtype, x) // 2 for k, x in shapes.items()}))
    for graph, inputs in cases:
        if not isinstance(expected := outcome(graph, inputs, "reference"), str):
            assert_same(run_guarded(graph, inputs, at_end), expected)


@pytest.mark.parametrize("width", [1, 40])
def test_indices_that_point_anywhere(at_end, width):
    maker = GraphMaker(0)
    indices = [[-1, 5, 6, 1000, -1000, *I32.limits, 0] * 3]
    operands = maker.input(I8, (1, 5, width)), maker.input(I32, (1, 24), indices)
    assert run_guarded(*maker.finish(maker.builder.add("GATHER", operands)), at_end) is None
