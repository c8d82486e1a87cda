"""Floating point on kernels: the specification's error bounds, and its special values."""

import numpy as np
import pytest

from tests.support.engines import assert_engines_agree, fallbacks, outcome, run_on_kernels
from tests.support.random_graphs import BF16, BOOL, FP16, FP32, I8, I16, I32, GraphMaker
from tosakit.kernels.targets import TARGET_VARIABLE
from tosakit.numerics import floats
from tosakit.numerics.dtypes import DType
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.build import Build
from tosakit.versions import Version

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, np.inf, -np.inf, np.nan, 1e-40, -1e-40, 3e38, -3e38]
TINY, EPSILON = 2.0**-126, 2.0**-23


def single(op, dtype, *arrays, output=None, version=Version.V1_1, **attrs):
    maker = GraphMaker(0, version)
    with np.errstate(over="ignore"):
        operands = [maker.input(dtype, np.shape(array), array) for array in arrays]
    extra = {"MUL": [I8], "NEGATE": [dtype, dtype]}.get(op, [])
    operands += [maker.builder.const([0], each) for each in extra]
    graph, inputs = maker.finish(maker.builder.add(op, operands, output, **attrs))
    assert not fallbacks(graph)
    return graph, inputs


def sweep():
    """Every 4099th fp32, and the interval where the functions bend."""
    everywhere = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    near = np.linspace(-12, 12, 400_001, dtype=np.float32)
    return np.concatenate([everywhere[~np.isnan(everywhere)], near, np.float32(SPECIAL)])


def ulps(count):
    return lambda x, y: count * np.exp2(np.floor(np.log2(np.maximum(np.abs(y), TINY)))) * EPSILON


def relative(factor):
    return lambda x, y: factor(np.abs(x)) * np.maximum(np.abs(y), TINY) * EPSILON


BOUNDS = {  # none is looser than the specification's
    "EXP": (np.exp, relative(lambda x: 3)),
    "LOG": (np.log, relative(lambda x: 5)),
    "SIGMOID": (lambda x: 1 / (1 + np.exp(-x)), relative(lambda x: 2 * (1 + np.minimum(x, 1)))),
    "TANH": (np.tanh, relative(lambda x: 4)),
    "ERF": (floats.erf, ulps(5)),
    "RECIPROCAL": (lambda x: 1 / x, ulps(1)),
    "RSQRT": (lambda x: 1 / np.sqrt(x), ulps(2)),
    "SIN": (np.sin, lambda x, y: ulps(0.51)(x, y) + np.abs(x, dtype=float) * 2.0**-51),
    "COS": (np.cos, lambda x, y: ulps(0.51)(x, y) + np.abs(x, dtype=float) * 2.0**-51),
    "FLOOR": (np.floor, ulps(0)),
    "CEIL": (np.ceil, ulps(0)),
}


@pytest.mark.parametrize("op", BOUNDS)
def test_functions_meet_their_bounds(op):
    function, bound = BOUNDS[op]
    x = sweep()
    (actual,) = run_on_kernels(*single(op, FP32, x)).values()
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        is_close = np.abs(actual - exact) <= bound(x, exact)
    is_right = np.where(np.isfinite(rounded), is_close, actual == rounded)
    assert (is_right | (np.isnan(exact) & np.isnan(actual))).all(), x[~is_right & ~np.isnan(exact)]
    zeros = exact == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(exact[zeros]))


def test_power_meets_its_bound():
    rng = np.random.default_rng(0)
    base = np.exp(rng.uniform(-9, 9, 100_000)).astype(np.float32)
    exponent = rng.uniform(-9, 9, base.size).astype(np.float32)
    base[:2], exponent[:2] = [0, 1], [2, 0]
    (actual,) = run_on_kernels(*single("POW", FP32, base, exponent)).values()
    exact = np.power(base, exponent, dtype=np.float64)
    logarithm = np.abs(np.log(np.maximum(exact, TINY)))
    assert (np.abs(actual - exact) <= exact * (3 + 2 * logarithm) * EPSILON).all()


@pytest.mark.parametrize(("base", "exponent"), [(-1, 2), (0, 0), (np.inf, 1), (2, np.nan)])
def test_power_outside_its_domain_is_unpredictable(base, exponent):
    assert "pow-domain" in outcome(*single("POW", FP32, [base], [exponent]), "fast")


def test_before_1_0_a_negative_base_stays_on_kernels():
    bases = [[-2.5], [-1], [-0.0], [0], [3]]
    exponents = [[1e-45, 0.5, 1, 2, 3, 2**24 - 1, 2**24, 3e38]]
    for rows, columns in ((bases, exponents), (bases[:2], -np.array(exponents)), ([[-2]], [[0]])):
        case = single("POW", FP32, rows, columns, version=Version.V0_80)
        (fast,), (plain,) = run_on_kernels(*case).values(), outcome(*case, "reference").values()
        np.testing.assert_allclose(fast, plain, rtol=1e-6)
        numbers = ~np.isnan(plain)
        np.testing.assert_array_equal(np.signbit(fast[numbers]), np.signbit(plain[numbers]))


def assert_same_bits(graph, inputs):
    """Zeros must have the same sign too."""
    assert_engines_agree(graph, inputs)
    (fast,), (plain,) = (outcome(graph, inputs, each).values() for each in ("fast", "reference"))
    numbers = ~np.isnan(plain.astype(np.float32))
    assert fast[numbers].tobytes() == plain[numbers].tobytes()


@pytest.mark.parametrize("dtype", [FP32, FP16, BF16])
@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        *((op, {}) for op in ("ADD", "SUB", "MUL")),
        *((op, {"output": BOOL}) for op in ("EQUAL", "GREATER", "GREATER_EQUAL")),
        *((op, {"nan_mode": m}) for op in ("MAXIMUM", "MINIMUM") for m in ("PROPAGATE", "IGNORE")),
    ],
)
def test_every_pair_of_special_values(op, attrs, dtype):
    assert_same_bits(*single(op, dtype, [SPECIAL], np.transpose([SPECIAL]), **attrs))


@pytest.mark.parametrize("op", ["ABS", "NEGATE"])
def test_signs(op):
    assert_same_bits(*single(op, FP32, SPECIAL))


@pytest.mark.parametrize("nan_mode", ["PROPAGATE", "IGNORE"])
class TestNanModes:
    @pytest.mark.parametrize("bounds", [(0.0, 6.0), (-1.0, 0.0), (0.0, np.inf), (-np.inf, -0.0)])
    def test_clamp(self, nan_mode, bounds):
        attrs = {"min_val": bounds[0], "max_val": bounds[1], "nan_mode": nan_mode}
        assert_same_bits(*single("CLAMP", FP32, SPECIAL, **attrs))

    @pytest.mark.parametrize("op", ["REDUCE_MAX", "REDUCE_MIN", "ARGMAX", "ARGMIN"])
    @pytest.mark.parametrize(("shape", "axis"), [((300, 3), 1), ((3, 300), 0), ((99, 19), 1)])
    def test_reductions(self, nan_mode, op, shape, axis):
        x = np.random.default_rng(0).choice([*SPECIAL, np.nan], shape)
        output = I32 if op.startswith("ARG") else None
        assert_engines_agree(*single(op, FP32, x, output=output, axis=axis, nan_mode=nan_mode))

    def test_max_pool(self, nan_mode):
        x = np.random.default_rng(0).choice([-np.inf, np.nan, np.nan, -1], (1, 5, 5, 20))
        window = {"kernel": [2, 2], "stride": [1, 1], "pad": [1] * 4}
        assert_engines_agree(*single("MAX_POOL2D", FP32, x, nan_mode=nan_mode, **window))


@pytest.mark.parametrize("dtype", [I8, I16, I32, FP16, BF16])
def test_casts_from_fp32_round_to_even_and_saturate(dtype):
    x = np.concatenate([sweep(), np.arange(-600, 600) / 2, [2.0**31, -(2.0**31), 2**23 + 1]])
    assert_same_bits(*single("CAST", FP32, x[~np.isnan(x) | dtype.is_float], output=dtype))


@pytest.mark.parametrize("dtype", [FP16, BF16, DType.FP8E4M3, DType.FP8E5M2])
def test_every_narrow_float_widens_exactly(dtype):
    every = np.arange(1 << dtype.bits).astype(f"u{dtype.bits // 8}").view(dtype.numpy)
    with np.errstate(invalid="ignore"):
        assert_same_bits(*single("CAST", dtype, every, output=FP32))


def test_nan_cast_to_an_integer_is_unpredictable():
    assert "cast-nan" in outcome(*single("CAST", FP32, [1, np.nan], output=I8), "fast")


@pytest.mark.parametrize("op", ["REDUCE_SUM", "REDUCE_PRODUCT"])
@pytest.mark.parametrize("axis", [0, 1])
def test_sums_and_products(op, axis):
    x = np.random.default_rng(0).uniform(0.9, 1.1, (37, 151))
    case = single(op, FP32, x, axis=axis)
    (fast,), (plain,) = run_on_kernels(*case).values(), outcome(*case, "reference").values()
    np.testing.assert_allclose(fast, plain, rtol=x.shape[axis] * EPSILON / 2)


@pytest.mark.parametrize(
    "factors",
    [[1e38, 1e-38] * 400, [[1e30] * 9, [1e30] * 9, [1e-30] * 9], [1e-30, 1e-30, 1e30]],
    ids=["alternating", "by way of 1e60", "by way of 1e-60"],
)
def test_a_product_leaves_the_range_of_fp32_only_if_its_result_does(factors):
    case = single("REDUCE_PRODUCT", FP32, factors, axis=0)
    (actual,) = run_on_kernels(*case).values()
    exact = np.float32(factors).prod(0, np.float64, keepdims=True)
    np.testing.assert_allclose(actual, exact, rtol=EPSILON)


@pytest.mark.parametrize("dtype", [FP32, FP16])
def test_average_pool_and_bilinear_resize(dtype):
    maker = GraphMaker(0)
    add, shape = maker.builder.add, maker.builder.shape
    x = maker.input(dtype, (2, 7, 6, 5), maker.rng.uniform(-1, 1, (2, 7, 6, 5)))
    window = {"kernel": [3, 2], "stride": [2, 1], "pad": [1, 1, 1, 0], "acc_type": FP32}
    pooled = add("AVG_POOL2D", [x, maker.zero_point(dtype), maker.zero_point(dtype)], **window)
    geometry = shape([3, 1, 6, 2]), shape([-1, -2]), shape([1, 2])
    graph, inputs = maker.finish(pooled, add("RESIZE", [x, *geometry], mode="BILINEAR"))
    assert not fallbacks(graph)
    expected, tolerance = outcome(graph, inputs, "reference"), 2 * np.finfo(dtype.numpy).eps
    for name, actual in run_on_kernels(graph, inputs).items():
        np.testing.assert_allclose(actual, expected[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize("op", ["FLOOR", "CEIL"])
def test_the_portable_target_rounds_without_the_c_library(op, monkeypatch):
    monkeypatch.setenv(TARGET_VARIABLE, "portable")
    x = sweep()
    graph, inputs = single(op, FP32, x)
    (actual,) = run_on_kernels(graph, inputs).values()
    assert actual.tobytes() == BOUNDS[op][0](x).tobytes()
    library = Build(graph, Interpreter(graph), observed=False).library
    assert library.objects
    assert not any(f"{op.lower()}f".encode() in code for code in library.objects.values())
