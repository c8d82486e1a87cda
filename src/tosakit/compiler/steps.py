"""The steps of a plan, and the kernel launches that they become."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tosakit.compiler.expr import Expr
from tosakit.compiler.views import View
from tosakit.ir.graph import Block, Node
from tosakit.kernels.formula import Epilogue, Formula, Term
from tosakit.kernels.indexing import merge
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import Kernel
from tosakit.kernels.pointers import Access

Axes = Sequence[Sequence[int]]
"""For each index of a kernel, the axes of the views that it runs through."""


class Launch(NamedTuple):
    """One kernel, and where each of its operands starts."""

    kernel: Kernel
    reads: list[View]
    output: View

    @property
    def operands(self) -> list[View]:
        return [*self.reads, self.output]


class Accumulation(ABC):
    """The part of a step that makes a `total` for each output from many inputs."""

    @property
    def macs(self) -> int:
        return 0

    @property
    def is_checked(self) -> bool:
        """Whether it may find a REQUIRE broken, and so has to run even if nothing reads it."""
        return False

    @abstractmethod
    def reads(self) -> Iterator[View]: ...

    @abstractmethod
    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        """The launches that write `body`, an expression of the total, to `output`."""


@dataclass(eq=False)
class Step:
    """Writes an expression to a view, in generated code."""

    accumulation: Accumulation | None
    body: Expr
    output: View
    nodes: tuple[Node, ...]
    """The operators whose work it does."""

    @property
    def is_checked(self) -> bool:
        return self.body.is_checked or (
            self.accumulation is not None and self.accumulation.is_checked
        )

    def reads(self) -> list[View]:
        return [*(self.accumulation.reads() if self.accumulation else ()), *self.body.views()]

    def writes(self) -> list[View]:
        return [self.output]


@dataclass(eq=False)
class Fallback:
    """Runs one node on the reference engine."""

    node: Node
    block: Block
    inputs: list[View]
    outputs: list[View]

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,)

    def reads(self) -> list[View]:
        return self.inputs

    def writes(self) -> list[View]:
        return self.outputs


@dataclass(eq=False)
class Control:
    """A loop or a branch. The last step of its `test` writes the condition."""

    node: Node
    test: list["PlanStep"]
    taken: list["PlanStep"]
    otherwise: list["PlanStep"] | None
    """None in a loop, which goes back to its test after the steps that are `taken`."""
    inputs: list[View]
    outputs: list[View]
    """A loop's are among its inputs."""

    def reads(self) -> list[View]:
        return self.inputs

    def writes(self) -> list[View]:
        return self.outputs


PlanStep: TypeAlias = Step | Fallback | Control


def access(view: View, axes: Axes) -> Access:
    """A view as kernels take it."""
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
    """Like `freeze`, with the conversion to `output` and the way to it."""
    formula, views = freeze(body.to(output.buffer.type), axes)
    return Epilogue(formula, access(output, axes)), views
