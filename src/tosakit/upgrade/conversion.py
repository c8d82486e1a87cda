"""A graph in the version that a file is to be written in."""

from dataclasses import replace

from tosakit.errors import Diagnostic, Kind, UnusableError
from tosakit.formats.tosa import WRITABLE, require_writable
from tosakit.ir.graph import Block, Graph, Node
from tosakit.ops import operator_named
from tosakit.transform.rewriter import rewrite
from tosakit.upgrade import downgrade, shape_folding
from tosakit.upgrade.signatures import attributes_for
from tosakit.upgrade.steps import apply_steps, upgrade
from tosakit.validate.analysis import analyze
from tosakit.validate.structure import schedule
from tosakit.versions import Version

_REMOVABLE = ("CONST", "CONST_SHAPE", "RESHAPE", "SLICE")


def convert(graph: Graph, version: Version) -> Graph:
    """The graph as valid TOSA of `version`, with the same results.

    Raises the graph's own problems if it has any, and then whatever `version` cannot express.
    """
    require_writable(version)
    checked = analyze(graph).valid_graph()
    if graph.version is version:
        return _with_defaults(graph)
    converted = translate(checked, version)
    refusals = [
        _legacy_refusal(node, version)
        for block in converted.blocks.values()
        for node in block.nodes
        if node.op.startswith("LEGACY_")
    ]
    refusals += [_refusal(problem, version) for problem in analyze(converted).problems]
    if refusals:
        raise UnusableError(*refusals).in_file(graph.source)
    return _with_defaults(converted)


def default_target(graph: Graph) -> Version:
    """The graph's own version if that can be written, or else 1.0."""
    return graph.version if graph.version in WRITABLE else Version.V1_0


def translate(graph: Graph, version: Version) -> Graph:
    """A checked graph in the signatures of `version`. Nothing checks the result."""
    if graph.version < version == Version.V0_80:
        graph = rewrite(apply_steps(graph, version), downgrade.OLD_SIGNATURES)
    else:
        graph = upgrade(graph)
        if version < graph.version == Version.V1_1:
            graph = rewrite(rewrite(graph, shape_folding.REWRITES), downgrade.TO_1_0)
        if version is Version.V0_80:
            for rewrites in downgrade.TO_0_80:
                graph = rewrite(graph, rewrites)
    blocks = {key: _without_leftovers(block) for key, block in graph.blocks.items()}
    return replace(graph, version=version, blocks=blocks, stamp=None, upgraded_from=None)


def _with_defaults(graph: Graph) -> Graph:
    """Spell out every attribute: Arm's model refuses even a `nan_mode` that cannot matter."""

    def completed(node: Node) -> Node:
        operator = operator_named(node.op, graph.version)
        assert operator is not None, "the graph has been checked"
        attrs = {**attributes_for(node, operator, graph.version), **node.attrs}
        return node if len(attrs) == len(node.attrs) else replace(node, attrs=attrs)

    blocks = {
        key: replace(block, nodes=tuple(map(completed, block.nodes)))
        for key, block in graph.blocks.items()
    }
    return replace(graph, blocks=blocks)


def _without_leftovers(block: Block) -> Block:
    """Drop the constants and moves that rewriting has left without a reader."""
    variables = (name for name, tensor in block.tensors.items() if tensor.variable)
    used = {*block.inputs, *block.outputs, *variables}
    nodes = []
    for node in reversed(schedule(block)):
        if node.op not in _REMOVABLE or not used.isdisjoint(node.outputs):
            used.update(node.inputs, node.outputs)
            nodes.append(node)
    tensors = {name: tensor for name, tensor in block.tensors.items() if name in used}
    return replace(block, nodes=tuple(reversed(nodes)), tensors=tensors)


def _refusal(problem: Diagnostic, version: Version) -> Diagnostic:
    message = f"TOSA {version} cannot express this: {problem.message}"
    return replace(problem, kind=Kind.UNSUPPORTED, rule="inexpressible", message=message)


def _legacy_refusal(node: Node, version: Version) -> Diagnostic:
    reason = "no ratio, offset and border give the positions at which it samples"
    return _refusal(node.problem(Kind.UNSUPPORTED, "inexpressible", reason), version)
