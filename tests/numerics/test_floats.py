"""Rounding and the error function, against exact arithmetic and the C library."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tosakit.numerics import floats
from tosakit.numerics.block_scale import quantize, real, split
from tosakit.numerics.dtypes import DType


@pytest.mark.parametrize("dtype", [DType.BF16, DType.FP16, DType.FP8E4M3, DType.FP8E5M2])
@given(data=st.data(), nudge=st.sampled_from([-1, 0, 1]), sign=st.sampled_from([-1, 1]))
def test_a_value_next_to_a_tie_is_rounded_once(dtype, data, nudge, sign):
    code = data.draw(st.integers(0, 0x7A << dtype.bits - 8))
    below, above = np.array([code, code + 1], f"u{dtype.bits // 8}").view(dtype.numpy).astype(float)
    tie = (below + above) / 2
    value = math.nextafter(tie, nudge * math.inf) if nudge else tie
    nearest = above if Fraction(value) > Fraction(tie) or (not nudge and code % 2) else below
    assert float(floats.round_to(np.array(sign * value), dtype)) == sign * nearest


def test_overflow_gives_infinity_or_nan_if_there_is_none():
    huge = np.array([1e300, -1e300])
    assert floats.round_to(huge, DType.BF16).astype(float).tolist() == [math.inf, -math.inf]
    assert np.isnan(floats.round_to(huge, DType.FP8E4M3).astype(float)).all()


@given(st.floats(-7, 7) | st.floats(allow_nan=False))
def test_erf(x):
    assert abs(floats.erf(np.array(x)) - math.erf(x)) <= 2 * math.ulp(math.erf(x))


@pytest.mark.parametrize("dtype", [DType.FP4E2M1, DType.FP6E3M2, DType.FP8E4M3, DType.MXINT8])
@given(peak=st.floats(2.0**-100, 2.0**100))
def test_a_block_gets_the_least_scale_that_holds_its_peak(dtype, peak):
    greatest, precision = {
        DType.FP4E2M1: (6, 2**-2),
        DType.FP6E3M2: (28, 2**-3),
        DType.FP8E4M3: (448, 2**-4),
        DType.MXINT8: (127 / 64, 2**-7),
    }[dtype]
    block = quantize(np.linspace(0, peak, 32), dtype, 32)
    assert abs(real(block)[-1] - peak) <= precision * peak * 1.01
    assert peak > greatest * real(split(block, 32)[1]).item() / 2
