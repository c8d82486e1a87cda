"""The `desc.json` that names a test's graph and its tensor files."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tosakit.errors import UnusableError, malformed, naming
from tosakit.files import StrPath, explained, inside, is_draft, read_bytes
from tosakit.formats.relaxed_json import describe, parse_json
from tosakit.formats.tensor_files import convention, existing_twin, scale_path, write_tensor
from tosakit.formats.text import clean_text
from tosakit.ir.graph import Graph
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array

DESCRIPTOR_NAME = "desc.json"

# Each list of files, and the list of tensor names that it goes with.
_FILE_LISTS = {
    "ifm_file": "ifm_name",
    "ofm_file": "ofm_name",
    "expected_result_file": "ofm_name",
    "variable_file": "variable_name",
}
_MAY_BE_EMPTY = ("expected_result_file",)
_OTHER_KEYS: dict[str, tuple[type, str]] = {
    "meta": (dict, "an object"),
    "expected_failure": (int, "true or false"),
    "expected_return_code": (int, "a number"),
}


@dataclass(frozen=True, eq=False)
class Descriptor:
    """One test. File names in it count from its own folder."""

    path: Path
    fields: Mapping[str, Any]
    """Every key, as the file has it."""
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        graph_file = self.fields.get("tosa_file")
        if not isinstance(graph_file, str) or not graph_file or "\0" in graph_file:
            raise self._error(f"tosa_file must name the graph's file, not {describe(graph_file)}")
        for key, (kind, wanted) in _OTHER_KEYS.items():
            if not isinstance(self.fields.get(key, kind()), kind):
                raise self._error(f"{key} must be {wanted}, not {describe(self.fields[key])}")
        for files_key, names_key in _FILE_LISTS.items():
            files, names = self._strings(files_key), self._strings(names_key)
            if len(files) != len(names) and (files or files_key not in _MAY_BE_EMPTY):
                counts = f"{names_key} has {len(names)} entries, but {files_key} has {len(files)}"
                raise self._error(counts)

    @cached_property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def graph_path(self) -> Path:
        return self._existing(self.fields["tosa_file"])

    @cached_property
    def input_files(self) -> dict[str, Path]:
        """Where each input is, by tensor name. A lazily generated test has no such files."""
        return self._paths("ifm_file")

    @cached_property
    def expected_files(self) -> dict[str, Path]:
        """The stored result of each output, if the test ships any."""
        return self._paths("expected_result_file")

    @cached_property
    def variable_files(self) -> dict[str, Path]:
        return self._paths("variable_file")

    @property
    def source_files(self) -> list[Path]:
        """Every file that it names for reading."""
        lists = (self.input_files, self.variable_files, self.expected_files)
        return [self.graph_path, *(path for files in lists for path in files.values())]

    @property
    def own_files(self) -> list[Path]:
        """Itself, what it names for reading, and their scales: what no output may replace."""
        scales = (existing_twin(scale_path(path)) for path in self.source_files if path.name)
        return [self.path, *self.source_files, *scales]

    @property
    def output_files(self) -> list[tuple[str, str]]:
        """Each output's name, and the name of the file that a run must write for it."""
        return list(zip(self._strings("ofm_name"), self._strings("ofm_file"), strict=True))

    def result_files(self, folder: StrPath) -> dict[str, Path]:
        """Where a run into `folder` leaves each output, by name. The files there may be links."""
        for _, file in self.output_files:
            parts = Path(os.path.normpath(file)).parts
            if not parts or parts[0] == os.pardir or Path(file).anchor:
                raise self._error(f"the ofm_file {file!r} does not stay inside the results' folder")
        return {name: Path(folder, os.path.normpath(file)) for name, file in self.output_files}

    @property
    def expected_failure(self) -> bool:
        return bool(self.fields.get("expected_failure") or self.fields.get("expected_return_code"))

    @property
    def meta(self) -> Mapping[str, Any]:
        """The recipes for the test's data (`data_gen`) and for judging it (`compliance`)."""
        meta: Mapping[str, Any] = self.fields.get("meta", {})
        return meta

    def write_outputs(
        self,
        graph: Graph,
        outputs: Mapping[str, Array],
        folder: StrPath,
        locate: Callable[[StrPath, str], Path] = inside,
    ) -> list[Path]:
        """Write the `ofm_file`s into `folder`, as the reference model of the graph's version.

        `locate` joins the folder and a name. By default it refuses one that leads elsewhere.
        """
        planned = []
        for name, file in self.output_files:
            if name not in outputs:
                known = ", ".join(map(repr, outputs))
                raise self._error(f"ofm_name has {name!r}, but the graph's outputs are {known}")
            with naming(self.path):
                planned.append((locate(folder, file), name))
        for path, name in planned:
            write_tensor(path, outputs[name], self.tensor_type(graph, name), convention(graph))
        return [path for path, _ in planned]

    def tensor_type(self, graph: Graph, name: str) -> TensorType:
        """The declared type of a tensor that this descriptor names."""
        if name not in graph.main.tensors:
            raise self._error(f"it names the tensor {name!r}, which the graph does not have")
        return graph.main.tensors[name].type

    def tensor_names(self, key: str) -> list[str]:
        """The names that go with a list of files, such as `ifm_file`."""
        return self._strings(_FILE_LISTS[key])

    def _paths(self, key: str) -> dict[str, Path]:
        pairs = zip(self.tensor_names(key), self._strings(key), strict=False)
        return {name: self._existing(file) for name, file in pairs}

    def _existing(self, name: str) -> Path:
        return existing_twin(self.folder / name)

    def _strings(self, key: str) -> list[str]:
        value = self.fields.get(key, [])
        if not isinstance(value, list):
            raise self._error(f"{key} must be a list of names, not {describe(value)}")
        for item in value:
            if not isinstance(item, str) or "\0" in item:
                raise self._error(f"{key} must be a list of names, but it holds {describe(item)}")
        return value

    def _error(self, message: str) -> UnusableError:
        return malformed("descriptor", message, file=self.path)


def load_descriptor(path: StrPath, **overrides: Any) -> Descriptor:
    """The descriptor in this file, or the `desc.json` of this folder, with some keys replaced."""
    file = Path(path)
    if file.is_dir():
        file /= DESCRIPTOR_NAME
        if not file.exists():
            raise malformed("descriptor", f"this folder has no {DESCRIPTOR_NAME}", file=path)
    text, notices = clean_text(read_bytes(file), str(file))
    with naming(file):
        fields = parse_json(text)
    if not isinstance(fields, dict):
        message = f"a descriptor is an object in braces, not {describe(fields)}"
        raise malformed("descriptor", message, file=file)
    return Descriptor(file, fields | overrides, notices)


def find_tests(folder: StrPath) -> list[Path]:
    """The descriptors in and below a folder, in a fixed order. Links are followed."""
    return list(walk_tests(folder))


def walk_tests(folder: StrPath, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """As `find_tests`, one at a time. A folder that cannot be read is an error, not a gap."""
    place = os.path.realpath(folder)
    if place in above or not Path(place).is_dir():
        return
    with explained(folder, "read"), os.scandir(folder) as entries:
        names = sorted(
            each.name for each in entries if each.is_dir() or each.name == DESCRIPTOR_NAME
        )
    for name in names:
        if name == DESCRIPTOR_NAME:
            yield Path(folder, name)
        elif not is_draft(name):
            yield from walk_tests(Path(folder, name), (*above, place))
