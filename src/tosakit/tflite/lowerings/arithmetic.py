"""Elementwise operators of two tensors."""

import operator
from collections.abc import Callable
from functools import reduce

from tosakit import symbolic as sym
from tosakit.symbolic import Value
from tosakit.symbolic.effects import notice
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.powers import float_power, integer_power
from tosakit.symbolic.remainders import floored_remainder
from tosakit.symbolic.types import BOOL, INT8, INT16, INT32
from tosakit.tflite.integer import fixed_point
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import TOO_FAR, Multiplier, centred, lifted, saturated, scaled
from tosakit.tflite.integer.sigmoids import power_of_two
from tosakit.tflite.invocation import BYTES, FLOATS, NUMBERS, QUANTIZED, Invocation
from tosakit.tflite.registry import lowers

_Binary = Callable[[Value, Value], Value]

SUM_BITS = 20
"""How far bytes are shifted left before they are added."""

_COMPARISONS: dict[str, _Binary] = {
    "EQUAL": sym.equal,
    "NOT_EQUAL": lambda a, b: ~sym.equal(a, b),
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}


def _operands(op: Invocation) -> tuple[Value, Value]:
    first = op.input(0, NUMBERS)
    return first, op.input(1, [first.dtype])


def _is_scaled(op: Invocation) -> bool:
    """The kernels have no plain arithmetic on bytes."""
    return op.input(0).dtype in BYTES or op.is_quantized()


def _on_one_scale(op: Invocation, places: int) -> tuple[Value, Value, float]:
    """Both operands in steps of `scale / 2**places`, and that scale."""
    grids = op.grid(0), op.grid(1)
    common = 2 * max(grid.scale for grid in grids)
    a, b = (
        lifted(x, grid.zero_point, places, grid.scale / common)
        for x, grid in zip(_operands(op), grids, strict=True)
    )
    return a, b, common


def _finished(op: Invocation, x: Value, factor: float, wanted: Grid) -> Value:
    return op.activated(scaled(x, factor, wanted.dtype, 0, wanted.zero_point))


@lowers("ADD", "SUB", elementwise=True)
def add_or_subtract(op: Invocation) -> Value:
    combine = sym.add if op.name == "ADD" else sym.subtract
    a, b = _operands(op)
    if not _is_scaled(op):
        is_unclamped = op.is_micro and op.name == "ADD" and a.dtype == INT32
        return combine(a, b) if is_unclamped else op.activated(combine(a, b))
    wanted = op.output_grid([a.dtype])
    if shifts := _plain_shifts(op, wanted):
        a, b = (fixed_point.halved(centred(x), n) for x, n in zip((a, b), shifts, strict=True))
        return op.activated(saturated(combine(a, b), INT16))
    places = 15 if a.dtype == INT16 else SUM_BITS
    a, b, common = _on_one_scale(op, places)
    return _finished(op, combine(a, b), common / (wanted.scale * 2**places), wanted)


def _plain_shifts(op: Invocation, wanted: Grid) -> list[int] | None:
    """LiteRT only shifts int16 operands if all scales are powers of two, unless told otherwise."""
    may_shift = op.option("pot_scale_int16", op.operator.options is not None)
    if op.is_micro or wanted.dtype != INT16 or not may_shift:
        return None
    powers = [power_of_two(grid.scale) for grid in (op.grid(0), op.grid(1), wanted)]
    if None in powers:
        return None
    *given, last = (each or 0 for each in powers)
    shifts = [last - each for each in given]
    return shifts if min(shifts) == 0 and max(shifts) < 16 else None


@lowers("ADD_N")
def add_n(op: Invocation) -> Value:
    first = op.input(0, (*FLOATS, INT8, INT32))
    terms = [op.shaped(at, [first.dtype], *first.shape) for at in range(len(op.operands))]
    if first.dtype != INT8:
        return reduce(sym.add, terms)
    return summed_bytes(op, lambda widen: reduce(sym.add, map(widen, terms)))


def summed_bytes(op: Invocation, total: Callable[[Callable[[Value], Value]], Value]) -> Value:
    """TFLite Micro's ADD_N and CUMSUM, whose sums start from a term for the code 0."""
    given, wanted = op.grid(), op.output_grid([INT8])
    sums = total(lambda x: centred(x, given.zero_point)) - given.zero_point
    factor = given.scale * 2 / (wanted.scale * 2**SUM_BITS)
    return _finished(op, sums * (1 << SUM_BITS - 1), factor, wanted)


@lowers("MUL", elementwise=True)
def multiply(op: Invocation) -> Value:
    a, b = _operands(op)
    if not _is_scaled(op):
        return op.activated(a * b)
    first, second, wanted = op.grid(0), op.grid(1), op.output_grid()
    a, b = centred(a, first.zero_point), centred(b, second.zero_point)
    if first.dtype == INT16 and wanted.dtype in BYTES:  # whatever the scales are
        top = fixed_point.halved(sym.minimum(fixed_point.product(a, b, 16), 32767), 8)
        return op.activated(saturated(top, wanted.dtype, wanted.zero_point))
    return _finished(op, a * b, first.scale * second.scale / wanted.scale, wanted)


@lowers("DIV", elementwise=True)
def divide(op: Invocation) -> Value:
    a, b = _operands(op)
    if a.dtype not in QUANTIZED:
        return op.activated(sym.divide_by_any(a, b) if a.is_float else a / b)
    first, second, wanted = op.grid(0), op.grid(1), op.output_grid([a.dtype])
    a, b = centred(a, first.zero_point), centred(b, second.zero_point)
    a = a * (abs(b) / b)  # this also reports a division by zero
    inverse, zeros = fixed_point.reciprocal(abs(b))
    room = fixed_point.leading_zeros(a ^ fixed_point.shifted_right(a, 31)) - 1
    quotient = fixed_point.product(fixed_point.shifted_left(a, room), inverse)
    by = Multiplier.of(first.scale / (second.scale * wanted.scale))
    places = room + (31 - int(by.exponent)) - zeros
    notice(f"for quotients near 0, {TOO_FAR}")
    high = fixed_point.product(quotient, by.fraction)
    astray = fixed_point.shifted_right(high, places & 31) + sym.cast(high >= 0, INT32)
    result = sym.where(
        sym.equal(places & 31, places), fixed_point.halved(high, places & 31), astray
    )
    return op.activated(saturated(result, wanted.dtype, wanted.zero_point))


@lowers("SQUARED_DIFFERENCE", elementwise=True)
def squared_difference(op: Invocation) -> Value:
    a, b = _operands(op)
    if not _is_scaled(op):
        return (a - b) * (a - b)
    wanted, places = op.output_grid([a.dtype]), 0 if a.dtype == INT16 else 7
    a, b, common = _on_one_scale(op, places)
    difference = a - b
    factor = common * common / (wanted.scale * 4**places)
    return _finished(op, difference * difference, factor, wanted)


@lowers("MAXIMUM", "MINIMUM", elementwise=True)
def extreme(op: Invocation) -> Value:
    return (sym.maximum if op.name == "MAXIMUM" else sym.minimum)(*_operands(op))


@lowers("POW", elementwise=True)
def raised(op: Invocation) -> Value:
    base = op.input(0, (*FLOATS, INT32))
    exponent = op.input(1, [base.dtype])
    if not base.is_float:
        return integer_power(base, exponent)
    return sym.demoted(float_power(sym.promoted(base), sym.promoted(exponent)), base)


@lowers("FLOOR_DIV", elementwise=True)
def floor_divide(op: Invocation) -> Value:
    a, b = _operands(op)
    if a.is_float:
        return sym.function("FLOOR", sym.exactly(sym.divide_by_any(a, b)))
    return a / b - sym.cast(~sym.equal(sym.remainder(a, b), sym.remainder(a, b, False)), a.dtype)


@lowers("FLOOR_MOD", elementwise=True)
def floor_modulo(op: Invocation) -> Value:
    a, b = _operands(op)
    if not a.is_float:
        return sym.remainder(a, b)
    return sym.demoted(floored_remainder(sym.promoted(a), sym.promoted(b)), a)


@lowers(*_COMPARISONS)
def compare(op: Invocation) -> Value:
    a = op.input(0, (*NUMBERS, BOOL))
    b = op.input(1, [a.dtype])
    if a.dtype == BOOL:
        a, b = sym.cast(a, INT32), sym.cast(b, INT32)
    elif op.is_quantized() and (a.dtype in BYTES or op.name in ("EQUAL", "NOT_EQUAL")):
        # The kernels order int16 by their codes, whatever their scales are.
        a, b = (
            lifted(x, grid.zero_point, 8, grid.scale)
            for x, grid in ((a, op.grid()), (b, op.grid(1)))
        )
    elif a.dtype == INT16 and op.name == "NOT_EQUAL":
        op.note_fault("litert", "multiplies int16 by a scale of 0 if it has none")
    return _COMPARISONS[op.name](a, b)


@lowers("LOGICAL_AND", "LOGICAL_OR")
def logical(op: Invocation) -> Value:
    return sym.bitwise(op.name.removeprefix("LOGICAL_"), op.input(0, [BOOL]), op.input(1, [BOOL]))


@lowers("BITWISE_XOR")
def bitwise_xor(op: Invocation) -> Value:
    first = op.input(0, [each for each in NUMBERS if each not in FLOATS])
    return first ^ op.input(1, [first.dtype])


@lowers("SELECT", "SELECT_V2")
def select(op: Invocation) -> Value:
    condition, a = op.input(0, [BOOL]), op.input(1, (*NUMBERS, BOOL))
    b = op.input(2, [a.dtype])
    if op.name == "SELECT" and condition.rank == 1 < a.rank:  # it picks whole rows
        if condition.size != a.shape[0]:
            raise Malformed(f"its condition {condition} does not have one element for each of {a}")
        condition = sym.along(condition, 0, a.rank)
    return sym.where(condition, a, b)
