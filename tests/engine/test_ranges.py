"""An expression's range holds its value. Dropped REQUIREs and narrowed types rest on that."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from tosakit.compiler.expr import Expr, Unsupported, maximum, minimum, select
from tosakit.kernels.types import I8, I16, I32, I64

TYPES = st.sampled_from([I8, I16, I32, I64])
ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor)
OPERATIONS = [  # on expressions, and on Python's integers
    *((each, each) for each in ARITHMETIC),
    (lambda a, b: a << (b & 31), lambda a, b: a << (b & 31)),
    (lambda a, b: a >> (b & 63), lambda a, b: a >> (b & 63)),
    (maximum, max),
    (minimum, min),
    (lambda a, b: select(a < b, b, a), max),
    (lambda a, b: a.to(I8), lambda a, b: (a + 128) % 256 - 128),
    (lambda a, b: b.to(I16).unsigned(), lambda a, b: b % 65536),
]


@st.composite
def operands(draw):
    """An expression with some range, and a value that is often at an end of it."""
    type = draw(TYPES)
    numbers = st.integers(*type.limits) | st.integers(-2, 2) | st.sampled_from(type.limits)
    low, middle, high = sorted(draw(st.tuples(numbers, numbers, numbers)))
    return Expr("total", type, range=(low, high)), draw(st.sampled_from([low, middle, high]))


@settings(max_examples=200)
@given(operands(), operands(), st.sampled_from(OPERATIONS))
def test_any_operation_on_the_result_of_another(left, right, first):
    def apply(operation, a, b):
        try:
            expr = operation[0](a[0], b[0])
        except Unsupported:
            return a
        value = operation[1](a[1], b[1])
        assert expr.low <= value <= expr.high
        assert expr.type.holds(expr.low, expr.high)
        return expr, value

    result = apply(first, left, right)
    for second in OPERATIONS:
        apply(second, result, left)
