"""What a command works on: a graph, or a test that names one, and the data for its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from tosakit.api import decode
from tosakit.api.formats import DESCRIPTOR, detect, read_model
from tosakit.cli.input_files import assign_files
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import Descriptor, load_descriptor
from tosakit.errors import printable
from tosakit.formats.options import ReadOptions
from tosakit.formats.tensor_files import scale_path
from tosakit.numerics.dtypes import Array
from tosakit.runtime.input_files import read_input
from tosakit.runtime.model import Model
from tosakit.runtime.random_inputs import random_inputs


@dataclass(frozen=True, slots=True)
class Subject:
    model: Model
    test: Descriptor | None
    input_files: dict[str, Path] = field(default_factory=dict)
    """Where `inputs` has found each."""

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> "Subject":
        """Load a graph, a descriptor or a test's folder, and print any notices."""
        data = None if path.is_dir() else read_model(path)
        found = DESCRIPTOR if data is None else detect(data, str(path))
        if data is None or (found is DESCRIPTOR and path.is_file()):
            test = load_descriptor(path)
            model = decode(read_model(test.graph_path), str(test.graph_path), options)
        else:
            test, model = None, decode(data, str(path), options, found)
        for notice in (*(test.notices if test else ()), *model.notices):
            click.echo(f"note: {printable(notice)}", err=True)
        return cls(Case.of(test, model).model if test else model, test)

    def given_inputs(self, arguments: Sequence[str]) -> dict[str, Array]:
        """Data from `-i [NAME=]FILE` arguments."""
        ports = {x.name: x for x in sorted(self.model.all_inputs, key=lambda x: x.optional)}
        files = assign_files(arguments, list(ports), self.model.source)
        self.input_files.update(files)
        return {name: read_input(ports[name], path) for name, path in files.items()}

    def inputs(self, arguments: Sequence[str] = (), seed: int | None = None) -> dict[str, Array]:
        """Data from `-i [NAME=]FILE` arguments, then from the test, then from the seed."""
        inputs = self.given_inputs(arguments)
        if self.test:
            case = Case(self.test, self.model)
            for name, path in self.test.input_files.items():
                if name not in inputs and (seed is None or path.exists()):
                    inputs[name], self.input_files[name] = case.input(name), path
        if seed is not None:
            inputs |= random_inputs(self.model, seed, given=inputs)
        return inputs

    @property
    def files(self) -> list[Path]:
        """Those of the graph, its test and its inputs, which no result may replace."""
        model, inputs = self.model, self.input_files
        scaled = (x.name for x in model.all_inputs if x.tosa_type and x.tosa_type.scale)
        return [
            Path(model.source or ""),
            *model.data_files,
            *(self.test.own_files if self.test else ()),
            *inputs.values(),
            *(scale_path(inputs[name]) for name in scaled if name in inputs),
        ]

    def variables(self) -> dict[str, Array]:
        """The starting values that a test stores for its variables."""
        return Case(self.test, self.model).variables() if self.test else {}
