"""Block-scaled (MX) data: narrow values, each run of which shares a power-of-two scale."""

import math

import ml_dtypes
import numpy as np

from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to

MXINT8_UNIT = 1 / 64
_SCALE_EXPONENT_LIMIT = 127


def join(values: Array, scales: Array) -> Array:
    """The record array of a block-scaled tensor, from its values and its one scale per block."""
    records = np.empty(values.shape, [("value", values.dtype), ("scale", scales.dtype)])
    records["value"] = values
    records["scale"] = np.repeat(scales, values.shape[-1] // scales.shape[-1], axis=-1)
    return records


def split(records: Array, block_size: int) -> tuple[Array, Array]:
    """The values of a block-scaled tensor, and its one scale per block."""
    return records["value"].copy(), records["scale"][..., ::block_size].copy()


def real(x: Array) -> Array:
    """The numbers that a plain or block-scaled array stands for, in fp64."""
    if x.dtype.names is None:
        return x.astype(np.float64, copy=False)
    unit = MXINT8_UNIT if x.dtype["value"] == DType.MXINT8.numpy else 1.0
    return np.asarray(real(x["value"]) * unit * real(x["scale"]))


def quantize(x: Array, dtype: DType, block_size: int) -> Array:
    """`x` as a block-scaled tensor, each block with the least scale that avoids overflow."""
    values, scales = split(unrounded_blocks(x, dtype, block_size), block_size)
    if dtype is DType.MXINT8:
        narrow = np.rint(np.nan_to_num(values) / MXINT8_UNIT).clip(*dtype.limits).astype(np.int8)
    else:
        narrow = round_to(values, dtype)
    return join(narrow, scales.astype(DType.FP8UE8M0.numpy))


def unrounded_blocks(x: Array, dtype: DType, block_size: int) -> Array:
    """As `quantize`, but as records of fp64 whose values are not yet rounded."""
    blocks = real(x).reshape(*x.shape[:-1], -1, block_size)
    scales = _block_scales(np.abs(blocks).max(axis=-1), dtype)
    return join((blocks / scales[..., None]).reshape(x.shape), scales)


def _block_scales(peak: Array, dtype: DType) -> Array:
    fraction, exponent = np.frexp(peak / _overflow_threshold(dtype))
    if dtype is DType.FP8E4M3:
        # Its greatest value is even, so the threshold itself still rounds down.
        exponent = exponent - (fraction == 0.5)
    exponent = np.where(peak == 0, -_SCALE_EXPONENT_LIMIT, exponent)
    scales = np.ldexp(1.0, exponent.clip(-_SCALE_EXPONENT_LIMIT, _SCALE_EXPONENT_LIMIT))
    return np.where(np.isfinite(peak), scales, np.nan)


def _overflow_threshold(dtype: DType) -> float:
    """Half a unit in the last place above the type's greatest value."""
    if dtype is DType.MXINT8:
        return (dtype.limits[1] + 0.5) * MXINT8_UNIT
    info = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call, unused-ignore]
    greatest = float(info.max)
    return greatest + math.ldexp(0.5, math.floor(math.log2(greatest)) - int(info.nmant))
