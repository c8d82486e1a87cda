"""A model's input from a file, by the conventions of the model's format."""

from pathlib import Path

from tosakit.formats.arrays import read_array
from tosakit.formats.tensor_files import read_tensor
from tosakit.formats.vectors import carrier, is_vector
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import TensorInfo


def read_input(port: TensorInfo, path: Path) -> Array:
    if port.tosa_type is not None:
        return read_tensor(path, port.tosa_type, port.name)
    if not is_vector(path):
        return read_array(path, port.name)
    declared = TensorType(carrier(port.dtype), port.sizes or (), ranked=port.sizes is not None)
    return read_tensor(path, declared, port.name).view(port.dtype)
