"""Reading result files: those of the implementation under test, and those that a test ships."""

from pathlib import Path
from typing import Any

import numpy as np

from tosakit.errors import malformed, naming
from tosakit.formats.arrays import read_array
from tosakit.formats.tensor_files import existing_twin, read_tensor, scale_path
from tosakit.formats.vectors import VECTOR_SUFFIXES, is_vector
from tosakit.ir.types import TensorType
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array, DType
from tosakit.versions import Version

# Enough for deeply indented JSON.
_MOST_BYTES_PER_ELEMENT = 256
_MOST_OTHER_BYTES = 1 << 20


def read_result(path: Path, declared: TensorType, name: str, version: Version) -> Array:
    """A result file's tensor.

    Integers may be in any integer dtype whose values fit. Floats must be as a model of this version
    writes them, because a cast from another type would round their errors away.
    """
    path = _result_file(path)
    for file in (path, existing_twin(scale_path(path))) if declared.scale else (path,):
        if not file.is_file():
            raise malformed("result", f"the file {file.name} was not written")
        size = file.stat().st_size
        if size > _MOST_OTHER_BYTES + _MOST_BYTES_PER_ELEMENT * declared.size:
            raise malformed("result", f"{file.name} has {size:,} bytes, too many for {declared}")
    if is_vector(path):
        return read_tensor(path, declared, name)
    stored, dtype = read_array(path, name).dtype, declared.dtype
    holds_integers = stored.kind in "iu" and not dtype.is_float
    if not holds_integers and not is_usual_container(stored, dtype, version):
        raise malformed("result", f"{path.name} holds {stored}, but the graph declares {dtype}")
    return read_tensor(path, declared, name)


def _vector_twins(path: Path) -> list[Path]:
    twins = (path.parent / f"{path.stem}{suffix}" for suffix in VECTOR_SUFFIXES)
    return [twin for twin in twins if twin != path and twin.is_file()]


def _result_file(path: Path) -> Path:
    """`path`, or the raw, hex or JSON file that was written in its place."""
    return path if path.exists() else next(iter(_vector_twins(path)), existing_twin(path))


def matches_unwrapped(path: Path, stored: Path, name: str) -> bool:
    """Whether a result has just the integers of a stored one, before those are wrapped."""
    if is_vector(path := _result_file(path)):
        return False
    expected, actual = read_array(stored, name), read_array(path, name)
    return np.array_equal(np.atleast_1d(expected), np.atleast_1d(actual))


def container_note(path: Path, declared: TensorType, name: str, version: Version) -> str | None:
    """For a result that can be read, a file that was passed over, or a doubt about its dtype."""
    path = _result_file(path)
    if others := _vector_twins(path):
        return f"{path.name} is judged, and {others[0].name} is not read"
    if is_vector(path):
        return None
    stored = read_array(path, name).dtype
    if is_usual_container(stored, declared.dtype, version):
        return None
    return f"the file holds {stored.name} for {declared.dtype}, which Arm's verifier would refuse"


def is_usual_container(stored: np.dtype[Any], dtype: DType, version: Version) -> bool:
    """Whether Arm's tools of this version keep such a tensor in this dtype, or as the same bits."""
    stored = stored.newbyteorder("=")
    if stored == dtype.numpy:
        return True
    if dtype.bits > 16 or dtype is DType.BOOL:
        return False
    if stored.itemsize == dtype.numpy.itemsize:
        is_raw_bits = stored.kind == "u" or stored.type is np.void
        return is_raw_bits or (stored.kind == "i" and not dtype.is_float)
    widened = np.dtype(np.float32 if dtype.is_float else np.int32)
    return version < Version.V1_0 and dtype is not DType.FP16 and stored == widened


def read_wrapped(path: Path, declared: TensorType, name: str) -> Array:
    """A stored result. The models up to 0.70 left narrow ones unwrapped in their int32 files."""
    if declared.dtype.is_integer and (stored := read_array(path, name)).dtype.kind == "i":
        with naming(path):
            return to_natural(stored.astype(declared.numpy), declared, name)
    return read_tensor(path, declared, name)
