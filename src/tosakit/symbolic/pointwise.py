"""One elementwise TOSA operator, with NumPy's broadcasting."""

from collections.abc import Sequence
from typing import Any

from tosakit.numerics.dtypes import DType
from tosakit.symbolic import types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.layout import broadcast_shape, peeled, peeled_alike, transpose, with_rank
from tosakit.symbolic.types import INT8, INT32, INT64, Bounds, Type
from tosakit.symbolic.value import Operand, Value, apply, constant

PROPAGATE_NAN: dict[str, Any] = {"nan_mode": "PROPAGATE"}


def pointwise(
    op: str,
    operands: Sequence[Value],
    dtype: Type | None = None,
    held_as: DType | None = None,
    bounds: Bounds | None = None,
    more: Sequence[Value] = (),
    **attrs: Any,
) -> Value:
    """By default of the last operand's type. `more` are operands that do not broadcast."""
    if dtype is None:
        dtype, held_as = operands[-1].dtype, operands[-1].held_as
    if op == "MUL" and not more:
        more = [constant([0], INT8)]
    rank = len(broadcast_shape(*(each.shape for each in operands)))
    inner, order = peeled_alike([with_rank(each, rank) for each in operands])
    shape = broadcast_shape(*(each.shape for each in inner))
    return transpose(apply(op, [*inner, *more], dtype, shape, held_as, bounds, **attrs), order)


def alike(*operands: Operand) -> list[Value]:
    """Operands as values of one type."""
    dtypes = {each.dtype for each in operands if isinstance(each, Value)}
    if len(dtypes) != 1:
        raise Malformed(f"the operands {' and '.join(map(repr, operands))} differ in type")
    (dtype,) = dtypes
    return [each if isinstance(each, Value) else constant(each, dtype) for each in operands]


def reinterpret(x: Value, dtype: Type, bounds: Bounds | None = None) -> Value:
    """What TOSA holds for `x`, taken as what it holds for another type."""
    if x.dtype == dtype and bounds is None:
        return x
    if x.array is not None:
        held_as = types.holder(dtype) if types.offset(dtype) else x.held_as
        return constant(types.from_held(types.to_held(x.array, held_as), dtype))
    if x.sizes is not None and dtype in (INT32, INT64):
        return constant(x.sizes, dtype)
    inner, order = peeled(x)
    if inner.op == "ALIAS":
        inner = inner.inputs[0]
    if inner.dtype != dtype or (bounds and bounds != inner.bounds):
        inner = Value("ALIAS", dtype, inner.shape, x.held_as, (inner,), known_bounds=bounds)
    return transpose(inner, order)
