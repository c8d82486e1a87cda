"""What the onnx package knows of an operator: its signature, and its definition as a function."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import onnx
from onnx import helper
from onnx.defs import OpSchema

from tosakit.ir.extents import is_fixed
from tosakit.onnx.model import OnnxAttribute, OnnxFunction, OnnxNode, Opsets, Reader
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import Type

_VARIADIC = OpSchema.FormalParameterOption.Variadic
_OPTIONAL = OpSchema.FormalParameterOption.Optional


@dataclass(frozen=True, slots=True)
class _Parameter:
    name: str
    variable: str | None
    """Parameters with the same type variable have the same type."""
    types: frozenset[str]
    is_required: bool


class Schema:
    """One version of an operator."""

    def __init__(self, schema: OpSchema) -> None:
        self._schema = schema
        self.since = schema.since_version
        self.is_function = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        self.has_many_outputs = any(each.option == _VARIADIC for each in schema.outputs)
        typed = (*schema.inputs[:1], *schema.outputs)
        self.keeps_type = bool(schema.inputs) and len({each.type_str for each in typed}) == 1
        """Whether its outputs have the type of its first input."""
        variables = [each.type_str for each in schema.inputs]
        self.types_from = [
            variables.index(each.type_str) if each.type_str in variables else None
            for each in schema.outputs
        ]
        """For each output, the place of an input that has its type."""
        self.attributes: dict[str, Any] = dict(schema.attributes)
        self._parameters = [
            _Parameter(
                each.name,
                each.type_str if each.option != _VARIADIC or each.is_homogeneous else None,
                frozenset(each.types),
                each.option != _OPTIONAL,
            )
            for each in schema.inputs
        ]

    def faults(self, node: OnnxNode) -> Iterator[str]:
        """What is wrong with a node's numbers of tensors and its attributes."""
        schema = self._schema
        for side, given, least, most in (
            ("inputs", len(node.inputs), schema.min_input, schema.max_input),
            ("outputs", len(node.outputs), schema.min_output, schema.max_output),
        ):
            if not least <= given <= most:
                limit = f"at least {least}" if given < least else f"at most {most}"
                yield f"it has {given} {side}; it must have {limit}"
        for name, declared in self.attributes.items():
            given_as = node.attributes[name].proto.type if name in node.attributes else None
            if given_as is None and declared.required:
                yield f"the attribute {name} is missing"
            elif given_as not in (None, int(declared.type)):
                yield f"the attribute {name} must have the type {declared.type.name}"
        for name in node.attributes:
            if name not in self.attributes and not name.startswith("_"):
                yield f"version {self.since} of the operator has no attribute {name!r}"

    def check_types(self, inputs: Sequence[object]) -> None:
        bound: dict[str, str] = {}
        for position, given in enumerate(inputs):
            parameter = self._parameters[min(position, len(self._parameters) - 1)]
            if given is None or (isinstance(given, list) and not given):
                if (
                    given is None
                    and parameter.is_required
                    and "optional" not in str(parameter.types)
                ):
                    raise Malformed(f"its input {parameter.name} is missing")
                continue
            name = _type_name(given)
            if not {name, f"optional({name})"} & parameter.types:
                raise Malformed(f"its input {parameter.name} cannot be a {name}")
            if parameter.variable and bound.setdefault(parameter.variable, name) != name:
                wanted = bound[parameter.variable]
                raise Malformed(f"its input {parameter.name} is a {name}; it must be a {wanted}")

    def expansion(
        self,
        node: OnnxNode,
        inputs: Sequence[object],
        attributes: Mapping[str, OnnxAttribute],
        opsets: Opsets,
    ) -> OnnxFunction:
        """The standard's own definition of the operator, for these types and attributes."""
        schema: Any = self._schema
        versions = (
            schema.function_opset_versions or schema.context_dependent_function_opset_versions
        )
        version = max(
            (each for each in versions if each <= opsets[node.domain]), default=versions[0]
        )
        if schema.has_function:
            encoded = schema.get_function_with_opset_version(version)
        else:
            call = onnx.NodeProto(op_type=node.op_type, input=node.inputs, output=node.outputs)
            for name, attribute in attributes.items():
                call.attribute.append(attribute.proto)
                call.attribute[-1].name = name
            encoded = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), [_type(x).SerializeToString() for x in inputs]
            )
        reader, proto = Reader(), onnx.FunctionProto.FromString(encoded)
        if not proto.node:
            raise Malformed("its attributes or input types do not fit its definition")
        del proto.output[len(node.outputs) :]
        defaults = {
            name: reader.attribute(each.default_value)
            for name, each in self.attributes.items()
            if each.default_value.name
        }
        return replace(reader.function(proto, opsets), defaults=defaults)


@cache
def schema_of(op_type: str, version: int, domain: str = "") -> Schema | None:
    if not 0 < version < 1 << 31 or not onnx.defs.has(op_type, version, domain):
        return None
    return Schema(onnx.defs.get_schema(op_type, version, domain))


@cache
def _tensor_name(dtype: Type) -> str:
    number = helper.np_dtype_to_tensor_dtype(dtype)
    return f"tensor({onnx.TensorProto.DataType.Name(number).lower()})"


def _type_name(given: Any) -> str:
    return f"seq({_type_name(given[0])})" if isinstance(given, list) else _tensor_name(given.dtype)


def _type(given: object) -> onnx.TypeProto:
    if not isinstance(given, Value):
        return onnx.TypeProto()
    shape = [size if is_fixed(size) else None for size in given.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(given.dtype), shape)
