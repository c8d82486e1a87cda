"""Steps that work row by row, as one: a task takes a block of rows through them all.

What they hand on stays in the task's scratch memory, and threads need not wait between them. Each
step computes just what it would by itself, so the results are the same to the last bit.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from tosakit.compiler.expr import Expr
from tosakit.compiler.maps import step_launches
from tosakit.compiler.matrix_products import MatrixProduct
from tosakit.compiler.memory import place_buffers
from tosakit.compiler.reductions import Reduction
from tosakit.compiler.steps import Accumulation, Launch, Step
from tosakit.compiler.views import ALIGNMENT, Buffer, NeedsCopy, View
from tosakit.ir.extents import is_fixed, same, same_shape, typical
from tosakit.kernels.indexing import even_block, merge, round_up
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.rows import RowsKernel, RowStage, RowWalk, StageOperand
from tosakit.kernels.types import F32

_PRODUCT_ROWS = 96
"""A block stages the whole right side of a product, which takes this many rows to pay for."""
_OPEN_ROWS = 8
"""Of a length that only a run tells."""


class RowAxes(NamedTuple):
    """The leading axes of a step's shape, as so many matrices of so many rows."""

    matrices: int
    height: int

    def split(self, view: View) -> tuple[RowWalk, View]:
        """The way from row to row, and the first row. Raises `NeedsCopy` if strides give none."""
        sizes = enumerate(accumulate(view.shape, mul, initial=1))
        axes = next((at for at, size in sizes if same(size, self.matrices * self.height)), None)
        if axes is None:
            raise NeedsCopy
        dims, pitch = merge(zip(view.shape[:axes], view.strides, strict=False)), 0
        if not same(self.height, 1):
            size, pitch = dims[-1]
            if not same(size % self.height, 0):
                raise NeedsCopy
            dims = merge([*dims[:-1], (size // self.height, pitch * self.height)])
        row = view._replace(shape=view.shape[axes:], strides=view.strides[axes:])
        return RowWalk(tuple(dims), pitch), row

    def walks(self, step: Step) -> list[tuple[View, RowWalk]]:
        """Those of a step's views. Raises `NeedsCopy` if it does not work on these rows."""
        views, work = [step.output, *step.body.views()], step.accumulation
        whole = []
        if isinstance(work, MatrixProduct) and same_shape(work.left.shape[:2], self):
            views.append(work.left)
            whole.append((work.right, self._replace(height=1).split(work.right)[0]))
        elif isinstance(work, Reduction):
            views += work.reads()
        elif work is not None:
            raise NeedsCopy
        self.split(step.output)  # a scalar too
        return [(x, self.split(x)[0] if x.shape else RowWalk()) for x in views] + whole

    def is_in_order(self, buffer: Buffer, walk: RowWalk) -> bool:
        """Whether a walk takes each row to its own equal share of a buffer."""
        dims = merge([*walk.matrices, (self.height, walk.pitch)])
        return not dims or (len(dims) == 1 and same(math.prod(dims[0]), buffer.size))


@dataclass(frozen=True)
class RowGroup(Accumulation):
    """The `last` accumulation, if there is one, after steps that nothing else reads."""

    rows: RowAxes
    earlier: tuple[Step, ...]
    last: Accumulation | None

    @property
    def _accumulations(self) -> list[Accumulation]:
        return list(filter(None, [*(step.accumulation for step in self.earlier), self.last]))

    @property
    def macs(self) -> int:
        return sum(each.macs for each in self._accumulations)

    @property
    def is_checked(self) -> bool:
        return any(part and part.is_checked for part in (*self.earlier, self.last))

    def reads(self) -> Iterator[View]:
        yield from (view for step in self.earlier for view in step.reads())
        yield from self.last.reads() if self.last else ()

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        steps = [*self.earlier, Step(self.last, body, output, ())]
        task_matrices, task_rows = self._task_size(steps, target)
        block = _Block(self.rows, task_rows, [step.output.buffer for step in self.earlier])
        launches = [x for step in steps for x in step_launches(block.of(step), target)]
        offsets, held_bytes = place_buffers(
            [view.buffer for view in launch.operands if view.buffer in block.held]
            for launch in launches
        )
        stages, views = [], []
        for launch in launches:
            operands = []
            for view in launch.operands:
                if view.buffer in offsets:
                    offset = offsets[view.buffer] + view.offset * view.buffer.type.bytes
                    operands.append(StageOperand(RowWalk(), offset))
                else:
                    buffer, walk = block.origin(view.buffer)
                    operands.append(StageOperand(walk))
                    views.append(view._replace(buffer=buffer))
            stages.append(RowStage(launch.kernel, tuple(operands)))
        held_bytes = round_up(held_bytes, ALIGNMENT)
        kernel = RowsKernel(*self.rows, task_matrices, task_rows, tuple(stages), held_bytes)
        yield Launch(kernel, views[:-1], output)

    def _task_size(self, steps: Sequence[Step], target: CpuTarget) -> tuple[int, int]:
        """Its matrices and rows: as many as fill the first cache level, unless it has a product."""
        matrices, count = self.rows
        if self.macs:
            return 1, even_block(count, _PRODUCT_ROWS)
        lengths = [self.rows.split(step.output)[1].size for step in steps]
        most = (
            target.level_1_bytes // (F32.bytes * max(lengths)) if is_fixed(*lengths) else _OPEN_ROWS
        )
        if most > typical(count):
            return even_block(matrices, most // typical(count)), count
        return 1, even_block(count, most) if most > 1 else 1


class _Block:
    """Steps cut down to their first few rows. Their views get buffers that tell them apart."""

    def __init__(self, rows: RowAxes, count: int, inner: Sequence[Buffer]) -> None:
        self._rows = rows
        self._count = count
        self._inner = {each: self._held(each) for each in inner}
        self._stand_ins: dict[tuple[Buffer, RowWalk], Buffer] = {}
        self._origins: dict[Buffer, tuple[Buffer, RowWalk]] = {}
        self.held = set(self._inner.values())
        """The buffers in scratch memory."""

    def _held(self, buffer: Buffer) -> Buffer:
        return Buffer(buffer.type, buffer.size // math.prod(self._rows) * self._count)

    def of(self, step: Step) -> Step:
        work, cut = step.accumulation, self._cut
        if isinstance(work, MatrixProduct):
            walk, _ = self._rows._replace(height=1).split(work.right)
            right = work.right.along(0, 0, 1)._replace(buffer=self._buffer(work.right.buffer, walk))
            cut = self._cut_matrix
            work = MatrixProduct(cut(work.left), right)
        elif isinstance(work, Reduction):
            work = replace(work, source=work.source.rewrite(cut))
        return Step(work, step.body.rewrite(cut), cut(step.output), ())

    def _cut(self, view: View) -> View:
        walk, row = self._rows.split(view)
        shape, strides = (1, self._count, *row.shape), (0, walk.pitch, *row.strides)
        return View(self._buffer(view.buffer, walk), shape, strides, view.offset)

    def _cut_matrix(self, view: View) -> View:
        return self._cut(view).reshape((1, self._count, view.shape[-1]))

    def origin(self, buffer: Buffer) -> tuple[Buffer, RowWalk]:
        """What a buffer outside the scratch memory stands for. A scalar's stands for itself."""
        return self._origins.get(buffer, (buffer, RowWalk()))

    def _buffer(self, buffer: Buffer, walk: RowWalk) -> Buffer:
        if buffer in self._inner:
            return self._inner[buffer]
        if (buffer, walk) not in self._stand_ins:
            stand_in = self._stand_ins[buffer, walk] = replace(buffer)
            self._origins[stand_in] = buffer, walk
        return self._stand_ins[buffer, walk]
