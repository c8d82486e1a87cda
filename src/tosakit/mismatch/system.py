"""Running a test on the system under test, and saying how it fails."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.conformance.judging.judge import judge_output
from tosakit.conformance.results import read_result
from tosakit.conformance.running.commands import Command, Ending
from tosakit.conformance.running.record import Outcome
from tosakit.errors import EXIT_INVALID, EXIT_UNPREDICTABLE, EXIT_VALID, TosaError
from tosakit.mismatch.causes import Cause, find_causes
from tosakit.numerics.dtypes import Array
from tosakit.testgen.specimen import GRAPH_FILE, Specimen, write_files


@dataclass(frozen=True, slots=True)
class Response:
    """What an implementation made of a test."""

    ending: Ending
    results: Mapping[str, Array] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)
    """For an output that is missing or malformed, what is wrong."""


System = Callable[[Specimen], Response]


@dataclass(frozen=True, slots=True)
class CommandSystem:
    command: Command
    seconds: float

    def __call__(self, specimen: Specimen) -> Response:
        example, results, unusable = specimen.example, {}, {}
        with tempfile.TemporaryDirectory(prefix="tosakit-", ignore_cleanup_errors=True) as scratch:
            home, out = Path(scratch, "test"), Path(scratch, "out")
            write_files(specimen, home, with_results=False)
            out.mkdir()
            paths = {"desc": home / DESCRIPTOR_NAME, "graph": home / GRAPH_FILE, "out": out}
            ending = self.command.run(paths, self.seconds)
            has_results = ending.status == EXIT_VALID and not specimen.broken
            for name, file in specimen.output_files.items() if has_results else ():
                try:
                    results[name] = read_result(
                        out / file, example.type(name), name, example.graph.version
                    )
                except TosaError as error:
                    unusable[name] = error.diagnostics[0].message
        return Response(ending, results, unusable)


@dataclass(frozen=True, slots=True)
class Failure:
    outcome: Outcome
    message: str
    symptom: str = ""
    """What like failures share: the exit status, the broken rule, or that a file is unusable."""
    causes: tuple[Cause, ...] = ()
    output: str = ""
    """The end of the command's messages."""

    def __str__(self) -> str:
        return "; ".join([f"{self.outcome.words}: {self.message}", *map(str, self.causes[:1])])

    def persists_in(self, other: "Failure | None") -> bool:
        """Whether a smaller test fails alike and, if a cause is known, for that cause."""
        if other is None or (other.outcome, other.symptom) != (self.outcome, self.symptom):
            return False
        mine, its = ([cause.id for cause in each.causes[:1]] for each in (self, other))
        return not mine or mine == its


def failure_of(specimen: Specimen, response: Response, explain: bool = True) -> Failure | None:
    """How a response falls short, if it does. `explain` has the usual suspects tried."""
    ending, broken = response.ending, specimen.broken

    def failure(outcome: Outcome, message: str, symptom: str) -> Failure:
        return Failure(outcome, message, symptom, output=ending.output)

    if ending.status not in (EXIT_VALID, EXIT_UNPREDICTABLE, EXIT_INVALID):
        outcome = Outcome.TIMEOUT if ending.timed_out else Outcome.CRASH
        return failure(outcome, str(ending), str(ending))
    if broken:
        message = f"{ending}, but the graph breaks [{broken.id}] and must be refused"
        return failure(Outcome.WRONGLY_ACCEPTED, message, broken.id) if not ending.status else None
    if ending.status != EXIT_VALID:
        return failure(Outcome.WRONGLY_REFUSED, f"{ending}, but the test is valid", str(ending))
    for name, fault in response.unusable.items():
        return failure(Outcome.WRONG_RESULT, f"{name}: {fault}", "unusable result")
    expectations = specimen.run.expectations if specimen.run else {}
    for name, expected in expectations.items():
        finding = judge_output(name, expectations, response.results)
        if not finding.passed:
            theirs = response.results[name]
            causes = find_causes(specimen.example, name, expected, theirs) if explain else []
            return Failure(Outcome.WRONG_RESULT, finding.headline, "", tuple(causes), ending.output)
    return None
