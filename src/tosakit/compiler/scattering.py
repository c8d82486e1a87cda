"""The accumulations of SCATTER, the one operator that changes a buffer after it is written."""

from collections.abc import Iterator
from dataclasses import dataclass

from tosakit.compiler.expr import Expr
from tosakit.compiler.maps import vector_lanes
from tosakit.compiler.steps import Accumulation, Launch, access, freeze
from tosakit.compiler.views import View
from tosakit.ir.types import Shape
from tosakit.kernels.elementwise import TaskGrid
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.scatter import DistinctRowsKernel, ScatterKernel

_ROWS_AND_COLUMNS = ([0, 1], [2])


@dataclass(frozen=True)
class DistinctRows(Accumulation):
    """Checks indices of [batch, count]. Its output, of [batch, row], is only room to work in."""

    indices: View

    @property
    def is_checked(self) -> bool:
        return True

    def reads(self) -> Iterator[View]:
        yield self.indices

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        (batches, count), indices = self.indices.shape, access(self.indices, ([0], [1]))
        kernel = DistinctRowsKernel(batches, count, output.shape[1], indices)
        yield Launch(kernel, [self.indices], output)


@dataclass(frozen=True)
class Scatter(Accumulation):
    """Writes `updates` into rows of `values`, which is whole and is its step's output."""

    values: View
    indices: View
    updates: Expr

    @property
    def shape(self) -> Shape:
        """That of the updates."""
        return *self.indices.shape, self.values.shape[2]

    @property
    def spread_indices(self) -> View:
        return self.indices.reshape((*self.indices.shape, 1)).broadcast(self.shape)

    @property
    def is_checked(self) -> bool:
        return self.updates.is_checked

    def reads(self) -> Iterator[View]:
        yield from (self.values, self.indices, *self.updates.views())

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        batches, count, columns = self.shape
        updates, views = freeze(self.updates.to(output.buffer.type), _ROWS_AND_COLUMNS)
        grid = TaskGrid.of(batches * count, columns, vector_lanes(updates, target))
        first_rows = output.along(1, 0, 1).broadcast(self.shape)
        places = (access(view, _ROWS_AND_COLUMNS) for view in (self.spread_indices, first_rows))
        kernel = ScatterKernel(grid, output.shape[1], updates, *places)
        yield Launch(kernel, [*views, self.indices], output)
