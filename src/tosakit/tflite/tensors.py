"""A tensor's declaration, and the elements of a constant."""

import math
from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np

from tosakit.formats.flatbuffers.schema import Document
from tosakit.formats.packing import packed_size, unpack
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic import Refusal, affordable
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import Type, holder

_OPAQUE = ("STRING", "RESOURCE", "VARIANT")
_NARROW = {"INT4": ml_dtypes.int4, "INT2": ml_dtypes.int2, "BFLOAT16": ml_dtypes.bfloat16}


def element_type(name: str | int) -> Type:
    """`object` for what is no array of numbers, and for a type that is newer than the layout."""
    if isinstance(name, int) or name in _OPAQUE:
        return np.dtype(object)
    return np.dtype(_NARROW.get(name, name.lower()))


@dataclass(frozen=True, eq=False)
class TfliteTensor:
    name: str
    """No other tensor of its subgraph has it."""
    type: str | int
    shape: Shape
    """If some sizes are dynamic, the one that the model starts with."""
    dynamic_axes: tuple[int, ...]
    scales: Array
    """float32: none, one, or one for each place along `axis`."""
    zero_points: Array
    axis: int
    data: Array | None
    """The bytes of a constant."""
    sparsity: Document | None
    is_variable: bool
    obstacle: str | None
    """Why it cannot be used, if its data or its quantisation is of a kind that is not read."""

    @property
    def dtype(self) -> Type:
        return element_type(self.type)

    @property
    def coding(self) -> tuple[float, int] | tuple[None, None]:
        """The scale and the zero point, if it is quantised as a whole."""
        if self.scales.size != 1 or self.dtype.kind not in "iu" or not self.scales[0] > 0:
            return None, None
        return float(self.scales[0]), int(self.zero_points[0])

    def require_usable(self) -> None:
        if self.obstacle:
            raise Refusal(f"the tensor {self.name!r} {self.obstacle}")
        if self.dtype.kind == "O":
            kind = self.type if isinstance(self.type, str) else f"the unknown type {self.type}"
            raise Refusal(f"the tensor {self.name!r} holds {kind}, which TOSA does not have")
        holder(self.dtype)

    @cached_property
    def array(self) -> Array:
        """A constant's elements, with none left out. Those narrower than a byte are int8."""
        self.require_usable()
        if self.sparsity is None:
            return self._elements(math.prod(self.shape)).reshape(self.shape)
        places = _stored_places(self.shape, self.sparsity, self.name)
        stored = self._elements(places.size)
        dense = np.zeros(math.prod(self.shape), stored.dtype)
        dense[places] = stored
        return dense.reshape(self.shape)

    def _elements(self, count: int) -> Array:
        data = np.zeros(0, np.uint8) if self.data is None else self.data
        bits = {"INT4": 4, "INT2": 2}.get(str(self.type), 8 * self.dtype.itemsize)
        if data.size < (needed := packed_size(count, bits)):
            facts = f"has {data.size:,} bytes, but its {count:,} elements take {needed:,}"
            raise Malformed(f"the constant {self.name!r} {facts}")
        if bits == 2:
            pairs = data[:needed, None] << np.array([6, 4, 2, 0], np.uint8)
            return np.asarray(pairs.view(np.int8) >> 6).ravel()[:count]
        if bits == 4 or self.type == "BOOL":
            return unpack(data, DType.INT4 if bits == 4 else DType.BOOL, count)
        return np.require(data[:needed].view(self.dtype), requirements="A")


def _stored_places(shape: Shape, sparsity: Document, name: str) -> Array:
    """The row-major place of each stored element of a sparse tensor.

    The tensor's axes, in blocks, and then the axes within a block, are walked in some order. Along
    each, either every index is stored or a list of them, as in compressed sparse rows.
    """
    order, blocked = sparsity.get("traversal_order", ()), sparsity.get("block_map", ())
    levels, rank = sparsity.get("dimensions", ()), len(affordable(shape))
    fault = Malformed(f"the sparse indices of {name!r} do not fit its shape {list(shape)}")
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise fault
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].get("dense_size", 0)
        if not 0 <= axis < rank or block < 1 or sizes[axis] % block:
            raise fault
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = sizes[axis] // block, strides[axis] * block
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if not level.get("is_sparse"):
            affordable([places.size, sizes[axis]])
            places = (places[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        ends, indices = (
            np.array(level.get(key, {}).get("values", ()), np.int64)
            for key in ("segments", "indices")
        )
        is_sound = ends.size == places.size + 1 and ends[0] == 0 and ends[-1] == indices.size
        if not is_sound or (np.diff(ends) < 0).any():
            raise fault
        if ((indices < 0) | (indices >= sizes[axis])).any():
            raise fault
        places = np.repeat(places, np.diff(ends)) + indices * strides[axis]
    return places
