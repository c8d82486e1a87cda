"""Taking an array in whatever dtype a user or one of Arm's tools stored it, without loss."""

from typing import Any, Protocol

import numpy as np

from tosakit.errors import UnusableError, malformed
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to

NARROWER_THAN_THEIR_DTYPES = (DType.INT4, DType.INT48, DType.BOOL)
"""The types whose values need a look even in their natural dtype."""

_RAW_FLOATS = {dtype for dtype in DType if dtype.is_float} - {DType.FP32}


class ArrayType(Protocol):
    """What this module needs of a tensor's type."""

    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def is_static(self) -> bool: ...
    @property
    def numpy(self) -> np.dtype[Any]: ...


def to_natural(array: object, declared: ArrayType, name: str) -> Array:
    """`array` as a C-contiguous array of the declared shape and the type's natural dtype.

    Integers may come in any integer dtype whose values fit, or as the same bits with the other
    signedness. Narrow floats may come as raw bits. Wider floats are rounded. A shape with dynamic
    dimensions is left for the caller to bind.
    """
    given = _with_shape(as_array(array, name), declared, name)
    if given.dtype != declared.numpy:
        if declared.numpy.names:
            wanted = f"a record array of {declared.numpy}"
            raise _refusal("input-type", name, f"holds {given.dtype}; {declared} needs {wanted}")
        if not given.dtype.isnative:
            given = given.astype(given.dtype.newbyteorder("="))
        convert = _to_float if declared.dtype.is_float else _to_integer
        given = convert(given, declared.dtype, name)
    if declared.dtype in (DType.INT4, DType.INT48):
        _check_range(given, declared.dtype, name)
    elif declared.dtype is DType.BOOL:
        given = np.asarray(given.view(np.uint8) != 0)  # any byte but 0 is true
    return given if given.flags.c_contiguous and given.flags.aligned else given.copy()


def as_array(given: object, name: str) -> Array:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise _refusal("input-type", name, f"is not an array: {error}") from error


def _with_shape(given: Array, declared: ArrayType, name: str) -> Array:
    if given.shape == declared.shape or not declared.is_static:
        return given
    if {given.shape, declared.shape} == {(), (1,)}:  # old tools store rank 0 as one element
        return given.reshape(declared.shape)
    message = f"has shape {list(given.shape)}, but the graph declares {list(declared.shape)}"
    raise _refusal("input-shape", name, message)


def _to_integer(given: Array, dtype: DType, name: str) -> Array:
    if given.dtype.kind not in "biu":
        raise _refusal("input-type", name, f"holds {given.dtype}, but the graph declares {dtype}")
    # TOSA's 8- and 16-bit types are signless: unsigned data for RESCALE is the same bits.
    if (
        given.dtype.kind != "b"
        and 8 * given.itemsize == dtype.bits <= 16
        and dtype is not DType.BOOL
    ):
        return given.view(dtype.numpy)
    _check_range(given, dtype, name)
    return given.astype(dtype.numpy)


def _to_float(given: Array, dtype: DType, name: str) -> Array:
    is_bytes = given.dtype.type is np.void and given.dtype.names is None
    is_raw = (is_bytes or given.dtype.kind == "u") and given.itemsize == dtype.numpy.itemsize
    if is_raw and dtype in _RAW_FLOATS:
        return given.view(dtype.numpy)
    if given.dtype.kind != "f" and not any(given.dtype == each.numpy for each in _RAW_FLOATS):
        raise _refusal("input-type", name, f"holds {given.dtype}, but the graph declares {dtype}")
    rounded = round_to(given, dtype)
    overflowed = np.isfinite(given) & ~np.isfinite(rounded)
    if overflowed.any():
        index = first_index(overflowed)
        message = f"holds {given[index]} at {list(index)}, which is beyond the range of {dtype}"
        raise _refusal("input-range", name, message)
    return rounded


def _check_range(given: Array, dtype: DType, name: str) -> None:
    low, high = dtype.limits
    if given.size and (int(given.min()) < low or int(given.max()) > high):
        extreme = given.min() if int(given.min()) < low else given.max()
        index = first_index(given == extreme)
        message = f"holds {extreme} at {list(index)}, but {dtype} runs from {low} to {high}"
        raise _refusal("input-range", name, message)


def first_index(mask: Array) -> tuple[int, ...]:
    """The position of the first true element."""
    return tuple(int(each) for each in np.unravel_index(np.argmax(mask), np.shape(mask)))


def _refusal(rule: str, name: str, message: str) -> UnusableError:
    return malformed(rule, f"tensor {name!r} {message}", tensor=name)
