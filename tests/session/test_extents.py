"""Extents against plain integers: whatever passes a trace's guards has that trace's results."""

import operator
import random
from itertools import product

import pytest

from tosakit.ir.extents import dimension, is_fixed, larger, same, smaller, value_of
from tosakit.ir.tracing import Variants, generalised

_STEPS = (
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
    *(min, max, larger, smaller),
    lambda a, b: a if a == b else a + 1,
    lambda a, b: a if a <= b else -b,
    lambda a, b: abs(a) if b else int(a),
)


def program(seed, sizes):
    rng, values = random.Random(seed), [*sizes, 1, 2, -3, 8]
    try:
        for _ in range(6):
            values.append(rng.choice(_STEPS)(rng.choice(values), rng.choice(values)))
    except ZeroDivisionError:
        return []
    return values


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_traced_arithmetic_is_that_of_integers(first_seed):
    for seed in range(first_seed, first_seed + 100):
        variants = Variants(lambda seed=seed: program(seed, map(dimension, (0, 1))), "computing")
        for sizes in product((2, 3, 8, 11), repeat=2):
            assert [value_of(x, sizes) for x in variants.at(sizes)] == program(seed, sizes), seed


def test_a_size_that_equals_a_sum_becomes_that_sum():
    past, length, total = map(dimension, range(3))

    def make():
        assert not same(total, past + length)
        return total == past + length and (total * 6 * length) // (past + length)

    variants = Variants(make, "computing")
    assert same(variants.at((5, 3, 8)), 6 * length)
    assert variants.at((9, 2, 11)) is variants.at((5, 3, 8))
    assert variants.at((9, 2, 12)) is False


def test_only_equal_sizes_of_one_name_share_a_dimension():
    calls = [((4, 4, 1), ("n", None, "m")), ((4, 4, 7), ("n", 4, "n"))]
    (first, second), sizes = generalised(calls)
    assert sizes == (4, 4, 7)
    assert same(first[0], second[0])
    assert not same(first[0], first[1])
    assert is_fixed(first[2], second[1])
