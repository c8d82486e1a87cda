"""Graphs whose shapes are known only when they run."""

from dataclasses import replace

from tests.support.graphs import type_of
from tests.support.random_graphs import FP32, I8, I32, GraphMaker
from tosakit.ir.types import DYNAMIC
from tosakit.versions import Version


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
