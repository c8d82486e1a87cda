"""Each way of computing RESCALE gives the specification's bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engines import assert_engines_agree, fallbacks, outcome, run_on_kernels
from tests.support.random_graphs import I8, I16, I32, GraphMaker

MULTIPLIERS = st.one_of(
    st.integers(0, 2**31 - 1), st.sampled_from([0, 1, 2**30, 2**30 + 1, 3 << 29, 2**31 - 1])
)
SHIFTS = st.one_of(st.integers(2, 62), st.integers(30, 34))


def rescale(maker, x, scales, dtype, mode, output_zp=0):
    const, (multipliers, shifts) = maker.builder.const, zip(*scales, strict=True)
    zero_points = const([0], x.type.dtype), const([output_zp], dtype)
    operands = [x, const(multipliers, I32), const(shifts, I8), *zero_points]
    attrs = {"scale32": True, "per_channel": len(scales) > 1, "rounding_mode": mode}
    return maker.finish(maker.builder.add("RESCALE", operands, dtype, **attrs))


def telling_values(multiplier, shift, dtype):
    """The extremes that the REQUIRE allows, and the values on each side of rounding steps."""
    limit = min(1 << shift - 1, dtype.limits[1] + 1)
    halves = np.arange(-301, 302, 2, dtype=object) << shift - 1
    steps = [(halves + nudge) // max(multiplier, 1) for nudge in (-(2**30), 0, 2**30)]
    values = [*np.concatenate([step + by for step in steps for by in (-1, 0, 1)]), -limit, limit]
    return np.clip(np.array(values, object), -limit, limit - 1).astype(np.int64)


@settings(max_examples=200)
@given(
    scales=st.lists(st.tuples(MULTIPLIERS, SHIFTS), min_size=1, max_size=9),
    source=st.sampled_from([I8, I16, I32]),
    result=st.sampled_from([(I8, -128), (I8, 0), (I8, 127), (I16, 0), (I32, 0)]),
    mode=st.sampled_from(["SINGLE_ROUND", "DOUBLE_ROUND", "DOUBLE_ROUND"]),
)
def test_values_at_the_rounding_steps(scales, source, result, mode):
    maker = GraphMaker(0)
    values = np.stack([telling_values(*scale, source) for scale in scales], axis=-1)
    x = maker.input(source, values.shape, values)
    graph, inputs = rescale(maker, x, scales, result[0], mode, result[1])
    assert run_on_kernels(graph, inputs) is not None
    assert_engines_agree(graph, inputs)


@pytest.mark.parametrize(
    ("mode", "expected"), [("SINGLE_ROUND", [0, 0]), ("DOUBLE_ROUND", [1, -1])]
)
def test_the_two_roundings_differ(mode, expected):
    maker = GraphMaker(0)
    case = rescale(maker, maker.input(I32, (2,), [1, -2]), [(2**30, 32)], I32, mode)
    (result,) = run_on_kernels(*case).values()
    assert result.tolist() == expected


@pytest.mark.parametrize("value", [2**19, -(2**19) - 1])
@pytest.mark.parametrize("place", [0, 40, 76])
def test_one_value_out_of_range_is_flagged_and_explained(value, place):
    maker, values = GraphMaker(0), np.zeros(77)
    values[place] = value
    case = rescale(maker, maker.input(I32, (77,), values), [(2**30 + 5, 20)], I8, "SINGLE_ROUND")
    assert run_on_kernels(*case) is None
    assert f"[rescale-range]: at element [{place}]" in outcome(*case, "fast")


def test_very_many_channels():
    maker, count = GraphMaker(0), 65537
    scales = [(2**30 + channel, 30 + channel % 9) for channel in range(count)]
    assert_engines_agree(*rescale(maker, maker.input(I32, (count,)), scales, I32, "DOUBLE_ROUND"))


def test_inexact_rounding_is_left_to_the_reference_engine():
    maker = GraphMaker(0)
    graph, _ = rescale(maker, maker.input(I32, (4,)), [(2**30, 40)], I8, "INEXACT_ROUND")
    assert fallbacks(graph) == ["RESCALE"]
