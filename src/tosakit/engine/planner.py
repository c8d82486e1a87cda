"""From a graph to steps: constants are folded, and operators become lazy expressions."""

from collections import Counter
from dataclasses import dataclass, replace

from tosakit.engine.expr import Unsupported
from tosakit.engine.fusion import fused, needed
from tosakit.engine.lowering import LOWERINGS
from tosakit.engine.lowering.elements import storage, stored_range
from tosakit.engine.lowering.site import Lazy, Site, StepList
from tosakit.engine.steps import Fallback, Step
from tosakit.engine.views import View
from tosakit.errors import TosaError
from tosakit.ir.graph import Graph, Node
from tosakit.kernels.targets import Target
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named
from tosakit.ops.call import Call, UnknownValue
from tosakit.reference.interpreter import Interpreter
from tosakit.validate.calls import judge
from tosakit.validate.structure import schedule

_MAX_LAZY_SIZE = 400
_MAX_LAZY_NODES = 100
_HAS_EFFECTS = ("CUSTOM", "COND_IF", "WHILE_LOOP", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE")
_NOT_PLAIN_NUMBERS = (DType.UINT8, DType.UINT16, DType.MXINT8, DType.SHAPE)


@dataclass
class Plan:
    """Steps in order, and the whole buffers through which tensors come and go."""

    steps: list[Step | Fallback]
    inputs: dict[str, View]
    outputs: dict[str, View]


def make_plan(graph: Graph, interpreter: Interpreter, target: Target, *, observed: bool) -> Plan:
    """A plan whose outputs are the graph's, or if `observed`, every tensor."""
    return _Planner(graph, interpreter, target).plan(observed)


class _Planner:
    def __init__(self, graph: Graph, interpreter: Interpreter, target: Target) -> None:
        self._graph = graph
        self._block = graph.main
        self._interpreter = interpreter
        self._target = target
        self._steps = StepList()
        self._constants: dict[str, Array] = {}
        self._values: dict[str, Lazy] = {}
        self._pending: dict[str, tuple[Node, ...]] = {}
        """For each lazy tensor, the operators whose work no step has done yet."""
        self._readers = Counter(name for node in self._block.nodes for name in set(node.inputs))

    def plan(self, observed: bool) -> Plan:
        block = self._block
        inputs = {name: self._define_in_memory(name) for name in block.inputs}
        outputs: dict[str, View] = {}
        for node in (None, *schedule(block)):
            if node is not None and not (self._fold(node) or self._lower(node)):
                self._fall_back(node)
            for name in block.inputs if node is None else node.outputs:
                if block.tensors[name].variable is not None:
                    continue
                if name in block.outputs:
                    outputs[name] = self._export(name)
                    if name not in self._constants:
                        self._values[name] = self._stored(name, outputs[name])
                        self._pending.pop(name, None)
                    continue
                self._settle(name)
                if observed:  # only adds a step, so that the values are those of a plain run
                    outputs[name] = self._export(name)
        kept = {view.buffer for view in outputs.values()}
        return Plan(fused(needed(self._steps.steps, kept), kept), inputs, outputs)

    def _stored(self, name: str, view: View) -> Lazy:
        return Lazy.stored(view, stored_range(self._block.tensors[name].type))

    def _new_view(self, name: str) -> View:
        type = self._block.tensors[name].type
        return View.new(storage(type), type.shape)

    def _define_in_memory(self, name: str) -> View:
        view = self._new_view(name)
        self._values[name] = self._stored(name, view)
        return view

    def _value(self, name: str) -> Lazy:
        if name not in self._values:
            type = storage(self._block.tensors[name].type)
            self._values[name] = self._stored(name, View.constant(self._constants[name], type))
        return self._values[name]

    def _export(self, name: str) -> View:
        output = self._new_view(name)
        self._steps.nodes = self._pending.get(name, ())
        self._steps.write(self._value(name), output)
        return output

    def _store(self, name: str) -> None:
        self._steps.nodes = self._pending.pop(name, ())
        type = storage(self._block.tensors[name].type)
        self._values[name] = self._steps.store(self._values[name], type)

    def _settle(self, name: str) -> None:
        """Store a tensor unless the one operator that reads it can take over its expression."""
        value = self._values.get(name)
        if value is None or self._steps.is_cheap(value):
            return
        is_long = value.expr.size > _MAX_LAZY_SIZE and len(value.expr.nodes()) > _MAX_LAZY_NODES
        if self._readers[name] != 1 or is_long:
            self._store(name)

    def _touches_variables(self, node: Node) -> bool:
        tensors = self._block.tensors
        return any(tensors[name].variable is not None for name in (*node.inputs, *node.outputs))

    def _fold(self, node: Node) -> bool:
        if node.op in _HAS_EFFECTS or self._touches_variables(node):
            return False
        if node.op == "CONST" and (data := self._block.constant(node.outputs[0])) is not None:
            self._constants[node.outputs[0]] = data
            return True
        if not all(name in self._constants for name in node.inputs):
            return False
        try:
            arrays = [self._constants[name] for name in node.inputs]
            results = self._interpreter.run_node(self._block, node, arrays)
        except TosaError:
            return False  # it is for a run to report
        self._constants.update(zip(node.outputs, results, strict=True))
        return True

    def _lower(self, node: Node) -> bool:
        op = (
            self._call(node) if node.op in LOWERINGS and not self._touches_variables(node) else None
        )
        if op is None:
            return False
        earlier = (each for name in node.inputs for each in self._pending.get(name, ()))
        self._steps.nodes = (*dict.fromkeys(earlier), node)
        first_new = len(self._steps.steps)
        site = Site(
            op,
            lambda index: self._value(node.inputs[index]),
            self._steps,
            self._target,
            self._graph.written_version,
        )
        try:
            value = LOWERINGS[node.op](site)
        except (Unsupported, UnknownValue):
            del self._steps.steps[first_new:]
            return False
        self._values[node.outputs[0]] = value
        is_under_way = len(self._steps.steps) > first_new
        self._pending[node.outputs[0]] = (node,) if is_under_way else self._steps.nodes
        return True

    def _call(self, node: Node) -> Call | None:
        """The operator, if its types suit kernels and its arguments are known and valid."""
        block, version = self._block, self._graph.version
        operator = operator_named(node.op, version)
        inputs = [block.tensors[name].type for name in node.inputs]
        outputs = [block.tensors[name].type for name in node.outputs]
        if operator is None:
            return None
        op = Call(operator, node, version, inputs, outputs, self._constants.get)
        roles = list(zip(op.operands, node.inputs, inputs, strict=True))
        tensors = [*outputs, *(type for operand, _, type in roles if not operand.constant)]
        if any(type.scale or type.dtype in _NOT_PLAIN_NUMBERS or not type.size for type in tensors):
            return None
        arguments = [name for operand, name, _ in roles if operand.constant]
        if any(name not in self._constants for name in arguments):
            return None
        if any(block.constant(name) is None for name in arguments):  # folded, so not yet checked
            level = self._interpreter.level
            unchecked = judge(replace(op, lookup=lambda name: None), level).findings
            if any(finding not in unchecked for finding in judge(op, level).findings):
                return None
        return op

    def _fall_back(self, node: Node) -> None:
        tensors = self._block.tensors
        inputs: list[View | None] = []
        for name in node.inputs:
            if tensors[name].variable is None and self._value(name).view is None:
                self._store(name)
            inputs.append(self._value(name).view if tensors[name].variable is None else None)
        outputs = [
            self._define_in_memory(name) if tensors[name].variable is None else None
            for name in node.outputs
        ]
        self._steps.steps.append(Fallback(node, inputs, outputs))
