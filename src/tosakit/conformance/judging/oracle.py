"""What a test's outputs must be, from the specification and from what the test ships."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from numpy.typing import ArrayLike

from tosakit.conformance.case import Case
from tosakit.conformance.judging.compliance import as_stated, with_data_set
from tosakit.conformance.old_faults import known_fault
from tosakit.conformance.results import container_note, matches_unwrapped, read_result, read_wrapped
from tosakit.conformance.settings import Settings
from tosakit.errors import TosaError, UnusableError, malformed, naming
from tosakit.ir.types import TensorType
from tosakit.judge.findings import judge, judge_output, with_tolerance
from tosakit.judge.reference_run import BoundsSession, ReferenceRun
from tosakit.judge.verdict import Finding, Verdict
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import is_real
from tosakit.ops.accuracy import EXACT, Tolerance
from tosakit.reference.expectation import Expectation, default_tolerance
from tosakit.versions import Version

_CONTRADICTION = "the test's stored result contradicts the specification"
_UNWRAPPED = "the result leaves its type's range just as the stored one does; both are wrapped"
_OUT_OF_RANGE = "input-range"


@dataclass(frozen=True, slots=True)
class Oracle:
    """Judges the outputs of one run of a graph."""

    expectations: Mapping[str, Expectation]
    notes: Mapping[str, str] = field(default_factory=dict)
    """What the user should know about how an output is judged."""
    disputed: Mapping[str, Expectation] = field(default_factory=dict)
    """Stored results that break their rule for no known reason. Such a test must not pass."""
    old_files: Mapping[str, Path] = field(default_factory=dict)
    """The stored results of a test from before 1.0, whose integers may be unwrapped."""

    @classmethod
    def for_test(cls, case: Case, run: ReferenceRun, tolerance: float | None = None) -> "Oracle":
        """By the test's compliance block, or else by each output's operator."""
        expectations, notes, disputed = _test_expectations(case, run), {}, {}
        stored = {
            name: array
            for name, expected in expectations.items()
            if (array := case.stored_result(name, expected.type)) is not None
        }
        for name, array in stored.items():
            expected = expectations[name]
            if isinstance(expected.criterion, Tolerance):
                expectations[name] = Expectation.of(expected.type, array, expected.criterion)
            elif array.tobytes() != run.outputs[name].tobytes() and not _is_plausible(
                name, expectations, stored, case.graph.version
            ):
                fault = known_fault(case.graph)
                notes[name] = _CONTRADICTION + (f", and is set aside: {fault}" if fault else "")
                if not fault:
                    disputed[name] = Expectation.of(expected.type, array)
        old_files = case.descriptor.expected_files if case.graph.version < Version.V1_0 else {}
        return cls(with_tolerance(expectations, tolerance), notes, disputed, old_files)

    @classmethod
    def from_stored(cls, case: Case, refusal: TosaError, tolerance: float | None) -> "Oracle":
        """For a test that tosakit cannot run, by its stored results alone."""
        expectations, reason = {}, refusal.diagnostics[0]
        if not case.descriptor.expected_files:
            raise UnusableError(*refusal.diagnostics)
        for name, _ in case.descriptor.output_files:
            declared = case.descriptor.tensor_type(case.graph, name)
            array = case.stored_result(name, declared)
            assert array is not None
            criterion = default_tolerance(declared.dtype) if is_real(declared.dtype) else EXACT
            expectations[name] = Expectation.of(
                replace(declared, shape=array.shape), array, criterion
            )
        note = f"judged by the stored result alone, since tosakit has none: {reason.message}"
        return cls(with_tolerance(expectations, tolerance), dict.fromkeys(expectations, note))

    def judge_arrays(self, results: Mapping[str, ArrayLike]) -> Verdict:
        """The verdict on arrays by output name, in any dtype that a Session would take."""

        def take(name: str, declared: TensorType) -> Array:
            if name not in results:
                raise malformed("result", "no result is given")
            return to_natural(results[name], declared, name)

        return self._judge(take)

    def judge_files(self, files: Mapping[str, Path], version: Version) -> Verdict:
        """The verdict on files by output name, written by the conventions of `version`."""
        notes: dict[str, str | None] = {}

        def take(name: str, declared: TensorType) -> Array:
            path, stored = files[name], self.old_files.get(name)
            try:
                array = read_result(path, declared, name, version)
            except TosaError as error:
                is_out_of_range = error.diagnostics[0].rule == _OUT_OF_RANGE
                if not (is_out_of_range and stored and matches_unwrapped(path, stored, name)):
                    raise
                notes[name] = _UNWRAPPED
                return read_wrapped(stored, declared, name)
            notes[name] = container_note(path, declared, name, version)
            return array

        findings = self._judge(take).findings
        return Verdict(tuple(each.noting(notes.get(each.name)) for each in findings))

    def _judge(self, take: Callable[[str, TensorType], Array]) -> Verdict:
        results, findings = {}, {}
        for name, expected in self.expectations.items():
            try:
                results[name] = take(name, expected.type)
            except TosaError as error:
                fault = error.diagnostics[0].message
                findings[name] = Finding(name, str(expected.criterion), fault)
        findings |= {name: self._finding(name, results) for name in results}
        return Verdict(tuple(findings[name] for name in self.expectations))

    def _finding(self, name: str, results: Mapping[str, Array]) -> Finding:
        finding = judge_output(name, self.expectations, results)
        if finding.passed and name in self.disputed:
            finding = replace(judge(name, self.disputed[name], results[name]), rule="stored result")
        return finding.noting(self.notes.get(name))


def _test_expectations(case: Case, run: ReferenceRun) -> dict[str, Expectation]:
    expectations = {}
    with naming(case.descriptor.path):
        stated, recipes = case.tensor_settings("compliance"), case.tensor_settings("data_gen")
        # A test that was converted to 1.0 keeps its old compliance block.
        stated_version = Settings(case.descriptor.meta).child("compliance").get("version", str, "")
        is_old = case.graph.version < Version.V1_0 or stated_version == "0.1"
        names = [name for name, _ in case.descriptor.output_files]
        if not set(names) <= run.expectations.keys() or (run.expectations and not names):
            message = f"ofm_name is {names}, but the graph's outputs are {list(run.expectations)}"
            raise malformed("descriptor", message)
        for name in names:
            expected = run.expectations[name]
            if name not in stated:
                expectations[name] = with_data_set(expected, recipes)
                continue
            if isinstance(expected.criterion, Tolerance):
                # A stated criterion counts from the whole graph in fp64.
                session = BoundsSession(case.graph, variables=case.variables(), precise=True)
                expected = session.expect(case.inputs()).expectations[name]
            expectations[name] = as_stated(expected, stated.child(name), is_old)
    return expectations


def _is_plausible(
    name: str,
    expectations: Mapping[str, Expectation],
    stored: Mapping[str, Array],
    version: Version,
) -> bool:
    """Whether a stored result meets its rule or, being older than the rules, comes near."""
    expected = expectations[name]
    if judge_output(name, expectations, stored).passed:
        return True
    if version >= Version.V1_0 or not is_real(expected.type.dtype):
        return False
    roughly = replace(expected, criterion=default_tolerance(expected.type.dtype))
    return judge(name, roughly, stored[name]).passed
