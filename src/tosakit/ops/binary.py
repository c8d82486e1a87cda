"""Elementwise operators that broadcast two tensors, or three for SELECT."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tosakit.errors import Kind
from tosakit.ir.types import Shape
from tosakit.numerics import floats
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.numerics.floats import widened
from tosakit.numerics.precision import precision
from tosakit.ops.accuracy import ROUNDED, Accuracy, Precomputed, error_bound, exp_units
from tosakit.ops.call import Call
from tosakit.ops.common import NAN_MODE, OVERFLOW, at, broadcast, checked_sum, require_fit
from tosakit.ops.definition import Attribute, Operand, Operator, Trait, constant
from tosakit.ops.profiles import ANY_PROFILE
from tosakit.ops.rules import requirement, rule
from tosakit.ops.type_rows import FLOATS, INTEGERS, Rows, TypeTable, alike
from tosakit.versions import Version

DIVISION_BY_ZERO = requirement("division-by-zero", "A divisor is not 0.")
SHIFT_AMOUNT = requirement("shift-amount", "A shift is from 0 to the element's width less 1.")
POW_DOMAIN = requirement(
    "pow-domain", "POW takes finite values: a positive base, or 0 with a positive exponent."
)

_SHAPE_ARITHMETIC = Rows("shape", until=Version.V0_80)


def _output_shape(op: Call) -> list[Shape]:
    operands = zip(op.operands, op.inputs, strict=True)
    return [broadcast([type.shape for operand, type in operands if not operand.constant])]


def _pair(variable: str) -> tuple[Operand, ...]:
    return Operand("input1", variable), Operand("input2", variable)


def _binary(name: str, compute: Callable[..., Array], *rows: Rows, **more: Any) -> None:
    outputs, types = (Operand("output", "in_out_t"),), TypeTable("in_out_t", *rows)
    inputs, traits = _pair("in_out_t"), Trait.ELEMENTWISE
    Operator(name, inputs, outputs, types, _output_shape, compute, traits=traits, **more)


def add(op: Call, a: Array, b: Array) -> Array:
    if op.output.dtype.is_float:
        return np.asarray(widened(a) + widened(b))
    return checked_sum(op, a, b, op.output.dtype)


def subtract(op: Call, a: Array, b: Array) -> Array:
    if op.output.dtype.is_float:
        return np.asarray(widened(a) - widened(b))
    return checked_sum(op, a, b, op.output.dtype, subtract=True)


def divide(op: Call, a: Array, b: Array) -> Array:
    """The quotient, rounded towards zero."""
    a, b = np.broadcast_arrays(a, b)
    dtype = op.output.dtype
    op.require(DIVISION_BY_ZERO, b != 0, lambda index: f"{a[index]} is divided by 0")
    op.require(
        OVERFLOW,
        (a != dtype.limits[0]) | (b != -1),
        lambda index: f"{a[index]} is divided by -1; {dtype} ends at {dtype.limits[1]}",
    )
    return np.asarray((a - np.fmod(a, b)) // b)


def _power(op: Call, a: Array, b: Array) -> Array:
    base, exponent = real(a), real(b)
    if op.engine.written_version >= Version.V1_0:
        is_finite = np.isfinite(base) & np.isfinite(exponent)
        op.require(
            POW_DOMAIN,
            is_finite & ((base > 0) | ((base == 0) & (exponent > 0))),
            lambda index: (
                f"{at(base, index)} is raised to {at(exponent, index)}; both must be "
                "finite, and the base positive, or 0 with a positive exponent"
            ),
        )
    return np.asarray(np.power(base, exponent))


def _power_error(op: Call, base: Array, exponent: Array) -> Array:
    """What exp(exponent * log(base)) may lose in its three steps."""
    base = np.abs(base)  # old versions let it be negative
    dtype, result, product = op.output.dtype, np.power(base, exponent), exponent * np.log(base)
    limits = precision(dtype)
    product_error = error_bound(limits, product, 5.5, abs(0.55 * exponent))
    exp_error = error_bound(limits, result, exp_units(dtype) + 2 * abs(product + product_error))
    return np.where(
        (base == 0) | (exponent == 0), 0.0, result * np.expm1(product_error) + exp_error
    )


def _shift_amount(op: Call, amount: Array, width: int) -> Array:
    amount = np.broadcast_to(amount, op.output.shape)
    op.require(
        SHIFT_AMOUNT,
        (amount >= 0) & (amount < width),
        lambda index: f"the shift is {amount[index]}; it must be from 0 to {width - 1}",
    )
    return amount


def _shift_arithmetic(op: Call, x: Array, amount: Array) -> Array:
    amount = _shift_amount(op, amount, op.output.dtype.bits)
    shifted = np.asarray(x >> amount)
    if not op.attr("round"):
        return shifted
    return np.where(amount > 0, shifted + (x >> np.maximum(amount - 1, 0) & 1), shifted)


def _shift_logical(shift: np.ufunc) -> Callable[..., Array]:
    def compute(op: Call, x: Array, amount: Array) -> Array:
        amount = _shift_amount(op, amount, op.output.dtype.bits)
        return np.asarray(shift(as_unsigned(x).astype(np.uint64), amount.astype(np.uint64)))

    return compute


def _apply(function: np.ufunc) -> Callable[..., Array]:
    return lambda op, a, b: function(widened(a), widened(b))


def _pick(function: Callable[[Array, Array, str], Array]) -> Callable[..., Array]:
    return lambda op, a, b: function(a, b, op.attr("nan_mode"))


_ADDITIVE = (Rows("int32|int64", ANY_PROFILE), Rows(FLOATS), _SHAPE_ARITHMETIC)
_BITS = f"{INTEGERS}|int64"
_ORDERED = f"int32|int64|{FLOATS}"

_binary("ADD", add, *_ADDITIVE, accuracy=ROUNDED)
_binary("SUB", subtract, *_ADDITIVE, accuracy=ROUNDED)
_binary("INTDIV", divide, Rows("int32|int64", ANY_PROFILE), _SHAPE_ARITHMETIC)
_binary(
    "POW", _power, Rows(FLOATS), accuracy=Accuracy(lambda op, a, b: Precomputed(), _power_error)
)
_binary("MAXIMUM", _pick(floats.maximum), Rows(_ORDERED), attributes=(NAN_MODE,))
_binary("MINIMUM", _pick(floats.minimum), Rows(_ORDERED), attributes=(NAN_MODE,))
_binary("LOGICAL_LEFT_SHIFT", _shift_logical(np.left_shift), Rows(_BITS, ANY_PROFILE))
_binary("LOGICAL_RIGHT_SHIFT", _shift_logical(np.right_shift), Rows(_BITS, ANY_PROFILE))
_binary(
    "ARITHMETIC_RIGHT_SHIFT",
    _shift_arithmetic,
    Rows(_BITS),
    attributes=(Attribute("round", default=False),),
)
_binary("BITWISE_AND", _apply(np.bitwise_and), Rows(_BITS))
_binary("BITWISE_OR", _apply(np.bitwise_or), Rows(_BITS))
_binary("BITWISE_XOR", _apply(np.bitwise_xor), Rows(_BITS))
_binary("LOGICAL_AND", _apply(np.bitwise_and), Rows("bool"))
_binary("LOGICAL_OR", _apply(np.bitwise_or), Rows("bool"))
_binary("LOGICAL_XOR", _apply(np.bitwise_xor), Rows("bool"))

for _name, _comparison in (
    ("EQUAL", np.equal),
    ("GREATER", np.greater),
    ("GREATER_EQUAL", np.greater_equal),
):
    Operator(
        _name,
        inputs=_pair("in_t"),
        outputs=(Operand("output", "out_t"),),
        types=TypeTable("in_t out_t", Rows(f"{_ORDERED} bool")),
        infer=_output_shape,
        compute=_apply(_comparison),
        traits=Trait.ELEMENTWISE | Trait.COMPARISON,
    )


def _bad_product_shift(op: Call) -> Iterator[str]:
    shift, dtype = op.scalar("shift"), op.type("input1").dtype
    if not 0 <= shift <= 63:
        yield f"shift is {shift}; it must be from 0 to 63"
    elif shift and dtype is not DType.INT32:
        yield f"shift is {shift}; for {dtype} it must be 0"


_PRODUCT_SHIFT = requirement("mul-shift", "MUL shifts only int32, and by 0 to 63.")


@rule("mul-shift-type", Kind.INVALID, since=Version.V0_30, until=Version.V0_60)
def _old_product_shift(op: Call) -> Iterator[str]:
    """From 0.30 to 0.60, a shift that MUL cannot take is an error."""
    return _bad_product_shift(op)


@_PRODUCT_SHIFT.check(until=Version.V0_23)
def _oldest_product_shift(op: Call) -> Iterator[str]:
    if op.type("input1").dtype is DType.INT32:  # the other types ignore it
        yield from _bad_product_shift(op)


def _multiply(op: Call, a: Array, b: Array, *_shift: Array) -> Array:
    if op.output.dtype.is_float:
        return np.asarray(widened(a) * widened(b))
    product, places = np.asarray(a.astype(np.int64) * b), op.scalar("shift")
    if not places:
        return product
    rounded = np.asarray((product >> places - 1) + 1 >> 1)
    return require_fit(op, rounded, DType.INT32, "the shifted product")


Operator(
    "MUL",
    inputs=(*_pair("in_t"), constant("shift", "int8", attribute_before=Version.V1_0_RC)),
    outputs=(Operand("output", "out_t"),),
    types=TypeTable(
        "in_t out_t",
        Rows("int8|int16 int32"),
        Rows("int32 int32", ANY_PROFILE),
        *alike("T T", f"int64|{FLOATS}"),
        Rows("shape shape", until=Version.V0_80),
    ),
    checks=(
        _PRODUCT_SHIFT.check(since=Version.V0_70)(_bad_product_shift),
        _old_product_shift,
        _oldest_product_shift,
    ),
    infer=_output_shape,
    compute=_multiply,
    accuracy=ROUNDED,
    traits=Trait.ELEMENTWISE,
)

Operator(
    "SELECT",
    inputs=(
        Operand("input1", "bool"),
        Operand("input2", "in_out_t"),
        Operand("input3", "in_out_t"),
    ),
    outputs=(Operand("output", "in_out_t"),),
    types=TypeTable("in_out_t", Rows(f"bool|{_BITS}|{FLOATS}")),
    infer=_output_shape,
    compute=lambda op, condition, a, b: np.where(condition, a, b),
    traits=Trait.ELEMENTWISE,
)
