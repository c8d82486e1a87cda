"""GATHER, ROW_GATHER and SCATTER."""

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.ops.common import same_shape
from tosakit.ops.definition import Operand, Operator, constant
from tosakit.ops.profiles import ANY_PROFILE
from tosakit.ops.rules import Rule, requirement
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, INTEGERS, Rows, TypeTable
from tosakit.ops.window import at_least
from tosakit.versions import OLDEST, Version

INDEX_RANGE = requirement("index-range", "An index names a row that exists.")
INDEX_REPEATED = requirement("index-repeated", "SCATTER writes no row twice.")
SOME_ROWS = at_least(Rule("row-count", "A row gather takes at least one row."), "row_count", 1)

INDICES = Operand("indices", "index_t", "N,W")
ROW_COUNT = constant("row_count", "int32", attribute_before=OLDEST)
PLAIN_ROWS = (
    Rows(f"{INTEGERS}|{FP8}|{FLOATS} int32|int64"),
    Rows(f"bool|{INTEGERS} int32|int64", ANY_PROFILE, since=Version.V1_1),
    Rows("int64 int64", ANY_PROFILE),
)
_TYPES = TypeTable("in_out_t index_t", *PLAIN_ROWS, Rows(f"{BLOCK_SCALED} int32|int64"))
_VALUES = Operand("values", "in_out_t", "N,K,C")


def _require_rows(op: Call, indices: Array, last: int) -> None:
    op.require(
        INDEX_RANGE,
        (indices >= 0) & (indices <= last),
        lambda index: f"the index is {indices[index]}; it must be from 0 to {last}",
    )


def _batches(indices: Array) -> Array:
    return np.arange(len(indices))[:, None]


def gathered_shape(op: Call, values: Shape) -> Shape:
    count = op.scalar("row_count") if ROW_COUNT in op.operator.inputs else 1
    return values[0], op.shape("indices")[1] * count, values[2]


def gather(op: Call, values: Array, indices: Array, row_count: Array | None = None) -> Array:
    """For each index, that row of its batch and the `row_count - 1` rows after it."""
    count = 1 if row_count is None else row_count.item()
    _require_rows(op, indices, values.shape[1] - count)
    rows = (indices[..., None] + np.arange(count)).reshape(len(indices), -1)
    return np.asarray(values[_batches(indices), rows])


def _scatter(op: Call, values: Array, indices: Array, updates: Array) -> Array:
    _require_rows(op, indices, values.shape[1] - 1)
    order = np.argsort(indices, axis=1, kind="stable")
    is_first = np.ones(indices.shape, bool)
    is_first[_batches(indices), order[:, 1:]] = np.diff(np.take_along_axis(indices, order, 1)) != 0
    op.require(
        INDEX_REPEATED,
        is_first,
        lambda index: f"the index {indices[index]} comes a second time in its batch",
    )
    result = values.copy()
    result[_batches(indices), indices] = updates
    return result


Operator(
    "GATHER",
    inputs=(_VALUES, INDICES),
    outputs=(Operand("output", "in_out_t", "N,W,C"),),
    types=_TYPES,
    infer=lambda op: [gathered_shape(op, op.shape("values"))],
    compute=gather,
)

Operator(
    "ROW_GATHER",
    inputs=(_VALUES, INDICES, ROW_COUNT),
    outputs=(Operand("output", "in_out_t", "N,OW,C"),),
    types=TypeTable("in_out_t index_t", *_TYPES.shorthand, Rows("int64 int32", ANY_PROFILE)),
    shape_checks=(SOME_ROWS,),
    infer=lambda op: [gathered_shape(op, op.shape("values"))],
    compute=gather,
    since=Version.V1_1,
)

Operator(
    "SCATTER",
    inputs=(
        Operand("values_in", "in_out_t", "N,K,C"),
        INDICES,
        Operand("input", "in_out_t", "N,W,C"),
    ),
    outputs=(Operand("values_out", "in_out_t", "N,K,C"),),
    types=_TYPES,
    infer=same_shape,
    compute=_scatter,
)
