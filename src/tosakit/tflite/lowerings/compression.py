"""Constants that TFLite Micro unpacks as it runs."""

import math

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.registry import lowers
from tosakit.tflite.tensors import TfliteTensor

_HEADER_BYTES = 16
_LOOK_UP = 0
_VERSION = 1


@lowers("TFLM_DECODE")
def decode(op: Invocation) -> list[Value]:
    """Each output has two inputs: packed indices, and a header with a table for each channel."""

    def stored(at: int) -> Array:
        if (data := op.tensor(at).data) is None:
            raise Malformed(f"its input {at} must be a constant")
        return data

    outputs = enumerate(op.operator.outputs)
    return [sym.constant(_decoded(stored(2 * at), stored(2 * at + 1), x)) for at, x in outputs]


def _decoded(packed: Array, described: Array, tensor: TfliteTensor) -> Array:
    tensor.require_usable()
    if described.size < _HEADER_BYTES:
        raise Malformed(f"the header for {tensor.name!r} is cut short")
    method, version, _, _, method_version, flags, stride = described[:7].tolist()
    if (method, version, method_version) != (_LOOK_UP, _VERSION, _VERSION):
        raise Refusal("it has a lowering only for look-up tables of version 1")
    width, count = flags & 7, math.prod(sym.affordable(tensor.shape))
    if not 0 < width * count <= 8 * packed.size:
        raise Malformed(f"{packed.size:,} bytes do not hold the indices for {tensor.name!r}")
    bits = np.unpackbits(packed, count=width * count).reshape(count, width)
    places = (np.packbits(bits, 1) >> 8 - width).reshape(tensor.shape).astype(np.int64)
    if tensor.scales.size > 1:
        if not 0 <= tensor.axis < places.ndim:
            raise Malformed(f"{tensor.name!r} has scales along an axis that it lacks")
        places += np.indices(tensor.shape, sparse=True)[tensor.axis] * stride
    entries = (described.size - _HEADER_BYTES) // tensor.dtype.itemsize
    if places.max() >= entries:
        raise Malformed(f"an index for {tensor.name!r} lies outside its table")
    return np.asarray(np.frombuffer(described, tensor.dtype, entries, _HEADER_BYTES)[places])
