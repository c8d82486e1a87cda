"""One run of the stand-in command: which files it reads and writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from tosakit.api import check, load
from tosakit.compat.log import LogSettings
from tosakit.conformance.descriptor import DESCRIPTOR_NAME, Descriptor, load_descriptor
from tosakit.engine.session import Session
from tosakit.errors import EXIT_VALID, TosaError, error_for, malformed
from tosakit.files import inside
from tosakit.formats.tensor_files import convention, read_tensor, write_tensor
from tosakit.ir.graph import Graph, Tensor


@dataclass(frozen=True, slots=True)
class Job:
    """The command's flags."""

    test_desc: str | None
    flatbuffer_dir: str | None
    output_dir: str | None
    tosa_file: str | None
    overrides: Mapping[str, list[str]]
    """The descriptor's lists that flags replace."""
    tosa_level: str
    validate_only: bool
    evaluate: bool
    output_tensors: bool
    precise_mode: bool
    read_variables: bool
    log: LogSettings

    def run(self) -> int:
        """Do the job, and give the exit status."""
        with self.log.opened() as stream:
            try:
                self._run(stream)
            except TosaError as error:
                print(error, file=stream)
                return error.exit_code
        return EXIT_VALID

    def _run(self, stream: TextIO) -> None:
        if self.precise_mode:
            raise malformed("option", "--precise_mode is not available")
        test, home = self._test()
        graph = load(test.graph_path)
        if self.validate_only or not self.evaluate:
            if problems := check(graph, level=self.tosa_level):
                raise error_for(problems)
            if not self.validate_only:
                test.read_inputs(graph)
            return
        variables = self._variables(test, graph)
        stored = {
            tensor.name: read_tensor(path, tensor.type, tensor.name)
            for tensor, path in variables
            if self.read_variables
        }
        session = Session(graph, level=self.tosa_level, variables=stored)
        outputs = session.run(test.read_inputs(graph), observe=self.log.observer(stream))
        if self.output_tensors:
            test.write_outputs(graph, outputs, self.output_dir or home)
            state = session.variables
            for tensor, path in variables:
                if tensor.variable in state:
                    write_tensor(path, state[tensor.variable], tensor.type, convention(graph))

    def _test(self) -> tuple[Descriptor, Path]:
        """The descriptor as the flags amend it, and the folder that it came from."""
        if not self.test_desc and not self.tosa_file:
            raise malformed("option", "give --test_desc or --tosa_file; --help tells more")
        stored = load_descriptor(self.test_desc) if self.test_desc else None
        path = stored.path if stored else Path(DESCRIPTOR_NAME)
        fields: dict[str, Any] = {**(stored.fields if stored else {}), **self.overrides}
        fields.pop("expected_result_file", None)
        if self.tosa_file:
            fields["tosa_file"] = self.tosa_file
        return Descriptor(Path(self.flatbuffer_dir or path.parent) / path.name, fields), path.parent

    def _variables(self, test: Descriptor, graph: Graph) -> list[tuple[Tensor, Path]]:
        """Each variable that the test names, with its file."""
        # The files are written, so those that a descriptor names must stay in its folder.
        locate = Path.joinpath if "variable_file" in self.overrides else inside
        pairs = zip(test.variable_files, test.fields.get("variable_file", ()), strict=False)
        return [(graph.variable_named(name), locate(test.folder, file)) for name, file in pairs]
