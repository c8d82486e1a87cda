"""A graph as a document, in the layout of its own version."""

import struct
from typing import Any

import numpy as np

from tosakit.formats.flatbuffers.schema import Bytes, Document, Enum, Piece, Postponed, Table, Type
from tosakit.formats.packing import pack, packed_size
from tosakit.formats.tosa.attributes import RENAMED, TYPED_VALUES
from tosakit.formats.tosa.layout import Layout
from tosakit.formats.tosa.layouts_1x import FEATURE_BLOCK_SCALED, FEATURE_UNSIGNED_CAST
from tosakit.ir.graph import Block, Graph, Node, Tensor
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import Array, DType
from tosakit.versions import Stamp, Version

STAMPS = {
    Version.V0_80: Stamp(0, 80, 1),
    Version.V1_0: Stamp(1, 0, 0),
    Version.V1_1: Stamp(1, 1, 0, draft=True),
}
"""The versions that can be written, and the number that a converted file states."""


def encode(graph: Graph, layout: Layout) -> Document:
    """Each block gets a region of its own name, as Arm's tools arrange them."""
    stamp = STAMPS[graph.version]
    if graph.stamp and graph.version >= Version.V1_0 and graph.stamp[:2] == stamp[:2]:
        stamp = graph.stamp
    names = ["main", *list(graph.blocks)[1:]]
    document: Document = {
        "version": {f"_{name}": value for name, value in stamp._asdict().items()},
        "regions": tuple(
            {"name": name, "blocks": (_block(block, name, layout),)}
            for name, block in zip(names, graph.blocks.values(), strict=True)
        ),
    }
    if features := _features(graph):
        document["compatibility"] = {"features": features}
    return document


def _features(graph: Graph) -> int:
    features = 0
    for block in graph.blocks.values():
        if any(tensor.type.scale for tensor in block.tensors.values()):
            features |= FEATURE_BLOCK_SCALED
        if any(node.op == "CAST" and node.attrs.get("input_unsigned") for node in block.nodes):
            features |= FEATURE_UNSIGNED_CAST
    return features


def _block(block: Block, name: str, layout: Layout) -> Document:
    tensors, shapes = [], []
    for tensor in block.tensors.values():
        is_shape = tensor.type.dtype is DType.SHAPE and tensor.type.rank == 1
        if is_shape and layout.version >= Version.V1_0:
            shapes.append(_shape_value(tensor, layout))
        else:
            tensors.append(_tensor(tensor, layout))
    document: Document = {
        "name": name,
        "operators": tuple(_operator(node, block, layout) for node in block.nodes),
        "tensors": tuple(tensors),
        "inputs": block.inputs,
        "outputs": block.outputs,
    }
    if layout.version >= Version.V1_0:
        document["shapes"] = tuple(shapes)
    return document


def _shape_value(tensor: Tensor, layout: Layout) -> Document:
    data = _data(tensor.data.array, DType.SHAPE, layout) if tensor.data else b""
    return {"name": tensor.name, "rank": tensor.type.size, "data": data}


def _tensor(tensor: Tensor, layout: Layout) -> Document:
    dtype, scale = tensor.type.dtype, tensor.type.scale
    document: Document = {"name": tensor.name, "shape": tensor.type.shape, "type": dtype.name}
    if scale:
        document |= {"scale_type": scale.dtype.name, "block_shape": f"BLOCK_SHAPE_{scale.size}"}
    if tensor.data:
        values = tensor.data.array
        if scale:
            values, scales = block_scale.split(values, scale.size)
            document["scale_data"] = _data(scales, scale.dtype, layout)
        document["data"] = _data(values, dtype, layout)
    if tensor.variable is not None:
        document |= {"variable": True, "variable_name": tensor.variable}
    if not tensor.type.ranked:
        document["is_unranked"] = True
    return document


def _data(array: Array, dtype: DType, layout: Layout) -> Piece:
    bits = layout.stored_bits(dtype)
    return Postponed(packed_size(array.size, bits), lambda: pack(array, dtype, bits).data)


def _operator(node: Node, block: Block, layout: Layout) -> Document:
    document: Document = {"op": node.op}
    if table := layout.attribute_tables.get(_table_owner(node, block, layout)):
        first = block.tensors.get(node.inputs[0]) if node.inputs else None
        values = _stored_values(node, layout, first.type.dtype if first else None)
        document |= {"attribute_type": table.name, "attribute": _fields(values, table)}
    document |= {"inputs": node.inputs, "outputs": node.outputs}
    if node.origin.location and layout.version >= Version.V1_0:
        document["location"] = {"text": node.origin.location}
    return document


def _table_owner(node: Node, block: Block, layout: Layout) -> str:
    """Arm's tools mark an IDENTITY that touches a variable with that access's table."""
    if node.op == "IDENTITY" and layout.version >= Version.V1_0:
        for owner, names in (("VARIABLE_WRITE", node.outputs), ("VARIABLE_READ", node.inputs)):
            if any(name in block.tensors and block.tensors[name].variable for name in names):
                return owner
    return node.op


def _stored_values(node: Node, layout: Layout, dtype: DType | None) -> dict[str, Any]:
    values = dict(node.attrs)
    if "rounding_mode" in values:
        values["double_round"] = values["rounding_mode"] == "DOUBLE_ROUND"
    for name, (integer_field, float_field) in TYPED_VALUES.get(node.op, {}).items():
        value = values.pop(name, None)
        if value is None or dtype is None:
            continue
        if layout.version >= Version.V1_0_RC:
            values[name] = bytes(pack(np.array(value).astype(dtype.numpy), dtype))
        else:
            values[integer_field] = 0 if dtype.is_float else int(value)
            values[float_field] = struct.pack("<f", value if dtype.is_float else 0)
    return values


def _fields(values: dict[str, Any], table: Table) -> Document:
    present = ((field, RENAMED.get(field, field)) for field in table.fields)
    return {
        field: _field(values[name], table.fields[field])
        for field, name in present
        if name in values
    }


def _field(value: Any, kind: Type) -> Any:
    if isinstance(value, DType):
        return value.name
    if isinstance(kind, Enum):
        return kind.names.get(value, value)
    return bytes(value) if isinstance(kind, Bytes) else value
