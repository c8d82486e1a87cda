"""A plan made concrete for one target: kernel launches, and a place for every buffer."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from tosakit.compiler.maps import map_launch
from tosakit.compiler.memory import place_buffers
from tosakit.compiler.planner import Plan
from tosakit.compiler.steps import Fallback, Launch, Step
from tosakit.compiler.views import Buffer, View
from tosakit.ir.extents import is_tracing
from tosakit.ir.graph import Node
from tosakit.kernels.kernel import NativeFunction
from tosakit.kernels.runner import Runner
from tosakit.kernels.sized import with_arguments
from tosakit.kernels.targets import CpuTarget


class NativeStep(NamedTuple):
    """A fused step as launches, with what a profile says about it."""

    launches: list[Launch]
    nodes: tuple[Node, ...]
    macs: int


def _launches(step: Step, target: CpuTarget) -> list[Launch]:
    if step.accumulation is None:
        return [map_launch(step.body, step.output, target)]
    return list(step.accumulation.launches(step.body, step.output, target))


@dataclass
class Schedule:
    """Weights are packed by now, and nothing refers to the graph's own copies any longer."""

    steps: list[NativeStep | Fallback]
    inputs: dict[str, View]
    outputs: dict[str, View]
    offsets: dict[Buffer, int]
    """Where in the arena each buffer is that is no input, output or constant."""
    arena_bytes: int
    is_static: bool
    """If not, any size, stride, offset or count in it may be an extent."""

    @classmethod
    def of(cls, plan: Plan, target: CpuTarget) -> "Schedule":
        steps: list[NativeStep | Fallback] = []
        uses: list[list[View]] = []
        for step in plan.steps:
            if isinstance(step, Fallback):
                steps.append(step)
                uses.append([view for view in (*step.inputs, *step.outputs) if view is not None])
            else:
                launches = _launches(step, target)
                steps.append(
                    NativeStep(
                        launches, step.nodes, step.accumulation.macs if step.accumulation else 0
                    )
                )
                uses += (launch.operands for launch in launches)
        outside = {view.buffer for view in (*plan.inputs.values(), *plan.outputs.values())}

        def in_arena(views: list[View]) -> list[Buffer]:
            buffers = (view.buffer for view in views)
            return [each for each in buffers if each.data is None and each not in outside]

        offsets, arena_bytes = place_buffers(map(in_arena, uses))
        return cls(steps, plan.inputs, plan.outputs, offsets, arena_bytes, not is_tracing())

    @property
    def launches(self) -> list[Launch]:
        native = (step for step in self.steps if isinstance(step, NativeStep))
        return [launch for step in native for launch in step.launches]

    @cached_property
    def calls(self) -> list[tuple[NativeFunction, list[int]]]:
        """For each launch, its function and the extents that come before its operands."""
        kernels = [launch.kernel for launch in self.launches]
        if self.is_static:
            return [(kernel, []) for kernel in kernels]
        return list(map(cache(with_arguments), kernels))

    @property
    def runner(self) -> Runner:
        pairs = zip(self.launches, self.calls, strict=True)
        counts = (len(sizes) + len(launch.operands) for launch, (_, sizes) in pairs)
        return Runner.for_operands(max(counts, default=0))

    @property
    def kernels(self) -> list[NativeFunction]:
        return [function for function, _ in self.calls]
