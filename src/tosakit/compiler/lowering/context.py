"""What a lowering is given: one operator, its operands, and the means to add steps."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tosakit.compiler.expr import Expr, Range, load
from tosakit.compiler.lowering.elements import decode, encode, storage
from tosakit.compiler.steps import Accumulation, PlanStep, Step
from tosakit.compiler.views import Buffer, NeedsCopy, View
from tosakit.ir.extents import same_shape
from tosakit.ir.graph import Node
from tosakit.ir.types import Shape
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import F32, Type
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.versions import Version

_LARGEST_REPEATED_SIZE = 2
"""An expression of more operations is stored, rather than evaluated more than once."""


class Padding(NamedTuple):
    """What a PAD surrounded, so that a convolution can do the padding itself."""

    inner: View
    before: Shape
    fill: Array


@dataclass(frozen=True)
class TensorExpr:
    """A tensor as an expression that no step has stored yet, or as a load of one that has."""

    expr: Expr
    shape: Shape
    padding: Padding | None = None

    @classmethod
    def stored(cls, view: View, range: Range | None = None) -> "TensorExpr":
        return cls(load(view, range), view.shape)

    @property
    def view(self) -> View | None:
        """Where its elements already are."""
        view = self.expr.view if self.expr.operation == "load" else None
        return view and view.broadcast(self.shape)

    @property
    def memory_order(self) -> list[int]:
        """The axes, outermost first, as the first operand that is not broadcast has them."""
        for view in self.expr.views():
            spans_all = all(
                by or size == 1 for size, by in zip(view.shape, view.strides, strict=True)
            )
            if view.shape and spans_all:
                return view.memory_order
        return list(range(len(self.shape)))

    def moved(self, move: Callable[[View], View], shape: Shape) -> "TensorExpr":
        """The same expression over other elements: `move` turns each view into one of `shape`."""
        return TensorExpr(self.expr.rewrite(move), shape)

    def unstacked(self) -> list["TensorExpr"]:
        """The parts of a stored tensor along its first axis."""
        view = self.view
        assert view is not None
        return [
            self.stored(view.along(0, at, 1).reshape(view.shape[1:])) for at in range(view.shape[0])
        ]

    def permute(self, order: Sequence[int]) -> "TensorExpr":
        if list(order) == sorted(order):
            return self
        return self.moved(lambda view: view.permute(order), tuple(self.shape[at] for at in order))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def new_view(type: Type, shape: Shape, order: Sequence[int]) -> View:
    """A view of a new buffer, in which the axes lie in `order`."""
    return View.new(type, tuple(shape[axis] for axis in order)).permute(inverse(order))


class StepList:
    """The steps so far."""

    def __init__(self) -> None:
        self.steps: list[PlanStep] = []
        self.nodes: tuple[Node, ...] = ()
        """The operators that the next step will be said to do the work of."""
        self._totals: set[Buffer] = set()

    def write(self, value: TensorExpr, output: View) -> None:
        """Add the step that evaluates `value` into `output`."""
        if output.size == 0:  # the shape of a scalar; a kernel always writes something
            return
        order = output.memory_order
        self.steps.append(Step(None, value.permute(order).expr, output.permute(order), self.nodes))

    def store(
        self, value: TensorExpr, type: Type, order: Sequence[int] | None = None
    ) -> TensorExpr:
        """The value in a new buffer, laid out like its operands unless `order` says otherwise."""
        output = new_view(type, value.shape, value.memory_order if order is None else order)
        self.write(value, output)
        is_exact = type.holds(value.expr.low, value.expr.high)
        return TensorExpr.stored(output, (value.expr.low, value.expr.high) if is_exact else None)

    def compute(
        self, accumulation: Accumulation, type: Type, shape: Shape, range: Range | None = None
    ) -> TensorExpr:
        """An accumulation's totals. Fusion usually saves storing them."""
        output = View.new(type, shape)
        self.steps.append(Step(accumulation, Expr("total", type, range=range), output, self.nodes))
        self._totals.add(output.buffer)
        return TensorExpr.stored(output, range)

    def is_cheap(self, value: TensorExpr) -> bool:
        """Whether evaluating it twice, or only in part, is as good as storing it."""
        expr = value.expr
        if expr.size == 0:
            return True
        if expr.size > _LARGEST_REPEATED_SIZE or expr.is_checked:
            return False
        return not any(view.buffer in self._totals for view in expr.views())


class NodeContext:
    """One operator. Its operands are numbered as the node lists them."""

    def __init__(
        self,
        op: Call,
        operand: Callable[[int], TensorExpr],
        weights: Callable[[int], View | None],
        store: Callable[[int, Sequence[int] | None], TensorExpr],
        steps: StepList,
        target: CpuTarget,
        written_version: Version,
        packs_matrices: bool,
    ) -> None:
        self.op = op
        self.operand = operand
        """An operand as it is. A lowering that reads it so must read each element just once."""
        self._weights = weights
        self._store = store
        self.steps = steps
        self.target = target
        self.written_version = written_version
        self.packs_matrices = packs_matrices
        self.shape = op.output.shape
        self.dtype = op.output.dtype
        self.storage = storage(op.output)

    def with_operands(
        self, operands: Mapping[int, TensorExpr], arguments: Mapping[str, Array]
    ) -> "NodeContext":
        """The operator with other values, in memory, for some operands, and for some arguments."""
        op, other = self.op, copy(self)
        roles = zip(op.operands, op.node.inputs, strict=True)
        given = {f"\0{name}": value for name, value in arguments.items()}
        inputs = tuple(f"\0{x.name}" if x.name in arguments else name for x, name in roles)
        other.op = replace(
            op,
            node=replace(op.node, inputs=inputs, attrs={**op.node.attrs, **arguments}),
            lookup=lambda name: given[name] if name in given else op.lookup(name),
        )
        other.operand = lambda index: operands.get(index) or self.operand(index)
        other._weights = lambda index: None if index in operands else self._weights(index)
        return other

    def repeatable(self, index: int) -> TensorExpr:
        """An operand in a form whose elements may be read any number of times, or never."""
        value = self.operand(index)
        return value if self.steps.is_cheap(value) else self._store(index, None)

    def view(self, index: int) -> View:
        """An operand in memory."""
        view = self.operand(index).view or self._store(index, None).view
        assert view is not None
        return view

    def weights(self, index: int) -> View:
        """Like `view`, for a reader to whom the layout of a constant matters less than a copy."""
        return self._weights(index) or self.view(index)

    def reshaped(self, index: int, shape: Shape) -> TensorExpr:
        """An operand in another shape, stored first if strides alone cannot give it."""
        try:
            return self.operand(index).moved(lambda view: view.reshape(shape), shape)
        except NeedsCopy:
            stored = self._store(index, range(self.op.inputs[index].rank))
            return stored.moved(lambda view: view.reshape(shape), shape)

    def bits(self, index: int) -> Expr:
        """An operand as it is stored, broadcast to the output's shape."""
        if same_shape(self.op.inputs[index].shape, self.shape):
            return self.operand(index).expr
        return self.repeatable(index).expr.rewrite(lambda view: view.broadcast(self.shape))

    def number(self, index: int) -> Expr:
        """An operand's value, broadcast to the output's shape."""
        return self.decode(self.bits(index), index)

    def decode(self, bits: Expr, index: int) -> Expr:
        """The value of bits that have an operand's type."""
        return decode(bits, self.op.inputs[index].dtype, self.target)

    def numbers(self, view: View, index: int) -> View:
        """A view of an operand's bits as one of its values, which for narrow floats is a copy."""
        dtype = self.op.inputs[index].dtype
        if not dtype.is_float or view.buffer.type == F32:
            return view
        if view.buffer.data is not None:
            narrow = view.array().view(dtype.numpy)
            return view.shared_copy(dtype, lambda: View.constant(narrow.astype(np.float32), F32))
        widened = self.steps.store(TensorExpr(self.decode(load(view), index), view.shape), F32).view
        assert widened is not None
        return widened

    def result(self, number: Expr) -> TensorExpr:
        """The output, from its value."""
        return TensorExpr(encode(number, self.dtype, self.target), self.shape)


Lowering = Callable[[NodeContext], TensorExpr]
"""An operator with several outputs gives them stacked along a new first axis."""
