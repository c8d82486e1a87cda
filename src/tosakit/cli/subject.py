"""What a command works on: a graph, or a test that names one, and the data for its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from tosakit.api import load
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import Descriptor, load_descriptor
from tosakit.engine.random_inputs import random_inputs
from tosakit.errors import malformed, printable
from tosakit.files import read_or_map
from tosakit.formats.arrays import archive_members, read_array
from tosakit.formats.detect import Format, detect
from tosakit.formats.tensor_files import read_tensor
from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array


@dataclass(frozen=True, slots=True)
class Subject:
    graph: Graph
    test: Descriptor | None

    @classmethod
    def open(
        cls, path: Path, tosa_version: str | None = None, shapes: Mapping[str, Shape] | None = None
    ) -> "Subject":
        """Load a graph, a descriptor or a test's folder, and print any notices."""
        is_test = path.is_dir() or (
            path.is_file() and detect(read_or_map(path), str(path)) is Format.DESCRIPTOR
        )
        test = load_descriptor(path) if is_test else None
        graph = load(test.graph_path if test else path, tosa_version=tosa_version, shapes=shapes)
        for notice in (*(test.notices if test else ()), *graph.notices):
            click.echo(f"note: {printable(notice)}", err=True)
        return cls(Case.of(test, graph).graph if test else graph, test)

    def inputs(self, arguments: Sequence[str] = (), seed: int | None = None) -> dict[str, Array]:
        """Data from `-i [NAME=]FILE` arguments, then from the test, then from the seed."""
        files = self._assign(arguments)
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

    def _assign(self, arguments: Sequence[str]) -> dict[str, Path]:
        names = self._input_names()
        files: dict[str, Path] = {}
        unnamed: list[Path] = []
        for argument in arguments:
            # A name and a path may both hold `=`, so look for the longest name that fits.
            fitting = [name for name in names if argument.startswith(f"{name}=")]
            if fitting:
                name = max(fitting, key=len)
                given = {name: Path(argument[len(name) + 1 :])}
            else:
                given = self._archived(argument, names)
                unnamed += [] if given else [Path(argument)]
            if twice := given.keys() & files.keys():
                raise malformed("input-name", f"the input {min(twice)!r} is given twice")
            files |= given
        free = [name for name in names if name not in files]
        if len(unnamed) > len(free):
            message = f"no input is left for it; {self._listed(names)}"
            raise malformed("input-name", message, file=unnamed[len(free)])
        return files | dict(zip(free, unnamed, strict=False))

    def _archived(self, argument: str, names: list[str]) -> dict[str, Path]:
        """The inputs that an .npz file holds under their own names."""
        path = Path(argument)
        if "=" in argument and not path.exists():
            message = f"{argument.partition('=')[0]!r} is not an input; {self._listed(names)}"
            raise malformed("input-name", message, file=self.graph.source)
        return {name: path for name in archive_members(path) or () if name in names}

    @staticmethod
    def _listed(names: list[str]) -> str:
        return f"the graph's inputs are {', '.join(map(repr, names)) or 'none'}"

    def _read(self, name: str, path: Path) -> Array:
        tensor = self.graph.main.tensors.get(name)
        if self.graph.frontend is not None or tensor is None:
            return read_array(path, name)
        return read_tensor(path, tensor.type, name)
