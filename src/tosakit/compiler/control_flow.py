"""WHILE_LOOP and COND_IF as steps that hold the steps of their blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tosakit.compiler.fusion import fused
from tosakit.compiler.in_place import StateUpdater, copy_step
from tosakit.compiler.steps import Control, PlanStep
from tosakit.compiler.views import Buffer, View
from tosakit.ir.graph import Block, Graph, Node
from tosakit.kernels.types import I8
from tosakit.numerics.dtypes import Array

Argument: TypeAlias = View | Array
"""What a block is given for an input: a tensor in memory, or a constant."""

BLOCKS_OF = {"WHILE_LOOP": ("cond_graph", "body_graph"), "COND_IF": ("then_graph", "else_graph")}

_MOST_GROWTH = 16


class BlockPlan(NamedTuple):
    steps: list[PlanStep]
    outputs: Mapping[str, View]
    """Whole buffers, none of them an argument's."""


BlockPlanner = Callable[[Block, Sequence[Argument], Sequence[str]], BlockPlan]
"""Plans a block for its arguments, and for those of its outputs that are wanted."""


def may_be_inlined(graph: Graph) -> bool:
    """A block is planned anew for each call, and calls that share blocks multiply."""
    sizes: dict[str, int] = {}

    def inlined(block: Block) -> int:
        if block.name not in sizes:
            called = (each for node in block.nodes for each in blocks_of(graph, node))
            sizes[block.name] = len(block.nodes) + sum(map(inlined, called))
        return sizes[block.name]

    return inlined(graph.main) <= _MOST_GROWTH * sum(len(x.nodes) for x in graph.blocks.values())


def blocks_of(graph: Graph, node: Node) -> list[Block]:
    return [graph.blocks[node.attrs[key]] for key in BLOCKS_OF.get(node.op, ())]


def unchanged_inputs(graph: Graph, node: Node) -> dict[int, int]:
    """For each output that is just an input of the node, which input it is."""
    first, second = blocks_of(graph, node)
    passed = _passed_on(second)
    if node.op == "WHILE_LOOP":
        return {output: source for output, source in passed.items() if output == source}
    return {output: source + 1 for output, source in passed.items() & _passed_on(first).items()}


def _passed_on(block: Block) -> dict[int, int]:
    positions = {name: position for position, name in enumerate(block.inputs)}
    for node in block.nodes:
        if node.op == "IDENTITY" and node.inputs[0] in positions:
            positions[node.outputs[0]] = positions[node.inputs[0]]
    return {at: positions[name] for at, name in enumerate(block.outputs) if name in positions}


class ControlPlanner(NamedTuple):
    graph: Graph
    plan_block: BlockPlanner
    aliases: dict[Buffer, Buffer]

    def loop(self, node: Node, arguments: Sequence[Argument], state: Mapping[int, View]) -> Control:
        """`state` has the arguments that change, which hold the results in the end."""
        condition, body = blocks_of(self.graph, node)
        test = self.plan_block(condition, arguments, condition.outputs)
        steps = _ending_in_flag(test.steps, test.outputs[condition.outputs[0]])
        taken = self._into(state, body, arguments)
        return Control(node, steps, taken, None, _views(arguments), list(state.values()))

    def branch(
        self,
        node: Node,
        condition: View,
        arguments: Sequence[Argument],
        results: Mapping[int, View],
    ) -> Control:
        taken, otherwise = (self._into(results, x, arguments) for x in blocks_of(self.graph, node))
        test, inputs = _ending_in_flag([], condition), [condition, *_views(arguments)]
        return Control(node, test, taken, otherwise, inputs, list(results.values()))

    def _into(
        self, places: Mapping[int, View], block: Block, arguments: Sequence[Argument]
    ) -> list[PlanStep]:
        """A block's steps, which leave some of its outputs in these places."""
        steps, outputs = self.plan_block(block, arguments, [block.outputs[at] for at in places])
        updater = StateUpdater(steps, {view.buffer for view in outputs.values()}, self.aliases)
        for position, place in places.items():
            updater.update(place, outputs[block.outputs[position]])
        return updater.steps


def _views(arguments: Sequence[Argument]) -> list[View]:
    return [each for each in arguments if isinstance(each, View)]


def _ending_in_flag(steps: Sequence[PlanStep], condition: View) -> list[PlanStep]:
    flag = View.new(I8, condition.shape)
    return fused([*steps, copy_step(condition, flag)], {flag.buffer})
