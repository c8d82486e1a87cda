"""What a test's outputs must be, from the specification and from what the test ships."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from numpy.typing import ArrayLike

from tosakit.conformance.case import Case
from tosakit.conformance.judging.compliance import as_stated, with_data_set
from tosakit.conformance.judging.judge import judge, judge_output
from tosakit.conformance.judging.reference_run import BoundsSession, ReferenceRun
from tosakit.conformance.judging.verdict import Finding, Verdict
from tosakit.conformance.old_faults import known_fault
from tosakit.conformance.results import read_result
from tosakit.conformance.settings import Settings
from tosakit.errors import TosaError, UnusableError, malformed
from tosakit.ir.types import TensorType
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import is_real
from tosakit.ops.accuracy import EXACT, Tolerance
from tosakit.reference.expectation import Expectation, default_tolerance
from tosakit.versions import Version

_CONTRADICTION = "the test's stored result contradicts the specification"


@dataclass(frozen=True, slots=True)
class Oracle:
    """Judges the outputs of one run of a graph."""

    expectations: Mapping[str, Expectation]
    notes: Mapping[str, str] = field(default_factory=dict)
    disputed: Mapping[str, Expectation] = field(default_factory=dict)
    """Stored results that break their rule for no known reason. Such a test must not pass."""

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
        return cls(with_tolerance(expectations, tolerance), notes, disputed)

    @classmethod
    def from_stored(cls, case: Case, refusal: TosaError, tolerance: float | None) -> "Oracle":
        """For a test that tosakit cannot run, by its stored results alone."""
        expectations, reason = {}, refusal.diagnostics[0]
        for name, _ in case.descriptor.output_files:
            declared = case.descriptor.tensor_type(case.graph, name)
            array = case.stored_result(name, declared)
            if array is None:
                raise UnusableError(*refusal.diagnostics)
            criterion = default_tolerance(declared.dtype) if is_real(declared.dtype) else EXACT
            expectations[name] = Expectation.of(
                replace(declared, shape=array.shape), array, criterion
            )
        note = f"judged by the stored result alone, since tosakit has none: {reason.message}"
        return cls(with_tolerance(expectations, tolerance), dict.fromkeys(expectations, note))

    def judge_arrays(self, results: Mapping[str, ArrayLike]) -> Verdict:
        def take(name: str, declared: TensorType) -> Array:
            if name not in results:
                raise malformed("result", "no result is given")
            return to_natural(results[name], declared, name)

        return self._judge(take)

    def judge_files(self, files: Mapping[str, Path], version: Version) -> Verdict:
        return self._judge(lambda name, declared: read_result(files[name], declared, name, version))

    def _judge(self, take: Callable[[str, TensorType], Array]) -> Verdict:
        results, findings = {}, {}
        for name, expected in self.expectations.items():
            try:
                results[name] = take(name, expected.type)
            except TosaError as error:
                findings[name] = Finding(
                    name, str(expected.criterion), error.diagnostics[0].message
                )
        findings |= {name: self._finding(name, results) for name in results}
        return Verdict(tuple(findings[name] for name in self.expectations))

    def _finding(self, name: str, results: Mapping[str, Array]) -> Finding:
        finding = judge_output(name, self.expectations, results)
        if finding.passed and name in self.disputed:
            finding = replace(judge(name, self.disputed[name], results[name]), rule="stored result")
        if name in self.notes:
            return replace(finding, notes=(*finding.notes, self.notes[name]))
        return finding


def with_tolerance(
    expectations: Mapping[str, Expectation], tolerance: float | None
) -> dict[str, Expectation]:
    """The user's tolerance, wherever the specification gives no bound."""
    if tolerance is None:
        return dict(expectations)
    if not 0 <= tolerance < float("inf"):
        raise malformed("option", f"the tolerance is {tolerance}; it must be a number from 0 up")
    return {
        name: replace(each, criterion=Tolerance(tolerance))
        if isinstance(each.criterion, Tolerance)
        else each
        for name, each in expectations.items()
    }


def _test_expectations(case: Case, run: ReferenceRun) -> dict[str, Expectation]:
    expectations = {}
    with case.naming():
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
