"""The problems of a model that show without any shape: unknown operators and bad signatures."""

from collections.abc import Iterator

from tosakit.errors import Diagnostic, Kind
from tosakit.importing.importer import port_problem
from tosakit.onnx.model import NOT_A_TENSOR, Body, OnnxModel, OnnxNode, Opsets
from tosakit.onnx.registry import IN_EVERY_OPSET, LOWERINGS, NEWEST_OPSET, OLDEST_OPSET, REFUSALS
from tosakit.onnx.schemas import Schema, schema_of
from tosakit.symbolic import Refusal, types


def survey(model: OnnxModel) -> list[Diagnostic]:
    problems = list(_interface_problems(model))
    pending: list[tuple[Body, Opsets]] = [(model.main, model.opsets)]
    called = set()
    for body, opsets in pending:
        for node in body.nodes:
            pending += [(inner, opsets) for inner in node.bodies]
            key = node.domain, node.op_type, node.overload
            if key not in model.functions:
                problems += node_problems(node, opsets)
            elif key not in called:
                called.add(key)
                pending.append((model.functions[key].body, model.functions[key].opsets))
    return problems


def node_problems(node: OnnxNode, opsets: Opsets) -> list[Diagnostic]:
    if node.domain not in opsets:
        domain = node.domain or "ai.onnx"
        return [node.problem(Kind.MALFORMED, f"the model imports no opset of {domain!r}")]
    schema = schema_of(node.op_type, opsets[node.domain], node.domain)
    if reason := _reason_to_refuse(node, schema, opsets[node.domain]):
        return [node.problem(Kind.UNSUPPORTED, reason)]
    return [node.problem(Kind.MALFORMED, fault) for fault in schema.faults(node)] if schema else []


def _reason_to_refuse(node: OnnxNode, schema: Schema | None, opset: int) -> str | None:
    if node.operator in REFUSALS:
        return REFUSALS[node.operator]
    if schema is None and not node.domain and node.op_type not in IN_EVERY_OPSET:
        return f"opset {opset} has no such operator"
    if node.operator not in LOWERINGS:
        return None if schema and schema.is_function else "tosakit has no lowering of this operator"
    if schema and schema.since > NEWEST_OPSET:
        return f"its version {schema.since} is newer than opset {NEWEST_OPSET}, the last one known"
    oldest = schema_of(node.op_type, max(opset, OLDEST_OPSET), node.domain)
    if schema and oldest and schema.since != oldest.since:
        advice = "upgrade the model with onnx.version_converter"
        return f"its version {schema.since} is older than opset {OLDEST_OPSET}; {advice}"
    return None


def _interface_problems(model: OnnxModel) -> Iterator[Diagnostic]:
    for side, ports in (("input", model.inputs), ("output", model.outputs)):
        for port in ports:
            try:
                if port.dtype == NOT_A_TENSOR:
                    raise Refusal("a TOSA graph takes and gives only tensors")
                (types.holder if port.optional else types.run_time_holder)(port.dtype)
            except Refusal as refusal:
                yield port_problem("onnx", side, port.name, refusal)
