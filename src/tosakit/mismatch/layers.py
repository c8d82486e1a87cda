"""Judging a converted model layer by layer, each layer fed the peer's own tensors.

A deep quantised network amplifies rounding until its outputs say nothing. On the same inputs, a
layer's rounding stays as small as it is, and a fault does not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tosakit.ir.graph import Node, Origin
from tosakit.mismatch.source_terms import Sources, as_held, as_source
from tosakit.numerics.dtypes import Array
from tosakit.onnx.comparison import FLOAT32_TOLERANCE, ROUNDED_TOLERANCE, gaps_between, magnitude
from tosakit.reference.interpreter import Interpreter
from tosakit.testgen.example import Example

_CANCELLING = 1e-2  # a sum is held to at least this share of the magnitude of its terms
_MOST_ROUNDED_OTHERWISE = 1 / 8  # an integer result is within 1/16 of a step of the real one


class LayerFault(NamedTuple):
    tensor: str
    origin: Origin
    facts: str

    def __str__(self) -> str:
        return f"{self.origin.operator} {self.origin.place} ({self.tensor!r}): {self.facts}"


@dataclass(frozen=True, slots=True)
class _Layer:
    """What has happened to a tensor since the last ones that the peer gave."""

    rounds: bool = False
    terms: float = 0
    """The largest magnitude that went into a sum."""
    is_coarse: bool = False
    """Whether it has a Softmax, which in integers may be half a step from the real result."""


def layer_faults(
    example: Example, sources: Sources, origins: Mapping[str, Origin], theirs: Mapping[str, Array]
) -> Iterator[LayerFault]:
    """A layer ends at each of the `sources`. `theirs` are by the source's names."""
    block, interpreter = example.graph.main, Interpreter(example.graph)
    values, layers = dict(example.inputs), dict[str, _Layer]()
    for node in block.nodes:
        operands = [values[name] for name in node.inputs]
        results = interpreter.run_node(block, node, operands)
        layer = _extended([layers[x] for x in node.inputs if x in layers], node, operands, results)
        for name, result in zip(node.outputs, results, strict=True):
            origin = origins.get(name, node.origin)
            if origin.operator.endswith("Softmax"):
                layer = replace(layer, is_coarse=True)
            if name not in sources:
                values[name], layers[name] = result, layer
                continue
            source = sources[name]
            ours, expected = as_source(result, source), theirs[source.name]
            if ours.size != expected.size:
                facts = f"its shape is {list(ours.shape)}, and should be {list(expected.shape)}"
                yield LayerFault(source.name, origin, facts)
                return
            if excess := _excess(ours, expected.reshape(ours.shape), layer):
                yield LayerFault(source.name, origin, excess)
            values[name] = as_held(expected, source, block.tensors[name].type)


def _extended(
    before: list[_Layer], node: Node, operands: list[Array], results: list[Array]
) -> _Layer:
    if not operands:
        return _Layer()
    is_cast = node.op == "CAST" and not _is_integer(operands[0]) and operands[0].itemsize == 4
    is_narrow = not _is_integer(results[0]) and results[0].itemsize < 4
    rounds = is_cast or is_narrow or node.op in ("RESCALE", "TABLE", "FLOOR", "CEIL")
    terms = magnitude(operands[0]) if node.op == "REDUCE_SUM" else 0
    return _Layer(
        rounds or any(each.rounds for each in before),
        max([terms, *(each.terms for each in before)]),
        any(each.is_coarse for each in before),
    )


def _is_integer(array: Array) -> bool:
    return array.dtype.kind in "biu"


def _excess(ours: Array, theirs: Array, layer: _Layer) -> str | None:
    """How they differ, if rounding cannot explain it."""
    gaps = gaps_between(ours, theirs)
    if _is_integer(theirs):
        is_code = layer.rounds and theirs.dtype.kind != "b" and theirs.itemsize <= 2
        allowed, count = float(is_code), np.count_nonzero(gaps)
        if is_code and gaps.max() <= 1 and not layer.is_coarse:
            is_biased = count > max(_MOST_ROUNDED_OTHERWISE * theirs.size, 2)
            return f"{count:,} of {theirs.size:,} values round the other way" if is_biased else None
        is_wrong = gaps > allowed
    else:
        share = ROUNDED_TOLERANCE if layer.rounds else FLOAT32_TOLERANCE
        allowed = share * max(magnitude(theirs), _CANCELLING * layer.terms)
        is_wrong = gaps > np.maximum(allowed, share * np.abs(np.nan_to_num(theirs.astype(float))))
    if not is_wrong.any():
        return None
    return f"the largest difference is {gaps[is_wrong].max():.3g}, and {allowed:.3g} is allowed"
