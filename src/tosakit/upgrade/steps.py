"""The way from each old version to TOSA 1.0."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from tosakit.ir.graph import Graph
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.transform.rewriter import EVERY_OPERATOR, Rewrite, rewrite
from tosakit.upgrade import from_0_23, from_0_30, from_0_40, from_0_80, from_1_0_rc, shape_folding
from tosakit.upgrade.signatures import attributes_to_operands
from tosakit.validate.analysis import analyze
from tosakit.versions import Version

_Step = Mapping[str, Rewrite] | Callable[[Graph], Graph]

# The steps for graphs of each version and older. The other versions only added to the one before.
_STEPS: dict[Version, tuple[_Step, ...]] = {
    Version.V0_23: (from_0_23.REWRITES,),
    Version.V0_30: (from_0_30.REWRITES,),
    Version.V0_40: (from_0_40.REWRITES,),
    Version.V0_80: (from_0_80.shapes_as_vectors, from_0_80.REWRITES),
    Version.V1_0_RC: (
        shape_folding.REWRITES,
        from_1_0_rc.OPERATORS,
        from_1_0_rc.signless_types,
        from_1_0_rc.TYPE_ROWS,
        from_1_0_rc.UNSIGNED_ROWS,
        {EVERY_OPERATOR: attributes_to_operands},
    ),
}


def upgrade(graph: Graph) -> Graph:
    """A checked graph in the form of TOSA 1.0, which gives the same bits. Newer ones pass through.

    Every tensor keeps its name, but uint8 and uint16 become int8 and int16, and a shape value of
    rank 0 becomes a vector. The result is a 1.1 graph if shape arithmetic has to wait for a run.
    """
    written = graph.version
    if written >= Version.V1_0:
        return graph
    graph = apply_steps(graph, Version.V1_0)
    nodes = (node for block in graph.blocks.values() for node in block.nodes)
    has_shape_arithmetic = any(node.op in operators_with(Trait.SHAPE_ARITHMETIC) for node in nodes)
    version = Version.V1_1 if has_shape_arithmetic else Version.V1_0
    return replace(graph, version=version, upgraded_from=written)


def apply_steps(graph: Graph, goal: Version) -> Graph:
    """The graph after the steps that lie between its version and `goal`."""
    tensors = (tensor for block in graph.blocks.values() for tensor in block.tensors.values())
    if not all(tensor.type.is_static for tensor in tensors):
        graph = analyze(graph).graph
    for last, steps in _STEPS.items():
        for step in steps if graph.version <= last < goal else ():
            graph = step(graph) if callable(step) else rewrite(graph, step)
    return graph
