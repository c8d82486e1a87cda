"""Walking a model's operators, and giving each to its lowering."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosakit import limits
from tosakit import symbolic as sym
from tosakit.importing.importer import Blocked
from tosakit.importing.refusals import collecting
from tosakit.ir.graph import unused_name
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.effects import EFFECTS
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.forms import Tabulated
from tosakit.symbolic.naming import name_after
from tosakit.symbolic.types import FLOAT32, INT8
from tosakit.tflite.invocation import Invocation, Translation, table_of
from tosakit.tflite.model import TfliteModel, TfliteOperator, TfliteSubgraph
from tosakit.tflite.registry import FORMAT, LOWERINGS, refusal_of
from tosakit.tflite.tensors import TfliteTensor

_Scope = dict[TfliteTensor, Value]


def translate(
    model: TfliteModel, main: TfliteSubgraph, inputs: Sequence[Value], match: str
) -> list[Value]:
    """The outputs of a subgraph, for values that stand for its inputs.

    Raises:
        Blocked: With every operator that fails though its own inputs are known.
    """
    with np.errstate(all="ignore"):
        try:
            return _SubgraphWalker(model, match).main(main, inputs)
        except Malformed as fault:  # of the interface: an operator's own is collected
            raise Refusal(str(fault)) from None


class _SubgraphWalker:
    def __init__(self, model: TfliteModel, match: str) -> None:
        self._model = model
        self._shared = Translation(match, self._call, self._passes_on, EFFECTS.get().variables)
        self._depth = self._count = 0

    def main(self, subgraph: TfliteSubgraph, inputs: Sequence[Value]) -> list[Value]:
        for each in self._model.subgraphs:
            for tensor in each.tensors:
                if tensor.is_variable and tensor not in subgraph.inputs:
                    self._declare(tensor)
        for tensor, value in zip(subgraph.inputs, inputs, strict=True):
            name_after(value, tensor.name, *tensor.coding)
        return self._walk(subgraph, inputs)

    def _declare(self, tensor: TfliteTensor) -> None:
        """State starts as zeros, or as the zero point if it is int8."""
        tensor.require_usable()
        name = unused_name(tensor.name, self._shared.variables.current)
        start = (tensor.coding[1] or 0) if tensor.dtype == INT8 else 0
        self._shared.variables.declare(name, sym.full(tensor.shape, start, tensor.dtype).value())
        self._shared.state_names[tensor] = name

    def _subgraph(self, number: int) -> TfliteSubgraph:
        subgraphs = self._model.subgraphs
        if not 0 <= number < len(subgraphs):
            raise Malformed(f"it calls subgraph {number}, but there are {len(subgraphs)}")
        return subgraphs[number]

    def _passes_on(self, number: int, at: int) -> bool:
        subgraph = self._subgraph(number)
        return subgraph.inputs[at : at + 1] == subgraph.outputs[at : at + 1]

    def _call(self, number: int, inputs: Sequence[Value]) -> list[Value]:
        subgraph = self._subgraph(number)
        if len(inputs) != (count := len(subgraph.inputs)):
            raise Malformed(f"it passes {len(inputs)} values to a subgraph that takes {count}")
        limits.NESTING.enforce(self._depth + 1, "the nesting of subgraphs")
        self._depth += 1
        try:
            return self._walk(subgraph, inputs)
        finally:
            self._depth -= 1

    def _walk(self, subgraph: TfliteSubgraph, inputs: Sequence[Value]) -> list[Value]:
        scope: _Scope = dict(zip(subgraph.inputs, inputs, strict=True))
        blocked, unknown = Blocked(), set[TfliteTensor | None]()
        for operator in subgraph.operators:
            self._count += 1
            limits.OPERATORS.enforce(self._count, "the number of operators, with loops expanded,")
            is_ready = unknown.isdisjoint(operator.inputs)
            unknown.update(operator.outputs)
            if is_ready:
                with collecting(FORMAT, operator.origin, operator.tensor, blocked):
                    scope.update(zip(operator.outputs, self._outputs(operator, scope), strict=True))
                    unknown.difference_update(operator.outputs)
        if blocked.problems or blocked.needs:
            raise blocked
        return [self._read(tensor, scope) for tensor in subgraph.outputs]

    def _read(self, tensor: TfliteTensor, scope: _Scope) -> Value:
        if tensor in self._shared.state_names:
            return self._shared.variables.current[self._shared.state_names[tensor]]
        if tensor not in scope:
            if tensor.data is None and not (
                0 in tensor.shape or tensor.sparsity or tensor.obstacle
            ):
                raise Malformed(f"the tensor {tensor.name!r} is read before anything writes it")
            scope[tensor] = sym.constant(tensor.array)
            name_after(scope[tensor], tensor.name, *tensor.coding)
        return scope[tensor]

    def _outputs(self, operator: TfliteOperator, scope: _Scope) -> Sequence[Value]:
        if reason := refusal_of(operator):
            raise Refusal(reason)
        operands = [self._read(tensor, scope) if tensor else None for tensor in operator.inputs]
        op, lowering = Invocation(operator, operands, self._shared), LOWERINGS[operator.name]
        given = lowering.function(op)
        results = [given] if isinstance(given, Value) else given
        if len(results) != len(operator.outputs):
            raise Malformed(f"it has {len(operator.outputs)} outputs, but gives {len(results)}")
        for tensor, result in zip(operator.outputs, results, strict=True):
            limits.RANK.enforce(result.rank, f"the rank of {tensor.name!r}")
            if result.dtype != tensor.dtype and tensor.type not in ("RESOURCE", "INT4"):
                facts = f"is declared {tensor.type}, but its inputs make it {result.dtype.name}"
                raise Refusal(f"its output {tensor.name!r} {facts}")
            if tensor in self._shared.state_names:
                self._shared.variables.assign(self._shared.state_names[tensor], result)
            if self._depth == 0:
                name_after(result, tensor.name, *tensor.coding)
        if lowering.is_elementwise and results[0].dtype == FLOAT32:
            _tabulate(op, results[0])
        return results


def _tabulate(op: Invocation, result: Value) -> None:
    """Carry on the table of floats that were bytes, so that QUANTIZE can be a TABLE of those."""
    tables = [table_of(each) for each in op.operands]
    sources = {table.source for table in tables if table}
    others = [x for x, table in zip(op.operands, tables, strict=True) if x and not table]
    if len(sources) != 1 or not all(each.is_constant and each.size == 1 for each in others):
        return
    (source,) = sources
    if result.shape == source.shape and result not in op.operands:
        operands = [
            table.table if table else x and sym.reshape(x, [1])
            for x, table in zip(op.operands, tables, strict=True)
        ]
        table = LOWERINGS[op.name].function(replace(op, operands=operands))
        assert isinstance(table, Value)
        result.integer_form = Tabulated(source, table)
