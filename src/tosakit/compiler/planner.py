"""From a graph to steps: constants are folded, and operators become expressions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tosakit.compiler.control_flow import (
    BLOCKS_OF,
    Argument,
    BlockPlan,
    ControlPlanner,
    may_be_inlined,
    unchanged_inputs,
)
from tosakit.compiler.expr import Unsupported
from tosakit.compiler.fusion import fused, needed
from tosakit.compiler.in_place import RowBackup, StateUpdater
from tosakit.compiler.lowering import LOWERINGS, lowering_for
from tosakit.compiler.lowering.context import Lowering, NodeContext, StepList, TensorExpr
from tosakit.compiler.lowering.elements import storage, stored_range
from tosakit.compiler.narrow_weights import NarrowWeights
from tosakit.compiler.patterns import grouped
from tosakit.compiler.steps import Fallback, PlanStep, Step
from tosakit.compiler.views import Buffer, View
from tosakit.errors import TosaError
from tosakit.ir.extents import is_fixed, is_tracing
from tosakit.ir.graph import Block, Graph, Node, unused_name
from tosakit.ir.tracing import has_extents
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import F32, I64
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.sharing import held_once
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


@dataclass
class Plan:
    """Steps in order, and the whole buffers through which tensors come and go."""

    steps: list[PlanStep]
    inputs: dict[str, View]
    outputs: dict[str, View]
    aliases: dict[Buffer, Buffer]
    """Buffers that are other buffers under a new name."""
    backups: dict[str, list[RowBackup]]
    """For each input that is changed in place. The backups' buffers are inputs too."""


def make_plan(
    graph: Graph,
    interpreter: Interpreter,
    target: CpuTarget,
    *,
    observed: bool,
    updates: Mapping[str, str] | None = None,
) -> Plan:
    """A plan whose outputs are the graph's, or if `observed`, every tensor.

    `updates` has inputs that may be overwritten, each with the output that is its next value.
    """
    assert not graph.variables, "variables have become inputs and outputs"
    main, packs = graph.main, _may_pack_matrices(graph)
    setting = _Setting(graph, interpreter, target, packs, may_be_inlined(graph), {})
    inputs = {name: _new_view(main, name) for name in main.inputs}
    steps, outputs = _Planner(setting, main, main.outputs, observed).plan(list(inputs.values()))
    plan = Plan(steps, inputs, dict(outputs), setting.aliases, {})
    if updates and not observed:
        _update_in_place(plan, updates, Counter(main.outputs))
    return plan


def _update_in_place(plan: Plan, updates: Mapping[str, str], uses: Mapping[str, int]) -> None:
    updater = StateUpdater(plan.steps, {x.buffer for x in plan.outputs.values()}, plan.aliases)
    for name, new in updates.items():
        views = plan.inputs[name], plan.outputs[new]
        if uses[new] == 1 and (backups := updater.update_undoably(*views)):
            del plan.outputs[new]
            plan.backups[name] = backups
            for view in (x for each in backups for x in (each.indices, each.rows)):
                plan.inputs[unused_name(f"backup {len(plan.inputs)}", plan.inputs)] = view
    plan.steps = updater.steps


def _may_pack_matrices(graph: Graph) -> bool:
    """Packed weights are a little faster, but a second copy, and one for each plan."""
    constants = (
        x.type for block in graph.blocks.values() for x in block.tensors.values() if x.data
    )
    matrices = (each for each in constants if each.rank - each.shape.count(1) == 2)
    is_few = sum(each.size * F32.bytes for each in matrices) <= _MOST_PACKED_BYTES
    return is_few and not is_tracing()


def _new_view(block: Block, name: str) -> View:
    type = block.tensors[name].type
    return View.new(storage(type), type.shape)


class _Setting(NamedTuple):
    """What the planners of a graph's blocks share."""

    graph: Graph
    interpreter: Interpreter
    target: CpuTarget
    packs_matrices: bool
    inlines: bool
    aliases: dict[Buffer, Buffer]

    def plan_block(
        self, block: Block, arguments: Sequence[Argument], outputs: Sequence[str]
    ) -> BlockPlan:
        return _Planner(self, block, outputs, observed=False).plan(arguments)


class _Planner:
    """Each operator of a block in turn is folded, lowered, or left to the reference engine."""

    def __init__(
        self, setting: _Setting, block: Block, outputs: Sequence[str], observed: bool
    ) -> None:
        self._setting = setting
        self._graph = setting.graph
        self._block = block
        self._interpreter = setting.interpreter
        self._observed = observed
        self._steps = StepList()
        self._output_names = frozenset(outputs)
        self._outputs: dict[str, View] = {}
        self._ports: set[Buffer] = set()
        """The buffers that are the caller's."""
        self._constants: dict[str, Array] = {}
        self._in_place: dict[str, View] = {}
        self._values: dict[str, TensorExpr] = {}
        self._pending: dict[str, tuple[Node, ...]] = {}
        """For each tensor that is not stored, the operators whose work no step has done yet."""
        self._unchecked: dict[str, None] = {}
        """The tensors whose requirements wait for their one reader."""
        self._readers = Counter(name for node in self._block.nodes for name in set(node.inputs))
        self._narrow = NarrowWeights(block, self._constants, self._add, self._call, setting.target)

    def plan(self, arguments: Sequence[Argument]) -> BlockPlan:
        for name, argument in zip(self._block.inputs, arguments, strict=True):
            self._define(name, argument)
        self._ports.update(each.buffer for each in arguments if isinstance(each, View))
        for name in self._block.inputs:
            self._settle(name)
        for node in schedule(self._block):
            if not self._narrow.put_off(node):
                self._add(node)
            for name in node.inputs:
                self._unchecked.pop(name, None)
            for name in node.outputs:
                self._settle(name)
        kept = {view.buffer for view in self._outputs.values()}
        steps = fused(needed(self._steps.steps, kept), kept)
        return BlockPlan(grouped(steps, kept), self._outputs)

    def _add(self, node: Node) -> None:
        special = self._narrow.reader(node, self._setting.packs_matrices)
        if node.op in BLOCKS_OF and self._setting.inlines:
            self._inline(node)
        elif not (self._fold(node) or self._lower(node, special)):
            self._fall_back(node)

    def _define(self, name: str, argument: Argument) -> None:
        if isinstance(argument, View):
            self._values[name] = self._stored(name, argument)
        else:
            self._constants[name] = argument

    def _stored(self, name: str, view: View) -> TensorExpr:
        return TensorExpr.stored(view, stored_range(self._block.tensors[name].type))

    def _define_in_memory(self, name: str) -> View:
        view = _new_view(self._block, name)
        self._values[name] = self._stored(name, view)
        return view

    def _value(self, name: str) -> TensorExpr:
        if name not in self._values:
            self._narrow.work_out([name])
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
            output = _new_view(self._block, name)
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
            elif expr.is_checked:
                self._unchecked[name] = None
        if self._observed:  # this only adds a step, so the values are those of a plain run
            self._export(name)

    def _fold(self, node: Node) -> bool:
        """Work out the outputs now if the inputs are constants, and say whether that was done."""
        if node.op in operators_with(NEEDS_A_RUN):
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
        arrays = [self._constants[name] for name in node.inputs]
        types = [self._block.tensors[name].type for name in node.outputs]
        if not all(is_fixed(*each.shape) for each in types):
            return False
        if any(map(has_extents, arrays)) and types[0].dtype is not DType.SHAPE:
            return False  # as for a table's row at a dynamic place, which would be pinned
        try:
            results = self._interpreter.run_node(self._block, node, arrays)
        except TosaError:
            return False  # it is for a run to report
        shared = map(held_once, results) if is_tracing() else results  # with the other plans
        self._constants.update(zip(node.outputs, shared, strict=True))
        return True

    def _lower(self, node: Node, special: Lowering | None) -> bool:
        """Give the output an expression if kernels can compute it, and say whether they can."""
        op = self._call(node)
        lowering = (special or lowering_for(op, self._graph.written_version)) if op else None
        if op is None or lowering is None:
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
            self._setting.target,
            self._graph.written_version,
            self._setting.packs_matrices,
        )
        try:
            value = lowering(context)
        except Unsupported:
            return False
        if value.expr.operation == "load" and value.expr.type != context.storage:
            value = TensorExpr(
                value.expr.to(context.storage), value.shape
            )  # not in memory as it should be
        results = value.unstacked() if len(node.outputs) > 1 else [value]
        self._values.update(zip(node.outputs, results, strict=True))
        last = self._steps.steps[-1:]
        is_under_way = any(isinstance(step, Step) and node in step.nodes for step in last)
        self._pending.update(dict.fromkeys(node.outputs, () if is_under_way else self._steps.nodes))
        return True

    def _call(self, node: Node) -> Call | None:
        """The operator, if it has a lowering and its known arguments are valid."""
        block, version = self._block, self._graph.version
        operator = operator_named(node.op, version)
        inputs = [block.tensors[name].type for name in node.inputs]
        outputs = [block.tensors[name].type for name in node.outputs]
        if operator is None or node.op not in LOWERINGS:
            return None
        op = Call(operator, node, version, inputs, outputs, self._constants.get)
        roles = zip(op.operands, node.inputs, strict=True)
        arguments = [name for operand, name in roles if operand.constant]
        if any(block.constant(name) is None for name in arguments):  # folded, so not yet checked
            level = self._interpreter.level
            unchecked = judge(replace(op, lookup=lambda name: None), level).findings
            if any(finding not in unchecked for finding in judge(op, level).findings):
                return None
        return op

    def _inline(self, node: Node) -> None:
        """Add a loop or a branch. What it only passes through stays where it is."""
        for name in self._unchecked:  # or the loop's limit might be met before an earlier fault
            self._store(name)
        self._unchecked.clear()
        unchanged, is_loop = unchanged_inputs(self._graph, node), node.op == "WHILE_LOOP"
        changing = {at: name for at, name in enumerate(node.outputs) if at not in unchanged}
        results = {at: self._define_in_memory(name) for at, name in changing.items()}
        arguments: list[Argument] = []
        for position, name in enumerate(node.inputs):
            if is_loop and position in results:
                self._steps.nodes = self._pending.get(name, ())
                self._steps.write(self._value(name), results[position])
                arguments.append(results[position])
            else:
                arguments.append(
                    self._constants[name] if name in self._constants else self._view(name)
                )
        planner = ControlPlanner(self._graph, self._setting.plan_block, self._setting.aliases)
        if is_loop:
            control = planner.loop(node, arguments, results)
        else:
            control = planner.branch(node, self._view(node.inputs[0]), arguments[1:], results)
        self._steps.steps.append(control)
        for position, source in unchanged.items():
            self._define(node.outputs[position], arguments[source])

    def _fall_back(self, node: Node) -> None:
        inputs = list(map(self._view, node.inputs))
        outputs = list(map(self._define_in_memory, node.outputs))
        self._steps.steps.append(Fallback(node, self._block, inputs, outputs))

    def _view(self, name: str) -> View:
        if name in self._constants and has_extents(data := self._constants[name]):
            return View.whole(Buffer(I64, data.size, data), data.shape)
        if self._value(name).view is None:
            self._store(name)
        view = self._value(name).view
        assert view is not None
        return view
