"""Trying the usual suspects. One counts only if it gives the other side's values."""

from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from tosakit.ir.graph import Node
from tosakit.ir.types import TensorType
from tosakit.judge.comparison import compare
from tosakit.mismatch.suspects import SUSPECTS, Suspect
from tosakit.mismatch.suspects.faulty_run import SuspectSession
from tosakit.mismatch.suspects.registry import swap_nibbles
from tosakit.numerics.dtypes import Array
from tosakit.reference.expectation import Expectation
from tosakit.runtime.cores import available_cores
from tosakit.testgen.example import Example

# Work is counted in elements computed, not in seconds, so that a report is the same everywhere.
_AFFORDABLE_ELEMENTS = 4_000_000
_MOST_THREADS = 4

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
    """The first way of storing a right tensor that would give these elements, if any does."""
    for cause, summary, restored in _restorations(theirs, expected.type):
        is_candidate = _is_among(among, cause, summary) and restored.tobytes() != theirs.tobytes()
        if is_candidate and _accepts(expected, restored):
            return [Cause(cause, summary, name)]
    return []


def _is_among(faults: Faults, cause: str, summary: str) -> bool:
    return faults is None or (cause, summary) in faults


def _restorations(theirs: Array, declared: TensorType) -> Iterator[tuple[str, str, Array]]:
    """Each fault of storage, with what the tensor would be if the dump had that fault."""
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
    session = SuspectSession(segment.graph, segment.inputs)
    work = sum(segment.type(each).size for node in segment.operations for each in node.outputs)
    trials = [
        (suspect, scope)
        for suspect in SUSPECTS
        if _is_among(among, suspect.cause, suspect.summary)
        for scope in _scopes(session.exposed_to(suspect), work)
    ]

    def attempt(trial: tuple[Suspect, frozenset[Node]]) -> Cause | None:
        run = None if trial[0].cause in causes else session.run_with(*trial)
        if run and _reproduces(expected, run.outputs[name], theirs):
            return _blame(trial[0], run.first_changed, segment)
        return None

    if work <= _AFFORDABLE_ELEMENTS:
        for cause in filter(None, map(attempt, trials)):
            causes[cause.id] = cause
    elif not causes:
        threads = ThreadPoolExecutor(min(available_cores(), _MOST_THREADS))
        try:
            return list(islice(filter(None, threads.map(attempt, trials)), 1))
        finally:
            threads.shutdown(cancel_futures=True)
    return list(causes.values())


def _scopes(nodes: Sequence[Node], work: int) -> list[frozenset[Node]]:
    """The sets of nodes to try a fault in, where a run computes `work` elements."""
    kinds = dict.fromkeys(node.op for node in nodes)
    scopes = [frozenset(nodes), *(frozenset(it for it in nodes if it.op == op) for op in kinds)]
    if work * len(nodes) <= _AFFORDABLE_ELEMENTS:
        scopes += (frozenset([node]) for node in nodes)
    return [scope for scope in dict.fromkeys(scopes) if scope]


def _accepts(expected: Expectation, array: Array) -> bool:
    comparison = compare(expected, array)
    return bool(comparison.accepted.all()) and not comparison.statistic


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
