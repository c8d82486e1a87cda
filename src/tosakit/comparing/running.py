"""Running two graphs on their samples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from numpy.typing import ArrayLike

from tosakit.comparing.layers import PairedLayer, paired_layers, reals
from tosakit.comparing.pairing import pair_tensors, unpaired
from tosakit.comparing.reasons import bias_mismatch
from tosakit.comparing.results import (
    Accuracies,
    ChangedSample,
    Counterexample,
    GraphComparison,
    TensorComparison,
)
from tosakit.comparing.samples import (
    Feeder,
    LabelledSample,
    boundary_samples,
    paired_ports,
    random_samples,
    within_ranges,
)
from tosakit.comparing.sides import Arrays, Side
from tosakit.comparing.verdicts import Referee
from tosakit.datasets.accuracy import prediction
from tosakit.errors import InvalidGraphError, TosaError, UnpredictableError, malformed, naming
from tosakit.ir.types import format_shape
from tosakit.judge.findings import with_tolerance
from tosakit.judge.verdict import Finding
from tosakit.mismatch.source_terms import source_type
from tosakit.numerics.containers import as_array
from tosakit.runtime.boundary import by_name
from tosakit.runtime.model import Model, as_model

# Work is counted in elements, not in seconds, so that a report is the same everywhere.
_PROBED_ELEMENTS, _MOST_PROBES = 30_000_000, 16
_TRACED_ELEMENTS, _LEAST_TRACED, _MOST_TRACED = 100_000_000, 4, 256


def compare(
    a: Model,
    b: Model,
    samples: Iterable[Mapping[str, ArrayLike] | Sequence[ArrayLike]] | None = None,
    *,
    labels: Iterable[int] | None = None,
    tolerance: float | None = None,
    traced: int | None = None,
    seed: int = 0,
) -> GraphComparison:
    """Run two graphs of any formats on the same inputs, and compare them layer by layer.

    Args:
        a: The float graph, or the one from before a pass.
        b: The quantised graph, or the one from after it.
        samples: Inputs of `a`, each as `Session.run` takes them. By default, random and boundary
            values are made up from `seed`.
        labels: The class of each sample, for the accuracies.
        tolerance: The relative error allowed where the specification gives no bound.
        traced: From how many of the first samples the figures of the layers are taken.

    Raises:
        TosaError: A graph is not valid, or the inputs do not suit the two.
    """
    a, b = as_model(a, "compare"), as_model(b, "compare")
    if isinstance(samples, Mapping):
        raise malformed(
            "option", "compare takes an iterable of samples; put a single one in a list"
        )
    if samples is None and labels is not None:
        raise malformed("option", "labels need samples")
    named = None if samples is None else _named(a, samples, labels)
    return compare_samples(a, b, named, tolerance, traced, seed)


def _named(
    model: Model, samples: Iterable[object], labels: Iterable[int] | None
) -> Iterator[LabelledSample]:
    classes = iter(() if labels is None else labels)
    for number, sample in enumerate(samples):
        label = next(classes, None)
        if labels is not None and label is None:
            raise malformed("option", f"there are more samples than the {number:,} labels")
        inputs = {name: as_array(x, name) for name, x in by_name(model, sample).items()}
        yield LabelledSample(
            f"sample {number}", inputs, None if label is None else int(label), number
        )
    if next(classes, None) is not None:
        raise malformed("option", "there are more labels than samples")


def compare_samples(
    a: Model,
    b: Model,
    samples: Iterable[LabelledSample] | None,
    tolerance: float | None = None,
    traced: int | None = None,
    seed: int = 0,
    input_scale: tuple[float, int] | None = None,
) -> GraphComparison:
    """As `compare`. Samples are taken as they are needed."""
    with_tolerance({}, tolerance)  # refuses one that makes no sense
    if traced is not None and traced < 1:
        raise malformed("option", f"traced is {traced}; it must be from 1 up")
    remaining = iter(random_samples(a, seed) if samples is None else samples)
    if (first := next(remaining, None)) is None:
        raise malformed("option", "there is no sample to compare the graphs on")
    a_side = Side(a, first.inputs)
    with naming(b.source):
        feeder = Feeder(a_side, b, first.inputs, input_scale)
    run, remaining = _PairedRun(a_side, feeder, tolerance, traced), chain([first], remaining)
    if samples is None and feeder.quantises:
        ranges = feeder.other_ranges(first.inputs)
        remaining = (within_ranges(sample, ranges) for sample in remaining)
    boundaries = boundary_samples((run.a, run.b), seed) if samples is None else iter(())
    run.probe(remaining, boundaries)
    for sample in remaining:
        run.take(sample)
    if run.is_approximation and samples is None:
        run.notes.append("the inputs are made up; the errors on real data may be very different")
    for sample in () if run.is_approximation else boundaries:
        run.take(sample, is_typical=False)
    return run.result()


class _Traces(NamedTuple):
    sample: LabelledSample
    inputs: Arrays
    """Those of A's graph."""
    a: Arrays
    b: Arrays


class _PairedRun:
    def __init__(
        self, a: Side, feeder: Feeder, tolerance: float | None, traced: int | None
    ) -> None:
        self.a, self.b, self._feeder, self._tolerance = a, feeder.b, feeder, tolerance
        size = 1 + sum(side.type(x).size for side in (self.a, self.b) for x in side.layers)
        self._most_traced = traced or min(
            max(_TRACED_ELEMENTS // size, _LEAST_TRACED), _MOST_TRACED
        )
        self._most_probes = min(max(_PROBED_ELEMENTS // size, 1), _MOST_PROBES, self._most_traced)
        self._layers: dict[str, PairedLayer] = {}
        self._referee = Referee(self.a, self.b, {}, tolerance)
        self._samples = self._traced = self._skipped = 0
        self._undefined: TosaError | None = None
        self._counterexample: Counterexample | None = None
        self._differing: frozenset[str] = frozenset()
        self._accuracy = Accuracies()
        self.notes: list[str] = []

    @property
    def is_approximation(self) -> bool:
        return self._referee.is_approximation

    def probe(self, samples: Iterator[LabelledSample], spares: Iterator[LabelledSample]) -> None:
        """Pair the tensors on the first samples that have a result."""
        traces: list[_Traces] = []
        for source in (samples, spares):
            for sample in () if traces else source:
                traces += filter(None, [self._run(sample, is_traced=True)])
                if len(traces) == self._most_probes:
                    break
        if not traces:
            return
        probes = [(each.a, each.b) for each in traces]
        pairs = pair_tensors(self.a, self._feeder, probes)
        self._layers = paired_layers(self.a, self.b, pairs, probes)
        pairs = {name: layer.pair for name, layer in self._layers.items()}
        self._referee = Referee(self.a, self.b, pairs, self._tolerance)
        self._check_outputs(traces[0].sample)
        for each in traces:
            self._count(each, is_traced=True, is_typical=True)

    def take(self, sample: LabelledSample, is_typical: bool = True) -> None:
        """One that is not typical counts in the figures only if it is the counterexample."""
        is_traced = is_typical and self._traced < self._most_traced
        traces = self._run(sample, is_traced)
        is_open = self._counterexample is None
        if traces and is_open and not is_traced and not self._referee.is_clear(traces.a, traces.b):
            traces, is_traced, is_typical = self._run(sample, True), True, False
        if traces:
            self._count(traces, is_traced, is_typical)

    def _run(self, sample: LabelledSample, is_traced: bool) -> _Traces | None:
        """None if either graph has no result."""
        tensors = Side.trace if is_traced else Side.outputs
        inputs = self.a.bound(sample.inputs)
        try:
            a = tensors(self.a, inputs)
        except (UnpredictableError, InvalidGraphError) as error:
            self._skipped, self._undefined = self._skipped + 1, self._undefined or error
            return None
        try:
            b = tensors(self.b, self._feeder.inputs(sample.inputs, inputs))
        except (UnpredictableError, InvalidGraphError) as error:
            problem, self._samples = error.diagnostics[0], self._samples + 1
            name = self.b.label(problem.tensor or self.b.main.outputs[0])
            self._fail(sample, name, f"A has a result, but B has none: {problem.message}")
            return None
        return _Traces(sample, inputs, a, b)

    def _fail(self, sample: LabelledSample, name: str, fault: str) -> None:
        found = Counterexample(sample.name, sample.inputs, Finding(name, "any result", fault))
        self._counterexample = self._counterexample or found

    def _check_outputs(self, sample: LabelledSample) -> None:
        a, b = self.a.model.outputs, self.b.model.outputs
        twins = paired_ports(a, b)
        for name in self.b.main.outputs:
            if name not in twins:
                self._fail(sample, name, "A has no such output")
            elif name not in self._layers or self._layers[name].pair.a != twins[name]:
                other = next(port for port in a if port.name == twins[name])
                fault = f"it is {self.b.type(name)}, but A's {other.name!r} is {other.type_text}"
                self._fail(sample, name, fault)
        for port in a:
            if port.name not in twins.values():
                self._fail(sample, port.name, "B lacks this output of A")

    def _count(self, traces: _Traces, is_traced: bool, is_typical: bool) -> None:
        sample, inputs, a, b = traces
        self._samples += 1
        is_open = is_traced and self._counterexample is None
        if found := self._referee.divergence(inputs, a, b) if is_open else None:
            self._counterexample = Counterexample(
                sample.name, sample.inputs, found.finding, found.causes
            )
            self._differing = found.differing
        if is_traced and (is_typical or found):
            self._traced += 1
            for layer in self._layers.values():
                layer.add(a, b)
        if self._counterexample is None and (self.a.graph.variables or self.b.graph.variables):
            self._check_state(sample, inputs)
        if sample.label is not None and self._layers:
            self._score(sample, sample.label, a, b)

    def _check_state(self, sample: LabelledSample, inputs: Arrays) -> None:
        """What a run writes to its variables shows only in the next."""
        a, when = None, "in a second run on the same input"
        try:
            a = self.a.second_outputs(inputs)
            b = self.b.second_outputs(self._feeder.inputs(sample.inputs, inputs))
        except (UnpredictableError, InvalidGraphError) as error:
            if a is not None:
                fault = f"{when}, B has no result: {error.diagnostics[0].message}"
                self._fail(sample, self.b.label(self.b.main.outputs[0]), fault)
            return
        if found := self._referee.far_output(a, b):
            found = replace(found, fault=f"{when}, {found.fault}")
            self._counterexample = Counterexample(sample.name, sample.inputs, found)

    def _score(self, sample: LabelledSample, label: int, a: Arrays, b: Arrays) -> None:
        """By the first output that is a row of scores, or else a class."""
        pairs = [self._layers[x].pair for x in self.b.main.outputs if x in self._layers]
        rows = [pair for pair in pairs if b[pair.b].squeeze().ndim == 1]
        classes = [x for x in pairs if b[x.b].size == 1 and a[x.a].dtype.kind in "iu"]
        if not rows and not classes:
            raise malformed(
                "labels", "no output is a row of scores or a class, so labels cannot be used"
            )
        pair = (rows or classes)[0]
        if rows and not 0 <= label < b[pair.b].size:
            facts = f"the classes run from 0 to {b[pair.b].size - 1}; see --label-offset"
            raise malformed("labels", f"{sample.name} has the label {label}, but {facts}")
        first, second = map(prediction, reals(pair, a[pair.a], b[pair.b]))
        accuracy = self._accuracy
        accuracy.samples += 1
        accuracy.a_right += first == label
        accuracy.b_right += second == label
        if first != second:
            accuracy.changed.append(ChangedSample(sample.number, sample.name, label, first, second))

    def result(self) -> GraphComparison:
        if self._undefined and not self._samples:
            raise self._undefined
        tensors: dict[str, TensorComparison] = {}
        for found in map(self._describe, self._layers.values()):
            earlier = tensors.setdefault(found.name, found)  # TOSA may hold it in two layouts
            tensors[found.name] = replace(earlier, differs=earlier.differs or found.differs)
        self._accuracy.changed.sort(key=lambda each: each.number)
        twins = {layer.pair.a for layer in self._layers.values()}
        return GraphComparison(
            (self.a.model.source or "A", self.b.model.source or "B"),
            tuple(tensors.values()),
            (unpaired(self.a, twins), unpaired(self.b, self._layers)),
            self._samples,
            self._traced,
            self.is_approximation,
            self._counterexample,
            self._accuracy if self._accuracy.samples else None,
            (*self.notes, *self._notes()),
        )

    def _describe(self, layer: PairedLayer) -> TensorComparison:
        b, pair = self.b, layer.pair
        declared, node = b.type(pair.b), b.main.producers.get(pair.b)
        if b.is_imported and pair.b in b.sources:
            declared = source_type(declared, b.sources[pair.b])
        steps = (each.outputs[0] for each in layer.b_segment.nodes if each.outputs)
        reason, misled = layer.parts.reason() if layer.own.noise else None, tuple[str, ...]()
        if mismatch := bias_mismatch(pair.b_scale, self._feeder.b_scales.get(pair.b)):
            readers = (x for x in self._layers.values() if x.convolves(pair.b))
            reason, misled = mismatch, tuple(b.label(each.pair.b) for each in readers)
        return TensorComparison(
            name=b.label(pair.b),
            counterpart=self.a.label(pair.a),
            type=str(declared),
            operator=node.origin.operator if node else None,
            paired_by=pair.basis,
            differs=pair.b in self._differing,
            accumulated=layer.accumulated.measures(),
            own=layer.own.measures(),
            reason=reason,
            misled=misled,
            span=tuple(dict.fromkeys(b.label(name) for name in steps if name in b.traced)),
            scale=pair.quantised,
            histogram=layer.histogram,
        )

    def _notes(self) -> Iterator[str]:
        pairs = [layer.pair for layer in self._layers.values()]
        has_inner = set(self.b.layers) - {*self.b.main.inputs, *self.b.main.outputs}
        if pairs and has_inner and all(pair.basis == "port" for pair in pairs):
            yield "no tensor could be paired but the inputs and outputs, so each graph is one layer"
        for pair in (x for x in pairs if x.b in self.b.main.outputs):
            if (own := pair.arrangement.b_shape) != (theirs := pair.arrangement.a_shape):
                shapes = f"{format_shape(own)}, but {format_shape(theirs)} in A"
                yield f"the output {self.b.label(pair.b)!r} has shape {shapes}"
        if fitted := sum(
            bool(x.quantised and x.quantised.origin in ("fitted", "reader")) for x in pairs
        ):
            yield f"{fitted:,} scales are not in the graph, and are fitted to the values"
        if any(x.quantised and not x.b_scale.is_code for x in pairs):
            yield "A is quantised where B is not; the reasons are surer with the float graph as A"
        if self._undefined:
            cause = self._undefined.diagnostics[0].message
            yield f"A has no defined result on {self._skipped:,} other samples, such as: {cause}"
        if self._referee.used_tolerance and self._counterexample is None:
            yield f"a tolerance of {self._referee.share:g} decided; --tolerance sets it"
