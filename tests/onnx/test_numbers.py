"""Arithmetic and casts at the edges of each type, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from tests.onnx.models import (
    Fixed,
    assert_agrees,
    assert_same,
    load,
    operators,
    ours,
    single,
    written,
)
from tosakit.errors import UnpredictableError, UnusableError

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, 1e-6, -1e-6, 30, -30, 1e20, -1e20]
SPECIAL = np.float32([*SPECIAL, 0.999, 1.001, 89, np.inf, -np.inf, np.nan])


def edges(dtype, shrink=0):
    """Small values and extreme ones, the latter `shrink` bits inside the range."""
    info = np.iinfo(dtype)
    low, high = info.min >> shrink, info.max >> shrink
    values = {low, low + 1, low // 3, -7, -1, 0, 1, 2, 5, high // 3, high // 2 + 1, high}
    return np.array(sorted(each for each in values if each >= info.min), dtype)


def pairs(values, others=None):
    return values[:, None], (values if others is None else others)[None, :]


def any_floats():
    """Pairs of float32s of every exponent, and all pairs of the special and the extreme ones."""
    patterns = np.random.default_rng(0).integers(0, 1 << 32, (2, 20_000), np.uint32)
    extremes = np.float32([*SPECIAL, 1e-45, -4e-45, 1e-40, 1.2e-38, 3e38, -3.4028235e38])
    chosen = np.reshape(np.broadcast_arrays(*pairs(extremes)), (2, -1))
    return np.concatenate([patterns.view(np.float32), chosen], axis=1)


def expect(op_type, operands, expected, rtol=0.0, **attributes):
    assert_same(
        ours(*single(op_type, *operands, **attributes)), [np.asarray(expected)], rtol, atol=0
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic(dtype):
    a, b = pairs(edges(dtype, shrink=2 * (dtype in ("int32", "int64"))))
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum}
    functions |= {"Min": np.minimum, "Less": np.less, "Equal": np.equal}
    functions |= {"BitwiseAnd": np.bitwise_and, "BitwiseXor": np.bitwise_xor}
    for op_type, function in functions.items():
        expect(op_type, (a, b), function(a, b))
    expect("BitwiseNot", [a], ~a)
    expect("Sign", [a], np.sign(a))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division(dtype):
    values = edges(dtype, shrink=dtype in ("int32", "int64"))
    a, b = pairs(values, values[values != 0])
    expect("Mod", (a, b), np.mod(a, b))
    expect("Mod", (a, b), np.fmod(a, b), fmod=1)
    exact = (a.astype(object) - np.fmod(a, b).astype(object)) // b.astype(object)
    expect("Div", (a, b), exact.astype(np.int64).astype(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_shifts(dtype):
    a, b = pairs(edges(dtype), np.arange(8 * np.dtype(dtype).itemsize, dtype=dtype))
    expect("BitShift", (a, b), a << b, direction="LEFT")
    expect("BitShift", (a, b), a >> b, direction="RIGHT")


@pytest.mark.parametrize("source", INTEGERS)
def test_casts_from_integers(source):
    x = edges(source)
    for target in map(np.dtype, [*INTEGERS, "uint64", "bool", "float32"]):
        expect("Cast", [x], x.astype(target), 2e-7, to=helper.np_dtype_to_tensor_dtype(target))


@pytest.mark.parametrize("target", INTEGERS)
def test_casts_from_floats_truncate(target):
    x = np.float32([*(edges(target) * 0.999), 0.5, 1.5, 2.999, -0.9])
    expect(
        "Cast",
        [x],
        np.trunc(x).astype(target),
        to=helper.np_dtype_to_tensor_dtype(np.dtype(target)),
    )


def test_a_cast_of_nan_is_no_error():
    assert ours(*single("Cast", np.float32([np.nan, 3]), to=6))[0][1] == 3


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn"])
def test_floats_that_tosa_lacks_round_to_even(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[::8]
    x = x[np.abs(x) <= float(ml_dtypes.finfo(dtype).max)].astype(np.float32)
    expect("Cast", [x], x.astype(dtype), to=helper.np_dtype_to_tensor_dtype(dtype), opset=23)


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn"])
def test_a_zero_keeps_its_sign_only_in_a_type_that_has_one(name):
    x, dtype = np.float32([-0.0, -1e-9, 0]), np.dtype(getattr(ml_dtypes, name))
    to = helper.np_dtype_to_tensor_dtype(dtype)
    model = written(f"g (float[3] x) => (y) {{ t = Cast<to={to}>(x) y = Cast<to=1>(t) }}", 23)
    assert ours(model, {"x": x})[0].tobytes() == x.astype(dtype).astype(np.float32).tobytes()


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("op_type", ["Round", "Atan", "Asin", "Asinh"])
def test_an_odd_function_keeps_the_sign_of_zero(op_type, engine):
    (y,) = ours(*single(op_type, np.float32([-0.0, 0])), engine)
    assert np.signbit(y).tolist() == [True, False]


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_an_int64_is_rounded_to_float32_once(engine):
    ties = [(1 << at) + (odd << at - 24) for at in range(24, 63) for odd in (1, 3, 2**24 - 1)]
    near = [sign * (each + off) for each in ties for off in (-1, 0, 1) for sign in (-1, 1)]
    x = np.int64([*near, 0, -1, 2**48, -(2**48), 2**48 + 1, 2**63 - 1, -(2**63)])
    assert ours(*single("Cast", x, to=1), engine)[0].tolist() == x.astype(np.float32).tolist()


def test_fp8_is_padded_with_a_computed_value():
    x, fill = (np.array(each, ml_dtypes.float8_e5m2) for each in ([1, 2], 3))
    expect("Pad", (x, Fixed([1, 0]), fill), np.array([3, 1, 2], x.dtype))


def test_what_tosa_leaves_undefined_is_reported():
    with pytest.raises(UnpredictableError, match="overflow"):
        ours(*single("Add", np.int32([2**31 - 1]), np.int32([1])))
    with pytest.raises(UnpredictableError, match="division-by-zero"):
        ours(*single("Div", np.int64([1]), np.int64([0])))
    with pytest.raises(UnusableError, match=r"uint64 may be 2\*\*63"):
        ours(*single("Div", np.uint64([2**63]), np.uint64([2])))


FUNCTIONS = {
    "Sqrt": np.sqrt, "Atan": np.arctan, "Asin": np.arcsin, "Acos": np.arccos, "Sinh": np.sinh,
    "Cosh": np.cosh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh, "Tan": np.tan,
    "Round": np.rint, "Sign": np.sign, "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}  # fmt: skip


@pytest.mark.parametrize("op_type", FUNCTIONS)
def test_functions_over_their_whole_range(op_type):
    x = np.concatenate([SPECIAL, np.linspace(-4, 4, 801, dtype=np.float32)])
    with np.errstate(all="ignore"):
        expect(op_type, [x], FUNCTIONS[op_type](x.astype(float)).astype(np.float32), rtol=1e-6)


def test_power_of_any_base():
    a, b = pairs(SPECIAL)
    with np.errstate(all="ignore"):
        expect("Pow", (a, b), np.power(a, b), rtol=1e-6)
    for exponent in np.float32([0, 2, 3, -1, -3, 1.5, 0.5, -0.5]):
        assert_agrees(*single("Pow", a, Fixed(exponent)), rtol=1e-6, atol=0)


def test_integer_power():
    a, b = pairs(np.int64([-3, -1, 0, 1, 2, 7]), np.int64([0, 1, 2, 5, 21]))
    expect("Pow", (a, b), a**b)
    expect("Pow", (a, b.astype(np.float32)), a**b)
    expect("Pow", (np.int32([-1, -1, 1, 2]), np.int32([-3, -2, -5, -1])), np.int32([-1, 1, 1, 0]))


def test_float_remainder_is_exact():
    a, b = any_floats()
    with np.errstate(all="ignore"):
        expect("Mod", (a, b), np.fmod(a, b), fmod=1)
        for divisor in np.float32([3e38, 7, 0.3, 3e-45]):
            expect("Mod", (a, Fixed(divisor)), np.fmod(a, divisor), fmod=1)


def test_division_over_the_whole_range():
    a, b = any_floats()
    with np.errstate(all="ignore"):
        for divisor in (b, Fixed(b)):
            assert_same(ours(*single("Div", a, divisor)), [a / b], rtol=1e-6, atol=3e-45)


def test_a_quotient_is_exact_where_a_step_follows():
    model = written(
        """g (float[200,1] a, float[1,200] b) => (floor, whole, root) {
        q = Div(a, b)  floor = Floor(q)  whole = Cast<to = 6>(q)
        p = Mul(a, b)  s = Sqrt(p)  root = Ceil(s) }"""
    )
    a, b = pairs(np.arange(1, 201, dtype=np.float32))
    assert (np.floor(a * (1 / b)) != np.floor(a / b)).any()
    assert_agrees(model, {"a": a, "b": b}, rtol=0)


def test_quantizing_divides_exactly():
    scale = np.float32(0.0371)
    ties = (np.arange(-140, 140, dtype=np.float32) + np.float32(0.5)) * scale
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert (np.rint(x * (1 / scale)) != np.rint(x / scale)).any()
    for zero in (np.int8(0), np.int8(-3), np.uint8(128), np.uint8(7), np.int16(5)):
        assert_agrees(*single("QuantizeLinear", x, Fixed(scale), Fixed(zero)))


def test_a_divisor_that_cannot_be_subnormal_is_not_scaled():
    assert operators(load(single("Div", SPECIAL, Fixed(np.float32(3)))[0])) == {"MUL": 1}
    by_root = written("g (float[4] a, float[4] b) => (y) { root = Sqrt(b)  y = Div(a, root) }")
    assert operators(load(by_root)) == {"RSQRT": 1, "MUL": 1}


def test_half_precision_formulas_do_not_overflow_on_the_way():
    x = np.float16([[300, 400], [1e-5, 2e-5]])
    expect("ReduceL2", [x, Fixed([1])], np.float16([[500], [2.24e-5]]), rtol=2e-3)
    expect("Div", [x, x], np.ones_like(x))


def test_a_quotient_stays_exact_through_later_steps():
    model = written("""g (float[3,33] x, float k) => (float[1,33,3] y) <int64[1] axes = {0}> {
        turned = Transpose(x)
        ratio = Div(turned, k)
        wide = Unsqueeze(ratio, axes)
        less = Sub(wide, k)
        y = Floor(less) }""")
    x = np.arange(99, dtype=np.float32).reshape(3, 33) * 41
    assert_agrees(model, {"x": x, "k": np.array(41, np.float32)}, rtol=0)


def test_a_choice_among_doubles_keeps_their_digits():
    model = written("""g (int64[2] at) => (int64[2] y) <double[2] table = {16777217, 2.5}> {
        chosen = Gather(table, at)
        y = Cast<to = 7>(chosen) }""")
    assert_agrees(model, {"at": np.int64([1, 0])})
