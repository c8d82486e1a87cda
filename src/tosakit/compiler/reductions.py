"""The accumulation of reductions, pools and ARGMAX."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tosakit.compiler.expr import Expr
from tosakit.compiler.maps import extent, rows_and_columns, vector_lanes
from tosakit.compiler.steps import Accumulation, Launch, freeze, freeze_epilogue
from tosakit.compiler.views import View
from tosakit.ir.extents import is_fixed
from tosakit.ir.types import Shape
from tosakit.kernels.elementwise import TaskGrid
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.reduction import ReduceKernel


@dataclass(frozen=True)
class Reduction(Accumulation):
    """Combines `source`, whose shape is the output's followed by `window`, over the window."""

    source: Expr
    window: Shape
    combine: str

    @property
    def is_checked(self) -> bool:
        return self.source.is_checked

    def reads(self) -> Iterator[View]:
        return self.source.views()

    @property
    def has_lanes_across(self) -> bool:
        """Whether lanes run along the window.

        The source alone decides this, and with it the order in which floats are added.
        """
        if self.combine == "mul":  # out of order, one lane might reach infinity and another 0
            return False
        sources = (view for view in self.source.views() if view.shape)
        return len(self.window) == 1 and all(view.strides[-1] in (0, 1) for view in sources)

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        rank, count = len(output.shape), math.prod(self.window)
        steps = range(rank, rank + len(self.window))
        sources = [view for view in self.source.views() if view.shape]
        rows, columns = rows_and_columns(output, [*sources, *body.views()], target.lanes)
        is_across = self.has_lanes_across
        axes = (rows, columns, steps) if is_across else (rows, steps, columns)
        source, source_views = freeze(self.source, axes)
        epilogue, views = freeze_epilogue(body, output, (rows, columns))
        if is_across:
            lanes, across = (
                1,
                target.lanes * (4 if is_fixed(count) and count >= 16 * target.lanes else 1),
            )
        else:
            lanes, across = vector_lanes(source, target), 0
        grid = TaskGrid.of(extent(output.shape, rows), extent(output.shape, columns), lanes, count)
        kernel = ReduceKernel(grid, count, across, self.combine, source, epilogue)
        yield Launch(kernel, [*source_views, *views], output)
