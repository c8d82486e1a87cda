"""What the attributes of a function say about its inputs and outputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.syntax import Operation, ValueType, as_text
from tosakit.ir.graph import Graph, Tensor
from tosakit.ir.source import SourceTensor

_NAMING_ATTRIBUTES = (
    dialect.TENSOR_NAME,
    "iree.abi.name",
    "ml_program.identifier",
    "iree.identifier",
    "tf_saved_model.index_path",
)
_SIDES = {"inputs": "arg_attrs", "outputs": "res_attrs"}


def port_names(function: Operation, side: str, count: int) -> list[str | None]:
    """Of the `inputs` or the `outputs`. None for one that has no name."""
    entry = function.attributes.get("tf.entry_function")
    joined = (isinstance(entry, dict) and as_text(entry.get(side))) or ""
    listed = joined.split(",") if joined.count(",") + 1 == count else [""] * count
    names = []
    for attributes, name in zip(_attributes(function, side, count), listed, strict=True):
        values = (attributes.get(key) for key in _NAMING_ATTRIBUTES)
        first, *others = (as_text(x[0] if isinstance(x, list) and x else x) for x in values)
        names.append(next(filter(None, (first, name.strip(), *others)), None))
    return names


def with_port_codings(graph: Graph, function: Operation) -> Graph:
    """The graph with the signs and scales that our printer has noted beside the ports."""
    main, tensors = graph.main, dict(graph.main.tensors)
    for side, names in (("inputs", main.inputs), ("outputs", main.outputs)):
        for name, attributes in zip(names, _attributes(function, side, len(names)), strict=True):
            element, scale = attributes.get(dialect.ELEMENT), attributes.get(dialect.SCALE)
            zero_point = attributes.get(dialect.ZERO_POINT, 0)
            coding = element if isinstance(element, ValueType) else ValueType("")
            if isinstance(scale, float) and isinstance(zero_point, int):
                coding = replace(coding, scale=scale, zero_point=zero_point)
            if name in tensors:
                tensors[name] = coded(tensors[name], coding)
    return replace(graph, blocks={**graph.blocks, main.name: replace(main, tensors=tensors)})


def coded(tensor: Tensor, of: ValueType) -> Tensor:
    """With what the type says beyond TOSA's own: that it is unsigned, or quantised."""
    if not of.is_unsigned and of.scale is None:
        return tensor
    source = SourceTensor.from_label(tensor.name, tensor.type) or SourceTensor(tensor.name)
    source = replace(source, scale=of.scale, zero_point=of.zero_point, is_unsigned=of.is_unsigned)
    return replace(tensor, source=source)


def _attributes(function: Operation, side: str, count: int) -> list[Mapping[str, Any]]:
    listed = function.attributes.get(_SIDES[side])
    if not isinstance(listed, list) or len(listed) != count:
        return [{}] * count
    return [each if isinstance(each, dict) else {} for each in listed]
