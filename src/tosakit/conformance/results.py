"""Reading result files: those of the implementation under test, and those that a test ships."""

from pathlib import Path

from tosakit.errors import TosaError, malformed
from tosakit.formats.arrays import read_array
from tosakit.formats.tensor_files import existing_twin, read_tensor, scale_path
from tosakit.ir.types import TensorType
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array, DType
from tosakit.versions import Version

# Enough for deeply indented JSON.
_MOST_BYTES_PER_ELEMENT = 256
_MOST_OTHER_BYTES = 1 << 20


def read_result(path: Path, declared: TensorType, name: str, version: Version) -> Array:
    """A result file's tensor, which must have the width that a model of this version writes."""
    path = existing_twin(path)
    for file in (path, existing_twin(scale_path(path))) if declared.scale else (path,):
        if not file.is_file():
            raise malformed("result", f"the file {file.name} was not written")
        size = file.stat().st_size
        if size > _MOST_OTHER_BYTES + _MOST_BYTES_PER_ELEMENT * declared.size:
            raise malformed("result", f"{file.name} has {size:,} bytes, too many for {declared}")
    stored, dtype = read_array(path).dtype, declared.dtype
    was_widened = version < Version.V1_0 and dtype.bits <= 16 and dtype is not DType.FP16
    if stored.itemsize not in (dtype.numpy.itemsize, *(4,) * was_widened):
        raise malformed("result", f"{path.name} holds {stored}, but the graph declares {dtype}")
    return read_tensor(path, declared, name)


def read_wrapped(path: Path, declared: TensorType, name: str) -> Array:
    """A stored result. The models up to 0.70 left narrow ones unwrapped in their int32 files."""
    if declared.dtype.is_integer and (stored := read_array(path, name)).dtype.kind == "i":
        try:
            return to_natural(stored.astype(declared.numpy), declared, name)
        except TosaError as error:
            raise error.in_file(path) from None
    return read_tensor(path, declared, name)
