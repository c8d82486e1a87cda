"""Operators that hold or pass on data: constants, IDENTITY and variables.

A file declares a variable as a tensor, which nodes then read and write like any other. Arm's tools
do so with IDENTITY; the VARIABLE operators do the same under their own names.
"""

from tosakit.ops.common import declared_shapes, same_shape
from tosakit.ops.definition import Operand, Operator, Trait
from tosakit.ops.profiles import ANY_PROFILE
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, INTEGERS, MX_VALUES, Rows, TypeTable
from tosakit.versions import Version

_STORED = (
    Rows(f"bool|{INTEGERS}", ANY_PROFILE),
    Rows(f"int4|int48|int64|uint8|uint16|{FP8}|{FLOATS}|{BLOCK_SCALED}"),
)
_INPUTS = (Operand("input1", "in_out_t"),)
_OUTPUTS = (Operand("output", "in_out_t"),)
_VARIABLE_TYPES = TypeTable("in_out_t", Rows("int8|fp16|fp32", extension="EXT-VARIABLE"))

for _name, _types, _since in (
    (
        "CONST",
        TypeTable(
            "in_out_t", *_STORED, Rows(f"{MX_VALUES}|fp8ue8m0"), Rows("shape", until=Version.V0_80)
        ),
        Version.V0_23,
    ),
    ("CONST_SHAPE", TypeTable("in_out_t", Rows("shape")), Version.V0_90),
):
    Operator(
        _name,
        inputs=(),
        outputs=_OUTPUTS,
        types=_types,
        infer=declared_shapes,
        compute=lambda op: op.lookup(op.node.outputs[0]),
        since=_since,
    )

Operator(
    "IDENTITY",
    _INPUTS,
    _OUTPUTS,
    TypeTable("in_out_t", *_STORED),
    same_shape,
    lambda op, x: x,
    traits=Trait.MOVES_DATA,
)

for _name in ("VARIABLE_READ", "VARIABLE_WRITE"):
    Operator(
        _name,
        _INPUTS,
        _OUTPUTS,
        _VARIABLE_TYPES,
        same_shape,
        lambda op, x: x,
        traits=Trait.VARIABLE | Trait.MOVES_DATA,
        since=Version.V1_0,
    )

Operator(
    "VARIABLE",
    inputs=(),
    outputs=(Operand("variable", "in_out_t", many=True),),
    types=_VARIABLE_TYPES,
    infer=declared_shapes,
    compute=lambda op: [],
    since=Version.V1_0,
    traits=Trait.VARIABLE,
)
