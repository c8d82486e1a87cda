"""One run of the stand-in command: which files it reads and writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from tosakit.api import check, load
from tosakit.compat.log import LogSettings
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import DESCRIPTOR_NAME, Descriptor, load_descriptor
from tosakit.conformance.reference_run import BoundsSession
from tosakit.conformance.settings import Settings
from tosakit.engine.session import Session
from tosakit.errors import EXIT_VALID, TosaError, error_for, malformed
from tosakit.files import inside
from tosakit.formats.arrays import write_array
from tosakit.formats.tensor_files import convention, read_tensor, write_tensor
from tosakit.ir.graph import Graph, Tensor
from tosakit.numerics.dtypes import Array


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
        test, home = self._test()
        case = Case.of(test, load(test.graph_path))
        graph = case.graph
        if self.validate_only or not self.evaluate:
            if problems := check(graph, level=self.tosa_level):
                raise error_for(problems)
            if not self.validate_only:
                case.inputs()
            return
        variables = self._variables(test, graph)
        stored = {
            tensor.name: read_tensor(path, tensor.type, tensor.name)
            for tensor, path in variables
            if self.read_variables
        }
        observe, folder = self.log.observer(stream), Path(self.output_dir or home)
        session: Session
        if self.precise_mode:
            session = BoundsSession(graph, level=self.tosa_level, variables=stored, precise=True)
            run = session.expect(case.inputs(), observe)
            outputs, bounds = run.references, run.bounds
        else:
            session = Session(graph, level=self.tosa_level, variables=stored)
            outputs, bounds = session.run(case.inputs(), observe=observe), {}
        if self.output_tensors:
            test.write_outputs(graph, outputs, folder)
            _write_bounds(case, bounds, folder)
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


def _write_bounds(case: Case, bounds: Mapping[str, Array], folder: Path) -> None:
    """Write `bounds_<ofm_file>` for each output that has bounds, if the test asks for them."""
    requirements = Settings(case.descriptor.fields).child("test_requirements")
    is_old_compliance_test = not requirements.values and "compliance" in case.descriptor.meta
    if requirements.get("bounds_file_required", bool, is_old_compliance_test):
        for name, file in case.descriptor.output_files:
            if name in bounds:
                write_array(inside(folder, f"bounds_{file}"), bounds[name])
