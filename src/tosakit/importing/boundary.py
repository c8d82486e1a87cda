"""A model's inputs and outputs, between the source's types and those of the TOSA graph.

An unsigned integer crosses as the same bits, which is TOSA's own convention.
"""

from collections.abc import Iterable, Mapping, Sequence

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from tosakit import symbolic as sym
from tosakit.errors import TosaError, malformed
from tosakit.ir.types import Shape, TensorType, format_shape
from tosakit.numerics.containers import as_array, first_index, to_natural
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Value, types
from tosakit.symbolic.integers import flip_sign_bit
from tosakit.symbolic.types import INT32, Type
from tosakit.symbolic.value import placeholder


def take_inputs(ports: Sequence[TensorInfo], inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """The caller's arrays, checked and in the model's own dtypes."""
    require_known(ports, inputs)
    if missing := [port for port in ports if port.name not in inputs and not port.optional]:
        listed = ", ".join(f"{port.name!r} ({port.type_text})" for port in missing)
        raise malformed("input-missing", f"no data is given for {listed}", tensor=missing[0].name)
    return {port.name: _checked(port, inputs[port.name]) for port in ports if port.name in inputs}


def require_known(ports: Sequence[TensorInfo], names: Iterable[str]) -> None:
    known = {port.name for port in ports}
    for name in names:
        if name not in known:
            listed = ", ".join(repr(port.name) for port in ports if not port.optional) or "none"
            message = f"{name!r} is not an input of the model; its inputs are {listed}"
            raise malformed("input-name", message, tensor=name)


def require_shape(port: TensorInfo, shape: Shape) -> None:
    if port.shape is None or port.shape == shape:
        return
    pairs = zip(port.shape, shape, strict=False)
    if len(shape) != len(port.shape) or any(a != b and isinstance(a, int) for a, b in pairs):
        facts = f"has shape {format_shape(shape)}, but the model declares {port.type_text}"
        raise _refusal("input-shape", port, facts)


def _checked(port: TensorInfo, data: ArrayLike) -> Array:
    given = as_array(data, port.name)
    require_shape(port, given.shape)
    if given.dtype == port.dtype:
        return given
    holder = types.holder(port.dtype)
    if holder.is_float:
        if given.dtype.kind == "V" and given.itemsize == port.dtype.itemsize == 1:
            return given.view(port.dtype)  # how NumPy stores a float that it does not know
        return _narrowed(port, to_natural(given, TensorType(holder, given.shape), port.name))
    if given.dtype.kind not in "biu":
        raise _refusal(
            "input-type", port, f"holds {given.dtype}, but the model declares {port.dtype}"
        )
    low, high = types.limits(port.dtype)
    for extreme in (given.min(), given.max()) if given.size else ():
        if not low <= int(extreme) <= high:
            facts = f"holds {extreme} at {list(first_index(given == extreme))}"
            raise _refusal(
                "input-range", port, f"{facts}, but {port.dtype} runs from {low} to {high}"
            )
    return given.astype(port.dtype)


def _narrowed(port: TensorInfo, held: Array) -> Array:
    """A float that TOSA lacks is held in a wider one, whose range says nothing about its own."""
    narrow = held.astype(port.dtype, copy=False)
    if narrow is not held:
        largest = float(ml_dtypes.finfo(port.dtype).max)  # type: ignore[no-untyped-call]
        is_beyond = ~np.isfinite(narrow) | (np.abs(held) / 2 >= largest)  # some types saturate
        lost = np.isfinite(held) & is_beyond
        if lost.any():
            facts = f"holds {held[lost][0]} at {list(first_index(lost))}"
            raise _refusal("input-range", port, f"{facts}, beyond the range of {port.dtype}")
    return narrow


def _refusal(rule: str, port: TensorInfo, message: str) -> TosaError:
    return malformed(rule, f"tensor {port.name!r} {message}", tensor=port.name)


def may_exceed_int32(dtype: Type) -> bool:
    return dtype.kind in "iu" and not types.within(types.limits(dtype), types.limits(INT32))


def exceeds_int32(array: Array) -> bool:
    if not may_exceed_int32(array.dtype) or not array.size:
        return False
    return not types.within((int(array.min()), int(array.max())), types.limits(INT32))


def entering(dtype: Type, shape: Shape, fits_int32: bool) -> tuple[Value, Value]:
    """An input of the TOSA graph, and the model's input that it stands for."""
    bounds = None
    if fits_int32 and may_exceed_int32(dtype):
        bounds = max(types.limits(dtype)[0], DType.INT32.limits[0]), DType.INT32.limits[1]
    if not types.offset(dtype):
        given = placeholder(dtype, shape, bounds)
        return given, given
    holder = types.holder(dtype)
    given = Value("INPUT", holder.numpy, shape, holder)
    return given, sym.reinterpret(flip_sign_bit(given), dtype, bounds)


def leaving(value: Value) -> Value:
    """The output of the TOSA graph that stands for one of the model."""
    types.run_time_holder(value.dtype)
    if not types.offset(value.dtype):
        return value
    return flip_sign_bit(value)


def to_graph(array: Array, held_as: DType) -> Array:
    if array.dtype.kind == "u":
        return array.view(held_as.numpy)
    return array.astype(held_as.numpy, copy=False)


def to_engine(array: Array, held_as: DType) -> Array:
    """Like `to_graph`, and in the form that an engine counts on."""
    array = to_graph(array, held_as)
    if array.flags.c_contiguous and array.flags.aligned and held_as is not DType.BOOL:
        return array
    return to_natural(array, TensorType(held_as, array.shape), "")


def from_graph(array: Array, dtype: Type) -> Array:
    if dtype.kind == "u" and array.itemsize == dtype.itemsize:
        return array.view(dtype)
    return np.asarray(array.astype(dtype, copy=False))
