"""CAST."""

from collections.abc import Iterator

import numpy as np

from tosakit.numerics.block_scale import quantize, real, unrounded_blocks
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.ops.accuracy import Accuracy, Criterion, FromBlock, Ulp, rescaled_blocks
from tosakit.ops.call import Call
from tosakit.ops.common import same_shape
from tosakit.ops.definition import Attribute, Operand, Operator, Trait
from tosakit.ops.rules import requirement, rule
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, INTEGERS, Rows, TypeTable
from tosakit.versions import Version

CAST_NAN = requirement("cast-nan", "No NaN is cast to an integer.")


@rule("cast-unsigned")
def _unsigned_is_integer(op: Call) -> Iterator[str]:
    """Only an integer input can be unsigned."""
    source = op.type("input")
    if op.attr("input_unsigned") and not source.dtype.is_integer:
        yield f"input_unsigned is set; for {source.element} it must be false"


def _cast(op: Call, x: Array) -> Array:
    source, target = op.type("input"), op.output
    if op.attr("input_unsigned"):
        x = as_unsigned(x)
    if target.scale:
        return quantize(x, target.dtype, target.scale.size)
    if source.scale:
        return real(x)
    if target.dtype is DType.BOOL:
        return np.asarray(x != 0)
    if source.dtype.is_float and target.dtype.is_integer:
        x = real(x)
        if op.engine.written_version >= Version.V1_0:
            op.require(CAST_NAN, ~np.isnan(x), lambda index: f"NaN has no {target.dtype} value")
        return np.asarray(np.rint(np.nan_to_num(x))).clip(*target.dtype.limits)
    return x


def _criterion(op: Call, x: Array) -> Criterion:
    source = op.type("input")
    if op.output.scale:
        return rescaled_blocks(op.output.dtype)
    if source.scale:
        return FromBlock()
    return Ulp(0.5, ulp_lower=1.0) if source.dtype.is_float else Ulp(0.5)


def _unrounded(op: Call, x: Array) -> Array:
    if op.output.scale:
        return unrounded_blocks(x, op.output.dtype, op.output.scale.size)
    return real(_cast(op, x))


Operator(
    "CAST",
    inputs=(Operand("input", "in_t"),),
    outputs=(Operand("output", "out_t"),),
    attributes=(Attribute("input_unsigned", default=False, since=Version.V1_1),),
    types=TypeTable(
        "in_t out_t",
        Rows(f"bool {INTEGERS}|int64"),
        Rows(f"int8 bool|int16|int32|{FLOATS}"),
        Rows(f"int16 bool|int8|int32|{FLOATS}"),
        Rows(f"int32 bool|int8|int16|int64|{FLOATS}"),
        Rows("int64 bool|int32"),
        Rows(f"{FLOATS} {INTEGERS}|{FP8}"),
        Rows(f"{FP8} {FLOATS}"),
        Rows("fp16|bf16 fp32"),
        Rows("fp32 fp16|bf16"),
        Rows("bool fp32", since=Version.V1_1),
        Rows("fp32 bool", since=Version.V1_1),
        Rows(f"{FP8}|{FLOATS} {BLOCK_SCALED}"),
        Rows(f"{BLOCK_SCALED} {FP8}|{FLOATS}"),
    ),
    checks=(_unsigned_is_integer,),
    infer=same_shape,
    compute=_cast,
    accuracy=Accuracy(_criterion, lambda op, x: x["scale"], _unrounded),
    traits=Trait.ELEMENTWISE,
)
