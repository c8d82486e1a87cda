"""From what a user types to element types, constants and attributes."""

import operator as builtin
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosakit.building.scope import GraphValue
from tosakit.errors import malformed
from tosakit.ir.types import Shape, TensorType, type_named
from tosakit.numerics.containers import as_array, to_natural
from tosakit.numerics.dtypes import DTYPES, Array, DType
from tosakit.ops.definition import Attribute, Operator
from tosakit.ops.type_rows import BLOCK_SCALED, Row, distance
from tosakit.versions import Version

Data = GraphValue | ArrayLike
"""An operand. An array, a list or a number becomes a constant."""
ElementType = DTypeLike
"""TOSA's name for it, such as "fp16" or "int4", or a NumPy dtype."""

_BY_NUMPY: dict[np.dtype[Any], DType] = {
    dtype.numpy: dtype
    for dtype in DType
    if dtype not in (DType.INT4, DType.INT48, DType.SHAPE, DType.MXINT8)
}
_PYTHON_NUMBERS: dict[np.dtype[Any], DType] = {
    np.dtype(np.int64): DType.INT32,
    np.dtype(np.float64): DType.FP32,
}
"""Lists and most new arrays have these dtypes, which therefore say little of what is wanted."""
_ACCEPTED = {int: (int, np.integer), bool: (bool, np.bool_)}


def element_type(given: ElementType, shape: Shape = ()) -> TensorType:
    if isinstance(given, str) and (given in DTYPES or given in BLOCK_SCALED.split("|")):
        return type_named(given, shape)
    with suppress(TypeError, ValueError, KeyError):
        return TensorType(_BY_NUMPY[np.dtype(given)], shape)
    raise malformed("argument", f"{given!r} is no type of TOSA's; they are {', '.join(DTYPES)}")


def natural_type(array: Array, name: str) -> DType:
    """The type of a constant about which nothing else is known."""
    dtype = _PYTHON_NUMBERS.get(array.dtype) or _BY_NUMPY.get(array.dtype.newbyteorder("="))
    if dtype is None and array.dtype.kind != "u":
        raise malformed("argument", f"{name} holds {array.dtype}, which is no type of TOSA's")
    return dtype or DType.INT32


def says_its_type(array: Array) -> bool:
    return array.dtype not in _PYTHON_NUMBERS


def converted(given: object, declared: TensorType, name: str) -> Array:
    """A copy in this element type. Floats are rounded; integers must fit."""
    array = as_array(given, name)
    if not declared.scale and array.dtype.kind in "biuf":
        if declared.dtype.is_float:
            array = array if array.dtype.kind == "f" else array.astype(np.float64)
        elif array.dtype != np.uint64:  # widened, lest they be taken for bits of the other sign
            with np.errstate(invalid="ignore"):
                whole = array.astype(np.int64)
            array = whole if (whole == array).all() else array
    return to_natural(array, replace(declared, shape=array.shape), name).copy()


def integers(given: Any, name: str) -> tuple[int, ...]:
    with suppress(TypeError):
        return tuple(map(builtin.index, given))
    raise malformed("argument", f"{name} is {given!r}; it must be a sequence of integers")


def listed(given: Any, name: str) -> Sequence[Any]:
    if not isinstance(given, Sequence):
        raise malformed("argument", f"{name} must be a list of tensors")
    return given


def result_name(given: Any) -> str | None:
    if not isinstance(given, str | None):
        raise malformed("argument", f"name is {given!r}; it must be of type str")
    return given


def attribute_value(attribute: Attribute, given: Any) -> Any:
    name, kind = attribute.name, attribute.kind
    if kind is tuple:
        return integers(given, name)
    if not isinstance(given, _ACCEPTED.get(kind, kind)):
        raise malformed("argument", f"{name} is {given!r}; it must be of type {kind.__name__}")
    return kind(given)


def bound(given: Any, dtype: DType, name: str) -> float:
    """CLAMP's `min_val` or `max_val`. One that is left out is the end of the type's range."""
    if given is None:
        low, high = (-np.inf, np.inf) if dtype.is_float else dtype.limits
        return low if name == "min_val" else high
    if np.ndim(given):
        raise malformed("argument", f"{name} is {given!r}; it must be a number")
    number = converted(given, TensorType(dtype, ()), name)
    return float(number) if dtype.is_float else int(number)


def choose_types(
    operator: Operator, version: Version, fixed: Mapping[str, str], liked: Mapping[str, str]
) -> dict[str, str]:
    """An element type for each of an operator's type variables, of which some are `fixed`."""
    variables = operator.types.variables
    row = _best_row(
        operator, version, *(tuple(map(each.get, variables)) for each in (fixed, liked))
    )
    return {**dict(zip(variables, row.elements, strict=True)), **fixed}


@cache
def _best_row(
    operator: Operator,
    version: Version,
    fixed: tuple[str | None, ...],
    liked: tuple[str | None, ...],
) -> Row:
    """If no row fits, it is the nearest, so that the operator's own check names the fault."""

    def cost(row: Row) -> tuple[int, ...]:
        elements = dict(zip(operator.types.variables, row.elements, strict=True))
        accumulator = elements.pop("acc_t", "bool")
        return (
            distance(row, fixed),
            distance(row, liked),
            len(row.needs.extensions),
            len(set(elements.values())),
            -DTYPES[accumulator].bits,
            not any(fixed) and "fp16" in row.elements,  # `exp(1)` is an fp32
        )

    return min(operator.types.rows_in(version), key=cost)
