"""Lowering a model once for many sizes of its dynamic dimensions."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tosakit.errors import Diagnostic, TosaError
from tosakit.importing import boundary
from tosakit.importing.cuts import Cut
from tosakit.importing.importer import Importer
from tosakit.importing.lowering import Lowered, lower
from tosakit.importing.signature import Signature
from tosakit.ir.extents import Sizes, shape_at, simplified
from tosakit.ir.graph import Graph
from tosakit.ir.tracing import SizeTable, with_sizes
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.emit import sized_inputs

_LOG = logging.getLogger("tosakit.extents")
_WANTS_INTEGERS = (TypeError, ValueError, IndexError, ArithmeticError)
"""What other libraries raise for an extent. A bug that raises one does so with plain sizes too."""


@dataclass(frozen=True, eq=False)
class SizedLowering:
    """Like `Lowered`, with extents. It keeps no values, nor the constants that led to its own."""

    awaits: tuple[str, ...] = ()
    graph: Graph | None = None
    holders: Mapping[str, DType] = field(default_factory=dict)
    """Of the model's inputs that the graph takes."""
    makers: Mapping[str, Callable[[Sizes], Array]] = field(default_factory=dict)
    """Of the graph's other inputs, which follow from the sizes alone."""
    ports: tuple[TensorInfo, ...] = ()
    cut: Cut | None = None
    obstacles: tuple[Diagnostic, ...] = ()

    def graph_inputs(self, arrays: Mapping[str, Array], sizes: Sizes) -> dict[str, Array]:
        inputs = {name: boundary.to_engine(arrays[name], x) for name, x in self.holders.items()}
        return inputs | {name: make(sizes) for name, make in self.makers.items()}

    def model_outputs(self, sizes: Sizes, arrays: dict[str, Array]) -> dict[str, Array]:
        return {
            port.name: boundary.from_graph(arrays[port.name], port.dtype)
            if port.name in arrays
            else np.empty(shape_at(port.shape, sizes), port.dtype)  # type: ignore[arg-type]
            for port in self.ports
        }


def lower_for_any_size(importer: Importer, signature: Signature) -> SizedLowering:
    """Without a graph if that fails. A lowering for plain sizes then succeeds, or says why not."""
    try:
        return _sized(lower(importer, signature))
    except (TosaError, Refusal, *_WANTS_INTEGERS) as error:
        _LOG.info("the model is lowered for each size, since with extents: %s", error)
        return SizedLowering()


def _sized(lowered: Lowered) -> SizedLowering:
    if lowered.awaits and not lowered.cut:
        return SizedLowering(lowered.awaits, obstacles=lowered.obstacles)
    graph = with_sizes(lowered.graph, simplified)
    holders = {name: value.held_as for name, value in lowered.inputs.items()}
    makers = {name: _maker(x) for name, x in sized_inputs(lowered.outputs, lowered.writes).items()}
    return SizedLowering((), graph, holders, makers, lowered.ports, lowered.cut)


def _maker(value: Value) -> Callable[[Sizes], Array]:
    dtype, shape = value.held_as.numpy, value.shape
    if value.op == "MADE":
        make, arguments = value.attrs["make"], value.attrs["sizes"]
        return lambda sizes: np.ascontiguousarray(make(*shape_at(arguments, sizes)), dtype)
    if value.sizes is None:
        return lambda sizes: np.arange(*shape_at(shape, sizes), dtype=dtype)
    table = SizeTable(value.sizes.ravel().tolist())
    return lambda sizes: table.at(sizes).astype(dtype).reshape(shape)
