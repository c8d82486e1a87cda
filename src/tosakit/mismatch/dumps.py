"""Another implementation's tensors: which files hold which, and what is in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tosakit.errors import TosaError, UnusableError, malformed
from tosakit.files import explained, read_bytes
from tosakit.formats.arrays import archive_members, read_array
from tosakit.formats.packing import packed_size, unpack
from tosakit.formats.relaxed_json import describe, parse_json
from tosakit.formats.tensor_files import read_tensor
from tosakit.formats.text import clean_text
from tosakit.ir.graph import Graph
from tosakit.ir.types import TensorType, format_shape
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.testgen.cutting import unknown_tensor

_RAW_SUFFIXES = (".bin", ".raw", ".dat")
_SUFFIXES = (".npy", *_RAW_SUFFIXES, ".json")
_MAPPING_VERSION = 1


class WrongShape(UnusableError):
    """A dump with the right number of elements, which may be the right ones in another order."""

    array: Array


@dataclass(frozen=True, slots=True)
class DumpFile:
    path: Path
    member: str | None = None
    """Its name within an .npz archive."""
    order: tuple[int, ...] = ()
    """The tensor's axes in the order in which the file has them, if that is another."""

    @property
    def label(self) -> str:
        return self.path.name if self.member is None else self.member

    def read(self, name: str, declared: TensorType) -> Array:
        """The tensor in its natural dtype. Axes of size 1 do not matter, nor does being flat."""
        order = self.order or tuple(range(declared.rank))
        if sorted(order) != list(range(declared.rank)):
            raise _unusable(f"the mapping's axes {list(order)} do not suit {declared}")
        stored = TensorType(
            declared.dtype, tuple(declared.shape[at] for at in order), declared.scale
        )
        return np.asarray(self._read(name, stored).transpose(np.argsort(order)), order="C")

    def _read(self, name: str, declared: TensorType) -> Array:
        if self.member is None and self.path.suffix.lower() not in (".npy", ".npz", ".json"):
            return to_natural(_from_bytes(read_bytes(self.path), declared), declared, name)
        array = read_array(self.path, self.member)
        is_packed = declared.dtype.is_float and declared.dtype.bits < 8
        if self.member is None and (declared.scale or is_packed):
            return read_tensor(self.path, declared, name)
        shape = format_shape(array.shape)
        if array.size != declared.size:
            facts = f"it has {array.size:,} elements, as {shape}"
            raise _unusable(f"{facts}, but {declared} has {declared.size:,}")
        natural = to_natural(array.reshape(declared.shape), declared, name)
        if array.ndim > 1 and array.squeeze().shape != natural.squeeze().shape:
            error = WrongShape(
                *_unusable(f"its shape is {shape}, but the tensor is {declared}").diagnostics
            )
            error.array = natural
            raise error
        return natural


def _from_bytes(data: bytes, declared: TensorType) -> Array:
    """Little-endian elements in C order, each in its own bytes or packed as in a graph."""
    dtype, count = declared.dtype, declared.size
    if declared.scale:
        raise _unusable(f"raw bytes cannot hold {declared}; use .npy files of values and scales")
    if len(data) == count * dtype.numpy.itemsize:
        return np.frombuffer(data, dtype.numpy).reshape(declared.shape)
    if len(data) == packed_size(count, dtype.bits):
        return unpack(data, dtype, count).reshape(declared.shape)
    raise _unusable(
        f"it has {len(data):,} bytes, but {declared} takes {count * dtype.numpy.itemsize:,}"
    )


def _unusable(message: str) -> UnusableError:
    return malformed("dump", message)


@dataclass
class DumpFolder:
    """The files of a folder, or the arrays of an .npz archive, and what a mapping file says."""

    path: Path
    files: list[DumpFile]
    ignore_unknown: bool = False
    mapped: dict[str, DumpFile] = field(default_factory=dict)

    @classmethod
    def open(
        cls, path: Path, mapping: Path | None = None, ignore_unknown: bool = False
    ) -> "DumpFolder":
        with explained(path, "read"):
            if path.is_dir():
                paths = (
                    each for each in sorted(path.iterdir()) if each.suffix.lower() in _SUFFIXES
                )
                files = [DumpFile(each) for each in paths if not each.name.startswith(".")]
            elif (members := archive_members(path)) is not None:
                files = [DumpFile(path, member) for member in members]
            else:
                raise malformed("dump", "dumps must be in a folder or an .npz archive", file=path)
        folder = cls(path, files, ignore_unknown)
        try:
            entries = _mapping_entries(mapping) if mapping else {}
            folder.mapped = {name: folder._entry(name, entry) for name, entry in entries.items()}
        except TosaError as error:
            raise error.in_file(mapping) from None
        return folder

    def match(self, stems: Mapping[str, str]) -> dict[str, DumpFile]:
        """The file of each tensor that has one, given the stem that it would have."""
        taken = {(file.path, file.member) for file in self.mapped.values()}
        free = [file for file in self.files if (file.path, file.member) not in taken]
        # Of several files with one stem, the one that says most about itself.
        free.sort(key=lambda file: file.path.suffix.lower() != ".npy", reverse=True)
        by_stem = {file.member or file.path.stem: file for file in free}
        found = {
            name: self.mapped.get(name) or by_stem.get(stem) or by_stem.get(name)
            for name, stem in stems.items()
        }
        return {name: file for name, file in found.items() if file}

    def strays(self, graph: Graph, matched: Mapping[str, DumpFile]) -> list[str]:
        """A line about each file or mapped name that no tensor goes with."""
        used = {(file.path, file.member) for file in (*matched.values(), *self.mapped.values())}
        scaled = (name for name in matched if graph.main.tensors[name].type.scale)
        known = {f"{matched[name].path.stem}_scale.npy" for name in scaled}
        lines = [
            f"in the mapping: {unknown_tensor(graph, it)}"
            for it in self.mapped
            if it not in matched
        ]
        stems = {file.path.stem for file in matched.values() if file.member is None}.union(matched)
        for file in () if self.ignore_unknown else self.files:
            is_tensor = file.path.suffix.lower() != ".json" and file.label not in known
            if is_tensor and (file.path, file.member) not in used:
                stem = file.member or file.path.stem
                reason = (
                    "another file holds this tensor"
                    if stem in stems
                    else unknown_tensor(graph, stem)
                )
                lines.append(f"{file.label}: {reason}")
        return lines

    def _entry(self, name: str, entry: Any) -> DumpFile:
        fields = entry if isinstance(entry, dict) else {"file": entry}
        file, order = fields.get("file"), fields.get("axes", [])
        are_axes = isinstance(order, list) and all(type(each) is int for each in order)
        if (
            not isinstance(file, str)
            or "\0" in file
            or not are_axes
            or fields.keys() - {"file", "axes"}
        ):
            wanted = 'a file name, or {"file": NAME, "axes": [...]}'
            raise malformed("mapping", f"the entry of {name!r} must be {wanted}")
        if self.path.is_dir():
            return DumpFile(self.path / file, None, tuple(order))
        if not any(each.member == file for each in self.files):
            raise malformed("mapping", f"{self.path} has no array {file!r}")
        return DumpFile(self.path, file, tuple(order))


def _mapping_entries(path: Path) -> Mapping[str, Any]:
    content = parse_json(clean_text(read_bytes(path), str(path)).text)
    if isinstance(content, dict) and type(content.get("version")) is int:
        if content["version"] != _MAPPING_VERSION:
            message = f"its version is {content['version']}; this tosakit reads {_MAPPING_VERSION}"
            raise malformed("mapping", message)
        content = content.get("tensors")
    if not isinstance(content, dict):
        message = f"a mapping is an object from tensor names to files, not {describe(content)}"
        raise malformed("mapping", message)
    return content
