"""The steps of a plan, and the kernel launches that they become."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.engine.expr import Expr
from tosakit.engine.views import View
from tosakit.ir.graph import Node
from tosakit.ir.types import Shape
from tosakit.kernels.elementwise import Grid, MapKernel
from tosakit.kernels.formula import Epilogue, Formula, Term
from tosakit.kernels.kernel import Kernel
from tosakit.kernels.pointers import Access, merge
from tosakit.kernels.targets import Target

Axes = Sequence[Sequence[int]]
"""For each index of a kernel, the axes of the views that it runs through."""

_SHORT_FORMULA_COST = 24


class Launch(NamedTuple):
    """One kernel, and where each of its operands starts."""

    kernel: Kernel
    reads: list[View]
    output: View

    @property
    def operands(self) -> list[View]:
        return [*self.reads, self.output]


class Core(ABC):
    """The part of a step that makes a `total` for each output from many inputs."""

    @property
    def macs(self) -> int:
        return 0

    @property
    def is_checked(self) -> bool:
        return False

    @abstractmethod
    def reads(self) -> Iterator[View]: ...

    @abstractmethod
    def launches(self, body: Expr, output: View, target: Target) -> Iterator[Launch]:
        """The launches that write `body`, an expression of the total, to `output`."""


@dataclass(eq=False)
class Step:
    """Writes an expression to a view, in generated code."""

    core: Core | None
    body: Expr
    output: View
    nodes: tuple[Node, ...]
    """The operators whose work it does."""

    @property
    def is_checked(self) -> bool:
        return self.body.is_checked or (self.core is not None and self.core.is_checked)

    def reads(self) -> list[View]:
        return [*(self.core.reads() if self.core else ()), *self.body.views()]

    def launches(self, target: Target) -> list[Launch]:
        if self.core:
            return list(self.core.launches(self.body, self.output, target))
        return [map_launch(self.body, self.output, target)]


@dataclass(eq=False)
class Fallback:
    """Runs one node on the reference engine."""

    node: Node
    inputs: list[View | None]
    """None stands for a variable, whose state the reference engine keeps."""
    outputs: list[View | None]

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,)

    def reads(self) -> list[View]:
        return [view for view in self.inputs if view is not None]


def access(view: View, axes: Axes) -> Access:
    if not view.shape:
        return Access(view.buffer.type, ((),) * len(axes))
    walks = (merge((view.shape[axis], view.strides[axis]) for axis in group) for group in axes)
    # An operand that only repeats is described alike whatever the sizes.
    return Access(view.buffer.type, tuple(w if any(by for _, by in w) else () for w in walks))


def freeze(expr: Expr, axes: Axes) -> tuple[Formula, list[View]]:
    """An expression as kernels take it, and the views for its operands."""
    terms: dict[Term, int] = {}
    operands: dict[View, int] = {}
    places: dict[Expr, int] = {}
    for node in expr.nodes():
        number = operands.setdefault(node.view, len(operands)) if node.view else node.number
        arguments = tuple(places[argument] for argument in node.arguments)
        term = Term(node.operation, node.type, arguments, number)
        places[node] = terms.setdefault(term, len(terms))
    return Formula(tuple(terms), tuple(access(view, axes) for view in operands)), list(operands)


def freeze_epilogue(body: Expr, output: View, axes: Axes) -> tuple[Epilogue, list[View]]:
    formula, views = freeze(body.to(output.buffer.type), axes)
    return Epilogue(formula, access(output, axes)), views


def rows_and_columns(
    output: View, inputs: Sequence[View], lanes: int
) -> tuple[list[int], list[int]]:
    """Share the output's axes out: the columns are a run along which every view has one stride."""
    views = [output, *(view for view in inputs if view.shape)]
    runs: list[list[int]] = []
    for axis in (axis for axis in output.memory_order if output.shape[axis] > 1):
        size = output.shape[axis]
        if runs and all(view.strides[runs[-1][-1]] == view.strides[axis] * size for view in views):
            runs[-1].append(axis)
        else:
            runs.append([axis])

    def cost_per_element(run: list[int]) -> float:
        scattered = sum(view.strides[run[-1]] not in (0, 1) for view in views)
        return scattered + 4 / min(extent(output.shape, run), lanes)

    columns = min(reversed(runs), key=cost_per_element, default=[])
    return [axis for run in runs if run is not columns for axis in run], columns


def extent(shape: Shape, axes: Sequence[int]) -> int:
    return math.prod(shape[axis] for axis in axes)


def vector_lanes(formula: Formula, target: Target) -> int:
    """Wide vectors pack into bytes best, but a long formula on them would run out of registers."""
    accesses = formula.operands
    if any(access.step not in (0, 1) for access in accesses):
        return target.lanes
    is_narrow = min(each.bits for each in (formula.type, *(a.element for a in accesses))) < 32
    return target.lanes * (4 if is_narrow and formula.cost <= _SHORT_FORMULA_COST else 2)


def map_launch(body: Expr, output: View, target: Target) -> Launch:
    rows, columns = rows_and_columns(output, list(body.views()), target.lanes)
    epilogue, views = freeze_epilogue(body, output, (rows, columns))
    lanes = vector_lanes(epilogue.formula, target) if epilogue.output.step == 1 else target.lanes
    effort = 1 + epilogue.formula.cost // 8
    grid = Grid.of(extent(output.shape, rows), extent(output.shape, columns), lanes, effort)
    return Launch(MapKernel(grid, epilogue), views, output)
