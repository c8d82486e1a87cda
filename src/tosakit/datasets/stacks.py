"""Arrays whose first axis counts samples, read a row at a time."""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tosakit.errors import malformed, naming
from tosakit.files import explained
from tosakit.formats.arrays import open_archive, read_array, read_npy_header
from tosakit.ir.types import Shape
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import Array

_ZIP_ENTRY = struct.Struct("<26xHH")  # the lengths of the two fields before a member's data


@dataclass(frozen=True, slots=True)
class StoredRow:
    """Where a row lies in a file. A worker reads it for itself."""

    path: Path
    offset: int
    shape: Shape
    dtype: np.dtype[Any]

    def read(self) -> Array:
        with explained(self.path, "read"), self.path.open("rb") as file:
            file.seek(self.offset)
            data = file.read(math.prod(self.shape) * self.dtype.itemsize)
        return _row(data, self.shape, self.dtype)


@dataclass(frozen=True, slots=True)
class Stack:
    """A .npy file, or a member of a .npz file."""

    path: Path
    member: str | None
    shape: Shape
    dtype: np.dtype[Any]
    start: int
    """Where the data begins: in the file, or in the member if that `is_compressed`."""
    is_compressed: bool = False
    is_fortran: bool = False

    @classmethod
    def open(cls, path: Path, member: str | None = None) -> Self:
        path, offset, is_compressed = path.absolute(), 0, False
        with naming(path), explained(path, "read"), path.open("rb") as file:
            if member is None:
                shape, is_fortran, dtype, start = read_npy_header(file, path.stat().st_size)
            else:
                with open_archive(path) as archive, archive.open(f"{member}.npy") as stream:
                    entry = archive.getinfo(stream.name)
                    shape, is_fortran, dtype, start = read_npy_header(stream, entry.file_size)
                if not (is_compressed := bool(entry.compress_type)):
                    file.seek(entry.header_offset)
                    offset = sum(_ZIP_ENTRY.unpack(file.read(_ZIP_ENTRY.size))) + file.tell()
            if not shape or dtype.kind not in "biufV" or not dtype.itemsize:
                facts = f"it holds {dtype} of shape {list(shape)}"
                raise malformed("data-set", f"{facts}, not numbers with a first axis of samples")
            stack = cls(path, member, shape, dtype, offset + start, is_compressed, is_fortran)
            TENSOR_BYTES.enforce(stack.row_bytes, "the size of a sample in bytes")
        return stack

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def is_seekable(self) -> bool:
        """Whether `rows` gives places in the file, and not the data itself."""
        return not (self.is_compressed or self.is_fortran)

    def rows(self, indices: Iterable[int]) -> Iterator[StoredRow | Array]:
        """The indices must rise."""
        shape = self.shape[1:]
        if self.is_fortran:  # each row is spread over the whole file
            whole = read_array(self.path, self.member)
            yield from (np.array(whole[index], order="C") for index in indices)
        elif self.is_compressed:
            with (
                naming(self.path),
                open_archive(self.path) as archive,
                archive.open(f"{self.member}.npy") as stream,
            ):
                for index in indices:
                    stream.seek(self.start + index * self.row_bytes)
                    yield _row(stream.read(self.row_bytes), shape, self.dtype)
        else:
            for index in indices:
                yield StoredRow(self.path, self.start + index * self.row_bytes, shape, self.dtype)


def _row(data: bytes, shape: Shape, dtype: np.dtype[Any]) -> Array:
    if len(data) < math.prod(shape) * dtype.itemsize:
        raise malformed("data-set", "the file ends before the sample does")
    return np.frombuffer(data, dtype).reshape(shape)
