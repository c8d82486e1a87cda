"""Holding a large constant once, though each lowering and each plan works it out anew."""

from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

from tosakit.numerics.dtypes import Array

LARGE_BYTES = 1 << 18
_SAMPLES = 64
_ALIVE: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()


def held_once(array: Array) -> Array:
    """An equal array that is still in use, or else this one, which must never change."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    is_in_a_file = not owner.flags.owndata  # which the array would keep alive for another model
    if array.nbytes < LARGE_BYTES or is_in_a_file or array.dtype.names:
        return array
    samples = array.flat[:: array.size // _SAMPLES].tobytes()
    known = _ALIVE.setdefault((array.dtype, array.shape, array.strides, samples), array)
    bits = f"u{array.itemsize}"
    return known if known is array or np.array_equal(known.view(bits), array.view(bits)) else array
