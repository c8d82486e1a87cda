"""Elementwise expressions over views, with the range of every integer.

Integer arithmetic is exact: a result is as wide as its range needs. So a REQUIRE is plain to state,
and costs nothing wherever the ranges prove it.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tosakit.compiler.views import Buffer, View
from tosakit.ir.extents import Extent, bounds, ceiling
from tosakit.ir.types import Shape
from tosakit.kernels.types import BOOL, I32, I64, Type
from tosakit.numerics.dtypes import Array

Range: TypeAlias = tuple[int, int]
Operand: TypeAlias = "Expr | int | float"

_LARGEST_SCANNED_CONSTANT = 1 << 16


class Unsupported(Exception):
    """Generated code cannot do this exactly, so the operator is left to the reference engine."""


class Expr:
    """An operation of `kernels.formula.Term`, on other expressions.

    The views under it share one shape, or have none and stand for the same element everywhere. An
    integer's `type` is the one that it is computed in, which need not be that of its tensor.
    """

    __slots__ = (
        "arguments",
        "high",
        "is_checked",
        "low",
        "number",
        "operation",
        "size",
        "type",
        "view",
    )

    def __init__(
        self,
        operation: str,
        type: Type,
        *arguments: "Expr",
        range: Range | None = None,
        view: View | None = None,
        number: int = 0,
    ) -> None:
        self.operation = operation
        self.type = type
        self.arguments = arguments
        self.view = view
        self.number = number
        self.low, self.high = range or type.limits
        """An integer's bounds, provided that every requirement holds."""
        self.is_checked: bool = operation == "require"
        """Whether it holds a requirement, so that no element of it may be skipped."""
        self.size: int = 1 if arguments else 0
        """An upper bound on the number of operations."""
        for argument in arguments:
            self.is_checked |= argument.is_checked
            self.size += argument.size

    def within(self, low: int, high: int) -> "Expr":
        """The same expression, for a caller who knows better bounds."""
        known = max(low, self.low), min(high, self.high)
        return self._rebuilt(self.arguments, self.view, known)

    def _rebuilt(self, arguments: tuple["Expr", ...], view: View | None, range: Range) -> "Expr":
        return Expr(
            self.operation, self.type, *arguments, range=range, view=view, number=self.number
        )

    def nodes(self) -> list["Expr"]:
        """Every subexpression once, each after its arguments."""
        seen: dict[Expr, None] = {}
        self._visit(seen)
        return list(seen)

    def _visit(self, seen: dict["Expr", None]) -> None:
        for argument in self.arguments:
            if argument not in seen:
                argument._visit(seen)
        seen[self] = None

    def views(self) -> Iterator[View]:
        return (node.view for node in self.nodes() if node.view is not None)

    def rewrite(
        self,
        move: Callable[[View], View] | None = None,
        replace: Callable[["Expr"], "Expr | None"] | None = None,
    ) -> "Expr":
        """A copy with stand-ins for the nodes that `replace` knows, and the other views moved."""
        done: dict[Expr, Expr] = {}
        for node in self.nodes():
            arguments = tuple(map(done.__getitem__, node.arguments))
            view = move(node.view) if move and node.view and node.view.shape else node.view
            if replace and (stand_in := replace(node)):
                done[node] = stand_in
            elif view is node.view and arguments == node.arguments:
                done[node] = node
            elif node.operation == "convert":
                done[node] = arguments[0].to(node.type)
            else:
                done[node] = node._rebuilt(arguments, view, (node.low, node.high))
        return done[self]

    def equals(self, number: int) -> bool:
        """Whether it is known to be this integer, with nothing left to check."""
        return not self.type.is_float and self.low == self.high == number and not self.is_checked

    def to(self, type: Type) -> "Expr":
        """A conversion. Integers wrap, and floats become integers by rounding towards zero."""
        if type == self.type:
            return self
        if type.is_float or self.type.is_float or not type.holds(self.low, self.high):
            return Expr("convert", type, self)
        if self.operation == "constant":
            return literal(self.number, type)
        if self.operation == "convert":
            (source,) = self.arguments
            if not source.type.is_float and self.type.holds(source.low, source.high):
                return source.to(type)
        return Expr("convert", type, self, range=(self.low, self.high))

    def reinterpret(self, type: Type) -> "Expr":
        return Expr("reinterpret", type, self)

    def unsigned(self) -> "Expr":
        """An integer of its own type's width, read without a sign."""
        if self.low >= 0:
            return self
        if self.type == I64:
            raise Unsupported  # no type is wide enough
        wider = I32 if self.type.bits < 32 else I64
        return Expr("zero_extend", wider, self, range=(0, (1 << self.type.bits) - 1))

    def __add__(self, other: Operand) -> "Expr":
        a, b = alike(self, other)
        return a if b.equals(0) else _exact("add", a, b, (a.low + b.low, a.high + b.high))

    def __sub__(self, other: Operand) -> "Expr":
        a, b = alike(self, other)
        return a if b.equals(0) else _exact("sub", a, b, (a.low - b.high, a.high - b.low))

    def __rsub__(self, other: float) -> "Expr":
        return alike(self, other)[1] - self

    def __mul__(self, other: Operand) -> "Expr":
        a, b = alike(self, other)
        return a if b.equals(1) else _exact("mul", a, b, _product_range(a, b))

    def __truediv__(self, other: Operand) -> "Expr":
        return Expr("sdiv", self.type, *alike(self, other))

    def __rtruediv__(self, other: float) -> "Expr":
        return literal(other, self.type) / self

    def __lshift__(self, other: Operand) -> "Expr":
        a, b = alike(self, other)
        ends = [end << places for end in (a.low, a.high) for places in (b.low, b.high)]
        return a if b.equals(0) else _exact("shl", a, b, (min(ends), max(ends)))

    def __rshift__(self, other: Operand) -> "Expr":
        a, b = alike(self, other)
        a = a.to(I64) if b.high >= I32.bits else a
        ends = [end >> places for end in (a.low, a.high) for places in (b.low, b.high)]
        return a if b.equals(0) else _exact("ashr", a, b, (min(ends), max(ends)))

    def __and__(self, other: Operand) -> "Expr":
        a, b = common(self, other)
        ceilings = [each.high for each in (a, b) if each.low >= 0]
        return Expr("and", a.type, a, b, range=(0, min(ceilings)) if ceilings else None)

    def __or__(self, other: Operand) -> "Expr":
        return _mix_bits("or", *common(self, other))

    def __xor__(self, other: Operand) -> "Expr":
        return _mix_bits("xor", *common(self, other))

    def __lt__(self, other: Operand) -> "Expr":
        return compare("slt", self, other)

    def __le__(self, other: Operand) -> "Expr":
        return compare("sle", self, other)

    def __gt__(self, other: Operand) -> "Expr":
        return compare("slt", other, self)

    def __ge__(self, other: Operand) -> "Expr":
        return compare("sle", other, self)


def literal(number: float, type: Type) -> Expr:
    """A number that becomes part of the kernel's code, or an extent, which is its argument."""
    if isinstance(number, Extent):
        return Expr("size", type, range=_span(number), number=number)
    if type.is_float:  # as bits, since 0.0 == -0.0 would make unlike kernels look alike
        bits = np.array(number, type.numpy).view(Type(type.bits).numpy)
        return Expr("constant", type, number=bits.item())
    return Expr("constant", type, range=(int(number), int(number)), number=int(number))


def _span(number: float) -> Range:
    if isinstance(number, Extent):
        return max(bounds(number)[0], -ceiling(-number)), ceiling(number)
    return int(number), int(number)


def load(view: View, range: Range | None = None) -> Expr:
    """A view's elements. A small constant's own bounds take the place of `range`."""
    buffer = view.buffer
    is_integer = not buffer.type.is_float
    if buffer.data is not None and is_integer and 0 < buffer.size <= _LARGEST_SCANNED_CONSTANT:
        range = _range_of(buffer.data)
    return Expr("load", buffer.type, range=range, view=view)


def constant(values: Array | float, type: Type, shape: Shape = ()) -> Expr:
    """Numbers that the kernel reads from memory, so that like layers can share its code."""
    array = np.asarray(values, type.numpy)
    known = None if type.is_float else _range_of(array)
    if array.size == 1 or (known and known[0] == known[1]):
        view = View(Buffer(type, 1, array.reshape(-1)[:1]), (), ())
    else:
        view = View.constant(array, type).broadcast(shape)
    return Expr("load", type, range=known, view=view)


def _range_of(array: Array) -> Range:
    return (array.item(),) * 2 if array.size == 1 else (int(array.min()), int(array.max()))


def gather(view: View, offset: Expr, limit: int, range: Range | None = None) -> Expr:
    """The element `offset` beyond each of the view's. No offset above `limit` is followed."""
    offset = offset.to(max(offset.type, _holding(0, ceiling(limit))))
    bound = literal(limit, offset.type)
    return Expr("gather", view.buffer.type, offset, bound, range=range, view=view)


def look_up(table: Array, type: Type, index: Expr) -> Expr:
    """Entries of a constant table, which is kept as `type`. Processors gather 32 bits best."""
    entries = table.astype(type.numpy)
    known = None if type.is_float else _range_of(entries)
    return gather(View(Buffer(type, entries.size, entries), (), ()), index, entries.size - 1, known)


def split_addend(value: Expr) -> tuple[Expr, Array] | None:
    """`x` and `addend`, if the value is `x + addend` with a constant for each channel."""
    if value.operation != "add" or value.arguments[1].operation != "load":
        return None
    rest, addend = value.arguments
    view = addend.view
    if view is None or view.buffer.data is None or any(view.strides[:-1]):
        return None
    return rest, view.distinct().astype(np.int64)


def _holding(low: int, high: int) -> Type:
    if not I64.holds(low, high):
        raise Unsupported
    return I32 if I32.holds(low, high) else I64


def alike(*operands: Operand) -> list[Expr]:
    """The operands as expressions. A number takes the others' type if that holds it."""
    type = max(each.type for each in operands if isinstance(each, Expr))

    def wrap(number: float) -> Expr:
        fits = type.is_float or type.holds(*_span(number))
        return literal(number, type if fits else _holding(*_span(number)))

    return [each if isinstance(each, Expr) else wrap(each) for each in operands]


def common(*operands: Operand) -> list[Expr]:
    """The operands in the widest of their types."""
    expressions = alike(*operands)
    type = max(each.type for each in expressions)
    return [each.to(type) for each in expressions]


def _product_range(a: Expr, b: Expr) -> Range:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def _exact(operation: str, a: Expr, b: Expr, range: Range) -> Expr:
    """Arithmetic in a type that holds `range`, so that it never wraps."""
    if a.type.is_float:
        return Expr(operation, a.type, a, b)
    type = max(a.type, b.type, _holding(*range))
    return Expr(operation, type, a.to(type), b.to(type), range=range)


def _mix_bits(operation: str, a: Expr, b: Expr) -> Expr:
    ones = (1 << max(a.high, b.high).bit_length()) - 1
    return Expr(operation, a.type, a, b, range=(0, ones) if min(a.low, b.low) >= 0 else None)


def compare(predicate: str, left: Operand, right: Operand) -> Expr:
    return Expr(predicate, BOOL, *common(left, right))


def is_nan(value: Expr) -> Expr:
    return compare("ne", value, value)


def select(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    a, b = common(chosen, otherwise)
    return Expr("select", a.type, condition, a, b, range=(min(a.low, b.low), max(a.high, b.high)))


def maximum(value: Expr, bound: Operand) -> Expr:
    """The greater. Among floats, `value` wins a tie and stays if either is NaN."""
    a, b = common(value, bound)
    if a.type.is_float:
        return select(a < b, b, a)
    if a.low >= b.high and not b.is_checked:
        return a
    return Expr("smax", a.type, a, b, range=(max(a.low, b.low), max(a.high, b.high)))


def minimum(value: Expr, bound: Operand) -> Expr:
    """The lesser. Among floats, `value` wins a tie and stays if either is NaN."""
    a, b = common(value, bound)
    if a.type.is_float:
        return select(b < a, b, a)
    if a.high <= b.low and not b.is_checked:
        return a
    return Expr("smin", a.type, a, b, range=(min(a.low, b.low), min(a.high, b.high)))


def clamp(value: Expr, low: Operand, high: Operand) -> Expr:
    return minimum(maximum(value, low), high)


def intrinsic(name: str, *operands: Operand) -> Expr:
    """A function of floats that processors have an instruction for."""
    arguments = common(*operands)
    return Expr(name, arguments[0].type, *arguments)


def require(value: Expr, condition: Expr) -> Expr:
    """`value`, in a kernel that flags the run unless the condition holds."""
    return Expr("require", value.type, value, condition, range=(value.low, value.high))


def require_within(value: Expr, low: int, high: int) -> Expr:
    """`value`, checked against whichever of the bounds its range does not prove."""
    if value.low < low:
        value = require(value, value >= low)
    if value.high > bounds(high)[0]:
        value = require(value, value <= high)
    # Bounds that can never hold must still leave a range, or later reasoning would go astray.
    least, greatest = (min(max(end, low), ceiling(high)) for end in (value.low, value.high))
    if (least, greatest) == (value.low, value.high):
        return value
    return Expr("require", value.type, *value.arguments, range=(least, greatest))
