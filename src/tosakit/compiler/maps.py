"""Launches for elementwise steps: which axis becomes the vector, and in which kernel."""

import math
from collections.abc import Iterable, Sequence

from tosakit.compiler.expr import Expr
from tosakit.compiler.steps import Launch, Step, access, freeze_epilogue
from tosakit.compiler.views import View
from tosakit.ir.extents import is_fixed, same, typical
from tosakit.ir.types import Shape
from tosakit.kernels.elementwise import MapKernel, TaskGrid
from tosakit.kernels.formula import Formula
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.transpose import TransposeKernel

_SHORT_FORMULA_COST = 24
_SQUARE_LANES = 8
_IN_STRIDE = (-1, 0, 1)
"""The steps between lanes that need no gathering."""


def extent(shape: Shape, axes: Sequence[int]) -> int:
    return math.prod(shape[axis] for axis in axes)


def _runs(output: View, inputs: Sequence[View]) -> list[list[int]]:
    """The output's axes, outermost first, in groups along which every view has one stride."""
    views = [output, *(view for view in inputs if view.shape)]
    runs: list[list[int]] = []
    for axis in (axis for axis in output.memory_order if output.shape[axis] > 1):
        size = output.shape[axis]
        if runs and all(same(x.strides[runs[-1][-1]], x.strides[axis] * size) for x in views):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _other_axes(runs: list[list[int]], *taken: list[int]) -> list[int]:
    return [axis for run in runs if run not in taken for axis in run]


def rows_and_columns(
    output: View, inputs: Sequence[View], lanes: int
) -> tuple[list[int], list[int]]:
    """Share the output's axes out, with the columns those that suit vectors best."""
    runs = _runs(output, inputs)
    views = [output, *(view for view in inputs if view.shape)]

    def cost_per_element(run: list[int]) -> float:
        scattered = sum(view.strides[run[-1]] not in _IN_STRIDE for view in views)
        return scattered + 4 / min(typical(extent(output.shape, run)), lanes)

    columns = min(reversed(runs), key=cost_per_element, default=[])
    return _other_axes(runs, columns), columns


def vector_lanes(formula: Formula, target: CpuTarget) -> int:
    """Wide vectors pack into bytes best, but a long formula on them would run out of registers."""
    if any(each.step not in _IN_STRIDE for each in formula.operands):
        return target.lanes
    types = formula.type, *(each.element for each in formula.operands)
    is_narrow = min(each.bits for each in types) < 32
    return target.lanes * (4 if is_narrow and formula.cost <= _SHORT_FORMULA_COST else 2)


def step_launches(step: Step, target: CpuTarget) -> Iterable[Launch]:
    if step.accumulation is None:
        return [map_launch(step.body, step.output, target)]
    return step.accumulation.launches(step.body, step.output, target)


def map_launch(body: Expr, output: View, target: CpuTarget) -> Launch:
    """The launch that writes `body` to `output`."""
    if launch := _transposing_launch(body, output):
        return launch
    rows, columns = rows_and_columns(output, list(body.views()), target.lanes)
    epilogue, views = freeze_epilogue(body, output, (rows, columns))
    is_wide = epilogue.output.step == 1 and is_fixed(extent(output.shape, columns))
    lanes = vector_lanes(epilogue.formula, target) if is_wide else target.lanes
    effort = 1 + epilogue.formula.cost // 8
    grid = TaskGrid.of(extent(output.shape, rows), extent(output.shape, columns), lanes, effort)
    return Launch(MapKernel(grid, epilogue), views, output)


def _transposing_launch(body: Expr, output: View) -> Launch | None:
    """For a short formula with one operand that is contiguous along another axis than the rest."""
    runs = _runs(output, list(body.views()))
    if len(runs) < 2 or output.strides[runs[-1][-1]] != 1 or body.size > _SHORT_FORMULA_COST:
        return None
    columns = runs[-1]
    reads = [(node, node.view) for node in body.nodes() if node.view and node.view.shape]
    crossing = [(node, view) for node, view in reads if view.strides[columns[-1]] not in _IN_STRIDE]
    if [node.operation for node, _ in crossing] != ["load"]:
        return None
    ((load, source),) = crossing
    rows = next((run for run in runs if source.strides[run[-1]] == 1), [])
    axes = _other_axes(runs, rows, columns), rows, columns
    matrices, height, width = (extent(output.shape, each) for each in axes)
    if min(typical(height), typical(width)) < _SQUARE_LANES:
        return None
    total = Expr("total", load.type, range=(load.low, load.high))
    body = body.rewrite(replace=lambda node: total if node is load else None)
    epilogue, views = freeze_epilogue(body, output, axes)
    kernel = TransposeKernel(matrices, height, width, _SQUARE_LANES, access(source, axes), epilogue)
    return Launch(kernel, [source, *views], output)
