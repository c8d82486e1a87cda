"""How a block's nodes and tensors are wired, and the order in which the nodes run."""

from collections import Counter
from collections.abc import Iterator

from tosakit.errors import Diagnostic
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Node
from tosakit.ops.rules import Rule

UNDECLARED = Rule("undeclared-tensor", "Every name that a block uses is one of its tensors.")
UNWRITTEN = Rule("unwritten-tensor", "A tensor that is read is an input, or an operator writes it.")
WRITTEN_TWICE = Rule("written-twice", "A tensor has one source, unless it is a variable.")
CYCLE = Rule("cycle", "No operator depends on its own output.")

_LONGEST_CYCLE_SHOWN = 8


def schedule(block: Block) -> list[Node]:
    """The nodes in the file's order, but each after those whose outputs it reads.

    A variable is state, not an edge, so reads and writes of it keep the file's order.
    """
    return _order(block)[0]


def operations(block: Block) -> list[Node]:
    """The nodes in the order in which they run, without the constants."""
    return [node for node in schedule(block) if node.op not in CONSTANT_OPERATORS]


def structure_problems(block: Block) -> Iterator[Diagnostic]:
    yield from _sources(block)
    for node in block.nodes:
        for name in dict.fromkeys(node.inputs + node.outputs):
            if name not in block.tensors:
                yield node.problem(UNDECLARED.kind, UNDECLARED.id, _undeclared(name), name)
    for name in dict.fromkeys(block.inputs + block.outputs):
        if name not in block.tensors:
            yield _about(block, UNDECLARED, _undeclared(name), name)
    for node, path in _order(block)[1]:
        shown = " -> ".join(map(repr, path[:_LONGEST_CYCLE_SHOWN]))
        rest = " -> ..." if len(path) > _LONGEST_CYCLE_SHOWN else ""
        yield node.problem(CYCLE.kind, CYCLE.id, f"its output depends on itself: {shown}{rest}")


def _undeclared(name: str) -> str:
    return f"{name!r} is not among the block's tensors"


def _about(block: Block, rule: Rule, message: str, tensor: str) -> Diagnostic:
    return Diagnostic(rule.kind, rule.id, message, place=f"block {block.name!r}", tensor=tensor)


def _is_plain(block: Block, name: str) -> bool:
    return name in block.tensors and block.tensors[name].variable is None


def _sources(block: Block) -> Iterator[Diagnostic]:
    for name, count in Counter(block.inputs).items():
        if count > 1:
            yield _about(
                block, WRITTEN_TWICE, f"{name!r} is listed {count} times as an input", name
            )
    sources = dict.fromkeys(block.inputs, "an input of the block")
    for node in block.nodes:
        for name in node.outputs:
            if name in sources and _is_plain(block, name):
                message = f"it writes {name!r}, which is already {sources[name]}"
                yield node.problem(WRITTEN_TWICE.kind, WRITTEN_TWICE.id, message, name)
            sources[name] = f"written by {node.origin.operator} {node.origin.place}"
    for node in block.nodes:
        for name in dict.fromkeys(node.inputs):
            if name not in sources and _is_plain(block, name):
                message = f"it reads {name!r}, which is no input and which no operator writes"
                yield node.problem(UNWRITTEN.kind, UNWRITTEN.id, message, name)
    for name in block.outputs:
        if name not in sources and _is_plain(block, name):
            yield _about(block, UNWRITTEN, f"no operator writes the output {name!r}", name)


def _order(block: Block) -> tuple[list[Node], list[tuple[Node, list[str]]]]:
    """A depth-first order, and cycles: each a node and the tensors that lead back to it.

    Only one cycle is sought behind each root, so that a tangle is not listed in all its ways.
    """
    order: list[Node] = []
    cycles: list[tuple[Node, list[str]]] = []
    is_done: dict[Node, bool] = {}
    for root in block.nodes:
        if root in is_done:
            continue
        is_done[root], has_cycle = False, False
        stack = [(root, iter(root.inputs), "")]
        while stack:
            node, inputs, _ = stack[-1]
            name = next(inputs, None)
            if name is None:
                is_done[node] = True
                order.append(stack.pop()[0])
                continue
            producer = block.producers.get(name) if _is_plain(block, name) else None
            if producer is not None and producer not in is_done:
                is_done[producer] = False
                stack.append((producer, iter(producer.inputs), name))
            elif producer is not None and not is_done[producer] and not has_cycle:
                has_cycle = True
                start = [each for each, _, _ in stack].index(producer) + 1
                between = [via for _, _, via in reversed(stack[start:])]
                cycles.append((producer, [name, *between, name]))
    return order, cycles
