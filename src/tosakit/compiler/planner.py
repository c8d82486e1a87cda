"""From a graph to steps: constants are folded, and operators become expressions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tosakit.compiler.expr import Unsupported
from tosakit.compiler.fusion import fused, needed
from tosakit.compiler.lowering import LOWERINGS
from tosakit.compiler.lowering.context import NodeContext, StepList, TensorExpr
from tosakit.compiler.lowering.elements import storage, stored_range
from tosakit.compiler.steps import Fallback, Step
from tosakit.compiler.views import Buffer, View
from tosakit.errors import TosaError
from tosakit.ir.extents import is_fixed, is_tracing
from tosakit.ir.graph import Block, Graph, Node
from tosakit.ir.tracing import has_extents
from tosakit.kernels.targets import CpuTarget
from tosakit.kernels.types import I64
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named, operators_with
from tosakit.ops.call import Call
from tosakit.ops.folding import NEEDS_A_RUN
from tosakit.reference.interpreter import Interpreter
from tosakit.validate.calls import judge
from tosakit.validate.structure import schedule

_MOST_PACKED_BYTES = 64 << 20
_MAX_EXPRESSION_NODES = 150
_MAX_CREDITED_OPERATORS = 150
"""How many a profile names for one expression. A chain of views is never cut by being stored."""
_NOT_PLAIN_NUMBERS = (DType.UINT8, DType.UINT16, DType.MXINT8, DType.SHAPE)


@dataclass
class Plan:
    """Steps in order, and the whole buffers through which tensors come and go."""

    steps: list[Step | Fallback]
    inputs: dict[str, View]
    outputs: dict[str, View]


def make_plan(graph: Graph, interpreter: Interpreter, target: CpuTarget, *, observed: bool) -> Plan:
    """A plan whose outputs are the graph's, or if `observed`, every tensor."""
    return _Planner(graph, interpreter, target, observed).plan()


def _may_pack_matrices(block: Block) -> bool:
    """Packed weights are a little faster, but a second copy, and one for each plan."""
    constants = (tensor.type for tensor in block.tensors.values() if tensor.data)
    matrices = (each for each in constants if each.rank - each.shape.count(1) == 2)
    is_few = sum(each.size * each.numpy.itemsize for each in matrices) <= _MOST_PACKED_BYTES
    return is_few and not is_tracing()


class _Planner:
    """Each operator in turn is folded, lowered, or left to the reference engine."""

    def __init__(
        self, graph: Graph, interpreter: Interpreter, target: CpuTarget, observed: bool
    ) -> None:
        self._graph = graph
        self._block = graph.main
        self._interpreter = interpreter
        self._target = target
        self._observed = observed
        self._steps = StepList()
        self._output_names = frozenset(self._block.outputs)
        self._outputs: dict[str, View] = {}
        self._ports: set[Buffer] = set()
        """The buffers that are the caller's."""
        self._constants: dict[str, Array] = {}
        self._in_place: dict[str, View] = {}
        self._values: dict[str, TensorExpr] = {}
        self._pending: dict[str, tuple[Node, ...]] = {}
        """For each tensor that is not stored, the operators whose work no step has done yet."""
        self._readers = Counter(name for node in self._block.nodes for name in set(node.inputs))
        self._packs = _may_pack_matrices(self._block)

    def plan(self) -> Plan:
        inputs = {name: self._define_in_memory(name) for name in self._block.inputs}
        self._ports.update(view.buffer for view in inputs.values())
        for name in inputs:
            self._settle(name)
        for node in schedule(self._block):
            if not (self._fold(node) or self._lower(node)):
                self._fall_back(node)
            for name in node.outputs:
                if not self._is_variable(name):
                    self._settle(name)
        kept = {view.buffer for view in self._outputs.values()}
        return Plan(fused(needed(self._steps.steps, kept), kept), inputs, self._outputs)

    def _stored(self, name: str, view: View) -> TensorExpr:
        return TensorExpr.stored(view, stored_range(self._block.tensors[name].type))

    def _new_view(self, name: str) -> View:
        type = self._block.tensors[name].type
        return View.new(storage(type), type.shape)

    def _define_in_memory(self, name: str) -> View:
        view = self._new_view(name)
        self._values[name] = self._stored(name, view)
        return view

    def _value(self, name: str) -> TensorExpr:
        if name not in self._values:
            type = storage(self._block.tensors[name].type)
            data = self._constants[name]
            data = data.astype(np.int64) if has_extents(data) else data  # which pins them
            self._values[name] = self._stored(name, View.constant(data, type))
        return self._values[name]

    def _weights(self, name: str) -> View | None:
        """A constant where the graph has it, even if that is not in the order of its axes."""
        if name in self._constants and name not in self._in_place:
            type = storage(self._block.tensors[name].type)
            self._in_place[name] = View.in_place(self._constants[name], type)
        return self._in_place.get(name)

    def _export(self, name: str) -> None:
        """Give a tensor a buffer that goes to the caller: the one that it fills, if it can."""
        value = self._value(name)
        output = value.view
        if output is None or not self._can_give_away(output):
            output = self._new_view(name)
            self._steps.nodes = self._pending.get(name, ())
            self._steps.write(value, output)
        self._ports.add(output.buffer)
        self._outputs[name] = output

    def _can_give_away(self, view: View) -> bool:
        return view.is_whole and view.buffer.data is None and view.buffer not in self._ports

    def _store(self, name: str, order: Sequence[int] | None = None) -> None:
        """Evaluate a tensor into a new buffer, from which its later readers take it."""
        self._steps.nodes = self._pending.pop(name, ())
        type = storage(self._block.tensors[name].type)
        self._values[name] = self._steps.store(self._value(name), type, order)

    def _settle(self, name: str) -> None:
        """Store a new tensor, unless the one operator that reads it can take over its formula."""
        if name in self._output_names:
            self._export(name)
            if name not in self._constants:
                self._values[name] = self._stored(name, self._outputs[name])
                self._pending.pop(name, None)
            return
        value = self._values.get(name)
        if value is not None and not self._steps.is_cheap(value):
            expr = value.expr
            is_long = (
                expr.size > _MAX_EXPRESSION_NODES and len(expr.nodes()) > _MAX_EXPRESSION_NODES
            )
            if self._readers[name] != 1 or is_long:
                self._store(name)
        if self._observed:  # this only adds a step, so the values are those of a plain run
            self._export(name)

    def _is_variable(self, name: str) -> bool:
        return self._block.tensors[name].variable is not None

    def _touches_variables(self, node: Node) -> bool:
        return any(map(self._is_variable, (*node.inputs, *node.outputs)))

    def _fold(self, node: Node) -> bool:
        """Work out the outputs now if the inputs are constants, and say whether that was done."""
        if node.op in operators_with(NEEDS_A_RUN) or self._touches_variables(node):
            return False
        if node.outputs and (data := self._block.constant(node.outputs[0])) is not None:
            self._constants[node.outputs[0]] = data
            return True
        if node.op == "DIM":
            sizes = self._block.tensors[node.inputs[0]].type.shape
            self._constants[node.outputs[0]] = np.array([sizes[node.attrs["axis"]]])
            return True
        if not all(name in self._constants for name in node.inputs):
            return False
        if not all(is_fixed(*self._block.tensors[name].type.shape) for name in node.outputs):
            return False
        try:
            arrays = [self._constants[name] for name in node.inputs]
            results = self._interpreter.run_node(self._block, node, arrays)
        except TosaError:
            return False  # it is for a run to report
        self._constants.update(zip(node.outputs, results, strict=True))
        return True

    def _lower(self, node: Node) -> bool:
        """Give the output an expression if kernels can compute it, and say whether they can."""
        op = self._call(node)
        if op is None:
            return False

        def credit_operators() -> None:
            earlier = (each for name in node.inputs for each in self._pending.get(name, ()))
            self._steps.nodes = (*dict.fromkeys(earlier), node)[-_MAX_CREDITED_OPERATORS:]

        def store(index: int, order: Sequence[int] | None) -> TensorExpr:
            self._store(node.inputs[index], order)
            credit_operators()
            return operand(index)

        def operand(index: int) -> TensorExpr:
            return self._value(node.inputs[index])

        def weights(index: int) -> View | None:
            return self._weights(node.inputs[index])

        credit_operators()
        context = NodeContext(
            op,
            operand,
            weights,
            store,
            self._steps,
            self._target,
            self._graph.written_version,
            self._packs,
        )
        try:
            value = LOWERINGS[node.op](context)
        except Unsupported:
            return False
        if value.expr.operation == "load" and value.expr.type != context.storage:
            value = TensorExpr(
                value.expr.to(context.storage), value.shape
            )  # not in memory as it should be
        self._values[node.outputs[0]] = value
        last = self._steps.steps[-1:]
        is_under_way = any(isinstance(step, Step) and node in step.nodes for step in last)
        self._pending[node.outputs[0]] = () if is_under_way else self._steps.nodes
        return True

    def _call(self, node: Node) -> Call | None:
        """The operator, if its types suit kernels and its arguments are known and valid."""
        block, version = self._block, self._graph.version
        operator = operator_named(node.op, version)
        inputs = [block.tensors[name].type for name in node.inputs]
        outputs = [block.tensors[name].type for name in node.outputs]
        if operator is None or node.op not in LOWERINGS or self._touches_variables(node):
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
        inputs = [None if self._is_variable(name) else self._view(name) for name in node.inputs]
        outputs = [
            None if self._is_variable(name) else self._define_in_memory(name)
            for name in node.outputs
        ]
        self._steps.steps.append(Fallback(node, inputs, outputs))

    def _view(self, name: str) -> View | None:
        if name in self._constants and has_extents(data := self._constants[name]):
            return View.whole(Buffer(I64, data.size, data), data.shape)
        if self._value(name).view is None:
            self._store(name)
        return self._value(name).view
