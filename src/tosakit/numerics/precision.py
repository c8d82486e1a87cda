"""The range and the precision of each floating-point type, as the accuracy rules use them."""

from dataclasses import dataclass
from functools import cache

import ml_dtypes
import numpy as np

from tosakit.numerics.block_scale import MXINT8_UNIT, real
from tosakit.numerics.dtypes import Array, DType


@dataclass(frozen=True, slots=True)
class Precision:
    fraction_bits: int
    normal_min: float
    highest: float
    lowest: float
    has_infinity: bool = False
    has_nan: bool = False
    may_flush: bool = False
    """Whether an implementation may flush subnormal values to zero."""
    is_fixed_point: bool = False

    def ulp(self, x: Array) -> Array:
        """The unit in the last place at each fp64 value. It is 0 at zero, infinity and NaN."""
        if self.is_fixed_point:
            return np.full(np.shape(x), self.normal_min)
        binade = np.maximum(np.ldexp(0.5, np.frexp(x)[1]), self.normal_min)
        return np.where(np.isfinite(x) & (x != 0), binade * 2.0**-self.fraction_bits, 0.0)


def is_real(dtype: DType) -> bool:
    """Whether a type stands for real numbers, which mxint8 does without floating point."""
    return dtype.is_float or dtype is DType.MXINT8


@cache
def precision(dtype: DType) -> Precision:
    if dtype is DType.MXINT8:
        lowest, highest = (limit * MXINT8_UNIT for limit in dtype.limits)
        return Precision(0, MXINT8_UNIT, highest, lowest, is_fixed_point=True)
    info = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call, unused-ignore]
    return Precision(
        int(info.nmant),
        float(info.smallest_normal),
        float(info.max),
        -float(info.max),
        has_infinity=dtype.bits > 8 or dtype is DType.FP8E5M2,
        has_nan=dtype.bits >= 8,
        may_flush=dtype.bits > 8,
    )


def in_fp64(x: Array, dtype: DType) -> Array:
    """Real numbers in fp64, block-scaled ones as records of fp64. Other arrays are unchanged."""
    if x.dtype.names:
        records = np.empty(x.shape, [("value", np.float64), ("scale", np.float64)])
        records["value"], records["scale"] = in_fp64(x["value"], dtype), real(x["scale"])
        return records
    if dtype is DType.MXINT8 and x.dtype == dtype.numpy:
        return np.asarray(x * MXINT8_UNIT)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return real(x) if dtype.is_float else x
