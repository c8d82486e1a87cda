"""Finding the first wrong layer of an implementation that gives only a graph's outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tosakit.errors import malformed
from tosakit.ir.graph import Node
from tosakit.judge.findings import with_tolerance
from tosakit.mismatch.diagnosis import Diagnosis, Report, Status, tolerance_notes
from tosakit.mismatch.differ import diagnose
from tosakit.mismatch.source_terms import Sources, renamed
from tosakit.mismatch.system import Failure, Response, System, failure_of
from tosakit.numerics.dtypes import Array, DType
from tosakit.testgen.cutting import writable
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.transform.cutting import Cutter

_MOST_SKIPPED_HEADS = 16


def bisect(
    example: Example,
    system: System,
    tolerance: float | None = None,
    sources: Sources | None = None,
    peer: str | None = None,
) -> Report:
    """Run ever shorter heads of the graph, until one passes and the next longer one does not.

    A head's outputs are all that the rest of the graph reads, so the last passing one gives the
    other side's own inputs of the operator that comes next. With `sources`, heads end only at
    those tensors, and the report is in their terms. A `peer` is first asked for every tensor.
    """
    search = _Search(writable(example), system, tolerance, sources)
    if not (peer and search.expose_all()):
        search.narrow()
    diagnoses = renamed(search.diagnoses(), sources or {})
    notes = (*tolerance_notes(diagnoses), *search.notes(peer or "the command"))
    return Report(example.graph.source or "the graph", tuple(diagnoses), notes=notes)


class _Search:
    """Looks for the shortest head that fails as the whole graph does.

    One that fails in another way says nothing, and is skipped: a device may well refuse a graph
    that ends in an accumulator.
    """

    def __init__(
        self, example: Example, system: System, tolerance: float | None, sources: Sources | None
    ) -> None:
        self._example, self._system, self._tolerance = example, system, tolerance
        self._sources = sources
        self._cutter, self._nodes = Cutter(example.graph), example.operations
        self._runs = 0
        self._is_shy = False
        """Whether its outputs change when it is asked for inner tensors."""
        self._results: dict[str, Array] = {}
        self._skipped: dict[int, Failure] = {}
        # The lengths of the longest head that is known to pass and of the shortest that fails.
        self._passing, self._failing = 0, len(self._nodes)
        self._failure = self._probe(example)
        self._whole_results = dict(self._results)

    def expose_all(self) -> bool:
        """Take every tensor from one run, unless asking for them changes what the system gives."""
        whole, outputs = self._whole_results, self._example.graph.main.outputs
        inner = [x for node in self._nodes for x in node.outputs if self._can_end(x)]
        if not set(outputs) <= whole.keys() or set(inner) <= whole.keys():
            return False
        exposed = self._example.with_main(outputs=tuple(dict.fromkeys([*outputs, *inner])))
        results = self._run(GeneratedTest.solved(exposed)).results
        if not set(exposed.graph.main.outputs) <= results.keys():
            return False
        self._is_shy = any(results[name].tobytes() != whole[name].tobytes() for name in outputs)
        if not self._is_shy:
            self._results = dict(results)
        return not self._is_shy

    def narrow(self) -> None:
        nodes = enumerate(self._nodes, 1)
        ends = [at for at, x in nodes if not self._sources or any(map(self._can_end, x.outputs))]
        while self._failure and len(self._skipped) < _MOST_SKIPPED_HEADS:
            between = range(self._passing + 1, self._failing)
            untried = [
                length for length in ends if length in between and length not in self._skipped
            ]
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

    def notes(self, subject: str) -> Iterator[str]:
        for failure in list(self._skipped.values())[:1]:
            count = len(self._skipped)
            yield f"{count} of the heads told nothing, for another failure: {failure}"
        if self._is_shy:
            yield f"{subject} gives other outputs when it is asked for every tensor"
        if self._failure and not self._results:
            yield f"{subject} gave no result in any run; check that it can run a test at all"
        yield f"{subject} ran {self._runs} time{'s' * (self._runs != 1)}"

    def _can_end(self, name: str) -> bool:
        """Whether the system can be asked for a tensor."""
        tensor = self._example.graph.main.tensors[name]
        is_plain = not tensor.variable and tensor.type.dtype is not DType.SHAPE
        return is_plain and (self._sources is None or name in self._sources)

    def _outputs_of(self, nodes: Sequence[Node]) -> list[str]:
        """For a step within one of the source's layers, the tensors that this layer reads."""
        ends = self._cutter.loose_ends(nodes)
        if self._sources is None:
            return ends
        steps = self._cutter.ancestors((x for x in ends if x not in self._sources), self._sources)
        wanted = {*ends, *self._cutter.needs(steps)}
        return [x for node in nodes for x in node.outputs if x in wanted and self._can_end(x)]

    def _run(self, test: GeneratedTest) -> Response:
        self._runs += 1
        return self._system(test)

    def _probe_head(self, length: int) -> Failure | None:
        nodes = self._nodes[:length]
        outputs = self._outputs_of(nodes)
        if not outputs:
            return None
        return self._probe(Example.fed(self._cutter.cut(nodes, outputs), self._example.inputs))

    def _probe(self, head: Example) -> Failure | None:
        test = GeneratedTest.solved(head)
        assert test.run is not None
        expectations = with_tolerance(test.run.expectations, self._tolerance)
        test = replace(test, run=replace(test.run, expectations=expectations))
        response = self._run(test)
        failure = failure_of(test, response, explain=False)
        # A tensor that is wrong only in a longer head must not give way to a right one.
        for name, array in response.results.items():
            if failure or name not in self._results:
                self._results[name] = array
        return failure

    def _diagnose(self, results: Mapping[str, Array]) -> list[Diagnosis]:
        return diagnose(
            self._example, results, lambda name, _: results[name], self._tolerance, self._sources
        )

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
