"""A graph in the version that a file is to be written in."""

from dataclasses import replace

from tosakit.errors import Diagnostic, Kind, UnusableError
from tosakit.formats.tosa import WRITABLE, require_writable
from tosakit.ir.graph import Graph, Node
from tosakit.ops import operator_named
from tosakit.transform.cutting import without_unread
from tosakit.transform.rewriter import EVERY_OPERATOR, Rewriter, rewrite
from tosakit.upgrade import downgrade, shape_folding
from tosakit.upgrade.signatures import attributes_for
from tosakit.upgrade.steps import apply_steps, upgrade
from tosakit.validate.analysis import analyze
from tosakit.versions import Version

_LEFT_BY_REWRITING = ("CONST", "CONST_SHAPE", "RESHAPE", "SLICE")


def convert(graph: Graph, version: Version) -> Graph:
    """The graph as valid TOSA of `version`, with the same results.

    Raises the graph's own problems if it has any, and then whatever `version` cannot express.
    """
    require_writable(version)
    checked = analyze(graph).valid_graph()
    if graph.version is version:
        return rewrite(graph, {EVERY_OPERATOR: _spell_out})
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
    return rewrite(converted, {EVERY_OPERATOR: _spell_out})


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
    blocks = {key: without_unread(block, _LEFT_BY_REWRITING) for key, block in graph.blocks.items()}
    return replace(graph, version=version, blocks=blocks, stamp=None, upgraded_from=None)


def _spell_out(graph: Rewriter, node: Node) -> None:
    """State every attribute: Arm's model refuses even a `nan_mode` that cannot matter."""
    operator = operator_named(node.op, graph.version)
    assert operator is not None, "the graph has been checked"
    graph.change(node, **{**attributes_for(node, operator, graph.version), **node.attrs})


def _refusal(problem: Diagnostic, version: Version) -> Diagnostic:
    message = f"TOSA {version} cannot express this: {problem.message}"
    return replace(problem, kind=Kind.UNSUPPORTED, rule="inexpressible", message=message)


def _legacy_refusal(node: Node, version: Version) -> Diagnostic:
    reason = "no ratio, offset and border give the positions at which it samples"
    return _refusal(node.problem(Kind.UNSUPPORTED, "inexpressible", reason), version)
