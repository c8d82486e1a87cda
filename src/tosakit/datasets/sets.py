"""The samples of a data set: the rows of a .npy or .npz file, or the files of a folder.

For example:

    ports = ports_of(model)
    for sample in open_set(path, ports).samples():
        session.run(sample.inputs(ports))
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path

import numpy as np

from tosakit.datasets.fitting import fitted, poor_fit
from tosakit.datasets.pictures import PICTURE_SUFFIXES, read_picture, require_picture_input
from tosakit.datasets.preparation import PictureOptions, Preparation
from tosakit.datasets.stacks import Stack, StoredRow
from tosakit.errors import UnusableError, malformed, naming
from tosakit.files import explained, resolved
from tosakit.formats.arrays import archive_members, read_array
from tosakit.formats.vectors import VECTOR_SUFFIXES, is_vector
from tosakit.ir.graph import Block
from tosakit.numerics.dtypes import Array
from tosakit.runtime.input_files import read_input
from tosakit.runtime.model import Model, TensorInfo

LABEL_NAMES = ("label", "labels", "class", "classes", "target", "targets", "y")
"""Of an archive's member or a table's column."""

_SUFFIXES = (".npy", ".npz", ".json", *VECTOR_SUFFIXES, *PICTURE_SUFFIXES)
_PLAIN = Preparation()

Ports = Sequence[TensorInfo]


@dataclass(frozen=True, slots=True)
class Sample:
    """It is read only when it is asked for, so an error in it stops no other. It can be pickled."""

    index: int
    path: Path
    rows: Mapping[str, StoredRow | Array] | None = None
    """For each input, if it is a row of a stack and not a whole file."""

    def inputs(self, ports: Ports, preparation: Preparation = _PLAIN) -> dict[str, Array]:
        """Those of a model, which may be another than the set was opened for."""
        return self.prepared(ports, preparation)[0]

    def prepared(self, ports: Ports, preparation: Preparation) -> tuple[dict[str, Array], bool]:
        """The inputs, and whether the sample lacked their batch axis."""
        by_name = {port.name: _with_scale(port, preparation) for port in ports}
        with naming(self.path):
            arrays = self._read(list(by_name.values()), preparation.pictures)
            inputs = {name: fitted(array, by_name[name]) for name, array in arrays.items()}
        return inputs, any(inputs[name].ndim > array.ndim for name, array in arrays.items())

    def poor_fits(self, ports: Ports, preparation: Preparation) -> list[str]:
        """Signs that the model's input scale was meant for other numbers."""
        by_name = {port.name: _with_scale(port, preparation) for port in ports}
        if not any(port.scale for port in by_name.values()):
            return []
        try:
            arrays = self._read(list(by_name.values()), preparation.pictures)
            return list(filter(None, (poor_fit(x, by_name[name]) for name, x in arrays.items())))
        except UnusableError:  # its run will say so
            return []

    def _read(self, ports: Ports, pictures: PictureOptions) -> dict[str, Array]:
        if self.rows is not None:
            names = _matched(ports, list(self.rows), by_order=True)
            rows = {name: self.rows[member] for name, member in names.items()}
            return {name: x.read() if isinstance(x, StoredRow) else x for name, x in rows.items()}
        if _is_picture(self.path):
            port = _only(ports)
            return {port.name: read_picture(self.path, port, pictures)}
        if is_vector(self.path):
            return {_only(ports).name: read_input(_only(ports), self.path)}
        if (members := archive_members(self.path)) is None:
            return {_only(ports).name: read_array(self.path)}
        return {name: read_array(self.path, x) for name, x in _matched(ports, members).items()}


class DataSet(ABC):
    path: Path
    notices: tuple[str, ...] = ()
    carried_bytes = 0
    """How much data each `Sample` holds in memory."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's path within the folder, or else its row's number."""

    @abstractmethod
    def files(self) -> Iterator[Path]: ...

    @abstractmethod
    def samples(self, indices: Iterable[int] | None = None) -> Iterator[Sample]:
        """All, or those of these rising indices."""


class StackedSet(DataSet):
    def __init__(self, path: Path, ports: Ports, preparation: Preparation) -> None:
        self.path = path
        members = archive_members(path)
        names = {_only(ports).name: None} if members is None else _matched(ports, members)
        self._stacks = {name: Stack.open(path, member) for name, member in names.items()}
        counts = {name: stack.shape[0] for name, stack in self._stacks.items()}
        if len(set(counts.values())) > 1:
            raise malformed("data-set", f"its arrays differ in their numbers of samples: {counts}")
        self._count = min(counts.values())
        self.carried_bytes = sum(x.row_bytes for x in self._stacks.values() if not x.is_seekable)
        # What is wrong with a shape is wrong with every sample.
        blank = {name: np.zeros(x.shape[1:], x.dtype) for name, x in self._stacks.items()}
        Sample(0, path, blank).inputs(ports, preparation)

    def __len__(self) -> int:
        return self._count

    def name(self, index: int) -> str:
        return str(index)

    def files(self) -> Iterator[Path]:
        yield self.path

    def samples(self, indices: Iterable[int] | None = None) -> Iterator[Sample]:
        own, *copies = tee(range(len(self)) if indices is None else indices, len(self._stacks) + 1)
        columns = map(Stack.rows, self._stacks.values(), copies)
        for index, *rows in zip(own, *columns, strict=True):
            yield Sample(index, self.path, dict(zip(self._stacks, rows, strict=True)))


class FolderSet(DataSet):
    """Its files and those of its subfolders, by name, with 2 before 10."""

    def __init__(
        self, path: Path, ports: Ports, preparation: Preparation, excluded: Collection[Path]
    ) -> None:
        self.path, self._root = path, path.absolute()
        names = list(_walk(path, "", {resolved(path), *map(resolved, excluded)}))
        self._names = [name for name in names if name.lower().endswith(_SUFFIXES)]
        self._names.sort(key=_natural)
        if others := [name for name in names if not name.lower().endswith(_SUFFIXES)]:
            more = f" and {len(others) - 1:,} more" if others[1:] else ""
            self.notices = (f"{path}: not taken as samples: {min(others)}{more}",)
        self.has_pictures = any(_is_picture(Path(name)) for name in self._names)
        if self.has_pictures:
            require_picture_input(_with_scale(_only(ports), preparation), preparation.pictures)

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return self._names[index]

    def files(self) -> Iterator[Path]:
        return (self.path / name for name in self._names)

    def samples(self, indices: Iterable[int] | None = None) -> Iterator[Sample]:
        for index in range(len(self)) if indices is None else indices:
            yield Sample(index, self._root / self._names[index])


def ports_of(model: Model) -> list[TensorInfo]:
    """Its inputs. TOSA's types are signless, but one that RESCALE reads as unsigned is so."""
    nodes = model.graph.main.nodes if any(port.tosa_type for port in model.inputs) else ()
    unsigned = {name for x in nodes if x.attrs.get("input_unsigned") for name in x.inputs[:1]}
    return [
        replace(port, dtype=np.dtype(f"u{port.dtype.itemsize}"))
        if port.name in unsigned and port.dtype in (np.int8, np.int16)
        else port
        for port in model.all_inputs
    ]


def unsigned_outputs(model: Model) -> set[str]:
    """Those that are held as signed integers, but that a RESCALE writes as unsigned."""
    ports = (port for port in model.outputs if port.tosa_type and port.dtype.kind == "i")
    return {port.name for port in ports if is_written_unsigned(model.graph.main, port.name)}


def is_written_unsigned(block: Block, name: str) -> bool:
    while (node := block.producers.get(name)) and node.op in ("RESHAPE", "TRANSPOSE", "SLICE"):
        name = node.inputs[0]
    return bool(node and node.attrs.get("output_unsigned"))


def open_set(
    path: Path, ports: Ports, preparation: Preparation = _PLAIN, excluded: Collection[Path] = ()
) -> DataSet:
    """The samples for these inputs. `excluded` files and folders, such as the labels, are none."""
    with naming(path), explained(path, "read"):
        if not ports:
            raise malformed("data-set", "the graph has no input left for the samples")
        if path.is_dir():
            data: DataSet = FolderSet(path, ports, preparation, excluded)
        elif path.exists() and not path.is_file():
            raise malformed("data-set", "a set must be a folder or a plain file")
        else:
            data = StackedSet(path, ports, preparation)
        if not len(data):
            raise malformed("data-set", "it holds no samples")
        has_pictures = isinstance(data, FolderSet) and data.has_pictures
        if preparation.pictures != _PLAIN.pictures and not has_pictures:
            raise malformed("option", "resizing and normalisation are for pictures; it has none")
        for sign in next(data.samples([0])).poor_fits(ports, preparation):
            data.notices += (f"the first sample does not suit the input's scale: {sign}",)
    return data


def _matched(ports: Ports, members: Sequence[str], by_order: bool = False) -> dict[str, str]:
    """The array for each input: by name, or else by order where that leaves no doubt."""
    needed = [port.name for port in ports if not port.optional]
    if set(needed) <= set(members) and any(port.name in members for port in ports):
        return {port.name: port.name for port in ports if port.name in members}
    data = members if by_order else [x for x in members if x.lower() not in LABEL_NAMES]
    is_ordered = by_order or len(data) == 1 or all(re.fullmatch(r"arr_\d+", x) for x in data)
    if needed and len(data) == len(needed) and is_ordered:
        return dict(zip(needed, data, strict=True))
    held, wanted = (", ".join(map(repr, names)) or "nothing" for names in (members, needed))
    raise malformed("input-name", f"it holds {held}, but the graph's inputs are {wanted}")


def _only(ports: Ports) -> TensorInfo:
    needed = [port for port in ports if not port.optional] or ports
    if len(needed) != 1:
        listed = ", ".join(repr(port.name) for port in needed)
        advice = "use .npz files with an array for each, or give all but one with -i"
        raise malformed("input-missing", f"the graph's inputs are {listed}; {advice}")
    return needed[0]


def _with_scale(port: TensorInfo, preparation: Preparation) -> TensorInfo:
    if preparation.input_scale is None:
        return port
    return replace(port, scale=preparation.input_scale[0], zero_point=preparation.input_scale[1])


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def _walk(folder: Path, prefix: str, skipped: set[Path]) -> Iterator[str]:
    """The files that are not hidden. Links are followed, but not back to a folder above."""
    real = resolved(folder)
    with explained(folder, "read"), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "Thumbs.db", "desktop.ini"):
                continue
            path = resolved(entry.path) if entry.is_symlink() else real / entry.name
            if path in skipped:
                continue
            if entry.is_dir():
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", skipped | {path})
            else:
                yield prefix + entry.name


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.replace("/", "\0"))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name
