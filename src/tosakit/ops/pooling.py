"""AVG_POOL2D and MAX_POOL2D, and their adaptive twins, whose window is given by operands."""

import math
from collections.abc import Iterator

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics import fixed_point, floats
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call
from tosakit.ops.common import NAN_MODE, zero_point_of
from tosakit.ops.definition import Attribute, Operand, Operator, Trait, constant, shape_value
from tosakit.ops.dot_product import accumulate, dot_product_accuracy
from tosakit.ops.rules import rule
from tosakit.ops.type_rows import FLOATS, FP8, Rows, TypeTable
from tosakit.ops.window import KERNEL, NATURAL_PAD, POSITIVE_STRIDE, Window, at_least
from tosakit.versions import OLDEST, Version


@rule("pad-kernel")
def _pad_within_kernel(op: Call) -> Iterator[str]:
    """A pool's padding is smaller than its kernel."""
    pad, (height, width) = op.ints("pad"), op.ints("kernel")
    if min(height, width) > 0 and (max(pad[:2]) >= height or max(pad[2:]) >= width):
        most = [height - 1, height - 1, width - 1, width - 1]
        yield f"pad is {list(pad)}; with kernel {[height, width]} it can be at most {most}"


def _window(op: Call) -> Window:
    return Window(op.ints("kernel"), op.ints("stride"), (1, 1), op.ints("pad"))


def _output_shape(op: Call) -> list[Shape]:
    batch, height, width, channels = op.shape("input")
    places = _window(op).output_size((height, width), exact=op.version > Version.V0_23)
    return [(batch, *places, channels)]


def _average(op: Call, x: Array, input_zp: Array, output_zp: Array, *_window_: Array) -> Array:
    dtype, shape = op.output.dtype, op.output.shape
    taps = list(_window(op).taps(x.shape[1:3], shape[1:3]))
    count = np.zeros((1, *shape[1:3], 1), np.int64)
    for tap in taps:
        count[tap.target] += 1
    values = real(x) if dtype.is_float else x.astype(np.int64) - input_zp.item()
    may_overflow = dtype.is_integer and len(taps) << dtype.bits > DType.INT32.limits[1]
    terms = ((tap.target, values[tap.source]) for tap in taps)
    total = accumulate(op, shape, values, terms, DType.INT32 if may_overflow else None)
    if dtype.is_float:
        return total / count
    mean = fixed_point.scale(total, *fixed_point.reciprocal_scale(count))
    return np.asarray(mean + output_zp.item()).clip(*dtype.limits)


def _maximum(op: Call, x: Array, *_window_: Array) -> Array:
    x, nan_mode = floats.widened(x), op.attr("nan_mode")
    if op.output.dtype.is_float:
        best = np.full(op.output.shape, np.nan if nan_mode == "IGNORE" else -np.inf, x.dtype)
    else:
        best = np.full(op.output.shape, op.output.dtype.limits[0], x.dtype)
    for tap in _window(op).taps(x.shape[1:3], best.shape[1:3]):
        best[tap.target] = floats.maximum(best[tap.target], x[tap.source], nan_mode)
    return best


_INPUT = Operand("input", "in_out_t", "N,IH,IW,C")
_OUTPUTS = (Operand("output", "in_out_t", "N,OH,OW,C"),)
_GEOMETRY = {"kernel": 2, "stride": 2, "pad": 4}
_WINDOW_CHECKS = (at_least(KERNEL, "kernel", 1), POSITIVE_STRIDE, NATURAL_PAD)
_AVERAGE_TYPES = TypeTable(
    "in_out_t acc_t",
    Rows("int8 int32"),
    Rows("int16 int32", extension="EXT-INT16"),
    Rows(f"{FLOATS} fp32"),
    Rows(f"{FP8}|fp16 fp16"),
)
_MAXIMUM_TYPES = TypeTable(
    "in_out_t", Rows(f"int8|{FP8}|{FLOATS}"), Rows("int16", extension="EXT-INT16")
)

for _average_name, _maximum_name, _operands, _attributes, _since in (
    (
        "AVG_POOL2D",
        "MAX_POOL2D",
        (),
        tuple(Attribute(name, size) for name, size in _GEOMETRY.items()),
        OLDEST,
    ),
    (
        "AVG_POOL2D_ADAPTIVE",
        "MAX_POOL2D_ADAPTIVE",
        tuple(shape_value(name, str(size)) for name, size in _GEOMETRY.items()),
        (),
        Version.V1_1,
    ),
):
    Operator(
        _average_name,
        inputs=(
            _INPUT,
            constant("input_zp", "in_out_t"),
            constant("output_zp", "in_out_t"),
            *_operands,
        ),
        outputs=_OUTPUTS,
        attributes=(*_attributes, Attribute("acc_type", binds="acc_t", since=Version.V0_50)),
        types=_AVERAGE_TYPES,
        checks=(
            _pad_within_kernel,
            zero_point_of("input_zp", "input"),
            zero_point_of("output_zp", "input"),
        ),
        shape_checks=_WINDOW_CHECKS,
        bounded=lambda op: _window(op).bounded(),
        infer=_output_shape,
        compute=_average,
        accuracy=dot_product_accuracy(lambda op: math.prod(op.ints("kernel"))),
        since=_since,
        traits=Trait.AVERAGE_POOL,
    )
    Operator(
        _maximum_name,
        inputs=(_INPUT, *_operands),
        outputs=_OUTPUTS,
        attributes=(*_attributes, NAN_MODE),
        types=_MAXIMUM_TYPES,
        checks=(_pad_within_kernel,),
        shape_checks=_WINDOW_CHECKS,
        bounded=lambda op: _window(op).bounded(),
        infer=_output_shape,
        compute=_maximum,
        since=_since,
    )
