"""Finding the first wrong layer of an implementation that gives only a graph's outputs."""

from dataclasses import replace

from tosakit.conformance.judging.oracle import with_tolerance
from tosakit.conformance.running.record import Outcome
from tosakit.errors import malformed
from tosakit.ir.types import TensorType
from tosakit.mismatch.diagnosis import Diagnosis, Report, Status
from tosakit.mismatch.differ import diagnose
from tosakit.mismatch.system import Failure, System, failure_of
from tosakit.numerics.dtypes import Array
from tosakit.testgen.cutting import Cutter, writable
from tosakit.testgen.example import Example
from tosakit.testgen.specimen import Specimen


def bisect(example: Example, system: System, tolerance: float | None = None) -> Report:
    """Run ever shorter heads of the graph, until one passes and the next longer one does not.

    A head's outputs are all that the rest of the graph reads, so the last passing one gives the
    other side's own inputs of the operator that comes next.
    """
    source, example = example.graph.source or "the graph", writable(example)
    cutter, nodes = Cutter(example), example.operations
    results: dict[str, Array] = {}
    runs = 0

    def probe(head: Example) -> Failure | None:
        nonlocal runs
        specimen = Specimen.solved(head)
        assert specimen.run is not None
        expectations = with_tolerance(specimen.run.expectations, tolerance)
        response = system(specimen)
        runs += 1
        specimen = replace(specimen, run=replace(specimen.run, expectations=expectations))
        failure = failure_of(specimen, response, explain=False)
        # A tensor that is wrong only in a longer head must not give way to a right one.
        results.update(
            {name: x for name, x in response.results.items() if failure or name not in results}
        )
        return failure

    passing, failing, failure = 0, len(nodes), probe(example)
    while failure and failing - passing > 1:
        middle = (passing + failing) // 2
        outputs = cutter.loose_ends(nodes[:middle])
        found = probe(cutter.cut(nodes[:middle], outputs, example.inputs)) if outputs else None
        if found:
            failing, failure = middle, found
        else:
            passing = middle

    def read(name: str, declared: TensorType) -> Array:
        return results[name]

    diagnoses = diagnose(example, results, read, tolerance)
    if failure and (failure.outcome is not Outcome.WRONG_RESULT or failure.symptom):
        if not nodes:
            raise malformed(
                "option", f"the command fails on a graph of constants: {failure.message}"
            )
        # Nothing came back from the shortest failing head, so its last operator is to blame.
        node = nodes[failing - 1]
        name = next(iter(node.outputs or example.graph.main.outputs))
        message = "\n".join([str(failure), *failure.output.splitlines()[-3:]])
        blamed = Diagnosis(name, example.type(name), Status.UNUSABLE, node.origin, message, (name,))
        later = {each for node in nodes[failing - 1 :] for each in node.outputs}
        diagnoses = [*(each for each in diagnoses if each.name not in later), blamed]
    note = f"the command ran {runs} time{'s' * (runs != 1)}"
    return Report(source, tuple(diagnoses), notes=(note,))
