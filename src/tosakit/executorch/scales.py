"""What the quantised tensors of a method stand for.

A payload has only ratios of scales. The program has true ones, where it quantises and dequantises,
and they hold from there for as long as operators only move or select values.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosakit.executorch.kernels import DEQUANTIZERS, QUANTIZERS
from tosakit.formats.pte.program import Method
from tosakit.ir.graph import Graph, Node
from tosakit.ir.source import SourceTensor
from tosakit.ops import operator_named
from tosakit.ops.definition import Trait

_SELECTING = ("MAX_POOL2D", "CLAMP", "REDUCE_MAX", "REDUCE_MIN", "PAD", "GATHER")


class ProgramCoding(NamedTuple):
    scale: float
    zero_point: int


def codings_of(method: Method, methods: Sequence[Method]) -> dict[int, ProgramCoding]:
    """By the numbers of the values that are quantised as a whole."""
    found: dict[int, tuple[object, object]] = {}
    # A program whose ports have been made integers keeps their codings as methods.
    constants = {
        each.name: each.values[each.outputs[0]]
        for each in methods
        if each.outputs and not each.instructions
    }
    for side, numbers in (("input", method.inputs), ("output", method.outputs)):
        for position, number in enumerate(numbers):
            for prefix in (f"{side}{position}", f"{method.name}_{side}{position}"):
                if f"{prefix}_scale" in constants:
                    found[number] = constants[f"{prefix}_scale"], constants.get(f"{prefix}_zp")
    for call in method.instructions:
        if call.callee in (*QUANTIZERS, *DEQUANTIZERS) and len(call.arguments) > 3:
            coded = call.arguments[-1 if call.callee in QUANTIZERS else 0]
            found[coded] = method.values[call.arguments[1]], method.values[call.arguments[2]]
    return {
        number: ProgramCoding(scale, zero_point)
        for number, (scale, zero_point) in found.items()
        if isinstance(scale, float) and isinstance(zero_point, int) and 0 < scale < np.inf
    }


def with_sources(
    graph: Graph, known: Mapping[str, ProgramCoding], unsigned: Collection[str] = ()
) -> Graph:
    """The graph with a source for each tensor of `known`, and each that must be coded alike.

    The `unsigned` ones get a source too. Nothing follows from them, since operators see their bits
    as signed.
    """
    main, codings = graph.main, dict(known)
    pending = [name for name in known if name not in unsigned]
    alike = defaultdict(list)
    for node in main.nodes:
        if node.inputs and node.outputs and _keeps_coding(node, graph):
            alike[node.inputs[0]].append(node.outputs[0])
            alike[node.outputs[0]].append(node.inputs[0])
    for name in pending:
        for other in alike[name]:
            if other not in codings and other in main.tensors:
                codings[other] = codings[name]
                pending.append(other)
    tensors = dict(main.tensors)
    for name in {*codings, *unsigned}:
        scale, zero = codings.get(name, (None, None))
        source = SourceTensor(name, scale=scale, zero_point=zero, is_unsigned=name in unsigned)
        tensors[name] = replace(tensors[name], source=source)
    return replace(graph, blocks={**graph.blocks, main.name: replace(main, tensors=tensors)})


def _keeps_coding(node: Node, graph: Graph) -> bool:
    operator = operator_named(node.op, graph.version)
    return node.op in _SELECTING or bool(operator and Trait.MOVES_DATA in operator.traits)
