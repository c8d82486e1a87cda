"""One of the two graphs, bound to the shapes of its samples."""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property

from tosakit.errors import malformed, naming
from tosakit.ir.graph import Node
from tosakit.ir.types import TensorType
from tosakit.mismatch.source_terms import source_tensors
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.runtime.boundary import take_inputs
from tosakit.runtime.model import Model, TosaModel
from tosakit.runtime.session import Session
from tosakit.testgen.cutting import example_of
from tosakit.transform.cutting import Cutter

Arrays = Mapping[str, Array]

_PRODUCTS = operators_with(Trait.CONVOLUTION | Trait.MATRIX_PRODUCT)


class Side:
    """Tensors go by their TOSA names here, and `label` gives the name that the user knows."""

    def __init__(self, model: Model, sample: Arrays) -> None:
        self.model, self.example = model, example_of(model, sample)
        self.graph, self.main = self.example.graph, self.example.graph.main
        self.cutter = Cutter(self.graph)
        self.sources = source_tensors(model, self.graph)
        self.is_imported = not isinstance(model, TosaModel)
        self._live = self._live_tensors()
        inner = (name for name in self._live if name in self.sources or not self.is_imported)
        self.layers = list(dict.fromkeys([*filter(self._is_data, inner), *self.main.outputs]))
        """The inputs, and the results that could have a counterpart, in order."""
        self.traced = {*self.layers, *self.main.inputs, *self.cutter.stateful}
        """With what else a layer may read."""
        self._lowering = model.bind(sample).graph
        self._sessions: dict[str, Session] = {}

    def _live_tensors(self) -> dict[str, None]:
        """Results of constants alone are weights, which a pass may fold and a quantiser stores."""
        live = dict.fromkeys(self.main.inputs)
        for node in self.example.operations:
            if any(name in live or self.main.tensors[name].variable for name in node.inputs):
                live.update(dict.fromkeys(node.outputs))
        return live

    def _is_data(self, name: str) -> bool:
        tensor = self.main.tensors[name]
        return not (tensor.variable or tensor.type.scale or tensor.type.dtype is DType.SHAPE)

    def type(self, name: str) -> TensorType:
        return self.main.tensors[name].type

    def label(self, name: str) -> str:
        return self.sources[name].name if self.is_imported and name in self.sources else name

    def operator(self, name: str) -> str | None:
        """The TOSA operator that writes a tensor."""
        node = self.main.producers.get(name)
        return node.op if node else None

    @cached_property
    def readers(self) -> Mapping[str, list[Node]]:
        found: dict[str, list[Node]] = {name: [] for name in self.main.tensors}
        for node in self.example.operations:
            for name in node.inputs:
                found[name].append(node)
        return found

    def steps(self, name: str, given: Container[str]) -> tuple[list[Node], list[str]]:
        """The operators that lead from the `given` tensors to this one, and what they read."""
        nodes = self.cutter.ancestors([name], given)
        return nodes, self.cutter.needs(nodes)

    def count_products(self, nodes: Sequence[Node]) -> int:
        """Convolutions and matrix products are what any two forms of a network have in common.

        One whose weights are all alike is a sum, which the other form may do by other means.
        """
        weights = (self.main.constant(node.inputs[1]) for node in nodes if node.op in _PRODUCTS)
        return sum(x is None or x.size == 1 or bool((x != x.flat[0]).any()) for x in weights)

    def is_clamped(self, name: str) -> bool:
        """Whether only an activation reads it, which a quantiser would fuse with it."""
        readers = {node.op for node in self.readers[name]}
        return readers in ({"CLAMP"}, {"MAXIMUM"}) and name not in self.main.outputs

    def joins(self, node: Node) -> bool:
        """Whether it has several operands that are not weights."""
        return len(self._live.keys() & node.inputs) > 1

    def is_unscaled(self, name: str) -> bool:
        """Whether a float still counts steps: it is cast from integers, and not yet multiplied."""
        while self.operator(name) in ("ADD", "SUB"):
            name = self.main.producers[name].inputs[0]
        is_cast = self.operator(name) == "CAST" and self.type(name).dtype.is_float
        return is_cast and self.type(self.main.producers[name].inputs[0]).dtype.is_integer

    def bound(self, sample: Arrays) -> dict[str, Array]:
        """The model's inputs as those of its graph."""
        with naming(self.model.source):
            binding = self.model.bind(sample)
            if binding.graph is not self._lowering:
                message = "every sample must have the shapes of the first, also inside the model"
                raise malformed("input-shape", message)
            return take_inputs(self.graph, binding.inputs)

    def trace(self, inputs: Arrays) -> dict[str, Array]:
        """The `traced` tensors, by the reference engine."""
        values = {}

        def keep(name: str, array: Array) -> None:
            if name in self.traced:
                values[name] = array

        return self._session("reference").run(inputs, observe=keep) | values

    def outputs(self, inputs: Arrays) -> dict[str, Array]:
        return self._session("auto").run(inputs)

    def second_outputs(self, inputs: Arrays) -> dict[str, Array]:
        """Those of the next run, which reads what the first has left in the variables."""
        session = self._session("reference")
        session.run(inputs)
        return session.run(inputs)

    def _session(self, engine: str) -> Session:
        if self.graph.variables:  # each sample starts from the first state
            return Session(self.graph, engine="reference")
        if engine not in self._sessions:
            self._sessions[engine] = Session(self.graph, engine=engine)
        return self._sessions[engine]
