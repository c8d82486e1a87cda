"""A graph with every shape known, checked and upgraded, and the program that runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np

from tosakit.errors import TosaError, unsupported
from tosakit.ir.extents import Sizes
from tosakit.ir.graph import Graph
from tosakit.ir.tracing import Variants
from tosakit.ir.types import Shape
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import Array, DType
from tosakit.reference.interpreter import Observer
from tosakit.validate.analysis import analyze
from tosakit.validate.shapes import require_admitted
from tosakit.validate.target import Target
from tosakit.versions import Version

if TYPE_CHECKING:
    from tosakit.runtime.fast import FastProgram

_ByInput = tuple[tuple[str, Shape], ...]


class Program(Protocol):
    """An engine, set up for one static graph."""

    def run(
        self, inputs: Mapping[str, Array], observe: Observer | None = None
    ) -> dict[str, Array]: ...


@dataclass(frozen=True, slots=True)
class Specialisation:
    """The user's graph with every shape known, and the program that runs its upgraded form."""

    graph: Graph
    upgraded: Graph
    program: Program

    def run(
        self, inputs: Mapping[str, Array], observe: Observer | None, sizes: Sizes = ()
    ) -> dict[str, Array]:
        if sizes:
            return cast("FastProgram", self.program).run(inputs, None, sizes)
        if self.upgraded.upgraded_from is None:
            return self.program.run(inputs, observe)

        def observe_own(name: str, array: Array) -> None:
            if observe and name in self.graph.main.tensors:
                observe(name, _seen_from(self.graph, name, array))

        outputs = self.program.run(self.program_inputs(inputs), observe and observe_own)
        return {name: _seen_from(self.graph, name, x) for name, x in outputs.items()}

    def program_inputs(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if self.upgraded.upgraded_from is None:
            return dict(inputs)
        return {name: _seen_from(self.upgraded, name, x) for name, x in inputs.items()}


def _seen_from(graph: Graph, name: str, array: Array) -> Array:
    """An upgrade may change a tensor's signedness, or give a scalar shape value an axis."""
    declared = graph.main.tensors[name].type
    if declared.dtype.is_integer:
        return array.view(declared.numpy).reshape(declared.shape)
    return array


def specialise(
    graph: Graph,
    shapes: _ByInput,
    shape_values: _ByInput,
    target: Target,
    program: Callable[[Graph], Program],
) -> Specialisation:
    """For the inputs that `binding_key` has summed up."""
    require_admitted(graph, dict(shapes))
    values = {name: np.array(value, np.int64) for name, value in shape_values}
    static = upgraded = analyze(graph, target, dict(shapes), values).valid_graph()
    _require_allocatable(static)
    if static.version < Version.V1_0:
        from tosakit.upgrade import upgrade

        upgraded = upgrade(static)
        _require_allocatable(upgraded)  # it has tensors of its own
    return Specialisation(static, upgraded, program(upgraded))


def specialise_for_any_size(
    graph: Graph, shapes: _ByInput, target: Target, program: Callable[[Graph], Program]
) -> Variants[Specialisation | None]:
    """For shapes with extents. Sizes that are at fault get None, to be explained in numbers."""

    def attempt() -> Specialisation | None:
        try:
            return specialise(graph, shapes, (), target, program)
        except TosaError:
            return None

    return Variants(attempt, "checking")


def _require_allocatable(graph: Graph) -> None:
    for block in graph.blocks.values():
        for name in block.producers:
            declared = block.tensors[name].type
            if block.tensors[name].data:
                continue
            if not declared.is_static:
                message = f"the shape of {name!r} depends on data, not only on input shapes"
                raise unsupported("dynamic-shape", message, file=graph.source)
            what = f"the size in bytes of {name!r}, {declared},"
            TENSOR_BYTES.enforce(declared.size * declared.numpy.itemsize, what, graph.source)


def binding_names(graph: Graph) -> tuple[list[str], list[str]]:
    """The inputs whose shapes, and those whose values, decide the shapes of other tensors."""
    main = graph.main
    if main.is_static:
        return [], []
    declared = {name: main.tensors[name].type for name in main.inputs if name in main.tensors}
    return (
        [name for name, each in declared.items() if not each.is_static],
        [name for name, each in declared.items() if each.dtype is DType.SHAPE],
    )


def binding_key(graph: Graph, inputs: Mapping[str, Array]) -> tuple[_ByInput, _ByInput]:
    if graph.main.is_static:
        return (), ()
    by_shape, by_value = binding_names(graph)
    return (
        tuple((name, inputs[name].shape) for name in by_shape),
        tuple((name, tuple(inputs[name].ravel().tolist())) for name in by_value),
    )
