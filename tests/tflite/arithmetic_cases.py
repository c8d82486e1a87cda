"""Makers of operators that compute."""

import numpy as np

from tests.support.tflite_models import random_array
from tests.tflite.cases import BYTES, QUANTIZED, REALS, makes

_WEIGHTED = f"{REALS} dynamic"


@makes("RELU RELU6 LEAKY_RELU GELU", REALS)
@makes("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH", f"float32 {BYTES}")
@makes("ABS EXP LOG SQRT RSQRT", "float32 int8 int16")
@makes("ELU", "float32 int8")
@makes("SIN COS FLOOR CEIL ROUND NEG SQUARE SIGN", "float32")
def unary(case, name):
    options = {
        "LEAKY_RELU": {"alpha": case.pick(0.2, 0.3, 0.25, -0.7, 1.5)},
        "GELU": {"approximate": case.pick(False, True)},
    }
    x = case.every_code(is_natural=name in ("LOG", "SQRT", "RSQRT"))
    case.finish(name, [x], case.coding(case.pick(2, 6, 12)), **options.get(name, {}))


@makes("LOGISTIC TANH", REALS)
def sigmoid(case, name):
    middle = 128 * (case.form == "uint8")
    byte = (1 / 256, middle - 128) if name == "LOGISTIC" else (1 / 128, middle)
    given = case.pick(None, None, (2**-12, 0), (2**-11, 0)) if case.form == "int16" else None
    coding = {"float32": (), "int16": (2**-15, 0)}.get(case.form, byte)
    case.finish(name, [case.every_code(coding=given)], coding)


@makes("QUANTIZE", f"{REALS} int32")
def quantize(case, name):
    dtype = case.pick("int8", "int16", "uint8" if case.dtype.itemsize == 1 else "int8")
    coding = case.coding(dtype=dtype)
    if case.form == "float32":  # at halves, and just beside them
        halves = ((np.arange(-300, 300) + 0.5) * coding[0]).astype("float32")
        values = np.concatenate([halves, *(np.nextafter(halves, halves * x) for x in (0, 2))])
        x = case.given(values.shape, make=lambda: values)
    else:
        x = case.given([200], (case.scale(0.1), 0)) if case.form == "int32" else case.every_code()
    case.finish(name, [x], coding, dtype)


@makes("DEQUANTIZE", QUANTIZED)
def dequantize(case, name):
    case.finish(name, [case.every_code()], dtype="float32")


@makes("CAST", f"{REALS} int32 bool")
def cast(case, name):
    dtype = case.pick("float32", "int32", "int8", "int16", "bool")
    case.finish(name, [case.given(case.shape(), ())], (), dtype)


def _pair(case, codings=(None, None)):
    """Bytes come in every pair."""
    if case.dtype.itemsize == 1 and case.dtype.kind != "b":
        codes = np.arange(256).astype(case.dtype)
        arrays = codes[:, None], codes[None]
        return [case.given(x.shape, y, make=x.copy) for x, y in zip(arrays, codings, strict=True)]
    shape = [*case.shape(2), 500]
    other = case.pick(shape, shape, shape[1:], [1], [shape[0], 1, 1])
    return [case.given(shape, codings[0]), case.given(other, codings[1])]


@makes("ADD SUB", f"{REALS} int32")
def add(case, name):
    if case.form == "int16" and case.pick(False, False, True):
        pair = [case.given([900], (2.0**power, 0)) for power in (-10, case.size(-10, -13))]
        case.finish(name, pair, (2**-10, 0), pot_scale_int16=case.pick(False, True))
    else:
        case.finish(name, _pair(case), case.coding(9), activation=case.activation())


@makes("MUL", f"{REALS} int32")
@makes("PRELU", REALS)
@makes("SQUARED_DIFFERENCE", "float32 int8 int16 int32")
def multiply(case, name):
    options = {"activation": case.activation()} if name == "MUL" else {}
    if name == "PRELU":
        x = case.every_code()
        shape, dtype = [*x.shape[:-1], 1], "int8" if case.form == "int16" else case.dtype
        slope = case.given(shape, case.coding(1, dtype, case.pick(0, 1)), dtype)
        case.finish(name, [x, slope], case.coding(power=case.pick(1, 2)))
    else:
        case.finish(name, _pair(case), case.coding(20, power=2), **options)


@makes("DIV", f"{REALS} int32")
@makes("FLOOR_DIV FLOOR_MOD", "float32 int32")
def divide(case, name):
    shape, coding = [900], case.coding()

    def divisors():
        values = random_array(case.rng, case.dtype, shape)
        return np.where(values == (coding or (0, 0))[1], values + 1, values)

    pair = case.given(shape), case.given(shape, coding, make=divisors)
    case.finish(name, pair, case.coding(power=0), **{"activation": "NONE"} if name == "DIV" else {})


@makes("MAXIMUM MINIMUM", f"{REALS} int32")
def extreme(case, name):
    coding = case.coding()
    case.finish(name, _pair(case, (coding, coding)), coding)


@makes("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", f"{REALS} int32")
@makes("LOGICAL_AND LOGICAL_OR", "bool")
def compare(case, name):
    case.matches = ["litert"] if case.form == "int16" else case.matches
    case.finish(name, _pair(case), dtype="bool")


@makes("POW", "float32")
def power(case, name):
    exponent = np.float32([case.pick(2, 3, -1, 0.5, 1.7)])
    case.finish(name, [case.every_code(exponent[0] % 1 > 0), case.constant(exponent)])


@makes("ADD_N", "float32 int8")
def add_n(case, name):
    coding = case.coding()
    case.finish(name, [case.given([300], coding) for _ in range(case.size(4, 2))], case.coding(12))


@makes("CUMSUM", "float32 int8")
def cumsum(case, name):
    inputs = case.given(case.shape(3)), case.constant(np.int32(case.size(2, -1)))
    flags = {key: case.pick(False, True) for key in ("exclusive", "reverse")}
    case.finish(name, inputs, case.coding(12), **flags)


@makes("SUM MEAN REDUCE_MAX REDUCE_MIN", f"{REALS} int32")
@makes("REDUCE_PROD", "float32")
@makes("REDUCE_ANY REDUCE_ALL", "bool")
def reduce(case, name):
    x = case.given([*case.shape(3, 4), 60 if name in ("SUM", "MEAN") else 3])
    axes = case.constant(case.pick([1, 2], [0], [-1], [2, 0, 2]))
    coding = case.coding(12 if name == "SUM" else 4) if name in ("SUM", "MEAN") else x.coding
    case.finish(name, [x, axes], coding, keep_dims=case.pick(False, True))


@makes("ARG_MAX ARG_MIN", f"float32 {BYTES}")
def arg_extreme(case, name):
    inputs = case.given(case.shape(3, 30)), case.constant([case.size(2, -2)])
    dtype = case.pick("int32", "int32", "int64")
    case.finish(name, inputs, dtype=dtype, output_type=dtype.upper())


@makes("SOFTMAX", REALS)
@makes("LOG_SOFTMAX L2_NORMALIZATION", f"float32 {BYTES}")
def normalize(case, name):
    x = case.given([case.size(99), case.pick(1, 2, 7, 40, 300)], case.coding(case.pick(1, 6, 40)))
    middle, options = 128 * (case.form == "uint8"), {"activation": "NONE"}
    dtype, coding = case.dtype, (1 / 128, middle)
    if name == "SOFTMAX":
        dtype, options = case.pick(dtype, dtype, "int16"), {"beta": case.pick(1, 1, 0.3, 2.5)}
        coding = (2**-16, -32768) if dtype == "int16" else (1 / 256, middle - 128)
    elif name == "LOG_SOFTMAX":
        coding, options = (1 / 16, middle + 127), {}
    dtype, coding = {"float32": (None, ()), "int16": (None, (2**-15, 0))}.get(
        case.form, (dtype, coding)
    )
    case.finish(name, [x], coding, dtype, **options)


def _window(case):
    strides = {f"stride_{axis}": case.size(3) for axis in "hw"}
    return {"padding": case.pick("SAME", "VALID"), "activation": case.activation(), **strides}


def _sums_coding(case, taps):
    return case.coding(3 * taps**0.5, power=2)


@makes("CONV_2D DEPTHWISE_CONV_2D", _WEIGHTED)
def convolution(case, name):
    group, (depth, width), kernel = case.pick(1, 1, 2), case.shape(2, 4), case.shape(2, 3)
    x = case.given([case.size(2), case.size(12, 6), case.size(12, 6), depth * group])
    options = _window(case) | {f"dilation_{axis}": case.size(2) for axis in "hw"}
    if name == "CONV_2D":
        channels = width * group
        weight, scales = case.weights([channels, *kernel, depth], 0, case.pick(group > 1, True))
    else:
        channels, options["depth_multiplier"] = x.shape[3] * width, width
        weight, scales = case.weights([1, *kernel, channels], 3)
    is_narrow = case.form == "int16" and name == "CONV_2D" and case.pick(False, True)
    bias = case.bias(channels, x, scales, "int32" if is_narrow else None)
    options |= {"bias_type": "INT32"} if is_narrow else {}
    case.finish(name, [x, weight, bias], _sums_coding(case, np.prod(kernel)), **options)


@makes("TRANSPOSE_CONV", _WEIGHTED)
def transpose_conv(case, name):
    options, kernel, sizes = _window(case), case.shape(2, 4), [case.size(12, 5) for _ in "hw"]
    is_same, strides = options["padding"] == "SAME", (options["stride_h"], options["stride_w"])
    given = [
        (n - (1 if is_same else k)) // s + 1 for n, k, s in zip(sizes, kernel, strides, strict=True)
    ]
    x, channels = case.given([case.size(2), *given, 3]), case.size(4)
    weight, scales = case.weights([channels, *kernel, 3])
    inputs = [case.constant([x.shape[0], *sizes, channels]), weight, x]
    inputs += case.pick([], [case.bias(channels, x, scales)])
    case.finish(name, inputs, _sums_coding(case, 4), **options)


@makes("CONV_3D", "float32")
def conv_3d(case, name):
    inputs = case.given([1, 6, 6, 6, 2]), case.weights([*case.shape(3, 3), 2, 3])[0]
    case.finish(name, inputs, stride_d=case.size(2), dilation_h=case.size(2), **_window(case))


@makes("FULLY_CONNECTED", _WEIGHTED)
def fully_connected(case, name):
    depth, units = case.pick(1, 3, 40, 700), case.size(12)
    x = case.given([case.size(3), 40, depth])
    weight, scales = case.weights([units, depth], 0, case.pick(False, True))
    is_narrow = case.form == "int16" and depth < 100 and case.pick(False, True)
    bias = case.pick(-1, case.bias(units, x, scales, "int32" if is_narrow else None))
    options = {key: case.pick(False, True) for key in ("keep_num_dims", "asymmetric")}
    options |= {"activation": case.activation()} | ({"bias_type": "INT32"} if is_narrow else {})
    case.finish(name, [x, weight, bias], _sums_coding(case, depth), **options)


@makes("BATCH_MATMUL", "float32 int8 int16 dynamic")
def batch_matmul(case, name):
    flags = {key: case.pick(False, True) for key in ("adj_x", "adj_y", "asymmetric")}
    depth = case.size(9)
    left = [2, case.pick(1, 3), *([depth, 20] if flags["adj_x"] else [20, depth])]
    right = [*case.pick([], [3], [2, 1]), *([20, depth] if flags["adj_y"] else [depth, 20])]
    if case.form == "dynamic":  # LiteRT is wrong with more batch axes
        left, right = left[1:], right[-2:]
    x = case.given(left)
    y = case.weights(right, per_channel=False)[0] if case.form == "dynamic" else case.given(right)
    case.finish(name, [x, y], case.coding(40, power=2), **flags)


@makes("AVERAGE_POOL_2D MAX_POOL_2D", REALS)
@makes("L2_POOL_2D", "float32")
def pool(case, name):
    is_huge = case.form == "int16" and case.pick(False, True)
    size, options = 72 if is_huge else 9, _window(case)
    x = case.given([1, size, size, 3])
    kernel = {f"filter_{axis}": case.size(size, size - 6) for axis in "hw"}
    options |= {"stride_h": 30, "stride_w": 40} if is_huge else {}
    case.finish(name, [x], x.coding, **kernel, **options)


@makes("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", REALS)
def resize(case, name):
    x = case.given([case.size(2), *case.shape(2, 9), 3])
    sizes = [case.pick(n, 2 * n, 4 * n - 3, case.size(30)) for n in x.shape[1:3]]
    flags = case.pick(
        {"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True}
    )
    case.finish(name, [x, case.constant(sizes)], x.coding, **flags)


@makes("LOGICAL_NOT", "bool")
@makes("BITWISE_XOR", f"{QUANTIZED} int32")
def bits(case, name):
    case.finish(name, [case.given([99], ()) for _ in range(1 + (name == "BITWISE_XOR"))], ())
