"""A tensor of a source model, as an expression in TOSA operators.

Expressions are pure and are written out only if an output depends on them, so a lowering may build
what turns out not to be needed. One whose operands are all constants is folded as it is built.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from tosakit import limits
from tosakit.ir.extents import Extent, is_fixed, simplified
from tosakit.ir.graph import Node, Origin
from tosakit.ir.source import SourceTensor
from tosakit.ir.types import Shape, TensorType, format_shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.folding import fold
from tosakit.symbolic import types
from tosakit.symbolic.errors import Malformed, Refusal
from tosakit.symbolic.sizes import MOST_SIZES, folded_sizes, size_array, size_bounds
from tosakit.symbolic.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, Bounds, Type
from tosakit.versions import Version

ORIGIN: ContextVar[Origin] = ContextVar("origin", default=Origin("model", "interface"))  # noqa: B039
"""The source's node that is being lowered."""
NARROW_INT64: ContextVar[bool] = ContextVar("narrow_int64", default=False)
"""Whether the user vouches that every int64 fits int32."""

_WORKING_BYTES = 16  # for each element of a folded constant: itself, and its operands in 64 bits

_serials = itertools.count()


Use = Literal["sizes", "parameters", "data"]
"""Of a value's elements: as numbers that may be extents, as plain ones, or to pick from."""


class NeedsValue(Exception):
    """TOSA needs a constant where the model has this computed value."""

    def __init__(self, value: "Value", use: Use = "parameters") -> None:
        self.value, self.use = value, use


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """It has the source's type, shape and arithmetic, whatever TOSA holds it as."""

    op: str
    """A TOSA operator, or INPUT, or ALIAS for its input's bits, or RESULT for one of a list.

    With extents there are also SIZES, IOTA, MADE, and EMPTY for a tensor without elements.
    """
    dtype: Type
    shape: Shape
    held_as: DType
    inputs: tuple["Value", ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)
    array: Array | None = None
    """The value of a constant."""
    known_bounds: Bounds | None = None
    name: str | None = None
    source: SourceTensor | None = None
    is_shared: bool = False
    """Whether several source nodes read it, so that fusing it into one would repeat work."""
    exact: Callable[[], "Value"] | None = None
    """A slower form that is correctly rounded, if this one may differ in the last place."""
    integer_form: Any = None
    """For a float that stands for quantised data, a `forms.Form`."""
    sizes: Array | None = None
    """In place of `array`, if there are extents among the elements."""
    origin: Origin = field(default_factory=ORIGIN.get)
    serial: int = field(default_factory=_serials.__next__)
    """Grows with each value that is made, so operands come before their results."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.held_as.is_float

    @property
    def is_constant(self) -> bool:
        return self.array is not None

    @property
    def bounds(self) -> Bounds:
        """The range that an integer's elements are proven to lie in."""
        if self.known_bounds is None:
            self.known_bounds = (
                types.limits(self.dtype) if self.array is None else _range(self.array)
            )
        return self.known_bounds

    @property
    def tosa_type(self) -> TensorType:
        return TensorType(self.held_as, self.shape)

    def value(self, use: Use = "parameters") -> Array:
        """The elements. If they depend on inputs, a stage of the model ends here."""
        if self.sizes is not None:
            return self.sizes.astype(self.dtype)  # which pins them
        if self.array is None:
            raise NeedsValue(self, use)
        return self.array

    def ints(self) -> list[int]:
        """The elements as `value` has them, but with any extents kept."""
        if self.sizes is not None:
            return list(self.sizes.flat)
        return [int(each) for each in self.value("sizes").ravel().tolist()]

    def item(self) -> Any:
        if self.size != 1:
            raise Malformed(f"an operand is {self}, but must have one element")
        return (self.value("sizes") if self.sizes is None else self.sizes).item()

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis counted from the front, of this tensor or of one with `extra` more axes."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise Malformed(f"axis is {axis}; for {self} it must be from {-rank} to {rank - 1}")
        return int(axis) % rank

    def __repr__(self) -> str:
        return f"{self.dtype.name}{format_shape(self.shape)}"

    # operators.py defines these.
    __add__: ClassVar["_Binary"]
    __radd__: ClassVar["_Binary"]
    __sub__: ClassVar["_Binary"]
    __rsub__: ClassVar["_Binary"]
    __mul__: ClassVar["_Binary"]
    __rmul__: ClassVar["_Binary"]
    __truediv__: ClassVar["_Binary"]
    __rtruediv__: ClassVar["_Binary"]
    __gt__: ClassVar["_Binary"]
    __ge__: ClassVar["_Binary"]
    __lt__: ClassVar["_Binary"]
    __le__: ClassVar["_Binary"]
    __and__: ClassVar["_Binary"]
    __or__: ClassVar["_Binary"]
    __xor__: ClassVar["_Binary"]
    __neg__: ClassVar[Callable[["Value"], "Value"]]
    __abs__: ClassVar[Callable[["Value"], "Value"]]
    __invert__: ClassVar[Callable[["Value"], "Value"]]


Operand = Value | float | Array
"""A number or an array takes the type of the value that it meets."""
_Binary = Callable[[Value, Operand], Value]


def _range(array: Array) -> Bounds:
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return (int(np.min(distinct)), int(np.max(distinct))) if array.size else (0, 0)


def constant(values: ArrayLike, dtype: Type | None = None) -> Value:
    array = np.asarray(values)
    if array.dtype == object and Extent in map(type, array.flat):
        return _of_sizes(size_array(array), INT64 if dtype is None else dtype)
    if dtype is not None:
        with np.errstate(all="ignore"):
            array = array.astype(dtype, copy=False)
    value = Value("CONST", array.dtype, array.shape, types.holder(array.dtype), array=array)
    if array.dtype == INT64 and types.within(value.bounds, types.limits(INT32)):
        value.held_as = DType.INT32
    return value


def _of_sizes(sizes: Array, dtype: Type) -> Value:
    if sizes.dtype != object or dtype not in (INT32, INT64, FLOAT32):
        return constant(sizes.astype(np.int64), dtype)
    if dtype == FLOAT32:
        return apply("CAST", [_of_sizes(sizes, INT32)], dtype, sizes.shape)
    bounds = size_bounds(sizes)
    fits = types.within(bounds, types.limits(INT32))
    if dtype == INT32 and not fits:
        return constant(sizes.astype(np.int64), dtype)
    held_as = DType.INT32 if fits else DType.INT64
    return Value("SIZES", dtype, sizes.shape, held_as, known_bounds=bounds, sizes=sizes)


def full(shape: Iterable[int], fill: ArrayLike, dtype: Type) -> Value:
    sizes = affordable(shape, dtype.itemsize)
    element = constant(fill, dtype)
    if is_fixed(*sizes):
        return constant(np.broadcast_to(element.value(), sizes))
    if 0 in sizes:
        return Value("EMPTY", dtype, sizes, element.held_as, known_bounds=(0, 0))
    one = constant(element.value().reshape([1] * len(sizes)))
    bounds = one.bounds if one.held_as.is_integer else None
    return apply("TILE", [one, shape_operand(sizes)], dtype, sizes, one.held_as, bounds)


def made_from(
    make: Callable[..., Array],
    sizes: Sequence[int],
    shape: Iterable[int],
    dtype: Type,
    bounds: Bounds | None = None,
) -> Value:
    """The constant `make(*sizes)`. If the sizes hold extents, each call makes its own."""
    shape = affordable(shape)
    if is_fixed(*sizes) or 0 in shape:
        return constant(make(*map(int, sizes)), dtype)
    attrs = {"make": make, "sizes": tuple(sizes)}
    return Value("MADE", dtype, shape, types.holder(dtype), attrs=attrs, known_bounds=bounds)


def unfolded(x: Value) -> Value:
    """The same tensor, but what is computed from it stays in the graph though it is a constant."""
    return Value("ALIAS", x.dtype, x.shape, x.held_as, (x,)) if x.is_constant and x.size else x


def affordable(shape: Iterable[int], element_bytes: int = _WORKING_BYTES) -> Shape:
    """The shape, if a constant of it may be worked out."""
    sizes = tuple(map(simplified, shape))
    if any(size < 0 for size in sizes):
        raise Malformed(f"the shape {list(sizes)} has a negative size")
    limit = limits.TENSOR_BYTES
    if (needed := math.prod(filter(None, sizes)) * element_bytes) > limit.value:
        facts = f"takes {needed:,} bytes of memory, at {element_bytes} for each element"
        bound = f"the limit is {limit.value:,}, and {limit.variable} sets it"
        raise Refusal(f"working out a tensor of shape {list(sizes)} {facts}; {bound}")
    return sizes


def shape_operand(sizes: Iterable[int]) -> Value:
    array = np.array(list(sizes))
    if array.dtype == object and (array := size_array(array)).dtype == object:
        return Value("CONST_SHAPE", INT64, array.shape, DType.SHAPE, sizes=array)
    array = array.astype(np.int64, copy=False)
    return Value("CONST_SHAPE", INT64, array.shape, DType.SHAPE, array=array)


def placeholder(dtype: Type, shape: Shape, bounds: Bounds | None = None) -> Value:
    """An input of a block."""
    held_as = types.run_time_holder(dtype)
    if dtype == INT64:
        held_as, bounds = integer_holder(bounds or types.limits(INT64))
    return Value("INPUT", dtype, shape, held_as, known_bounds=bounds)


def integer_holder(bounds: Bounds) -> tuple[DType, Bounds]:
    """What holds an int64 within these bounds, and the bounds that it then has."""
    narrow = NARROW_INT64.get() or types.within(bounds, DType.INT32.limits)
    held_as = DType.INT32 if narrow else DType.INT64
    return held_as, bounds if types.within(bounds, held_as.limits) else held_as.limits


def apply(
    op: str,
    inputs: Sequence[Value],
    dtype: Type,
    shape: Iterable[int],
    held_as: DType | None = None,
    bounds: Bounds | None = None,
    **attrs: Any,
) -> Value:
    """The result of one TOSA operator, whose operands already suit it."""
    sizes = tuple(map(simplified, shape))
    if 0 in sizes:
        return full(sizes, 0, dtype)
    if any(each.sizes is not None for each in inputs):
        if folded := _fold_sizes(op, inputs, dtype, sizes, attrs):
            return folded
    elif all(each.is_constant for each in inputs):
        sizes = tuple(map(int, sizes))
        output = TensorType(held_as or types.holder(dtype), affordable(sizes))
        return constant(types.from_held(_fold(op, inputs, output, attrs, dtype == FLOAT64), dtype))
    if dtype == FLOAT64 and held_as:  # a choice among constants, which fp32 would round
        raise NeedsValue(next(each for each in inputs if not each.is_constant))
    held_as = held_as or types.run_time_holder(dtype)
    if Extent in map(type, attrs.values()):  # only those in a list, such as `pad`, may stay
        attrs = {key: int(x) if isinstance(x, Extent) else x for key, x in attrs.items()}
    return Value(op, dtype, sizes, held_as, tuple(inputs), attrs, known_bounds=bounds)


def apply_like(
    op: str, x: Value, more: Sequence[Value], shape: Iterable[int], **attrs: Any
) -> Value:
    """The result of an operator that only moves or picks elements of `x`."""
    return apply(op, [x, *more], x.dtype, shape, x.held_as, x.known_bounds, **attrs)


def _fold_sizes(
    op: str, inputs: Sequence[Value], dtype: Type, shape: Shape, attrs: dict[str, Any]
) -> Value | None:
    """Arithmetic on a shape gives another, with extents or without."""
    is_small = is_fixed(*shape) and math.prod(shape) <= MOST_SIZES
    known = [each.array if each.sizes is None else each.sizes for each in inputs]
    arrays = [each for each in known if each is not None]
    is_whole = dtype in (INT32, INT64) or (dtype == BOOL and op != "CAST")
    if not (is_small and is_whole) or len(arrays) < len(inputs):
        return None
    call = _call(op, inputs, arrays, TensorType(types.holder(dtype), shape), attrs)
    sizes = folded_sizes(call, arrays)
    return None if sizes is None else _of_sizes(sizes, dtype)


def _fold(
    op: str, inputs: Sequence[Value], output: TensorType, attrs: dict[str, Any], precise: bool
) -> Array:
    arrays = [types.to_held(each.value(), each.held_as) for each in inputs]
    results = fold(_call(op, inputs, arrays, output, attrs), precise)
    assert results, "every operand is a constant"
    return results[0]


def _call(
    op: str, inputs: Sequence[Value], arrays: list[Array], output: TensorType, attrs: dict[str, Any]
) -> Call:
    operator = operator_named(op, Version.V1_0)
    assert operator is not None, "lowerings use the operators of TOSA 1.0"
    named = {str(number): array for number, array in enumerate(arrays)}
    node = Node(op, tuple(named), ("output",), attrs, ORIGIN.get())
    return Call(operator, node, Version.V1_0, [x.tosa_type for x in inputs], [output], named.get)


def ancestry(roots: Iterable[Value], stops: Callable[[Value], bool] | None = None) -> list[Value]:
    """The values that `roots` depend on, and the roots, each after its operands.

    It does not look behind a value for which `stops` is true.
    """
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        value = pending.pop()
        for operand in () if stops and stops(value) else value.inputs:
            if operand not in found:
                found[operand] = None
                pending.append(operand)
    return sorted(found, key=lambda each: each.serial)


def is_sized_input(value: Value) -> bool:
    """Whether a call's sizes alone give it, so that a graph takes it as a further input."""
    return value.op in ("SIZES", "IOTA", "MADE")


def next_serial() -> int:
    """A number above that of every value so far."""
    return next(_serials)


def inputs_behind(value: Value) -> Iterator[Value]:
    return (each for each in ancestry([value]) if each.op == "INPUT")
