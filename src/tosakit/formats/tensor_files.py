"""Tensors in files, by the conventions of each release of Arm's reference model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tosakit.errors import naming
from tosakit.files import StrPath
from tosakit.formats.arrays import read_array, write_array
from tosakit.formats.packing import pack, unpack
from tosakit.formats.vectors import is_vector, read_vector
from tosakit.ir.graph import Graph
from tosakit.ir.types import DYNAMIC, TensorType
from tosakit.numerics import block_scale
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array, DType
from tosakit.versions import Version

_PACKED = (DType.FP4E2M1, DType.FP6E2M3, DType.FP6E3M2)
_RAW_BITS = {
    DType.BF16: "<V2",
    DType.FP8E4M3: "<V1",
    DType.FP8UE8M0: "<V1",
    **dict.fromkeys((DType.FP8E5M2, DType.MXINT8, *_PACKED), "|u1"),
}
# Up to 0.70 every narrow integer is stored as an int32. Later, only these are.
_WIDENED_BITS = {Version.V0_80: (), Version.V0_90: (16,), Version.V1_0_RC: ()}


def read_tensor(path: StrPath, tensor_type: TensorType, name: str) -> Array:
    """The tensor `name` from a .npy, .npz, JSON, raw or hex file, in its natural dtype.

    The scales of a block-scaled tensor are in the file that `scale_path` names.
    """
    with naming(path):
        array = read_vector(path, tensor_type) if is_vector(path) else read_array(path, name)
        if tensor_type.scale is None or array.dtype == tensor_type.numpy:
            return to_natural(_unpacked(array, tensor_type), tensor_type, name)
        plain = replace(tensor_type, scale=None)
        values = to_natural(_unpacked(array, plain), plain, name)
    *leading, last = values.shape or (0,)
    scale_shape = (*leading, last // tensor_type.scale.size)
    scales_type = TensorType(tensor_type.scale.dtype, scale_shape)
    scales = read_tensor(existing_twin(scale_path(path)), scales_type, f"{name}_scale")
    return block_scale.join(values, scales)


def write_tensor(
    path: StrPath, array: Array, tensor_type: TensorType, version: Version = Version.V1_1
) -> None:
    """Write a .npy file as the reference model of `version` does, and its scales beside it."""
    if tensor_type.scale is not None:
        array, scales = block_scale.split(array, tensor_type.scale.size)
        write_tensor(scale_path(path), scales, TensorType(tensor_type.scale.dtype, scales.shape))
    dtype = tensor_type.dtype
    if version < Version.V1_0:
        write_array(path, _old_container(array, dtype, version))
        return
    if array.dtype == np.float64:
        write_array(path, array)  # a precise result
        return
    if dtype in _PACKED and array.ndim and array.shape[-1] * dtype.bits % 8 == 0:
        array = pack(array, dtype).reshape(*array.shape[:-1], array.shape[-1] * dtype.bits // 8)
    write_array(path, array, _RAW_BITS.get(dtype))


def convention(graph: Graph) -> Version:
    """The version whose reference model's files go with this graph."""
    if graph.stamp and graph.stamp[:3] == (0, 80, 0):
        return Version.V0_70  # narrow integers got their own dtypes in 0.80.1
    return graph.written_version


def scale_path(path: StrPath) -> Path:
    """Where the scales lie that belong to the values in `path`."""
    values = Path(path)
    return values.with_name(f"{values.stem}_scale{values.suffix}")


def existing_twin(path: Path) -> Path:
    """`path`, or the .json file that a conformance suite ships in its place."""
    twin = path.parent / f"{path.stem}.json"
    return twin if not path.exists() and twin.is_file() else path


def _unpacked(array: Array, tensor_type: TensorType) -> Array:
    dtype = tensor_type.dtype
    if dtype not in _PACKED or array.dtype != np.uint8 or not array.ndim:
        return array
    width, spare_bits = divmod(8 * array.shape[-1], dtype.bits)
    if spare_bits or tensor_type.shape[-1:] not in ((), (DYNAMIC,), (width,)):
        return array
    shape = (*array.shape[:-1], width)
    return unpack(np.ascontiguousarray(array), dtype, array.size * 8 // dtype.bits).reshape(shape)


def _old_container(array: Array, dtype: DType, version: Version) -> Array:
    if version not in (Version.V0_80, Version.V1_0_RC):
        array = np.atleast_1d(array)
    if dtype.is_float:
        return array if dtype is DType.FP16 or array.itemsize > 2 else array.astype(np.float32)
    if dtype.is_integer and dtype.bits in _WIDENED_BITS.get(version, (4, 8, 16)):
        return array.astype(np.int32)
    return array
