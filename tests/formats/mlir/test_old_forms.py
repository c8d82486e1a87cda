"""The dialect as it was before TOSA 1.0, with results worked out by hand."""

import numpy as np
import pytest

from tests.formats.mlir.test_reader import load, refusal, run, unary


def const(name, value, of):
    return f'%{name} = "tosa.const"() {{value = dense<{value}> : {of}}} : () -> {of}\n'


def applied(op, attributes, given, gives, *constants):
    """One operator of `%x` and constants, each given as its value and its type."""
    given, gives = f"tensor<{given}>", f"tensor<{gives}>"
    types = [f"tensor<{of}>" for _, of in constants]
    lines = "".join(const(f"c{n}", x, types[n]) for n, (x, _) in enumerate(constants))
    operands = ", ".join(["%x", *(f"%c{n}" for n in range(len(types)))])
    signature = f"({', '.join([given, *types])}) -> {gives}"
    return unary(
        f'{lines}%y = "tosa.{op}"({operands}) {{{attributes}}} : {signature}', given, gives
    )


WINDOW = "pad = [0, 0, 0, 0], stride = array<i64: 1, 1>"
CONV = f"{WINDOW}, dilation = [1, 1]"
ZERO_POINTS = "quantization_info = #tosa.conv_quant<input_zp = -1, weight_zp = 2>"
FILTER = ("[[[[3, 5]]]]", "1x1x1x2xi8"), (100, "1xi32")
RESCALE = "double_round = false, per_channel = false, scale32 = true, multiplier = [1073741824]"
CLAMP = "min_fp = 0.0 : f32, max_fp = 3.4E+38 : f32, min_int = 0, max_int = 2147483647 : i64"
CASES = {
    "conv2d": (
        applied("conv2d", f"{CONV}, {ZERO_POINTS}", "1x1x1x2xi8", "1x1x1x1xi32", *FILTER),
        ([[[[1, 2]]]], [[[[111]]]], "0.80"),
    ),
    "conv2d with an accumulator": (
        applied("conv2d", f"{CONV}, acc_type = i32", "1x1x1x2xi8", "1x1x1x1xi32", *FILTER),
        ([[[[1, 2]]]], [[[[113]]]], "1.0-rc"),
    ),
    "fully_connected": (
        applied(
            "fully_connected",
            "quantization_info = {input_zp = -1 : i32, weight_zp = 2 : i32}",
            *("1x2xi8", "1x1xi32", ("[[3, 5]]", "1x2xi8"), (100, "1xi32")),
        ),
        ([[1, 2]], [[111]], "0.80"),
    ),
    "avg_pool2d": (
        applied(
            "avg_pool2d",
            f"kernel = [1, 2], {WINDOW}, "
            "quantization_info = #tosa.unary_quant<input_zp = 1, output_zp = 10>",
            *("1x1x2x1xi8", "1x1x1x1xi8"),
        ),
        ([[[[3], [5]]]], [[[[13]]]], "0.80"),
    ),
    "negate": (
        applied(
            "negate",
            "quantization_info = #tosa.unary_quant<input_zp = 1, output_zp = 10>",
            *("1xi8", "1xi8"),
        ),
        ([3], [8], "0.80"),
    ),
    "rescale": (
        applied(
            "rescale",
            f"{RESCALE}, shift = array<i8: 31>, input_zp = 128 : i32, output_zp = 1 : i32",
            *("2x!quant.uniform<u8:f32, 1.0:128>", "2xi8"),
        ),
        ([200, 0], [37, -63], "0.80"),
    ),
    "pad with a zero point": (
        applied(
            "pad",
            "quantization_info = #tosa.pad_quant<input_zp = -7>",
            *("1xi8", "3xi8", ("[[2, 0]]", "1x2xi64")),
        ),
        ([1], [-7, -7, 1], "0.80"),
    ),
    "pad with a value": (
        applied("pad", "", "1xf32", "2xf32", ("[[0, 1]]", "1x2xi32"), (2.5, "f32")),
        ([1], [1, 2.5], "0.80"),
    ),
    "transpose": (
        applied("transpose", "", "1x2xf32", "2x1xf32", ("[1, 0]", "2xi64")),
        ([[1, 2]], [[1], [2]], "0.80"),
    ),
    "reshape": (
        applied("reshape", "new_shape = array<i64: -1, 1>", "2xf32", "2x1xf32"),
        ([1, 2], [[1], [2]], "0.80"),
    ),
    "reshape with LLVM's own mark of a dynamic size": (
        applied("reshape", f"new_shape = array<i64: {-(1 << 63)}, 1>", "2xf32", "2x1xf32"),
        ([1, 2], [[1], [2]], "0.80"),
    ),
    "slice": (
        applied("slice", "start = [1], size = [-1]", "?xf32", "?xf32"),
        ([1, 2, 3], [2, 3], "1.0-rc"),
    ),
    "mul": (
        applied("mul", "shift = 1 : i8", "1x2xi32", "1x2xi32", (3, "i32")),
        ([[1, 2]], [[2, 3]], "0.80"),
    ),
    "div": (applied("div", "", "1xi32", "1xi32", (2, "1xi32")), ([7], [3], "0.80")),
    "clamp of floats": (applied("clamp", CLAMP, "2xf16", "2xf16"), ([-1, 2], [0, 2], "0.80")),
    "clamp of integers": (applied("clamp", CLAMP, "2xi8", "2xi8"), ([-1, 2], [0, 2], "0.80")),
    "table": (
        applied("table", "", "1xi8", "1xi8", (list(range(127, -129, -1)), "256xi8")),
        ([5], [-6], "0.80"),
    ),
    "resize": (
        applied(
            "resize",
            'scale = [1, 1, 2, 1], offset = [0, 0], border = [0, 0], mode = "BILINEAR"',
            *("1x1x2x1xf32", "1x1x3x1xf32"),
        ),
        ([[[[1], [3]]]], [[[[1], [2], [3]]]], "0.80"),
    ),
    "int64": (applied("add", "", "1xi64", "1xi64", (2, "1xi64")), ([7], [9], "1.1")),
}


@pytest.mark.parametrize("name", CASES)
def test_results_and_version(name):
    text, (x, expected, version) = CASES[name]
    assert (run(text, x), str(load(text).graph.version)) == (expected, version)


def test_a_zero_point_that_does_not_fit_is_not_wrapped():
    text = CASES["negate"][0].replace("input_zp = 1", "input_zp = 200")
    assert "input1_zp" in refusal(text)


def test_an_attribute_from_a_constant_of_a_foreign_type_is_refused():
    text = applied("pad", "", "1xf32", "2xf32", ([[0, 1]], "1x2xi32"), (2.5, "f128"))
    assert "TOSA has no type" in refusal(text)


@pytest.mark.parametrize("batch", ["1", "?"])
@pytest.mark.parametrize(
    ("width", "after", "sums"), [(4, 0, [6]), (4, 2, [6, 4]), (6, 1, [6, 15]), (7, 1, [6, 15])]
)
def test_a_stride_that_does_not_divide_rounds_down(batch, width, after, sums):
    geometry = f"pad = [0, 0, 0, {after}], stride = [1, 3], dilation = [1, 1]"
    types = f"{batch}x1x{width}x1xf32", f"{batch}x1x{len(sums)}x1xf32"
    text = applied("conv2d", geometry, *types, (1.0, "1x1x3x1xf32"), (0.0, "1xf32"))
    assert np.ravel(run(text, np.arange(1, width + 1).reshape(1, 1, -1, 1))).tolist() == sums
    if (width + after) % 3:
        assert "line 4, column 6 does not divide" in load(text).notices[0]
        assert "stride-division" in refusal(
            text, tosa_version="0.80", shapes={"x": (1, 1, width, 1)}
        )
    else:
        assert not load(text).notices
