"""An operator's attribute table as `Node.attrs`, whose names are the same in every version."""

import struct
from typing import Any

from tosakit.formats.flatbuffers.schema import Bytes, Document, Enum, Scalar, Table, Type
from tosakit.formats.packing import packed_size, unpack
from tosakit.formats.tosa.layout import Layout
from tosakit.numerics.dtypes import DType
from tosakit.versions import Version

RENAMED = {
    "outpad": "out_pad",
    "new_shape": "shape",
    "begin": "start",
    "perm": "perms",
    "a_zp": "A_zp",
    "b_zp": "B_zp",
    "accum_dtype": "acc_type",
    "then_branch": "then_graph",
    "else_branch": "else_graph",
    "cond_branch": "cond_graph",
    "body_branch": "body_graph",
    "identifier": "operator_name",
    "config": "domain_name",
}
"""Old fields, and the attributes that they are."""

TYPED_VALUES = {
    "CLAMP": {"min_val": ("min_int", "min_fp"), "max_val": ("max_int", "max_fp")},
    "PAD": {"pad_const": ("pad_const_int", "pad_const_fp")},
}
"""Attributes of the input's element type, and the two fields that held each up to 0.90."""

BLOCK_ATTRIBUTES = ("then_graph", "else_graph", "cond_graph", "body_graph")

# TOSA 0.23 keeps zero points in a table apart, which may be left out where they are zero.
_CONV_QUANT_INFO = ("ConvQuantInfo", {"input_zp": "input_zp", "weight_zp": "weight_zp"})
_QUANT_INFO = {
    "AVG_POOL2D": ("UnaryQuantInfo", {"input_zp": "input_zp", "output_zp": "output_zp"}),
    "NEGATE": ("UnaryQuantInfo", {"input_zp": "input1_zp", "output_zp": "output_zp"}),
    "MATMUL": ("MatMulQuantInfo", {"a_zp": "A_zp", "b_zp": "B_zp"}),
    "PAD": ("PadQuantInfo", {"input_zp": "input_zp"}),
    **dict.fromkeys(
        ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "FULLY_CONNECTED"),
        _CONV_QUANT_INFO,
    ),
}


def element_type(name: str | int | None) -> DType | None:
    """The element type for an enumerator of any schema, if it is one."""
    return DType.__members__.get("FP32" if name == "FLOAT" else str(name))


def decode_attributes(operator: Document, layout: Layout, dtype: DType | None) -> dict[str, Any]:
    """The attributes of an operator whose first input has the element type `dtype`."""
    op = operator.get("op", "")
    table = layout.attribute_tables.get(op)
    attrs: dict[str, Any] = {}
    if table and operator.get("attribute_type") == table.name and "attribute" in operator:
        attrs = _fields(operator["attribute"], table)
        _normalise(op, attrs, layout.version, dtype)
    if layout.version is Version.V0_23 and op in _QUANT_INFO:
        table_name, names = _QUANT_INFO[op]
        if operator.get("quant_info_type", "NONE") in ("NONE", table_name):
            zero_points = operator.get("quant_info", {})
            attrs |= {name: zero_points.get(field, 0) for field, name in names.items()}
    return attrs


def _fields(fields: Document, table: Table) -> dict[str, Any]:
    values = ((name, _value(fields.get(name), kind)) for name, kind in table.fields.items())
    return {RENAMED.get(name, name): value for name, value in values if value is not None}


def _value(value: Any, kind: Type) -> Any:
    if value is None:
        return kind.packer.unpack(bytes(kind.packer.size))[0] if isinstance(kind, Scalar) else None
    if isinstance(kind, Bytes):
        return bytes(value)
    if not isinstance(kind, Enum):
        return value
    if kind.name == "DType":
        return element_type(value)
    if kind.name == "BlockSize":
        return kind.numbers.get(value, value) or None
    return value if kind.numbers.get(value) else None


def _normalise(op: str, attrs: dict[str, Any], version: Version, dtype: DType | None) -> None:
    if "padding" in attrs and op != "PAD":
        attrs["pad"] = attrs.pop("padding")
    if "double_round" in attrs:
        attrs["rounding_mode"] = "DOUBLE_ROUND" if attrs.pop("double_round") else "SINGLE_ROUND"
    for name, (integer_field, float_field) in TYPED_VALUES.get(op, {}).items():
        if version >= Version.V1_0_RC:
            value = _element(attrs.pop(name, b""), dtype)
        else:
            integer, real = attrs.pop(integer_field), attrs.pop(float_field, b"")
            value = _old_float(real) if dtype and dtype.is_float else integer
        if value is not None:
            attrs[name] = value

    # Fields that a table has but this operator, in this version, does not.
    if op == "MAX_POOL2D":
        for name in ("input_zp", "output_zp", "acc_type"):
            attrs.pop(name, None)
    elif op == "PAD" and version >= Version.V0_90:
        attrs.pop("padding", None)
    elif op == "CAST" and version is Version.V1_0 and not attrs["input_unsigned"]:
        del attrs["input_unsigned"]


def _old_float(value: float | bytes) -> float | None:
    """From 0.60 a float attribute is the bytes of an fp32, whatever the tensor's type."""
    if isinstance(value, float):
        return value
    return float(struct.unpack_from("<f", value)[0]) if len(value) >= 4 else None


def _element(data: bytes, dtype: DType | None) -> float | int | None:
    if dtype is None or len(data) < packed_size(1, dtype.bits):
        return None
    value = unpack(data, dtype, 1)[0]
    return float(value) if dtype.is_float else int(value)
