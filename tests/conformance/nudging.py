"""Results on both sides of the edge of what tosakit accepts, found by bisection."""

import numpy as np

from tosakit.judge.comparison import compare
from tosakit.numerics.dtypes import DType
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import in_fp64
from tosakit.ops.accuracy import DotProduct


def moved(array, dtype, steps):
    """Each element so many representable values up, but no farther than the type goes."""
    if not dtype.is_float:
        return (array.astype(object) + steps).clip(*dtype.limits).astype(array.dtype)
    bits = array.view(f"u{array.itemsize}").astype(np.int64)
    if dtype is DType.FP8UE8M0:
        return (bits + steps).clip(0, 255).astype(np.uint8).view(array.dtype)
    sign = 1 << dtype.bits - 1
    rank = (np.where(bits & sign, sign - bits, bits) + steps).clip(1 - sign, sign - 1)
    return np.where(rank < 0, sign - rank, rank).astype(f"u{array.itemsize}").view(array.dtype)


def one_element(array, dtype, offset, direction, field=None):
    """A family of results, by the number of steps that one element has moved."""

    def member(steps):
        result = array.copy()
        flat = (result[field] if field else result).reshape(-1)
        start = offset - offset % 32 if field == "scale" else offset
        place = slice(start, start + (32 if field == "scale" else 1))
        flat[place] = moved(flat[place], dtype, direction * steps)
        return result

    return member, 1 << min(dtype.bits, 32)


def every_element(expected, array, signs):
    """A family of dot products with ever larger errors, of one sign or of both."""
    margin = compare(expected, array).margin
    is_bounded = np.isfinite(margin) & np.isfinite(expected.reference)
    errors = np.where(is_bounded, margin, 0) * np.resize(signs, array.shape)

    def member(steps):
        return round_to(np.asarray(expected.reference + errors * steps / 4096), expected.type.dtype)

    return member, 4096


def families(expected, array, rng):
    dtype = expected.type.dtype
    plain = array["value"] if array.dtype.names else array
    candidates = np.flatnonzero(np.isfinite(in_fp64(plain, dtype)))
    for direction in (1, -1) if plain.size else ():
        offset = int(rng.choice(candidates if candidates.size else plain.size))
        if array.dtype.names:
            yield one_element(array, dtype, offset, direction, "value")
            yield one_element(array, DType.FP8UE8M0, offset, direction, "scale")
        else:
            yield one_element(array, dtype, offset, direction)
    if isinstance(expected.criterion, DotProduct):
        yield every_element(expected, array, [1])
        yield every_element(expected, array, [1, -1])


def edge(family, accepts):
    """The last member that is accepted and the first that is not, or the last of all."""
    member, outside = family
    if accepts(member(outside)):
        return [member(outside)]
    inside = 0
    while outside - inside > 1:
        middle = (inside + outside) // 2
        inside, outside = (middle, outside) if accepts(member(middle)) else (inside, middle)
    return [member(inside), member(outside)]
