"""What a command works on: a graph, or a test that names one, and the data for its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from tosakit.api import decode, load
from tosakit.cli.input_files import assign_files
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import Descriptor, load_descriptor
from tosakit.errors import printable
from tosakit.files import read_or_map
from tosakit.formats.arrays import read_array
from tosakit.formats.detect import Format, detect
from tosakit.formats.tensor_files import read_tensor
from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.runtime.random_inputs import random_inputs


@dataclass(frozen=True, slots=True)
class Subject:
    graph: Graph
    test: Descriptor | None

    @classmethod
    def open(
        cls, path: Path, tosa_version: str | None = None, shapes: Mapping[str, Shape] | None = None
    ) -> "Subject":
        """Load a graph, a descriptor or a test's folder, and print any notices."""
        data = None if path.is_dir() else read_or_map(path)
        if data is None or (path.is_file() and detect(data, str(path)) is Format.DESCRIPTOR):
            test = load_descriptor(path)
            graph = load(test.graph_path, tosa_version=tosa_version, shapes=shapes)
        else:
            test, graph = None, decode(data, str(path), tosa_version, shapes)
        for notice in (*(test.notices if test else ()), *graph.notices):
            click.echo(f"note: {printable(notice)}", err=True)
        return cls(Case.of(test, graph).graph if test else graph, test)

    def inputs(self, arguments: Sequence[str] = (), seed: int | None = None) -> dict[str, Array]:
        """Data from `-i [NAME=]FILE` arguments, then from the test, then from the seed."""
        files = assign_files(arguments, self._input_names(), self.graph.source)
        inputs = {name: self._read(name, path) for name, path in files.items()}
        if self.test:
            case = Case(self.test, self.graph)
            for name, path in self.test.input_files.items():
                if name not in inputs and (seed is None or path.exists()):
                    inputs[name] = case.input(name)
        if seed is not None:
            inputs |= random_inputs(self.graph, seed, given=inputs)
        return inputs

    def variables(self) -> dict[str, Array]:
        """The starting values that a test stores for its variables."""
        return Case(self.test, self.graph).variables() if self.test else {}

    def _input_names(self) -> list[str]:
        if self.graph.frontend is None:
            return list(self.graph.main.inputs)
        ports = sorted(self.graph.frontend.inputs, key=lambda port: port.optional)
        return [port.name for port in ports]

    def _read(self, name: str, path: Path) -> Array:
        tensor = self.graph.main.tensors.get(name)
        if self.graph.frontend is not None or tensor is None:
            return read_array(path, name)
        return read_tensor(path, tensor.type, name)
