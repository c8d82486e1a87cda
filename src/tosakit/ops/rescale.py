"""RESCALE."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tosakit.errors import Kind
from tosakit.ir.types import DYNAMIC
from tosakit.numerics import fixed_point
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.accuracy import EXACT, Accuracy, Criterion, RescaleInexact
from tosakit.ops.call import Call
from tosakit.ops.common import ZERO_POINT, at, rank_at_most, require_fit, same_shape
from tosakit.ops.definition import Attribute, Operand, Operator, Trait, constant
from tosakit.ops.rules import requirement, rule
from tosakit.ops.type_rows import INTEGERS, Rows, TypeTable
from tosakit.versions import Version

VALUE_RANGE = requirement("rescale-range", "With a 32-bit scale, a value fits `shift` signed bits.")

_SLAB_ELEMENTS = 1 << 15
_UNSIGNED = {8: DType.UINT8, 16: DType.UINT16}
_ROUNDING_EXTENSIONS = {"DOUBLE_ROUND": ["EXT-DOUBLEROUND"], "INEXACT_ROUND": ["EXT-INEXACTROUND"]}


def meaning(op: Call, side: str) -> DType:
    """The type of the `input` or the `output`, made unsigned if the node says that it is."""
    dtype = op.output.dtype if side == "output" else op.type("input").dtype
    return _UNSIGNED.get(dtype.bits, dtype) if op.attr(f"{side}_unsigned") else dtype


def zero_point(op: Call, side: str) -> int:
    """The zero point of the `input` or the `output`, as that side's values are read."""
    value, dtype = int(op.scalar(f"{side}_zp")), meaning(op, side)
    is_signless_operand = op.version >= Version.V1_0 and dtype in _UNSIGNED.values()
    return value % (1 << dtype.bits) if is_signless_operand else value


@rule("rescale-mode")
def _mode(op: Call) -> Iterator[str]:
    """int48 needs a 16-bit scale, and double rounding a 32-bit one."""
    if op.attr("scale32") and op.type("input").dtype is DType.INT48:
        yield "scale32 is set; for an int48 input it must be false"
    if not op.attr("scale32") and op.attr("rounding_mode") == "DOUBLE_ROUND":
        yield "double rounding needs scale32, which is not set"


@rule("rescale-unsigned", since=Version.V0_80)
def _signedness(op: Call) -> Iterator[str]:
    """At most one side is unsigned, and then both have 8 or 16 bits."""
    flags = [name for name in ("input_unsigned", "output_unsigned") if op.attr(name)]
    source, target = op.type("input").dtype, op.output.dtype
    if op.version >= Version.V1_0_RC:
        if len(flags) == 2:
            yield "input_unsigned and output_unsigned are both set; at most one may be"
        is_wrong = bool(flags) and max(source.bits, target.bits) > 16
    else:
        is_wrong = (meaning(op, "input"), meaning(op, "output")) in (
            (DType.UINT16, DType.INT32),
            (DType.INT32, DType.UINT16),
        )
    if is_wrong:
        yield f"{flags[0]} is set from {source} to {target}; both types must have 8 or 16 bits"


@ZERO_POINT.check()
def _zero_points(op: Call) -> Iterator[str]:
    for side in ("input", "output"):
        dtype = meaning(op, side)
        if not dtype.is_integer:
            continue
        value, (low, high) = zero_point(op, side), dtype.limits
        if dtype.bits == 8:
            if not low <= value <= high:
                yield f"{side}_zp is {value}; for {dtype} it must be from {low} to {high}"
        elif value not in ((0, 32768) if dtype is DType.UINT16 else (0,)):
            alternative = " or 32768" if dtype is DType.UINT16 else ""
            yield f"{side}_zp is {value}; for {dtype} it must be 0{alternative}"


@rule("rescale-scales")
def _scales(op: Call) -> Iterator[str]:
    """There is a multiplier, of the scale's width, and a shift for each channel, or one of each."""
    source = op.type("input")
    if op.attr("per_channel") and source.rank == 0:
        yield "per_channel is set; for an input of rank 0 it must be false"
        return
    count = source.shape[-1] if op.attr("per_channel") else 1
    are_operands = op.version >= Version.V1_0_RC
    for name in ("multiplier", "shift"):
        length = op.type(name).size if are_operands else len(op.attr(name))
        if length != count and DYNAMIC not in (length, count):
            yield f"{name} has {length} entries; it must have {count}"
    wanted = DType.INT32 if op.attr("scale32") else DType.INT16
    if are_operands and op.type("multiplier").dtype is not wanted:
        yield f"multiplier is {op.type('multiplier').dtype}; scale32 calls for {wanted}"
    elif not are_operands and max(op.attr("multiplier"), default=0) > wanted.limits[1]:
        yield f"multiplier holds {max(op.attr('multiplier'))}; scale32 calls for {wanted}"


def _outside(op: Call, name: str, low: int, high: int) -> Iterator[str]:
    values = op.value(name)
    for channel in np.flatnonzero((values < low) | (values > high))[:1]:
        yield f"{name}[{channel}] is {values[channel]}; it must be from {low} to {high}"


@rule("rescale-multiplier", Kind.UNPREDICTABLE)
def _multiplier_range(op: Call) -> Iterator[str]:
    """No multiplier is negative."""
    return _outside(
        op, "multiplier", 0, (DType.INT32 if op.attr("scale32") else DType.INT16).limits[1]
    )


@rule("rescale-shift", Kind.UNPREDICTABLE)
def _shift_range(op: Call) -> Iterator[str]:
    """Each shift is from 2 to 62."""
    return _outside(op, "shift", 2, 62)


def _require_range(op: Call, value: Array, shift: Array) -> None:
    spare_bits = 2 if op.engine.written_version == Version.V0_30 else 1
    limit = np.int64(1) << shift.astype(np.int64) - spare_bits
    if max(-int(value.min()), int(value.max()) + 1) > limit.min():
        op.require(
            VALUE_RANGE,
            (value >= -limit) & (value < limit),
            lambda index: (
                f"the input less its zero point is {value[index]}; with a shift of "
                f"{at(shift, index)} it must be from {-at(limit, index)} to {at(limit, index) - 1}"
            ),
        )


def _scale_inexactly(value: Array, multiplier: Array, shift: Array) -> Array:
    """In fp32, as the mode is meant to allow and as Arm's reference model does it."""
    factor = np.ldexp(multiplier.astype(np.float32), -shift.astype(np.int32))
    return np.asarray(np.rint(value.astype(np.float32) * factor), np.int64)


def _rescale(op: Call, x: Array, multiplier: Array, shift: Array, *_zero_points: Array) -> Array:
    if not op.attr("per_channel"):
        multiplier, shift = multiplier.reshape(()), shift.reshape(())
    value, mode = x.view(meaning(op, "input").numpy), op.attr("rounding_mode")
    if input_zp := zero_point(op, "input"):
        value = np.asarray(value.astype(np.int32) - input_zp)
    output_zp, (low, high) = zero_point(op, "output"), meaning(op, "output").limits
    scale = partial(fixed_point.scale, double_round=mode == "DOUBLE_ROUND")
    truncates = op.engine.written_version == Version.V0_23
    if not op.attr("scale32"):
        scaled = require_fit(op, scale(value, multiplier, shift), DType.INT32, "the scaled value")
        require_fit(op, scaled + output_zp, DType.INT32, "the scaled value with its zero point")
    elif not truncates:
        _require_range(op, value, shift)

    def rescaled(part: Array) -> Array:
        result = (_scale_inexactly if mode == "INEXACT_ROUND" else scale)(part, multiplier, shift)
        if truncates:
            result = result.astype(np.int32).astype(np.int64)
        result += output_zp
        return result.clip(low, high, out=result)

    return in_slabs(rescaled, value, op.output.dtype)


def in_slabs(function: Callable[[Array], Array], x: Array, dtype: DType) -> Array:
    """`function(x)`, a few rows at a time, so that its 64-bit temporaries stay in the cache."""
    rows = x.reshape(-1, x.shape[-1] if x.ndim else 1)
    result = np.empty(rows.shape, dtype.numpy)
    height = max(1, _SLAB_ELEMENTS // rows.shape[1])
    for top in range(0, len(rows), height):
        result[top : top + height] = function(rows[top : top + height])
    return result.reshape(x.shape)


def _criterion(op: Call, *inputs: Array) -> Criterion:
    is_inexact = op.attr("rounding_mode") == "INEXACT_ROUND"
    return RescaleInexact(bool(op.attr("output_unsigned"))) if is_inexact else EXACT


def _farthest(
    direction: int, op: Call, x: Array, multiplier: Array, shift: Array, *_: Array
) -> Array:
    """The least (-1) or the greatest (1) result that inexact rounding may give."""
    value = x.view(meaning(op, "input").numpy).astype(np.float64) - zero_point(op, "input")
    scaled, output_zp = np.ldexp(value * multiplier, -shift), zero_point(op, "output")
    # Half for the last rounding, and four roundings to fp32.
    error = 0.5 + (3 * abs(scaled) + abs(scaled + output_zp)) * 2.0**-24
    limit = direction * np.floor(direction * scaled + error) + output_zp
    clipped = limit.clip(*meaning(op, "output").limits).astype(np.int64)
    return np.asarray(clipped.astype(op.output.numpy).reshape(x.shape))


Operator(
    "RESCALE",
    inputs=(
        Operand("input", "in_t"),
        constant("multiplier", None, "NM", Version.V1_0_RC),
        constant("shift", "int8", "NS", Version.V1_0_RC),
        constant("input_zp", "in_t"),
        constant("output_zp", "out_t"),
    ),
    outputs=(Operand("output", "out_t"),),
    attributes=(
        Attribute("scale32", holds=bool),
        Attribute("rounding_mode", choices=("SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND")),
        Attribute("per_channel", default=False),
        Attribute("input_unsigned", default=False, since=Version.V0_80),
        Attribute("output_unsigned", default=False, since=Version.V0_80),
    ),
    types=TypeTable(
        "in_t out_t",
        Rows(f"{INTEGERS}|int48 {INTEGERS}"),
        Rows("uint8 int8"),
        Rows("int8 uint8"),
        Rows("uint8|uint16 int16", since=Version.V0_30),
        Rows("int16 uint8|uint16", since=Version.V0_30),
    ),
    checks=(
        _mode,
        _signedness,
        _zero_points,
        _scales,
        _multiplier_range,
        _shift_range,
        rank_at_most(4, until=Version.V0_30),
    ),
    extensions=lambda op: _ROUNDING_EXTENSIONS.get(op.attr("rounding_mode"), ()),
    infer=same_shape,
    compute=_rescale,
    accuracy=Accuracy(_criterion, partial(_farthest, 1), partial(_farthest, -1), integers=True),
    traits=Trait.ELEMENTWISE,
)
