"""Trying the usual suspects. One counts only if it gives the other side's values."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tosakit.conformance.judging.comparison import compare
from tosakit.engine.session import Program, Session
from tosakit.errors import TosaError
from tosakit.ir.graph import Graph, Node
from tosakit.ir.types import TensorType
from tosakit.mismatch.suspects import SUSPECTS, Suspect
from tosakit.mismatch.suspects.registry import swap_nibbles
from tosakit.numerics.dtypes import Array
from tosakit.numerics.floats import round_to
from tosakit.ops.call import Call
from tosakit.reference.expectation import Expectation
from tosakit.reference.interpreter import Interpreter
from tosakit.testgen.example import Example

# Work is counted in elements computed, not in seconds, so that a report is the same everywhere.
_AFFORDABLE_ELEMENTS = 4_000_000

Faults = Container[tuple[str, str]] | None
"""The ids and summaries of the faults to try, or None for all."""


@dataclass(frozen=True, slots=True)
class Cause:
    """A fault that reproduces a tensor."""

    id: str
    summary: str
    """What the operator does."""
    tensor: str
    """The first result that the fault changes."""
    operator: str | None = None
    place: str | None = None

    def __str__(self) -> str:
        return f"[{self.id}] {self.operator or 'the dump'} {self.summary}"


def storage_causes(
    name: str, expected: Expectation, theirs: Array, among: Faults = None
) -> list[Cause]:
    """The ways of storing a right tensor that would give these elements, in this order."""
    return [
        Cause(cause, summary, name)
        for cause, summary, restored in _restorations(theirs, expected.type)
        if _is_among(among, cause, summary) and _accepts(expected, restored)
    ][:1]


def _is_among(faults: Faults, cause: str, summary: str) -> bool:
    return faults is None or (cause, summary) in faults


def _restorations(theirs: Array, declared: TensorType) -> Iterator[tuple[str, str, Array]]:
    *leading, before_last, last = range(max(declared.rank, 2))
    orders = {}
    if declared.rank > 2:
        orders["has its last axis second, as NCHW for NHWC"] = (0, last, *leading[1:], before_last)
        orders["has its second axis last, as NHWC for NCHW"] = (0, *range(2, last + 1), 1)
    if declared.rank > 1:
        orders["has its last two axes swapped"] = (*leading, last, before_last)
        orders["has its axes in reverse order"] = tuple(range(last, -1, -1))
    for summary, order in orders.items():
        stored = theirs.reshape([declared.shape[axis] for axis in order])
        yield "swapped-layout", summary, stored.transpose(np.argsort(order))
    theirs, bits = np.ascontiguousarray(theirs).reshape(declared.shape), declared.dtype.bits
    if bits in (4, 8) and theirs.dtype != bool and not declared.scale:
        yield "swapped-nibbles", "has the halves of each byte swapped", swap_nibbles(theirs, bits)


def find_causes(
    segment: Example,
    name: str,
    expected: Expectation,
    theirs: Array,
    among: Faults = None,
) -> list[Cause]:
    """The faults, of those in `among`, under which `segment` gives `theirs` for `name`.

    Each is tried in all the operators that it could affect, then in those of one kind, then in
    single ones. In a large segment the search ends at the first that fits.
    """
    causes = {each.id: each for each in storage_causes(name, expected, theirs, among)}
    session = _SuspectSession(segment.graph, engine="reference")
    session.run(segment.inputs)
    work = sum(segment.type(each).size for node in segment.operations for each in node.outputs)
    for suspect in SUSPECTS:
        if causes and work > _AFFORDABLE_ELEMENTS:
            break
        if suspect.cause in causes or not _is_among(among, suspect.cause, suspect.summary):
            continue
        for scope in _scopes(session.interpreter.exposed[suspect], work):
            node, result = session.run_with(suspect, scope, segment, name)
            if node and result is not None and _reproduces(expected, result, theirs):
                causes[suspect.cause] = _blame(suspect, node, segment)
                break
    return list(causes.values())


def _scopes(nodes: Collection[Node], work: int) -> list[frozenset[Node]]:
    kinds = dict.fromkeys(node.op for node in nodes)
    scopes = [frozenset(nodes), *(frozenset(it for it in nodes if it.op == op) for op in kinds)]
    if work * len(nodes) <= _AFFORDABLE_ELEMENTS:
        scopes += (frozenset([node]) for node in nodes)
    return [scope for scope in dict.fromkeys(scopes) if scope]


def _accepts(expected: Expectation, array: Array) -> bool:
    return bool(compare(expected, array).accepted.all())


def _reproduces(expected: Expectation, result: Array, theirs: Array) -> bool:
    """Floats may be as far from the faulty result as they might have been from the right one."""
    if result.tobytes() == theirs.tobytes():
        return True
    if not expected.type.dtype.is_float or _accepts(expected, result):
        return False
    faulty = Expectation.of(expected.type, result).reference
    return _accepts(replace(expected, reference=faulty), theirs)


def _blame(suspect: Suspect, node: Node, segment: Example) -> Cause:
    """An upgrade makes nodes of its own, so look for the one that the user wrote."""
    name, origin = node.outputs[0], node.origin
    if name not in segment.graph.main.tensors:
        written = (each for each in segment.operations if each.origin == origin)
        name = next(written, node).outputs[0]
    return Cause(suspect.cause, suspect.summary, name, origin.operator, origin.place)


@dataclass(eq=False)
class _SuspectInterpreter(Interpreter):
    """Without a suspect, it notes which nodes each could affect."""

    suspect: Suspect | None = None
    scope: Container[Node] = ()
    first_changed: Node | None = None
    exposed: defaultdict[Suspect, dict[Node, None]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def _evaluate(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        if self.suspect is None:
            for suspect in (each for each in SUSPECTS if op.inputs and each.could_affect(op)):
                self.exposed[suspect][op.node] = None
        if self.suspect is None or op.node not in self.scope:
            return super()._evaluate(op, inputs)
        with np.errstate(all="ignore"):
            result = _stored(np.asarray(self.suspect.compute(op, inputs)), op.output)
        if self.first_changed is None and result.tobytes() != op.evaluate(inputs)[0].tobytes():
            self.first_changed = op.node
        return [result]


def _stored(result: Array, declared: TensorType) -> Array:
    if result.dtype == declared.numpy:
        return result
    return (
        round_to(result, declared.dtype)
        if declared.dtype.is_float
        else result.astype(declared.numpy)
    )


class _SuspectSession(Session):
    interpreter: _SuspectInterpreter

    def run_with(
        self, suspect: Suspect, scope: Container[Node], segment: Example, name: str
    ) -> tuple[Node | None, Array | None]:
        """The first node that a fault changes, and the result, unless that breaks a REQUIRE."""
        faulty = self.interpreter
        faulty.suspect, faulty.scope, faulty.first_changed = suspect, scope, None
        try:
            result = self.run(segment.inputs)[name]
        except TosaError:
            return None, None
        return faulty.first_changed, result

    def _program(self, graph: Graph) -> Program:
        self.interpreter = _SuspectInterpreter(graph)
        return self.interpreter
