"""Running a test on the system under test, and saying how it fails."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.conformance.results import read_result
from tosakit.conformance.running.record import Outcome
from tosakit.errors import EXIT_INVALID, EXIT_UNPREDICTABLE, EXIT_VALID, TosaError
from tosakit.judge.findings import judge_output
from tosakit.mismatch.causes import Cause, find_causes
from tosakit.numerics.dtypes import Array
from tosakit.process.commands import Command, Ending
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.storing import GRAPH_FILE, write_files

_LINES_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Response:
    """What an implementation made of a test."""

    ending: Ending
    results: Mapping[str, Array] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)
    """For an output that is missing or malformed, what is wrong."""


System = Callable[[GeneratedTest], Response]


@dataclass(frozen=True, slots=True)
class CommandSystem:
    """A command that is given each test as files, as by `tosakit test`."""

    command: Command
    seconds: float

    def __call__(self, test: GeneratedTest) -> Response:
        with tempfile.TemporaryDirectory(prefix="tosakit-", ignore_cleanup_errors=True) as scratch:
            home, out = Path(scratch, "test"), Path(scratch, "out")
            write_files(test, home, with_results=False)
            out.mkdir()
            paths = {"desc": home / DESCRIPTOR_NAME, "graph": home / GRAPH_FILE, "out": out}
            ending = self.command.run(paths, self.seconds)
            if ending.status != EXIT_VALID or test.broken:
                return Response(ending)
            return _with_results(ending, test, self.command.results_folder(paths))


def _with_results(ending: Ending, test: GeneratedTest, folder: Path) -> Response:
    example, results, unusable = test.example, {}, {}
    for name, file in test.output_files.items():
        try:
            declared, version = example.type(name), example.graph.version
            results[name] = read_result(folder / file, declared, name, version)
        except TosaError as error:
            unusable[name] = error.diagnostics[0].message
    return Response(ending, results, unusable)


@dataclass(frozen=True, slots=True)
class Failure:
    """How an implementation falls short on a test."""

    outcome: Outcome
    message: str
    ending: Ending
    symptom: str = ""
    """What like failures share: the exit status, the broken rule, or that a file is unusable."""
    causes: tuple[Cause, ...] = ()

    def __str__(self) -> str:
        return "; ".join([f"{self.outcome.words}: {self.message}", *map(str, self.causes[:1])])

    @property
    def has_wrong_values(self) -> bool:
        """Whether the implementation gave every result, and only the numbers are wrong."""
        return self.outcome is Outcome.WRONG_RESULT and not self.symptom

    @property
    def last_lines(self) -> list[str]:
        """Those of the command's messages."""
        return self.ending.output.rstrip().splitlines()[-_LINES_SHOWN:]

    def is_like(self, other: "Failure") -> bool:
        """Whether the two look alike from outside, whatever their causes."""
        is_same_kind = (self.outcome, self.symptom) == (other.outcome, other.symptom)
        return is_same_kind and self._complaint() == other._complaint()

    def _complaint(self) -> list[str]:
        """One exit status serves for many errors, so the plain words of the last line count too.

        Numbers, shapes and paths do not, since they change with the test.
        """
        has_error_status = self.ending.status is not None and self.ending.status > 0
        if not has_error_status or not self.last_lines:
            return []
        words = (word.strip(".,:;!") for word in self.last_lines[-1].split())
        return [word for word in words if word.replace("_", "").isalpha()]


def failure_of(test: GeneratedTest, response: Response, explain: bool = True) -> Failure | None:
    """How a response falls short, if it does. `explain` has the usual suspects tried."""
    ending, broken = response.ending, test.broken
    if ending.status not in (EXIT_VALID, EXIT_UNPREDICTABLE, EXIT_INVALID):
        outcome = Outcome.TIMEOUT if ending.timed_out else Outcome.CRASH
        return Failure(outcome, str(ending), ending, str(ending))
    if broken:
        if ending.status == EXIT_INVALID:
            return None
        duty = f"must be refused with exit status {EXIT_INVALID}"
        message = f"{ending}, but the graph breaks [{broken.id}] and {duty}"
        return Failure(Outcome.WRONGLY_ACCEPTED, message, ending, broken.id)
    if ending.status != EXIT_VALID:
        message = f"{ending}, but the test is valid"
        return Failure(Outcome.WRONGLY_REFUSED, message, ending, str(ending))
    if response.unusable:
        name, fault = next(iter(response.unusable.items()))
        return Failure(Outcome.WRONG_RESULT, f"{name}: {fault}", ending, "unusable result")
    assert test.run is not None, "a test that breaks no rule has results"
    expectations = test.run.expectations
    for name, expected in expectations.items():
        finding = judge_output(name, expectations, response.results)
        if not finding.passed:
            theirs = response.results[name]
            causes = find_causes(test.example, name, expected, theirs) if explain else []
            return Failure(Outcome.WRONG_RESULT, finding.headline, ending, causes=tuple(causes))
    return None
