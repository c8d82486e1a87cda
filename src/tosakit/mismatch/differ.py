"""Comparing every tensor that another implementation gives with what it should be."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosakit.errors import TosaError
from tosakit.ir.graph import Node
from tosakit.ir.types import TensorType
from tosakit.judge.comparison import compare
from tosakit.judge.findings import judge, judge_output, with_tolerance
from tosakit.judge.reference_run import BoundsSession
from tosakit.mismatch.causes import Cause, find_causes, storage_causes
from tosakit.mismatch.diagnosis import Diagnosis, Status
from tosakit.mismatch.dumps import WrongShape
from tosakit.mismatch.patterns import find_patterns
from tosakit.mismatch.source_terms import Sources, as_source, source_expectation
from tosakit.numerics.dtypes import Array
from tosakit.ops.accuracy import EXACT, Tolerance
from tosakit.reference.expectation import Expectation, default_tolerance
from tosakit.runtime.session import Session
from tosakit.testgen.example import Example
from tosakit.transform.cutting import Cutter

Reader = Callable[[str, TensorType], Array]
"""Gives one of the other side's tensors, or raises `TosaError`."""

_MOST_SEARCHES = 6


def diagnose(
    example: Example,
    names: Collection[str],
    read: Reader,
    tolerance: float | None = None,
    sources: Sources | None = None,
) -> list[Diagnosis]:
    """The verdict on each of these tensors. Few are in memory at a time.

    Those that have `sources` get their wrong elements named in the source's layout and type.
    """
    return _Differ(example, names, read, tolerance, sources or {}).run()


class _Differ:
    """Follows a run of the reference engine.

    A tensor that is not ours bit for bit is computed again from the other side's nearest earlier
    tensors. If it then meets its operator's rule, its operator is not to blame.
    """

    def __init__(
        self,
        example: Example,
        names: Collection[str],
        read: Reader,
        tolerance: float | None,
        sources: Sources,
    ) -> None:
        self._example, self._names, self._tolerance = example, set(names), tolerance
        self._reader, self._sources = read, sources
        self._cutter = Cutter(example.graph)
        self._found: dict[str, Diagnosis] = {}
        self._anchors: set[str] = set()
        """The tensors whose values are taken from the other side."""
        self._faulty: set[str] = set()
        """Those of them that are wrong, or that inherit an error."""
        self._ours: dict[str, Array] = dict(example.inputs)
        """Those that no segment can compute."""
        self._known_causes: set[tuple[str, str]] = set()
        self._searches = 0

    def run(self) -> list[Diagnosis]:
        example = self._example
        for name, array in example.sources.items():
            self._visit(name, array)
        Session(example.graph, engine="reference").run(example.inputs, observe=self._observe)
        for name, array in self._ours.items():  # variables, by their last value
            self._visit(name, array)
        return list(self._found.values())

    def _read(self, name: str) -> Array:
        return self._reader(name, self._example.type(name))

    def _observe(self, name: str, ours: Array) -> None:
        if name in self._cutter.stateful:
            self._ours[name] = ours
        if not self._example.graph.main.tensors[name].variable:
            self._visit(name, ours)

    def _visit(self, name: str, ours: Array) -> None:
        if name not in self._names or name in self._found:
            return
        producer = self._example.graph.main.producers.get(name)
        blank = Diagnosis(
            name, self._example.type(name), Status.AGREES, producer.origin if producer else None
        )
        try:
            theirs = self._read(name)
        except TosaError as error:
            self._found[name] = self._unusable(blank, error, ours)
            return
        is_same = theirs.tobytes() == ours.tobytes()
        self._found[name] = found = blank if is_same else self._examine(blank, ours, theirs)
        self._anchors.add(name)
        if found.status is not Status.AGREES:
            self._faulty.add(name)

    def _unusable(self, blank: Diagnosis, error: TosaError, ours: Array) -> Diagnosis:
        causes = []
        if isinstance(error, WrongShape):
            causes = storage_causes(blank.name, self._like(blank.name, ours), error.array)
        message = error.diagnostics[0].message
        return replace(blank, status=Status.UNUSABLE, message=message, causes=tuple(causes))

    def _like(self, name: str, ours: Array) -> Expectation:
        """That a tensor is ours or, if floats were computed on the way, near it."""
        declared = self._example.type(name)
        is_exact = name in self._example.sources or not declared.dtype.is_float
        return Expectation.of(
            declared, ours, EXACT if is_exact else default_tolerance(declared.dtype)
        )

    def _examine(self, blank: Diagnosis, ours: Array, theirs: Array) -> Diagnosis:
        """Fill in the diagnosis of a tensor that is not ours bit for bit."""
        name = blank.name
        nodes = self._cutter.ancestors([name], self._anchors)
        if not nodes:
            return self._judge(blank, None, {name: self._like(name, ours)}, theirs)
        segment = self._segment(nodes)
        blank = replace(blank, span=(*(node.outputs[0] for node in nodes[:-1]), name))
        is_misled = not self._faulty.isdisjoint(segment.sources)
        try:
            expectations = BoundsSession(segment.graph).expect(segment.inputs).expectations
        except TosaError as error:
            if not is_misled:
                return self._judge(blank, None, {name: self._like(name, ours)}, theirs)
            message = (
                f"on its wrong inputs it has no defined result: {error.diagnostics[0].message}"
            )
            return replace(blank, status=Status.INHERITED, message=message)
        found = self._judge(blank, segment, expectations, theirs)
        if found.status is Status.AGREES and is_misled:
            differing = np.count_nonzero(~compare(self._like(name, ours), theirs).accepted)
            message = (
                f"right for its inputs; {differing:,} of {ours.size:,} elements differ from ours"
            )
            return replace(found, status=Status.INHERITED, message=message)
        return found

    def _segment(self, nodes: Sequence[Node]) -> Example:
        """The operators since the other side's last tensors, on that side's data."""
        cutter = self._cutter
        values = {
            each: self._read(each) if each in self._anchors else self._ours[each]
            for each in cutter.needs(nodes)
        }
        segment = Example.fed(cutter.cut(nodes, nodes[-1].outputs), values)
        constants = (self._faulty & segment.sources.keys()) - values.keys()
        return segment.with_data({each: self._read(each) for each in constants})

    def _judge(
        self,
        blank: Diagnosis,
        segment: Example | None,
        expectations: Mapping[str, Expectation],
        theirs: Array,
    ) -> Diagnosis:
        """Hold a tensor to its expectation. Without a segment, only storage can be a cause."""
        name, expectations = blank.name, with_tolerance(expectations, self._tolerance)
        expected, results = expectations[name], {name: theirs}
        blank = replace(blank, is_unbounded=isinstance(expected.criterion, Tolerance))
        if expected.scales in self._names:
            with suppress(TosaError):  # its own diagnosis will say why
                results[expected.scales] = self._read(expected.scales)
        finding = judge_output(name, expectations, results)
        if finding.passed:
            return replace(blank, finding=finding)
        causes = self._causes(segment, name, expected, theirs)
        channel_axis = -1
        if source := self._sources.get(name):
            expected, theirs = source_expectation(expected, source), as_source(theirs, source)
            finding = judge(source.name, expected, theirs)
            channel_axis = source.axes.index(theirs.ndim - 1) if source.axes else -1
        patterns = [] if causes else find_patterns(compare(expected, theirs), channel_axis)
        return replace(
            blank,
            status=Status.WRONG,
            message=finding.fault or "",
            finding=finding,
            causes=tuple(causes),
            patterns=tuple(patterns),
        )

    def _causes(
        self, segment: Example | None, name: str, expected: Expectation, theirs: Array
    ) -> list[Cause]:
        """A fault is seldom in one layer only, so those that were found are tried first."""
        if segment is None:
            return storage_causes(name, expected, theirs)
        causes = []
        if self._known_causes:
            causes = find_causes(segment, name, expected, theirs, self._known_causes)
        if not causes and self._searches < _MOST_SEARCHES:
            self._searches += 1
            causes = find_causes(segment, name, expected, theirs)
        self._known_causes.update((each.id, each.summary) for each in causes)
        return causes
