"""Finding attention, softmax, norms and rotary embeddings among steps, and making each one step.

A pattern is known by its last step, and says only what that step's rows are. The group then takes
in every step that works on the same rows for it alone, however an exporter spelled the formula.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from tosakit.compiler.matrix_products import MatrixProduct
from tosakit.compiler.reductions import Reduction
from tosakit.compiler.row_groups import RowAxes, RowGroup
from tosakit.compiler.steps import Control, PlanStep, Step
from tosakit.compiler.views import Buffer, NeedsCopy
from tosakit.ir.extents import is_fixed, same, typical
from tosakit.ir.types import Shape

_MOST_STEPS = 16
_FEW_ROWS = 4
_MOST_WORK_IN_FEW_ROWS = 1 << 16
"""A row is never shared among threads, so a few long ones stay in steps of their own."""


class _Pattern(NamedTuple):
    rows: Callable[[Step, list[Step]], Iterator[RowAxes]]
    """What they may be, for a last step and the steps that write what it reads."""
    is_complete: Callable[[list[Step]], bool]


def _product_rows(last: Step, _: list[Step]) -> Iterator[RowAxes]:
    if isinstance(last.accumulation, MatrixProduct):
        yield RowAxes(*last.accumulation.left.shape[:2])


def _reduced_rows(last: Step, writers: list[Step]) -> Iterator[RowAxes]:
    for writer in filter(_reduces_rows, writers) if last.accumulation is None else ():
        yield from _as_rows(writer.output.shape)


def _joined_rows(last: Step, writers: list[Step]) -> Iterator[RowAxes]:
    has_halves = len({step.output.buffer for step in writers}) < len(writers)
    if has_halves and last.accumulation is None and last.output.buffer.type.is_float:
        yield from _as_rows(last.output.shape[:-1])


def _as_rows(shape: Shape) -> Iterator[RowAxes]:
    sizes = [size for size in shape if not same(size, 1)]
    yield RowAxes(1, math.prod(sizes))
    if len(sizes) > 1:
        yield RowAxes(math.prod(sizes[:-1]), sizes[-1])


def _reduces_rows(step: Step) -> bool:
    work = step.accumulation
    return isinstance(work, Reduction) and work.has_lanes_across


def _has_reduction(steps: list[Step]) -> bool:
    return any(map(_reduces_rows, steps))


PATTERNS = {
    "attention": _Pattern(_product_rows, _has_reduction),
    "softmax or norm": _Pattern(_reduced_rows, _has_reduction),
    "rotary embedding": _Pattern(_joined_rows, lambda steps: len(steps) > 2),
}


def grouped(steps: Sequence[PlanStep], outputs: Collection[Buffer]) -> list[PlanStep]:
    """The steps, with those of each pattern as one, in the place of their last."""
    finder, result = _Finder(steps, outputs), []
    for step in reversed(steps):
        if step not in finder.taken:
            result.append(finder.ending_in(step) if isinstance(step, Step) else step)
    return result[::-1]


class _Finder:
    def __init__(self, steps: Sequence[PlanStep], outputs: Collection[Buffer]) -> None:
        self.taken: set[PlanStep] = set()
        self._outputs = outputs
        self._places: dict[PlanStep, tuple[int, int]] = {}
        """How many loops and branches come before each step, and how many steps."""
        self._readers: defaultdict[Buffer, set[PlanStep]] = defaultdict(set)
        self._writers: defaultdict[Buffer, list[PlanStep]] = defaultdict(list)
        controls = 0
        for position, step in enumerate(steps):
            controls += isinstance(step, Control)
            self._places[step] = controls, position
            for view in step.reads():
                self._readers[view.buffer].add(step)
            for view in step.writes():
                self._writers[view.buffer].append(step)

    def ending_in(self, last: Step) -> Step:
        """The largest group that ends in a step, or else the step itself."""
        buffers = dict.fromkeys(view.buffer for view in last.reads())
        writers = [x for buffer in buffers for x in self._writers[buffer] if isinstance(x, Step)]
        found = [
            (rows, members)
            for pattern in PATTERNS.values()
            for rows in pattern.rows(last, writers)
            if pattern.is_complete(members := self._grown(last, rows))
        ]
        if not found:
            return last
        rows, members = max(found, key=lambda each: len(each[1]))
        self.taken.update(members)
        nodes = tuple(dict.fromkeys(node for step in members for node in step.nodes))
        group = RowGroup(rows, tuple(members[:-1]), last.accumulation)
        return Step(group, last.body, last.output, nodes)

    def _grown(self, last: Step, rows: RowAxes) -> list[Step]:
        """In order, the steps that can join one. It is empty unless that has these rows."""
        if (crossed := _crossed(last, rows)) is None:
            return []
        members, pending = {last: crossed}, [view.buffer for view in last.reads()]
        for buffer in pending:  # it grows, and has a buffer again for each reader that joins
            if buffer in self._outputs or not self._readers[buffer] <= members.keys():
                continue
            joining = self._joining(buffer, last, rows)
            together = members | joining
            is_in_order = not any(buffer in each for each in together.values())
            if is_in_order and len(members) < len(together) <= _MOST_STEPS:
                members = together
                pending += (view.buffer for step in joining for view in step.reads())
        return sorted(members, key=self._places.__getitem__)

    def _joining(self, buffer: Buffer, last: Step, rows: RowAxes) -> dict[Step, set[Buffer]]:
        """All the writers of a buffer or none, each with the buffers that it crosses."""
        joining = {}
        for step in self._writers[buffer]:
            is_near = self._places[step][0] == self._places[last][0]
            if not (is_near and isinstance(step, Step)):
                return {}
            if (crossed := _crossed(step, rows)) is None:
                return {}
            joining[step] = crossed
        return joining


def _crossed(step: Step, rows: RowAxes) -> set[Buffer] | None:
    """The buffers in which a step's rows go beyond their own shares, if it suits a group at all."""
    work = step.accumulation
    if isinstance(work, MatrixProduct) and work.right.buffer.data is not None:
        return None  # each block of rows would read all the weights
    if isinstance(work, Reduction) and not work.has_lanes_across:
        return None
    if typical(math.prod(rows)) < _FEW_ROWS:
        sizes = [view.size for view in (*step.reads(), step.output)]
        if not is_fixed(*sizes) or max(sizes) > _MOST_WORK_IN_FEW_ROWS:
            return None
    try:
        walks = rows.walks(step)
    except NeedsCopy:
        return None
    sources = [step.body, work.source] if isinstance(work, Reduction) else [step.body]
    nodes = (node for source in sources for node in source.nodes())
    unmoved = {x.view.buffer for x in nodes if x.view and (x.arguments or not x.view.shape)}
    return unmoved | {x.buffer for x, walk in walks if not rows.is_in_order(x.buffer, walk)}
