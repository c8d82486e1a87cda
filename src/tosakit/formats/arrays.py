"""Arrays in .npy, .npz and JSON files, in whatever dtype the file says. Never pickles."""

import io
import math
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.lib import format as npy_format

from tosakit.errors import UnusableError, malformed, naming
from tosakit.files import StrPath, atomic_write, explained, read_bytes
from tosakit.formats.relaxed_json import describe, parse_json
from tosakit.formats.text import clean_text
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to

if TYPE_CHECKING:
    from zipfile import ZipFile

_Header = tuple[tuple[int, ...], bool, np.dtype[Any], int]
"""Of a .npy file: the shape, whether it is in Fortran order, the dtype, and where data starts."""

_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGIC = b"PK"
_LONGEST_HEADER = 1 << 14
_FLOATS = {dtype.numpy.name: dtype for dtype in DType if dtype.is_float}
_JSON_DTYPES = {
    name: np.dtype(name)
    for name in (
        *("bool", "float64", *_FLOATS),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}


def read_array(path: StrPath, member: str | None = None) -> Array:
    """The array in a .npy or JSON file, told apart by content.

    Of a .npz file it is the one named `member`, or else the only one.
    """
    with naming(path):
        names = archive_members(path)
        if names is None:
            data = read_bytes(path)
            return _npy(data) if is_npy(data) else _json(data)
        if member not in names and len(names) != 1:
            held = ", ".join(map(repr, names)) or "nothing"
            raise _unreadable(f"no array is named {member!r}; the archive holds {held}")
        name = member if member in names else names[0]
        with open_archive(path) as archive:
            size = archive.getinfo(f"{name}.npy").file_size
            TENSOR_BYTES.enforce(size, f"the unpacked size of {name!r} in bytes")
            return _npy(archive.read(f"{name}.npy"))


def archive_members(path: StrPath) -> list[str] | None:
    """The names of the arrays in a .npz file, or None for any other file."""
    with explained(path, "read"), open(path, "rb") as file:  # noqa: PTH123
        if not file.seekable() or file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            return None
    with naming(path), open_archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def write_array(path: StrPath, array: Array, descr: str | None = None) -> None:
    """Write a .npy file as Arm's tools want it: version 1.0, C order, and exactly this `descr`."""
    with atomic_write(path) as file:
        write_npy_header(file, array.shape, descr or array.dtype.str)
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def write_npy_header(file: IO[bytes], shape: tuple[int, ...], descr: str) -> None:
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(file, header)  # type: ignore[no-untyped-call]


def is_npy(data: bytes) -> bool:
    return data.startswith(_NPY_MAGIC)


def read_npy_header(file: IO[bytes], size: int) -> _Header:
    """Of a file of `size` bytes, which must hold all that the header says."""
    start = file.read(_LONGEST_HEADER)
    if not is_npy(start):
        raise _unreadable(f"this is not a .npy or .npz file; it starts with {start[:16]!r}")
    return _checked_header(start, size)


def _checked_header(data: bytes, size: int) -> _Header:
    try:
        shape, _, dtype, start = header = _npy_header(data[: _header_end(data)])
    except (ValueError, TypeError, LookupError, SyntaxError, tokenize.TokenError) as error:
        raise _unreadable("the .npy header is truncated or damaged") from error
    if dtype.hasobject:
        raise _unreadable("it holds pickled Python objects; save an array of numbers instead")
    if size - start < math.prod(shape) * dtype.itemsize:
        raise _unreadable(
            f"the file is truncated: shape {list(shape)} of {dtype} takes "
            f"{math.prod(shape) * dtype.itemsize} bytes, but there are {size - start}"
        )
    if min(shape, default=0) < 0:
        raise _unreadable("the .npy header is damaged: a dimension is negative")
    return header


def _npy(data: bytes) -> Array:
    shape, fortran_order, dtype, start = _checked_header(data, len(data))
    try:
        flat: Array = np.frombuffer(data, dtype, math.prod(shape), start)
        return flat.reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, TypeError, OverflowError) as error:
        raise _unreadable(f"the .npy header is damaged: {error}") from error


def _header_end(data: bytes) -> int:
    """Exactly, for the usual version 1.0."""
    is_usual = data.startswith(_NPY_MAGIC + b"\x01")
    return 10 + int.from_bytes(data[8:10], "little") if is_usual else _LONGEST_HEADER


@lru_cache(256)  # a suite has the same few headers again and again, and they are slow to parse
def _npy_header(header: bytes) -> _Header:
    # NumPy saves fp8e5m2 under a name that it cannot load.
    head = io.BytesIO(header.replace(b"'<f1'", b"'|V1'", 1))
    reader: Any = npy_format
    major, _ = reader.read_magic(head)
    # Version 3.0 differs from 2.0 only in allowing UTF-8 in the names of record fields.
    read = reader.read_array_header_1_0 if major == 1 else reader.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        shape, fortran_order, dtype = read(head)
    return shape, fortran_order, dtype, head.tell()


def _json(data: bytes) -> Array:
    text = clean_text(data[:256], partial=True).text.strip()
    if not text:
        raise _unreadable("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise _unreadable("this is a Git LFS pointer; fetch the file with `git lfs pull`")
    if not text.startswith(("{", "/", "#")):
        raise _unreadable(f"this is not a .npy, .npz or JSON tensor; it starts with {text[:16]!r}")
    value = parse_json(clean_text(data).text)
    if not isinstance(value, dict) or not {"type", "data"} <= value.keys():
        raise _unreadable('a JSON tensor is {"type": <NumPy dtype name>, "data": <nested lists>}')
    dtype = _JSON_DTYPES.get(str(value["type"]))
    if dtype is None:
        raise _unreadable(f"the type {describe(value['type'])} is not a known NumPy dtype name")
    return _numbers(value["data"], dtype)


def _numbers(nested: Any, dtype: np.dtype[Any]) -> Array:
    try:
        given: Array = np.asarray(nested)
    except ValueError as error:
        raise _unreadable("the lists of its data differ in length") from error
    if dtype.kind in "iu" and given.dtype.kind in "fO":
        given = np.asarray(nested, object)  # as floats, large integers would lose digits
        if all(isinstance(each, int | float) for each in given.flat):
            return _integers(given, dtype)
    if given.dtype.kind not in "biuf":
        raise _unreadable(f"its data is not all numbers of type {dtype}")
    if dtype.name in _FLOATS:
        array = round_to(given, _FLOATS[dtype.name])
        lost = np.isfinite(given) & ~np.isfinite(array)
    else:
        with np.errstate(invalid="ignore"):
            array = given.astype(dtype)
        lost = (array != given) & (dtype.kind != "f")
    if lost.any():
        raise _unreadable(f"its data holds {given[lost][0]}, which is no {dtype}")
    return array


def _integers(numbers: Array, dtype: np.dtype[Any]) -> Array:
    info = np.iinfo(dtype)
    for each in numbers.flat:
        if not info.min <= each <= info.max or each != int(each):
            raise _unreadable(f"its data holds {each}, which is no {dtype}")
        if isinstance(each, float) and abs(each) >= 2**53:
            raise _unreadable(f"its data holds {each}, which may have lost digits; write them all")
    return numbers.astype(dtype)


@contextmanager
def open_archive(path: StrPath) -> Iterator["ZipFile"]:
    import zipfile
    import zlib

    try:
        with explained(path, "read"), zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise _unreadable(f"the .npz archive is truncated or damaged: {error}") from error


def _unreadable(message: str) -> UnusableError:
    return malformed("tensor-file", message)
