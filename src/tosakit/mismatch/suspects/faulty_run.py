"""Running a graph as an implementation with one of the suspected faults would."""

import operator
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from tosakit.errors import TosaError
from tosakit.ir.graph import Graph, Node
from tosakit.ir.types import TensorType
from tosakit.mismatch.suspects import quickly
from tosakit.mismatch.suspects.registry import SUSPECTS, Suspect
from tosakit.numerics.dtypes import Array
from tosakit.numerics.floats import round_to
from tosakit.ops.call import Call
from tosakit.reference.interpreter import Interpreter
from tosakit.reference.variables import VariableState
from tosakit.runtime.boundary import take_inputs
from tosakit.runtime.specialisation import specialise
from tosakit.validate.target import Target


@dataclass(frozen=True, slots=True)
class FaultyRun:
    first_changed: Node
    """The first node whose result the fault changes, in the upgraded graph."""
    outputs: Mapping[str, Array]


class SuspectSession:
    """Runs a static graph on one set of inputs: rightly at first, then with any fault.

    Threads may share it.
    """

    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self._inputs = take_inputs(graph, inputs)
        self._right = specialise(graph, (), (), Target(), _SuspectInterpreter)
        assert isinstance(self._right.program, _SuspectInterpreter)
        self._interpreter = self._right.program
        self._right.run(self._inputs, None)

    def exposed_to(self, suspect: Suspect) -> list[Node]:
        """The nodes that a fault could affect, in the order in which they first ran."""
        return list(self._interpreter.exposed[suspect])

    def run_with(self, suspect: Suspect, scope: Container[Node]) -> FaultyRun | None:
        """With a fault in these nodes. None if that changes nothing, or breaks a REQUIRE."""
        interpreter = copy(self._interpreter)
        interpreter.suspect, interpreter.scope = suspect, scope
        interpreter.variables = VariableState()
        try:
            outputs = replace(self._right, program=interpreter).run(self._inputs, None)
        except TosaError:
            return None
        return FaultyRun(first, outputs) if (first := interpreter.first_changed) else None


@dataclass(eq=False)
class _SuspectInterpreter(Interpreter):
    suspect: Suspect | None = None
    scope: Container[Node] = ()
    first_changed: Node | None = None
    exposed: defaultdict[Suspect, dict[Node, None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _right: dict[Node, list[Array]] = field(default_factory=dict)
    """Results of the run without a fault, which hold until a fault has changed one."""
    _layers: dict[Node, tuple[Sequence[Array], quickly.Layer | None]] = field(default_factory=dict)
    """Of that run too, each after the operands that it was prepared with."""

    def _evaluate(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        if self.suspect is None:
            return self._survey(op, inputs)
        if op.node not in self.scope:
            return self._rightly(op, inputs)
        with np.errstate(all="ignore"):
            result = _stored(np.asarray(self.suspect.compute(op, inputs)), op.output)
        if not self.first_changed and result.tobytes() != self._rightly(op, inputs)[0].tobytes():
            self.first_changed = op.node
        return [result]

    def _survey(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        for suspect in SUSPECTS:
            if suspect.could_affect(op):
                self.exposed[suspect][op.node] = None
        outputs = self._rightly(op, inputs)
        # A node of another block may run many times, and one that calls a block may hide a fault.
        is_in_main = op.node in map(self.graph.main.producers.get, op.node.outputs)
        if is_in_main and not op.operator.subgraphs:
            self._right[op.node] = outputs
        return outputs

    def _rightly(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        if not self.first_changed and op.node in self._right:
            return self._right[op.node]
        operands, layer = self._layers.get(op.node, (None, None))
        if operands is None or not all(map(operator.is_, operands, inputs[1:])):
            layer = quickly.prepared(op, inputs)
            if self.suspect is None:
                self._layers[op.node] = inputs[1:] if layer else (), layer
        return [layer(inputs[0])] if layer else super()._evaluate(op, inputs)


def _stored(result: Array, declared: TensorType) -> Array:
    if result.dtype == declared.numpy:
        return result
    if declared.dtype.is_float:
        return round_to(result, declared.dtype)
    return result.astype(declared.numpy)
