"""Breaches in how tensors, blocks and variables are connected."""

from dataclasses import replace

from tosakit.ir.graph import Block, Tensor
from tosakit.numerics.dtypes import DType
from tosakit.ops.profiles import LEVEL_8K
from tosakit.testgen.example import Example
from tosakit.testgen.tampering import Tampering
from tosakit.testgen.violators.registry import breaks

_ANY_GRAPH = "ADD"  # these rules are about no operator, and every profile has this one
_CONTROL_FLOW = "COND_IF WHILE_LOOP"


def _read_instead(t: Tampering, name: str) -> None:
    t.rewire(inputs=(*t.node.inputs[:-1], name))


def _set_blocks(t: Tampering, *blocks: Block) -> None:
    graph = t.example.graph
    graph = replace(graph, blocks={**graph.blocks, **{block.name: block for block in blocks}})
    t.example, t.keeps_results = Example(graph, t.example.inputs), True


@breaks("operator", on=_ANY_GRAPH)
def _no_such_operator(t: Tampering) -> None:
    t.rewire(op="UNKNOWN")


@breaks("undeclared-tensor", on=_ANY_GRAPH)
def _undeclared(t: Tampering) -> None:
    _read_instead(t, "undeclared")


@breaks("unwritten-tensor", on=_ANY_GRAPH)
def _unwritten(t: Tampering) -> None:
    t.example = t.example.with_tensors(Tensor("unwritten", t.op.inputs[-1]))
    _read_instead(t, "unwritten")


@breaks("cycle", on=_ANY_GRAPH)
def _own_result(t: Tampering) -> None:
    _read_instead(t, t.node.outputs[0])


@breaks("written-twice", on=_ANY_GRAPH)
def _second_writer(t: Tampering) -> None:
    t.example = t.example.with_main(nodes=(*t.example.graph.main.nodes, replace(t.node)))


@breaks("variable", on="VARIABLE_READ")
def _read_of_no_variable(t: Tampering) -> None:
    t.rewire(op="VARIABLE_READ", inputs=t.example.graph.main.inputs)


@breaks("variable-unwritten", on="VARIABLE_READ")
def _no_initial_value(t: Tampering) -> None:
    (state,) = t.example.graph.variables.values()
    t.example = t.example.with_tensors(replace(state, data=None))


@breaks("block-name", on=_CONTROL_FLOW)
def _no_such_block(t: Tampering) -> None:
    t.rewire(attrs={**t.node.attrs, t.rng.pick(*t.op.operator.subgraphs): "missing"})


@breaks("block-signature")
def _other_shape_than_block(t: Tampering) -> None:
    t.grow(t.rng.pick(t.node.inputs[-1], t.node.outputs[-1]))
    t.keeps_results = True


@breaks("condition")
def _no_single_boolean(t: Tampering) -> None:
    if t.node.op == "COND_IF":
        t.retype([t.tensor("condition")], shape=(2,))
        return
    block = t.example.graph.blocks[t.op.attr("cond_graph")]
    (name,) = block.outputs
    flags = Tensor(name, replace(t.op.inputs[-1], dtype=DType.BOOL))
    nodes = (replace(block.producers[name], inputs=block.inputs[1:]),)
    tensors = {each: block.tensors[each] for each in block.inputs} | {name: flags}
    _set_blocks(t, replace(block, nodes=nodes, tensors=tensors))


@breaks("nesting", on="COND_IF")
def _nested_past_level(t: Tampering) -> None:
    """Each level but the last passes its inputs on, under a condition that is always true."""
    main, node = t.example.graph.main, t.node
    condition = t.example.sources[node.inputs[0]]
    shell = t.example.with_main(inputs=node.inputs[1:]).with_data(
        {node.inputs[0]: condition | True}
    )
    constant = replace(node, op="CONST", inputs=(), outputs=node.inputs[:1], attrs={})
    callee = node.attrs["then_graph"]
    for depth in range(LEVEL_8K.nesting + 1):
        call = replace(node, attrs={**node.attrs, "then_graph": callee})
        callee = f"depth-{depth}"
        _set_blocks(
            t, replace(shell.graph.main, name=callee, nodes=(constant, call), outputs=main.outputs)
        )
    t.rewire(attrs={**node.attrs, "then_graph": callee})
