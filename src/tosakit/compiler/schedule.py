"""A plan made concrete for one target: kernel launches, and a place for every buffer."""

from dataclasses import dataclass
from typing import NamedTuple

from tosakit.compiler.maps import map_launch
from tosakit.compiler.memory import place_buffers
from tosakit.compiler.planner import Plan
from tosakit.compiler.steps import Fallback, Launch, Step
from tosakit.compiler.views import Buffer, View
from tosakit.ir.graph import Node
from tosakit.kernels.kernel import Kernel
from tosakit.kernels.runner import Runner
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
        return cls(steps, plan.inputs, plan.outputs, offsets, arena_bytes)

    @property
    def launches(self) -> list[Launch]:
        native = (step for step in self.steps if isinstance(step, NativeStep))
        return [launch for step in native for launch in step.launches]

    @property
    def runner(self) -> Runner:
        return Runner.for_operands(max((len(each.operands) for each in self.launches), default=0))

    @property
    def kernels(self) -> list[Kernel]:
        return [launch.kernel for launch in self.launches]
