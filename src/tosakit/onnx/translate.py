"""Walking a model's nodes, and giving each to its lowering."""

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tosakit import limits
from tosakit import symbolic as sym
from tosakit.importing.importer import Blocked, Need, Rest, Stop
from tosakit.importing.refusals import collecting
from tosakit.ir.graph import Origin
from tosakit.onnx.doubles import in_singles, is_computed_double
from tosakit.onnx.model import Body, OnnxAttribute, OnnxFunction, OnnxModel, OnnxNode, Opsets
from tosakit.onnx.noise import Noise, input_name
from tosakit.onnx.quantized.interface import scales_in
from tosakit.onnx.quantized.propagation import lower
from tosakit.onnx.registry import LOWERINGS
from tosakit.onnx.schemas import Schema, schema_of
from tosakit.onnx.survey import node_problems
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.naming import name_after
from tosakit.symbolic.value import ORIGIN

_UNKNOWN = object()
"""Stands for the outputs of a node that could not be lowered."""
_TAKES_DOUBLES = re.compile("(Bit)?Cast.*|Loop|Scan|Optional.*|Sequence.*|SplitToSequence")
"""The operators that convert a float64 or pass it on."""
_Scales = Mapping[str, tuple[float, int]]


@dataclass(frozen=True, slots=True)
class _Environment:
    opsets: Opsets
    values: ChainMap[str, Any] = field(default_factory=ChainMap)
    attributes: Mapping[str, OnnxAttribute] = field(default_factory=dict)
    """Those of the function that is being expanded."""
    origin: Origin | None = None
    """The node that messages name, where the user did not write those in this scope."""
    depth: int = 0


def translate(model: OnnxModel, inputs: Mapping[str, Value]) -> dict[str, Any]:
    """The model's outputs, for values that stand for its inputs or for other tensors.

    Raises:
        Blocked: With every node that fails though its own inputs are known.
    """
    return _between(model, scales_in(model.main), inputs, model.main.outputs)


def _between(
    model: OnnxModel, scales: _Scales, known: Mapping[str, Any], wanted: Sequence[str]
) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        return _Translator(model, scales).main(known, wanted)


class _Translator:
    def __init__(self, model: OnnxModel, scales: _Scales) -> None:
        self._model = model
        self._count = 0
        self._scales = scales

    def main(self, known: Mapping[str, Any], wanted: Sequence[str]) -> dict[str, Any]:
        body = self._model.main
        values = ChainMap({**dict.fromkeys(body.inputs), **body.constants, **known})
        scope, nodes = _Environment(self._model.opsets, values), body.between(known, wanted)
        blocked, needs = self._walk(body, nodes, scope)
        if needs:
            stops = [self._stop(node, each) for node, each in needs.items()]
            live = _live(nodes, known, wanted, values)
            blocked.rest = Rest(live, stops, partial(_between, self._model, self._scales))
        if blocked.problems or blocked.needs:
            raise blocked
        return {name: _read(scope, name) for name in wanted}

    def _stop(self, node: OnnxNode, needs: Sequence[Need]) -> Stop:
        is_call = (node.domain, node.op_type, node.overload) in self._model.functions
        name, outputs = f"{node.operator} {node.origin.place}", list(filter(None, node.outputs))
        return Stop(name, needs, _reads(node), outputs, is_call or bool(node.bodies))

    def body(self, body: Body, arguments: Sequence[Any], scope: _Environment) -> list[Any]:
        limits.NESTING.enforce(scope.depth, "the nesting of functions and subgraphs")
        if len(arguments) > len(body.inputs):
            raise Malformed(f"it passes {len(arguments)} values to a graph of {len(body.inputs)}")
        values = scope.values.new_child(dict.fromkeys(body.inputs))
        values.update(body.constants)
        values.update(
            (name, x) for name, x in zip(body.inputs, arguments, strict=False) if x is not None
        )
        scope = replace(scope, values=values)
        blocked, _ = self._walk(body, body.nodes, scope)
        if blocked.problems or blocked.needs:
            raise blocked
        return [_read(scope, name) for name in body.outputs]

    def _walk(
        self, body: Body, nodes: Sequence[OnnxNode], scope: _Environment
    ) -> tuple[Blocked, dict[OnnxNode, list[Need]]]:
        """Lower all that can be. Gives what stopped the others, and the needs of each."""
        blocked, needs, values = Blocked(), {}, scope.values
        for node in nodes:
            results, earlier = [_UNKNOWN] * len(node.outputs), len(blocked.needs)
            if all(values.get(name) is not _UNKNOWN for name in node.reads):
                with collecting("onnx", scope.origin or node.origin, node.tensor, blocked):
                    results = self._outputs(body, node, scope)
            if own := blocked.needs[earlier:]:
                needs[node] = own
            values.update(zip(node.outputs, results, strict=False))
        return blocked, needs

    def _outputs(self, body: Body, node: OnnxNode, scope: _Environment) -> list[Any]:
        self._count += 1
        limits.OPERATORS.enforce(
            self._count, "the number of nodes, with functions and loops expanded,"
        )
        results = self._call(node, [_read(scope, name) for name in node.inputs], scope)
        if any(node.outputs[len(results) :]):
            raise Refusal(f"only {len(results)} of its outputs can be lowered")
        for name, result in zip(node.outputs, results, strict=False):
            if isinstance(result, Value):
                limits.RANK.enforce(result.rank, f"the rank of {name!r}")
                result.is_shared |= body.readers[name] > 1
                if name and scope.depth == 0:
                    name_after(result, name, *self._scales.get(name, ()))
        return results

    def _call(self, node: OnnxNode, inputs: list[Any], scope: _Environment) -> list[Any]:
        attributes = _resolved(node.attributes, scope.attributes)
        if function := self._model.functions.get((node.domain, node.op_type, node.overload)):
            return self._expand(function, inputs, attributes, scope)
        if problems := node_problems(
            replace(node, attributes=attributes, origin=ORIGIN.get()), scope.opsets
        ):
            raise Blocked(problems)
        schema = schema_of(node.op_type, scope.opsets[node.domain], node.domain)
        if schema:
            schema.check_types(inputs)
        lowered = partial(self._lowered, schema, node, attributes, scope)
        has_doubles = any(map(is_computed_double, inputs))
        if schema and has_doubles and not _TAKES_DOUBLES.fullmatch(node.op_type):
            return in_singles(lowered, inputs, schema.types_from)
        return lowered(inputs)

    def _lowered(
        self,
        schema: Schema | None,
        node: OnnxNode,
        attributes: Mapping[str, OnnxAttribute],
        scope: _Environment,
        inputs: list[Any],
    ) -> list[Any]:
        if schema and node.operator not in LOWERINGS:
            return self._by_definition(schema, node, inputs, attributes, scope)
        keywords = {
            name: self._argument(each.value, scope)
            for name, each in attributes.items()
            if not name.startswith("_")
        }
        count = len(node.outputs) if schema and schema.has_many_outputs else _used(node.outputs)
        wanted = LOWERINGS[node.operator].signature.parameters
        keywords |= {"opset": scope.opsets[node.domain]} if "opset" in wanted else {}
        keywords |= {"outputs": count} if "outputs" in wanted else {}
        keywords |= {"noise": _noise(node, scope)} if "noise" in wanted else {}
        while inputs and inputs[-1] is None:
            inputs.pop()
        if not schema:
            LOWERINGS[node.operator].check(inputs, keywords)
        results = lower(node.operator, *inputs, **keywords)
        return list(results) if isinstance(results, tuple) else [results]

    def _by_definition(
        self,
        schema: Schema,
        node: OnnxNode,
        inputs: list[Any],
        attributes: Mapping[str, OnnxAttribute],
        scope: _Environment,
    ) -> list[Any]:
        """Expand the standard's function. Narrow floats are rounded once, at its end."""
        first = inputs[0] if schema.keeps_type else None
        is_narrow = isinstance(first, Value) and first.is_float and first.dtype.itemsize == 2
        if is_narrow:
            inputs = [sym.promoted(x) if x and x.dtype == inputs[0].dtype else x for x in inputs]
        function = schema.expansion(node, inputs, attributes, scope.opsets)
        results = self._expand(function, inputs, attributes, replace(scope, origin=ORIGIN.get()))
        return [sym.demoted(x, first) for x in results] if first and is_narrow else results

    def _expand(
        self,
        function: OnnxFunction,
        inputs: list[Any],
        given: Mapping[str, OnnxAttribute],
        scope: _Environment,
    ) -> list[Any]:
        attributes = {**function.defaults, **given}
        inner = _Environment(function.opsets, ChainMap(), attributes, scope.origin, scope.depth + 1)
        return self.body(function.body, inputs, inner)

    def _argument(self, value: Any, scope: _Environment) -> Any:
        """A lowering is given a subgraph as a function."""
        if not isinstance(value, Body):
            return value
        return lambda *arguments: self.body(value, arguments, replace(scope, depth=scope.depth + 1))


def _reads(node: OnnxNode) -> list[str]:
    return [*node.reads, input_name(node)]


def _live(
    nodes: Sequence[OnnxNode],
    known: Mapping[str, Any],
    wanted: Sequence[str],
    values: Mapping[str, Any],
) -> dict[str, Any]:
    """What the nodes that are left read. A later stage folds the weights again for itself."""
    varying, needed = set(known), list(wanted)
    for node in nodes:
        if not varying.isdisjoint(_reads(node)):
            varying.update(filter(None, node.outputs))
        if node.tensor and values[node.tensor] is _UNKNOWN:
            needed += _reads(node)
    present = {name: values.get(name) for name in needed}
    return {
        name: x
        for name, x in present.items()
        if x is not None and x is not _UNKNOWN
        if name in varying or (isinstance(x, Value) and not x.is_constant)
    }


def _noise(node: OnnxNode, scope: _Environment) -> Noise:
    name = input_name(node)
    return Noise(None) if scope.depth else Noise(name, scope.values.get(name))


def _used(names: Sequence[str]) -> int:
    return max((at + 1 for at, name in enumerate(names) if name), default=1)


def _read(scope: _Environment, name: str) -> Any:
    if not name:
        return None
    if name not in scope.values:
        raise Malformed(f"it reads {name!r}, which nothing gives")
    value = scope.values[name]
    if isinstance(value, np.ndarray):  # an initializer, which may be unusable if it is never read
        value = scope.values[name] = sym.constant(value)
        value.name = name
    return value


def _resolved(
    attributes: Mapping[str, OnnxAttribute], outer: Mapping[str, OnnxAttribute]
) -> dict[str, OnnxAttribute]:
    """With those of the enclosing function put in. One that its caller left out is absent."""
    found = {
        name: outer.get(each.proto.ref_attr_name) if each.proto.ref_attr_name else each
        for name, each in attributes.items()
    }
    return {name: each for name, each in found.items() if each}
