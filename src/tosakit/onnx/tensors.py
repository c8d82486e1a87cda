"""The data of a stored tensor, wherever the model keeps it."""

import math
import re
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tosakit import limits
from tosakit.errors import TosaError, malformed
from tosakit.files import explained, inside, resolved
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.symbolic.errors import Malformed, Refusal
from tosakit.symbolic.types import Type
from tosakit.symbolic.value import affordable

_BLOCK_BYTES = 128 << 20
_SMALL_BYTES = 1 << 18
_ALIGNMENT = 64


class WeightMemory:
    """Room for external data, cut from blocks for which NumPy asks the system for huge pages.

    Kernels read weights where they are loaded, and do that much faster from such pages.
    """

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def take(self, length: int) -> memoryview:
        if len(self._free) < length + _ALIGNMENT:
            self._free = np.empty(max(length + _ALIGNMENT, _BLOCK_BYTES), np.uint8)
        start = -self._free.ctypes.data % _ALIGNMENT
        room, self._free = self._free[start : start + length], self._free[start + length :]
        return room.data


class ExternalData:
    """The files beside the model whose path is `source`."""

    def __init__(self, source: str | None = None) -> None:
        self._source, self._memory = source, WeightMemory()
        self.files: dict[Path, None] = {}
        """Those that have been read."""

    def read(self, tensor: onnx.TensorProto, needed: int, stays_raw: bool) -> memoryview:
        entries = {each.key: each.value for each in tensor.external_data}
        location = entries.get("location")
        if not location or not isinstance(location, str):
            raise Malformed("its data is external, but it names no file")
        if self._source is None:
            raise Malformed(f"its data is in the file {location!r}; load the model from its path")
        path = _confined(Path(self._source), location)
        if not path.is_file():
            raise Malformed(f"its data is in {location!r}, which is not a file beside the model")
        self.files[path] = None
        with explained(path, "read"), path.open("rb") as file:
            size, offset = path.stat().st_size, int(entries.get("offset", 0))
            length = int(entries.get("length", needed))
            if not 0 <= offset <= offset + length <= size:
                facts = f"{location!r} has {size} bytes"
                raise Malformed(f"its data is at bytes {offset} to {offset + length}, but {facts}")
            limits.TENSOR_BYTES.enforce(length, f"the size in bytes of {tensor.name!r}")
            file.seek(offset)
            if not stays_raw or length < _SMALL_BYTES:
                return memoryview(file.read(length))
            room = self._memory.take(length)
            return room[: file.readinto(room)].toreadonly()


def element_type(number: int) -> Type:
    """The dtype that a TensorProto.DataType stands for."""
    if number not in helper.get_all_tensor_dtypes():
        raise Malformed(f"{number} is not one of ONNX's element types")
    return np.dtype(helper.tensor_dtype_to_np_dtype(number))


def read_tensor(
    tensor: onnx.TensorProto, external: ExternalData, raw: memoryview | None = None
) -> Array:
    """`raw` stands for the tensor's raw data."""
    try:
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise Malformed(f"its shape is {list(shape)}")
        is_plain = dtype.kind in "biuf" and dtype.isbuiltin == 1
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raw = external.read(tensor, _stored_bytes(dtype, shape), stays_raw=is_plain)
        elif tensor.HasField("raw_data"):
            raw = memoryview(tensor.raw_data)
        if raw is not None and is_plain:
            if len(raw) != (needed := math.prod(shape) * dtype.itemsize):
                facts = f"{dtype}{list(shape)} takes {needed}"
                raise Malformed(f"it has {len(raw)} bytes of data, but {facts}")
            array = np.frombuffer(raw, dtype.newbyteorder("<")).reshape(shape)
            return (array.view(np.uint8) if dtype.kind == "b" else array).astype(dtype, copy=False)
        if raw is not None:
            tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=bytes(raw))
        if math.prod(shape) > 8 * tensor.ByteSize():
            raise Malformed(f"it has too little data for the shape {list(shape)}")
        return numpy_helper.to_array(tensor)
    except (Malformed, ValueError, TypeError, OverflowError) as error:  # onnx's, of bad data
        raise _fault(tensor, error) from None


def read_sparse_tensor(tensor: onnx.SparseTensorProto, external: ExternalData) -> Array:
    values, places = read_tensor(tensor.values, external), read_tensor(tensor.indices, external)
    try:
        dense = np.zeros(affordable(tensor.dims), values.dtype)
        if places.ndim == 2:
            dense[tuple(places.T)] = values
        else:
            dense.reshape(-1)[places] = values
    except (Malformed, ValueError, IndexError, Refusal) as error:
        raise _fault(tensor.values, error) from None
    return dense


def _fault(tensor: onnx.TensorProto, cause: Exception) -> TosaError:
    return malformed("tensor-data", f"tensor {tensor.name!r}: {cause}", tensor=str(tensor.name))


def _stored_bytes(dtype: Type, shape: Shape) -> int:
    """Elements of less than a byte are packed."""
    narrow = re.match(r"(?:u?int|float)([1-7])(?!\d)", dtype.name)
    bits = int(narrow[1]) if narrow else 8 * dtype.itemsize
    return -(-math.prod(shape) * bits // 8)


def _confined(model: Path, location: str) -> Path:
    """A download cache links the model and its data into one store, which counts as its folder."""
    is_plain_name = "\0" not in location and Path(location).name == location
    path = model.parent / location
    if is_plain_name and model.is_symlink() and resolved(path).parent == resolved(model).parent:
        return path
    return inside(model.parent, location)
