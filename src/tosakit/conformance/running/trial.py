"""Running one test, on tosakit or on a command, and saying what became of it."""

import shutil
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from tosakit.api import check
from tosakit.conformance import old_faults
from tosakit.conformance.case import Case, is_test_broken
from tosakit.conformance.judging.oracle import Oracle
from tosakit.conformance.running.record import UNKNOWN, Outcome, Record
from tosakit.conformance.running.selection import Filters, subject_of
from tosakit.conformance.running.staging import clear_results, stage
from tosakit.errors import (
    EXIT_INVALID,
    EXIT_UNPREDICTABLE,
    EXIT_VALID,
    InvalidGraphError,
    Kind,
    TosaError,
    UnpredictableError,
    naming,
)
from tosakit.files import explained, file_stems, resolved
from tosakit.judge.reference_run import BoundsSession, ReferenceRun
from tosakit.judge.verdict import Verdict
from tosakit.numerics.dtypes import Array
from tosakit.process.commands import Command, Ending
from tosakit.reference.custom import CUSTOM_MISSING
from tosakit.report.listing import graph_listing
from tosakit.runtime.session import Session

DEFAULT_SECONDS = 60.0

_ANY_RESULT = "the specification calls the result unpredictable, and so allows any"
_NOTHING_TO_REFUSE = "the graph was refused as the test demands, but tosakit finds no fault in it"

_OwnRun = ReferenceRun | TosaError
"""What the specification says of a test, by the reference engine: its results, or its fault."""


@dataclass(frozen=True, slots=True)
class Trial:
    """How tests are run. It is called with a test's folder or descriptor."""

    sut: Command | None = None
    seconds: float = DEFAULT_SECONDS
    """The time limit of the command."""
    engine: str = "reference"
    level: str = "none"
    tolerance: float | None = None
    selection: Filters = field(default_factory=Filters)
    keep: Path | None = None
    """Where to leave the files of each test that the command fails."""

    def __call__(self, path: str | Path) -> Record | None:
        """The test's record, or None if the selection leaves it out."""
        started, case = time.perf_counter(), None
        operator, element = UNKNOWN, UNKNOWN
        try:
            with explained(path, "read"):
                case = Case.open(path)
            with naming(case.descriptor.path), explained(path, "run"):
                operator, element = subject_of(case)
                if not self.selection.admits(case):
                    return None
                record = self._run(case)
            if record.outcome is Outcome.PASS and not record.message:
                record = replace(record, message="; ".join(dict.fromkeys(case.notices)))
        except TosaError as error:
            is_beyond_us = case and all(each.kind is Kind.UNSUPPORTED for each in error.diagnostics)
            record = _record(Outcome.SKIPPED if is_beyond_us else Outcome.BROKEN_TEST, error)
        return replace(
            record,
            test=str(path),
            operator=operator,
            type=element,
            seconds=round(time.perf_counter() - started, 4),
            graph=graph_listing(case.graph) if case and record.outcome.is_failure else (),
        )

    def _run(self, case: Case) -> Record:
        if shortfall := self.selection.shortfall(case):
            return _record(Outcome.SKIPPED, shortfall)
        own = self._own_run(case)
        if reason := _reason_to_skip(case, own):
            return _record(Outcome.SKIPPED, reason)
        if self.sut:
            return self._run_command(self.sut, case, own)
        if case.descriptor.expected_failure:
            return self._run_negative(case, own)
        return self._run_positive(case, own)

    def _own_run(self, case: Case) -> _OwnRun:
        try:
            session = BoundsSession(case.model, level=self.level, variables=case.variables())
            # Suites are written for level 8k, and some negative tests only break that.
            if case.descriptor.expected_failure and (problems := check(case.model, level="8k")):
                return UnpredictableError(*problems)
            return session.expect(case.inputs())
        except TosaError as error:
            if is_test_broken(error):
                raise
            return error

    def _run_negative(self, case: Case, own: _OwnRun) -> Record:
        if isinstance(own, ReferenceRun):
            return _record(Outcome.WRONGLY_ACCEPTED, _must_refuse(case, own))
        if own.exit_code not in (EXIT_UNPREDICTABLE, EXIT_INVALID):
            raise own
        if self.engine == "reference":
            return _record(Outcome.PASS)
        try:
            self._run_engine(case, level="8k")
        except (InvalidGraphError, UnpredictableError):
            return _record(Outcome.PASS)
        return _record(Outcome.WRONGLY_ACCEPTED, _must_refuse(case, own))

    def _run_positive(self, case: Case, own: _OwnRun) -> Record:
        if isinstance(own, TosaError):
            if own.diagnostics[0].rule == CUSTOM_MISSING.id:
                raise own
            return _record(Outcome.WRONGLY_REFUSED, own)
        oracle, outputs = Oracle.for_test(case, own, self.tolerance), own.outputs
        if self.engine != "reference":
            try:
                outputs = self._run_engine(case, self.level)
            except TosaError as error:
                return _record(Outcome.WRONGLY_REFUSED, error)
        is_independent = self.engine == "fast" or bool(case.descriptor.expected_files)
        return replace(_judged(oracle.judge_arrays(outputs)), is_independent=is_independent)

    def _run_engine(self, case: Case, level: str) -> dict[str, Array]:
        session = Session(case.model, 1, self.engine, level=level, variables=case.variables())
        return session.run(case.inputs())

    def _run_command(self, sut: Command, case: Case, own: _OwnRun) -> Record:
        oracle = self._oracle(case, own)
        with tempfile.TemporaryDirectory(prefix="tosakit-", ignore_cleanup_errors=True) as scratch:
            paths = stage(case, Path(scratch))
            files = case.descriptor.result_files(sut.results_folder(paths))
            clear_results(files.values())
            ending = sut.run(paths, self.seconds)
            if ending.status not in (EXIT_VALID, EXIT_UNPREDICTABLE, EXIT_INVALID):
                record = _record(Outcome.TIMEOUT if ending.timed_out else Outcome.CRASH, ending)
            elif oracle is None:
                record = _after_negative(case, own, ending)
            elif ending.status == EXIT_VALID:
                record = _judged(oracle.judge_files(files, case.graph.version))
            else:
                record = _after_refusal(own, ending)
            if not record.outcome.is_failure:
                return record
            if self.keep:
                _keep(Path(scratch), self.keep, resolved(case.descriptor.folder).name)
        return replace(record, output=ending.output)

    def _oracle(self, case: Case, own: _OwnRun) -> Oracle | None:
        """The judge of a command's results. A negative test has none."""
        if case.descriptor.expected_failure:
            return None
        if isinstance(own, ReferenceRun):
            return Oracle.for_test(case, own, self.tolerance)
        return Oracle.from_stored(case, own, self.tolerance)


def _reason_to_skip(case: Case, own: _OwnRun) -> str | None:
    if case.descriptor.expected_failure:
        if isinstance(own, ReferenceRun) and old_faults.was_wrongly_refused(case.graph):
            model = f"the reference model of {case.graph.version}"
            return f"the specification allows this rank, which {model} refused"
    elif isinstance(own, UnpredictableError):
        problem = own.diagnostics[0]
        if old_faults.went_unchecked(case.graph, own):
            return f"{_ANY_RESULT}: {problem.message}"
        if problem.rule.startswith("level") and not check(case.model):
            return f"it is beyond the level: {problem.message}"
    return None


def _after_refusal(own: _OwnRun, ending: Ending) -> Record:
    """The record of a positive test that the command refused."""
    if isinstance(own, InvalidGraphError | UnpredictableError):
        doubt = f"tosakit refuses it too: {own.diagnostics[0].message}"
        return _record(Outcome.WRONGLY_REFUSED, f"{ending}, but the test expects results; {doubt}")
    return _record(Outcome.WRONGLY_REFUSED, f"{ending}, but the test is valid")


def _after_negative(case: Case, own: _OwnRun, ending: Ending) -> Record:
    """The record of a negative test on which the command ended with 0, 1 or 2."""
    is_unpredictable = isinstance(own, UnpredictableError)
    is_marked = case.descriptor.fields.get("expected_return_code") == EXIT_UNPREDICTABLE
    if ending.status == EXIT_INVALID or (
        ending.status == EXIT_UNPREDICTABLE and (is_unpredictable or is_marked)
    ):
        return _record(Outcome.PASS, _NOTHING_TO_REFUSE if isinstance(own, ReferenceRun) else "")
    if isinstance(own, UnpredictableError):
        return _record(Outcome.SKIPPED, f"{_ANY_RESULT}: {own.diagnostics[0].message}")
    message = f"{ending} and not {EXIT_INVALID}, but {_must_refuse(case, own)}"
    return _record(Outcome.WRONGLY_ACCEPTED, message)


def _must_refuse(case: Case, own: _OwnRun) -> str:
    """Why, in the descriptor's words and in tosakit's."""
    reason = case.descriptor.fields.get("expected_failure_desc")
    stated = f" ({reason})" if reason else ""
    if isinstance(own, ReferenceRun):
        return f"the test says that the graph must be refused{stated}; tosakit finds no fault in it"
    return f"the graph must be refused{stated}: {own.diagnostics[0].message}"


def _record(outcome: Outcome, message: object = "") -> Record:
    return Record("", outcome, str(message))


def _judged(verdict: Verdict) -> Record:
    findings = tuple(each for each in verdict.findings if each.notes or not each.passed)
    if verdict.passed:
        return Record("", Outcome.PASS, findings=findings)
    first = next(each for each in findings if not each.passed)
    return Record("", Outcome.WRONG_RESULT, first.headline, findings=findings)


def _keep(scratch: Path, home: Path, name: str) -> None:
    """Copy the command's files to a new folder in `home`."""
    with explained(home, "write"):
        home.mkdir(parents=True, exist_ok=True)
        kept = tempfile.mkdtemp(prefix=f"{file_stems([name])[name]}-", dir=home)
        shutil.copytree(scratch, kept, symlinks=True, dirs_exist_ok=True)
