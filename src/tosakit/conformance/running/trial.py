"""Running one test, on tosakit or on a command, and saying what became of it."""

import shutil
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from tosakit.api import check
from tosakit.conformance import old_faults
from tosakit.conformance.case import Case
from tosakit.conformance.judging.oracle import Oracle
from tosakit.conformance.judging.reference_run import BoundsSession, ReferenceRun
from tosakit.conformance.judging.verdict import Verdict
from tosakit.conformance.judging.verification import is_test_broken
from tosakit.conformance.running.commands import Command, Ending
from tosakit.conformance.running.listing import graph_listing
from tosakit.conformance.running.record import UNKNOWN, Outcome, Record
from tosakit.conformance.running.selection import Selection, subject_of
from tosakit.conformance.running.staging import stage
from tosakit.engine.session import Session
from tosakit.errors import (
    EXIT_INVALID,
    EXIT_UNPREDICTABLE,
    EXIT_VALID,
    Kind,
    TosaError,
    UnpredictableError,
)
from tosakit.files import explained, file_stems
from tosakit.formats.tensor_files import existing_twin
from tosakit.reference.custom import CUSTOM_MISSING

DEFAULT_SECONDS = 60.0

_ANY_RESULT = "the specification calls the result unpredictable, and so allows any"


@dataclass(frozen=True, slots=True)
class Trial:
    """How tests are run. It is called with a test's folder or descriptor."""

    sut: Command | None = None
    seconds: float = DEFAULT_SECONDS
    """The time limit of the command."""
    engine: str = "reference"
    level: str = "none"
    tolerance: float | None = None
    selection: Selection = field(default_factory=Selection)
    keep: Path | None = None
    """Where to leave the files of each test that the command fails."""

    def __call__(self, path: str | Path) -> Record | None:
        """The test's record, or None if the selection leaves it out."""
        started, case, subject = time.perf_counter(), None, (UNKNOWN, UNKNOWN)
        try:
            case = Case.open(path)
            with case.naming():
                subject = subject_of(case)
                if not self.selection.admits(case):
                    return None
                record = self._run(case)
        except TosaError as error:
            is_beyond_us = case and all(each.kind is Kind.UNSUPPORTED for each in error.diagnostics)
            record = _record(Outcome.SKIPPED if is_beyond_us else Outcome.BROKEN_TEST, error)
        return replace(
            record,
            test=str(path),
            operator=subject[0],
            type=subject[1],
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
        if not case.descriptor.expected_failure:
            return self._run_positive(case, own)
        if isinstance(own, ReferenceRun):
            return _record(Outcome.WRONGLY_ACCEPTED, _must_refuse(case))
        if own.exit_code not in (EXIT_UNPREDICTABLE, EXIT_INVALID):
            raise own
        return _record(Outcome.PASS)

    def _own_run(self, case: Case) -> ReferenceRun | TosaError:
        """What the specification says of the test, by the reference engine."""
        try:
            session = BoundsSession(case.graph, level=self.level, variables=case.variables())
            # Suites are written for level 8k, and some negative tests only break that.
            if case.descriptor.expected_failure and (problems := check(case.graph, level="8k")):
                return UnpredictableError(*problems)
            return session.expect(case.inputs())
        except TosaError as error:
            if is_test_broken(error):
                raise
            return error

    def _run_positive(self, case: Case, own: ReferenceRun | TosaError) -> Record:
        if isinstance(own, TosaError):
            if own.diagnostics[0].rule == CUSTOM_MISSING.id:
                raise own
            return _record(Outcome.WRONGLY_REFUSED, own)
        oracle, outputs = Oracle.for_test(case, own, self.tolerance), own.outputs
        if self.engine != "reference":
            try:
                session = Session(case.graph, 1, self.engine, variables=case.variables())
                outputs = session.run(case.inputs())
            except TosaError as error:
                return _record(Outcome.WRONGLY_REFUSED, error)
        is_independent = self.engine == "fast" or bool(case.descriptor.expected_files)
        return replace(_judged(oracle.judge_arrays(outputs)), is_independent=is_independent)

    def _run_command(self, sut: Command, case: Case, own: ReferenceRun | TosaError) -> Record:
        if case.descriptor.expected_failure:
            oracle = None
        elif isinstance(own, ReferenceRun):
            oracle = Oracle.for_test(case, own, self.tolerance)
        else:
            oracle = Oracle.from_stored(case, own, self.tolerance)
        with tempfile.TemporaryDirectory(prefix="tosakit-", ignore_cleanup_errors=True) as scratch:
            paths = stage(case, Path(scratch))
            # A command that is not told where to write does as Arm's model does.
            home = paths["out"] if "{out}" in sut.text else paths["desc"].parent
            files = {name: home / file for name, file in case.descriptor.output_files}
            for file in files.values():
                file.unlink(missing_ok=True)
                existing_twin(file).unlink(missing_ok=True)
            ending = sut.run(paths, self.seconds)
            if ending.status not in (EXIT_VALID, EXIT_UNPREDICTABLE, EXIT_INVALID):
                record = _record(Outcome.TIMEOUT if ending.timed_out else Outcome.CRASH, ending)
            elif oracle is None:
                record = _after_negative(case, own, ending)
            elif ending.status == EXIT_VALID:
                record = _judged(oracle.judge_files(files, case.graph.version))
            else:
                record = _record(Outcome.WRONGLY_REFUSED, f"{ending}, but the test is valid")
            if not record.outcome.is_failure:
                return record
            if self.keep:
                _keep(Path(scratch), self.keep, case.descriptor.folder.resolve().name)
        return replace(record, output=ending.output)


def _reason_to_skip(case: Case, own: ReferenceRun | TosaError) -> str | None:
    if case.descriptor.expected_failure:
        if isinstance(own, ReferenceRun) and old_faults.was_wrongly_refused(case.graph):
            return "the specification allows this rank, which the reference model of 0.90 refused"
    elif isinstance(own, UnpredictableError):
        problem = own.diagnostics[0]
        if old_faults.went_unchecked(case.graph, own):
            return f"{_ANY_RESULT}: {problem.message}"
        if problem.rule.startswith("level") and not check(case.graph):
            return f"it is beyond the level: {problem.message}"
    return None


def _after_negative(case: Case, own: ReferenceRun | TosaError, ending: Ending) -> Record:
    if ending.status == EXIT_INVALID:
        return _record(Outcome.PASS)
    is_marked = case.descriptor.fields.get("expected_return_code") == EXIT_UNPREDICTABLE
    if ending.status == EXIT_UNPREDICTABLE and (is_marked or isinstance(own, UnpredictableError)):
        return _record(Outcome.PASS)
    if isinstance(own, UnpredictableError):
        return _record(Outcome.SKIPPED, f"{_ANY_RESULT}: {own.diagnostics[0].message}")
    cause = f": {own.diagnostics[0].message}" if isinstance(own, TosaError) else ""
    message = f"{ending}, but {_must_refuse(case)} with exit status {EXIT_INVALID}{cause}"
    return _record(Outcome.WRONGLY_ACCEPTED, message)


def _must_refuse(case: Case) -> str:
    reason = case.descriptor.fields.get("expected_failure_desc")
    return "the graph must be refused" + (f" ({reason})" if reason else "")


def _record(outcome: Outcome, message: object = "") -> Record:
    return Record("", outcome, str(message))


def _judged(verdict: Verdict) -> Record:
    findings = tuple(each for each in verdict.findings if each.notes or not each.passed)
    if verdict.passed:
        return Record("", Outcome.PASS, findings=findings)
    first = next(each for each in findings if not each.passed)
    return Record("", Outcome.WRONG_RESULT, first.headline, findings=findings)


def _keep(scratch: Path, home: Path, name: str) -> None:
    with explained(home, "write"):
        home.mkdir(parents=True, exist_ok=True)
        kept = tempfile.mkdtemp(prefix=f"{file_stems([name])[name]}-", dir=home)
        shutil.copytree(scratch, kept, symlinks=True, dirs_exist_ok=True)
