"""Working out shape arithmetic beforehand, since TOSA 1.0 has no operators for it."""

from contextlib import suppress

from tosakit.ir.graph import Node
from tosakit.numerics.dtypes import DType
from tosakit.ops import operator_named, operators_with
from tosakit.ops.call import Call
from tosakit.ops.definition import Trait
from tosakit.ops.folding import fold
from tosakit.ops.rules import Violation
from tosakit.transform.rewriter import Rewriter
from tosakit.versions import Version


def _fold(graph: Rewriter, node: Node) -> None:
    inputs = graph.inputs(node)
    outputs = [graph.output(node)] if node.outputs else []
    if all(each.type.is_static for each in inputs):
        version = max(graph.version, Version.V0_90)
        operator = operator_named(node.op, version)
        assert operator is not None
        types = [each.type for each in inputs], [each.type for each in outputs]
        named = dict(zip(node.inputs, inputs, strict=True))
        call = Call(operator, node, version, *types, lambda name: graph.value(named[name]))
        with suppress(Violation):  # left for the run to report
            if (values := fold(call)) is not None:
                for output, value in zip(outputs, values, strict=True):
                    graph.define(output, value)
                return
    graph.change(node, "DIV_FLOOR_SHAPE" if node.op == "DIV_SHAPE" else None)


def _fold_reverse(graph: Rewriter, node: Node) -> None:
    """0.80 can reverse a shape, which no later version can."""
    (x,) = graph.inputs(node)
    if x.type.dtype is DType.SHAPE and (values := graph.value(x)) is not None:
        graph.define(graph.output(node), values[::-1].copy())
    else:
        graph.keep(node)


REWRITES = {
    **dict.fromkeys(operators_with(Trait.SHAPE_ARITHMETIC), _fold),
    "REVERSE": _fold_reverse,
}
