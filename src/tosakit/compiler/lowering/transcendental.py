"""Functions of real numbers, in fp32 and within the specification's error bounds.

Polynomials are Chebyshev interpolants over the stated intervals, constant term first.
"""

import math
from collections.abc import Callable, Sequence

from tosakit.compiler.expr import (
    Expr,
    clamp,
    compare,
    intrinsic,
    literal,
    minimum,
    require,
    select,
)
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.elementwise import ROUNDING_OFFSET, rounded_bits
from tosakit.kernels.types import F32, F64, I32, I64
from tosakit.versions import Version

_LN2_HEAD = 355 / 512
"""Short enough that its product with an exponent is exact."""
_LN2_TAIL = math.log(2) - _LN2_HEAD
_SIGNIFICAND_BITS = 23
_SIGNIFICAND_MASK = (1 << _SIGNIFICAND_BITS) - 1
_EXPONENT_BIAS = 127
_SQRT_HALF_BITS = 0x3F3504F3

# exp(r) for |r| <= ln(2) / 2
_EXP = (1.0, 1.0, 0.5, 0.16666576, 0.041666552, 0.008363247, 0.0013926268)
# erf(x) / x - 1 in x**2, for |x| <= 0.92
_ERF_NEAR = (0.12837915, -0.37612504, 0.11281911, -0.02676983, 0.0049976422, -0.0006012556)
# log(1 - erf(x)) / x for 0.92 <= x <= 3.95, beyond which erf rounds to 1
_ERF_FAR = (
    -1.1288947, -0.6341782, -0.107809976, 0.025102638,
    -0.004286616, 0.0004942117, -3.3723787e-05, 1.0063126e-06,
)  # fmt: skip
# (tanh(x) / x - 1) / x**2 in x**2, for |x| <= 0.55
_TANH_NEAR = (-0.3333333, 0.13333113, -0.05390943, 0.021309389, -0.0066102277)
# The series of (2 * atanh(s) / s - 2) / s**2 in s**2
_ATANH = (2 / 3, 2 / 5, 2 / 7, 2 / 9)
# The series of sin(r) / r in r**2, enough for |r| <= pi / 2
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8))
_PI_HEAD = 52707178 / 2**24
"""Short enough that its product with a count of half turns is exact, up to 2**27 of them."""
_PI_TAIL = math.pi - _PI_HEAD + math.sin(math.pi)
_ROUNDING_OFFSET_64 = 1.5 * 2**52


def _multiply_add(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    return intrinsic("fmuladd", a, b, c)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    result = literal(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(result, x, coefficient)
    return result


def _power_of_two(exponent: Expr) -> Expr:
    return ((exponent + _EXPONENT_BIAS) << _SIGNIFICAND_BITS).reinterpret(F32)


def _exp_parts(x: Expr) -> tuple[Expr, Expr]:
    """`m` and `n` such that exp(x) = m * 2**n, for |x| <= 104."""
    offset = _multiply_add(x, 1 / math.log(2), ROUNDING_OFFSET)
    whole = offset - ROUNDING_OFFSET
    rest = _multiply_add(whole, -_LN2_TAIL, _multiply_add(whole, -_LN2_HEAD, x))
    return _polynomial(rest, _EXP), rounded_bits(offset).within(-150, 128)


def _exp(x: Expr) -> Expr:
    significand, exponent = _exp_parts(clamp(x, -104.0, 89.0))
    half = exponent >> 1  # two factors reach both the subnormals and infinity
    return significand * _power_of_two(half) * _power_of_two((exponent - half).within(-75, 64))


def _moderate_exp(x: Expr) -> Expr:
    """For |x| <= 80."""
    significand, exponent = _exp_parts(x)
    return significand * _power_of_two(exponent)


def _log(x: Expr) -> Expr:
    """With x = (1 + excess) * 2**exponent, and 1 + excess from sqrt(1/2) to sqrt(2)."""
    is_subnormal = x < 2.0**-126
    bits = (select(is_subnormal, x * 2.0**24, x).reinterpret(I32) & 0x7FFFFFFF) - _SQRT_HALF_BITS
    exponent = (bits >> _SIGNIFICAND_BITS).to(F32) - select(is_subnormal, literal(24, F32), 0)
    excess = ((bits & _SIGNIFICAND_MASK) + _SQRT_HALF_BITS).reinterpret(F32) - 1
    s = excess / (excess + 2)
    square = s * s
    log = _multiply_add(s, _multiply_add(square, _polynomial(square, _ATANH), 0 - excess), excess)
    finite = _multiply_add(exponent, _LN2_HEAD, _multiply_add(exponent, _LN2_TAIL, log))
    special = select(compare("eq", x, 0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), finite, special)


def _sigmoid(x: Expr) -> Expr:
    small = _exp(intrinsic("copysign", x, -1))
    return select(x < 0, small, 1) / (small + 1)


def _tanh(x: Expr) -> Expr:
    size, square = minimum(intrinsic("fabs", x), 10.0), x * x
    near = _multiply_add(size * square, _polynomial(square, _TANH_NEAR), size)
    far = 1 - 2 / (_moderate_exp(size + size) + 1)
    return intrinsic("copysign", select(size < 0.55, near, far), x)


def _erf(x: Expr) -> Expr:
    size = minimum(intrinsic("fabs", x), 3.95)
    near = _multiply_add(size, _polynomial(size * size, _ERF_NEAR), size)
    far = 1 - _moderate_exp(size * _polynomial(size, _ERF_FAR))
    return intrinsic("copysign", select(size < 0.92, near, far), x)


def _sine(x: Expr, quarter_turns: int = 0) -> Expr:
    """In fp64, so that even the large angles of a rotary embedding keep all their bits."""
    angle, shift = x.to(F64), quarter_turns / 2
    offset = _multiply_add(angle, 1 / math.pi, shift) + _ROUNDING_OFFSET_64
    half_turns = offset - _ROUNDING_OFFSET_64 - shift
    rest = _multiply_add(half_turns, -_PI_TAIL, _multiply_add(half_turns, -_PI_HEAD, angle))
    rest = clamp(rest, -math.pi / 2, math.pi / 2)  # beyond 2**51 no angle has a fraction of a turn
    sine = rest * _polynomial(rest * rest, _SINE)
    return select((offset.reinterpret(I64) & 1) > 0, -0.0 - sine, sine).to(F32)


def _power(context: NodeContext) -> TensorExpr:
    base, exponent = context.number(0), context.number(1)
    may_be_negative = context.written_version < Version.V1_0
    size = intrinsic("fabs", base) if may_be_negative else base
    is_finite = (size < math.inf) & (intrinsic("fabs", exponent) < math.inf)
    is_defined = is_finite & ((size > 0) | ((size >= 0) & (exponent > 0)))
    power = _exp(exponent * _log(size))
    if may_be_negative:
        power = _with_sign_of_power(power, base, exponent)
    return context.result(require(power, is_defined))


def _with_sign_of_power(size: Expr, base: Expr, exponent: Expr) -> Expr:
    """A negative base has only whole powers, of which the odd ones are negative."""
    is_whole = compare("eq", intrinsic("floor", exponent), exponent)
    half = exponent * 0.5
    is_odd = is_whole & (intrinsic("floor", half) < half)
    signed = select(is_odd, intrinsic("copysign", size, base), size)
    return select(is_whole | (base >= 0), signed, math.nan)


def _function(function: Callable[[Expr], Expr]) -> Lowering:
    return lambda context: context.result(function(context.number(0)))


LOWERINGS: dict[str, Lowering] = {
    "CEIL": _function(lambda x: intrinsic("ceil", x)),
    "COS": _function(lambda x: _sine(x, quarter_turns=1)),
    "ERF": _function(_erf),
    "EXP": _function(_exp),
    "FLOOR": _function(lambda x: intrinsic("floor", x)),
    "LOG": _function(_log),
    "POW": _power,
    "RECIPROCAL": _function(lambda x: 1 / x),
    "RSQRT": _function(lambda x: 1 / intrinsic("sqrt", x)),
    "SIGMOID": _function(_sigmoid),
    "SIN": _function(_sine),
    "TANH": _function(_tanh),
}
