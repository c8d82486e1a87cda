"""Another implementation's tensors: which files hold which, and what is in them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tosakit.errors import TosaError, UnusableError, malformed, naming
from tosakit.files import explained, read_bytes
from tosakit.formats.arrays import archive_members, read_array
from tosakit.formats.relaxed_json import describe, parse_json
from tosakit.formats.tensor_files import read_tensor
from tosakit.formats.text import clean_text
from tosakit.formats.vectors import VECTOR_SUFFIXES, is_vector, read_vector
from tosakit.ir.graph import Graph
from tosakit.ir.types import TensorType, format_shape
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.testgen.cutting import unknown_tensor

_SUFFIXES = (".npy", *VECTOR_SUFFIXES, ".json")
_MAPPING_VERSION = 1


class WrongShape(UnusableError):
    """A dump with the right number of elements, which may be the right ones in another order."""

    array: Array
    """Its elements in the file's order and the tensor's shape."""


@dataclass(frozen=True, slots=True)
class DumpFile:
    """A file or an archive's member, and how it holds a tensor."""

    path: Path
    member: str | None = None
    """Its name within an .npz archive."""
    order: tuple[int, ...] = ()
    """The tensor's axes in the order in which the file has them, if that is another."""
    is_offset: bool = False
    """Whether it has unsigned integers, of which the tensor holds each less half their range."""

    @property
    def place(self) -> tuple[Path, str | None]:
        return self.path, self.member

    @property
    def stem(self) -> str:
        return self.path.stem if self.member is None else self.member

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
        array = self._read(name, stored).transpose(np.argsort(order))
        return np.asarray(array ^ declared.dtype.limits[0] if self.is_offset else array, order="C")

    def _read(self, name: str, declared: TensorType) -> Array:
        if is_vector(self.path):
            return read_tensor(self.path, declared, name)
        if self.member is None and self.path.suffix.lower() not in (".npz", *_SUFFIXES):
            return to_natural(read_vector(self.path, declared), declared, name)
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


def _unusable(message: str) -> UnusableError:
    return malformed("dump", message)


@dataclass
class DumpFolder:
    """The files of a folder, or the arrays of an .npz archive, and what a mapping file says."""

    path: Path
    files: list[DumpFile]
    """Also those of a kind that is not read."""
    ignore_unknown: bool = False
    mapped: dict[str, DumpFile] = field(default_factory=dict)

    @classmethod
    def open(
        cls, path: Path, mapping: Path | None = None, ignore_unknown: bool = False
    ) -> "DumpFolder":
        with explained(path, "read"):
            if path.is_dir():
                paths = sorted(path.iterdir())
                files = [DumpFile(each) for each in paths if not each.name.startswith(".")]
            elif (members := archive_members(path)) is not None:
                files = [DumpFile(path, member) for member in members]
            else:
                raise malformed("dump", "dumps must be in a folder or an .npz archive", file=path)
        folder = cls(path, files, ignore_unknown)
        with naming(mapping):
            entries = _mapping_entries(mapping) if mapping else {}
            folder.mapped = {name: folder._entry(name, entry) for name, entry in entries.items()}
        return folder

    def match(
        self, stems: Mapping[str, Sequence[str]], taken: Collection[DumpFile] = ()
    ) -> dict[str, DumpFile]:
        """The file of each tensor that has one, given the stems that it may have, the best first.

        Only the mapping can give one file to two tensors, or one that is `taken` to any.
        """
        found = {name: self.mapped[name] for name in stems if name in self.mapped}
        used = {file.place for file in (*self.mapped.values(), *taken)}
        wishes = [(rank, name, stem) for name in stems for rank, stem in enumerate(stems[name])]
        for _, name, stem in sorted(wishes):
            free = [file for file in self._files_of(stem) if file.place not in used]
            if free and name not in found:
                found[name] = free[0]
                used.add(free[0].place)
        return found

    def strays(self, graph: Graph, matched: Mapping[str, DumpFile]) -> Iterator[str]:
        """A line about each file or mapped name that no tensor goes with."""
        for name in self.mapped:
            if name not in matched:
                yield f"in the mapping: {unknown_tensor(graph, name)}"
        if self.ignore_unknown:
            return
        used = {file.place for file in (*matched.values(), *self.mapped.values())}
        stems = {*matched, *(file.stem for file in matched.values())}
        scaled = (file for name, file in matched.items() if graph.main.tensors[name].type.scale)
        scales = {f"{file.stem}_scale" for file in scaled}
        for file in self.files:
            if file.place in used or file.stem in scales or not _may_be_tensor(file):
                continue
            if file.stem in stems:
                yield f"{file.label}: another file holds this tensor"
            else:
                yield f"{file.label}: {unknown_tensor(graph, file.stem)}"

    def tensor_files(self) -> Iterator[Path]:
        """Every file from which a tensor may be read."""
        nested = self._nested_by_stem.values() if self.path.is_dir() else ()
        yield from (file.path for file in chain(self.files, *nested) if _may_be_tensor(file))
        yield from (file.path for file in self.mapped.values())

    def unread(self, stems: Collection[str]) -> list[str]:
        """The files with these stems that are of a kind that is not read."""
        alike = (file for file in self.files if file.stem in stems and not file.path.is_dir())
        return [file.label for file in alike if not _is_readable(file)]

    def _files_of(self, stem: str) -> list[DumpFile]:
        """A name with slashes, used as it is for a file, leads into subfolders."""
        if "/" in stem and self.path.is_dir():
            return self._nested_by_stem.get(stem.lstrip("/"), [])
        return self._by_stem.get(stem, [])

    @cached_property
    def _by_stem(self) -> dict[str, list[DumpFile]]:
        return _grouped({file: file.stem for file in self.files})

    @cached_property
    def _nested_by_stem(self) -> dict[str, list[DumpFile]]:
        with explained(self.path, "read"):
            paths = sorted(self.path.rglob("*.*"))
        places = {
            DumpFile(each): each.relative_to(self.path).with_name(each.stem) for each in paths
        }
        return _grouped({file: place.as_posix() for file, place in places.items()})

    def _entry(self, name: str, entry: Any) -> DumpFile:
        """The file that a mapping's entry names."""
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


def _is_readable(file: DumpFile) -> bool:
    return file.member is not None or file.path.suffix.lower() in _SUFFIXES


def _may_be_tensor(file: DumpFile) -> bool:
    """A JSON file may as well be a mapping, a descriptor or a report."""
    if file.member is not None or file.path.suffix.lower() != ".json":
        return _is_readable(file)
    try:
        read_array(file.path)
    except TosaError:
        return False
    return True


def _grouped(stems: Mapping[DumpFile, str]) -> dict[str, list[DumpFile]]:
    """The readable files of each stem. A .npy file comes first, as it says most about itself."""
    groups: dict[str, list[DumpFile]] = {}
    readable = filter(_is_readable, stems)
    for file in sorted(readable, key=lambda file: file.path.suffix.lower() != ".npy"):
        groups.setdefault(stems[file], []).append(file)
    return groups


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
