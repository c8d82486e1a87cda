"""Giving a sample the shape and the type of a model's input."""

import math

import numpy as np

from tosakit.errors import malformed
from tosakit.ir.types import DYNAMIC, Shape, TensorType, format_shape
from tosakit.numerics.containers import first_index
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.model import TensorInfo

_MOST_CLIPPED, _LEAST_LEVELS = 0.2, 4


def fitted(array: Array, port: TensorInfo) -> Array:
    """With the axes of size 1 that it lacks, and quantised if the input takes integers."""
    array = array.reshape(_shape(array.shape, port))
    if array.dtype.kind in "biu" and port.dtype == np.float32:
        facts = f"the sample holds {array.dtype}, but {port.name!r} takes {port.element}"
        raise malformed("input-type", f"{facts}; save floats, normalised as the model wants them")
    if array.dtype.kind != "f" or port.dtype.kind not in "iu":
        return array
    if port.scale is None:
        facts = f"the sample holds {array.dtype}, but {port.name!r} takes {port.element}"
        raise malformed("input-type", f"{facts} and has no scale; give one with --input-scale")
    if np.isnan(array).any():
        place = list(first_index(np.isnan(array)))
        raise malformed("input-range", f"the sample holds NaN at {place}, which has no integer")
    info = np.iinfo(port.dtype)
    low, high = (info.min, info.max)
    if port.tosa_type and port.tosa_type.numpy == port.dtype:  # int4 and int48 are narrower
        low, high = port.tosa_type.dtype.limits
    with np.errstate(over="ignore"):
        steps = np.rint(array.astype(np.float32) / np.float32(port.scale))
    codes = steps.astype(float) + (port.zero_point or 0)
    return np.asarray(codes.clip(low, min(high, 2.0**62)), port.dtype)


def poor_fit(array: Array, port: TensorInfo) -> str | None:
    """What quantising does to floats that were prepared for another range."""
    if array.dtype.kind != "f" or port.dtype.kind not in "iu" or not port.scale or not array.size:
        return None
    kept = (fitted(array, port).astype(float) - (port.zero_point or 0)) * port.scale
    low, high = float(array.min()), float(array.max())
    facts = f"its values run from {low:.3g} to {high:.3g}, of which {port.name!r}"
    if (share := np.mean(np.abs(kept.ravel() - array.ravel()) > 2 * port.scale)) > _MOST_CLIPPED:
        return f"{facts} clips {share:.0%}"
    if (levels := np.unique(kept).size) < min(_LEAST_LEVELS, np.unique(array).size):
        return f"{facts} keeps only {levels} levels, in steps of {port.scale:.3g}"
    return None


def _shape(given: Shape, port: TensorInfo) -> Shape:
    if port.sizes is None:
        return given
    for shape in (given, (1, *given)):
        if TensorType(DType.BOOL, port.sizes).admits_shape(shape):
            return shape
    wanted = (1, *port.sizes[1:]) if port.sizes[:1] == (DYNAMIC,) else port.sizes
    have, want = ([size for size in shape if size != 1] for shape in (given, wanted))
    if DYNAMIC not in wanted and have in (want, [math.prod(wanted)]):
        return wanted
    message = f"a sample has shape {format_shape(given)}, but {port.name!r} is {port.type_text}"
    advice = "; transpose the samples" if sorted(have) == sorted(want) else ""
    raise malformed("input-shape", message + advice, tensor=port.name)
