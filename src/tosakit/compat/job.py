"""One run of the stand-in command: which files it reads and writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from tosakit.api import check, load
from tosakit.compat.log import LogSettings
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import DESCRIPTOR_NAME, Descriptor, load_descriptor
from tosakit.conformance.settings import Settings
from tosakit.errors import EXIT_VALID, TosaError, error_for, malformed, printable
from tosakit.files import StrPath, inside
from tosakit.formats.arrays import write_array
from tosakit.formats.tensor_files import convention, read_tensor, write_tensor
from tosakit.ir.graph import Graph, Tensor
from tosakit.judge.reference_run import BoundsSession
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Observer
from tosakit.runtime.session import Session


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
        for notice in case.notices:
            print(f"note: {printable(notice)}", file=stream)
        if self.evaluate and not self.validate_only:
            self._evaluate(case, Path(self.output_dir or home), self.log.observer(stream))
        elif problems := check(case.model, level=self.tosa_level):
            raise error_for(problems)
        elif not self.validate_only:
            case.inputs()  # with --eval=0, Arm's model still reads them

    def _evaluate(self, case: Case, folder: Path, observe: Observer | None) -> None:
        test, graph = case.descriptor, case.graph
        variables = self._variables(test, graph)
        stored = {
            tensor.name: read_tensor(path, tensor.type, tensor.name)
            for tensor, path in variables
            if self.read_variables
        }
        session: Session
        if self.precise_mode:
            session = BoundsSession(
                case.model, level=self.tosa_level, variables=stored, precise=True
            )
            run = session.expect(case.inputs(), observe)
            outputs, bounds = run.references, run.bounds
        else:
            session = Session(case.model, level=self.tosa_level, variables=stored)
            outputs, bounds = session.run(case.inputs(), observe=observe), {}
        if self.output_tensors:
            paths = test.write_outputs(graph, outputs, folder, self._locator("ofm_file"))
            _write_bounds(case, bounds, paths)
            state = session.variables
            for tensor, path in variables:
                if tensor.variable in state:
                    write_tensor(path, state[tensor.variable], tensor.type, convention(graph))

    def _test(self) -> tuple[Descriptor, Path]:
        """The descriptor as the flags amend it, and the folder that it came from."""
        if not self.test_desc and not self.tosa_file:
            raise malformed("option", "give --test_desc or --tosa_file; --help tells more")
        fields: dict[str, Any] = {**self.overrides, "expected_result_file": []}
        if self.tosa_file:
            fields["tosa_file"] = self.tosa_file
        if self.test_desc:
            test = load_descriptor(self.test_desc, **fields)
        else:
            test = Descriptor(Path(DESCRIPTOR_NAME), fields)
        moved = Path(self.flatbuffer_dir or test.folder) / test.path.name
        return replace(test, path=moved), test.folder

    def _locator(self, key: str) -> Callable[[StrPath, str], Path]:
        """A flag may have a file written anywhere, but a descriptor only within the folder."""
        return Path if key in self.overrides else inside

    def _variables(self, test: Descriptor, graph: Graph) -> list[tuple[Tensor, Path]]:
        """Each variable that the test names, with its file."""
        locate = self._locator("variable_file")
        pairs = zip(test.variable_files, test.fields.get("variable_file", ()), strict=False)
        return [(graph.variable_named(name), locate(test.folder, file)) for name, file in pairs]


def _write_bounds(case: Case, bounds: Mapping[str, Array], paths: Sequence[Path]) -> None:
    """Write `bounds_<ofm_file>` for each output that has bounds, if the test asks for them."""
    requirements = Settings(case.descriptor.fields).child("test_requirements")
    is_old_compliance_test = not requirements.values and "compliance" in case.descriptor.meta
    if requirements.get("bounds_file_required", bool, is_old_compliance_test):
        for (name, _), path in zip(case.descriptor.output_files, paths, strict=True):
            if name in bounds:
                write_array(path.with_name(f"bounds_{path.name}"), bounds[name])
