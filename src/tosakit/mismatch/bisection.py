"""Finding the first wrong layer of an implementation that gives only a graph's outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tosakit.errors import malformed
from tosakit.judge.findings import with_tolerance
from tosakit.mismatch.diagnosis import Diagnosis, Report, Status, tolerance_notes
from tosakit.mismatch.differ import diagnose
from tosakit.mismatch.system import Failure, System, failure_of
from tosakit.numerics.dtypes import Array
from tosakit.testgen.cutting import writable
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.transform.cutting import Cutter

_MOST_SKIPPED_HEADS = 16


def bisect(example: Example, system: System, tolerance: float | None = None) -> Report:
    """Run ever shorter heads of the graph, until one passes and the next longer one does not.

    A head's outputs are all that the rest of the graph reads, so the last passing one gives the
    other side's own inputs of the operator that comes next.
    """
    search = _Search(writable(example), system, tolerance)
    search.narrow()
    diagnoses = search.diagnoses()
    notes = (*tolerance_notes(diagnoses), *search.notes())
    return Report(example.graph.source or "the graph", tuple(diagnoses), notes=notes)


class _Search:
    """Looks for the shortest head that fails as the whole graph does.

    One that fails in another way says nothing, and is skipped: a device may well refuse a graph
    that ends in an accumulator.
    """

    def __init__(self, example: Example, system: System, tolerance: float | None) -> None:
        self._example, self._system, self._tolerance = example, system, tolerance
        self._cutter, self._nodes = Cutter(example.graph), example.operations
        self._runs = 0
        self._results: dict[str, Array] = {}
        self._skipped: dict[int, Failure] = {}
        # The lengths of the longest head that is known to pass and of the shortest that fails.
        self._passing, self._failing = 0, len(self._nodes)
        self._failure = self._probe(example)
        self._whole_results = dict(self._results)

    def narrow(self) -> None:
        while self._failure and len(self._skipped) < _MOST_SKIPPED_HEADS:
            between = range(self._passing + 1, self._failing)
            untried = [length for length in between if length not in self._skipped]
            if not untried:
                return
            length = untried[(len(untried) - 1) // 2]
            found = self._probe_head(length)
            if found and found.is_like(self._failure):
                self._failing, self._failure = length, found
            elif found is None or found.has_wrong_values:  # it has run, which the whole does not
                self._passing = length
            else:
                self._skipped[length] = found

    def diagnoses(self) -> list[Diagnosis]:
        found, failure = self._diagnose(self._results), self._failure
        if failure is None:
            return found
        if not failure.has_wrong_values:
            blamed = self._blame(failure)
            later = {name for node in self._nodes[self._failing - 1 :] for name in node.outputs}
            return [*(each for each in found if each.name not in later), blamed]
        is_cleared = all(each.status is Status.AGREES for each in found)
        if is_cleared and any(each.is_unbounded for each in found):
            # Only the specification's bounds can show that the error is rounding that built up.
            return self._diagnose(self._whole_results)
        return found

    def notes(self) -> Iterator[str]:
        for failure in list(self._skipped.values())[:1]:
            count = len(self._skipped)
            yield f"{count} of the heads told nothing, for another failure: {failure}"
        if self._failure and not self._results:
            yield "the command gave no result in any run; check that it can run a test at all"
        yield f"the command ran {self._runs} time{'s' * (self._runs != 1)}"

    def _probe_head(self, length: int) -> Failure | None:
        nodes = self._nodes[:length]
        outputs = self._cutter.loose_ends(nodes)
        if not outputs:
            return None
        return self._probe(Example.fed(self._cutter.cut(nodes, outputs), self._example.inputs))

    def _probe(self, head: Example) -> Failure | None:
        test = GeneratedTest.solved(head)
        assert test.run is not None
        expectations = with_tolerance(test.run.expectations, self._tolerance)
        test = replace(test, run=replace(test.run, expectations=expectations))
        response = self._system(test)
        self._runs += 1
        failure = failure_of(test, response, explain=False)
        # A tensor that is wrong only in a longer head must not give way to a right one.
        for name, array in response.results.items():
            if failure or name not in self._results:
                self._results[name] = array
        return failure

    def _diagnose(self, results: Mapping[str, Array]) -> list[Diagnosis]:
        return diagnose(self._example, results, lambda name, _: results[name], self._tolerance)

    def _blame(self, failure: Failure) -> Diagnosis:
        """Nothing came back from the shortest failing head, so its last operator is named."""
        if not self._nodes:
            message = f"the command fails on a graph of constants: {failure.message}"
            raise malformed("option", message)
        *others, last = self._nodes[self._passing : self._failing]
        name = (last.outputs or self._example.graph.main.outputs)[0]
        span = (*(node.outputs[0] for node in others if node.outputs), name)
        message = "\n".join([str(failure), *failure.last_lines])
        declared = self._example.type(name)
        return Diagnosis(name, declared, Status.UNUSABLE, last.origin, message, span)
