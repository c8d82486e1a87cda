"""A plan made concrete for one target: kernel launches, and a place for every buffer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

from tosakit.compiler.in_place import RowBackup
from tosakit.compiler.maps import step_launches
from tosakit.compiler.memory import place_buffers
from tosakit.compiler.planner import Plan
from tosakit.compiler.steps import Fallback, Launch, PlanStep, Step
from tosakit.compiler.views import Buffer, View
from tosakit.ir.extents import is_tracing
from tosakit.ir.graph import Node
from tosakit.kernels.flow import FlowRunner
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import NativeFunction
from tosakit.kernels.runner import Runner
from tosakit.kernels.sized import with_arguments


class NativeStep(NamedTuple):
    """A fused step as launches, with what a profile says about it."""

    launches: list[Launch]
    nodes: tuple[Node, ...]
    macs: int


class ControlSteps(NamedTuple):
    """A `Control` whose steps are scheduled."""

    node: Node
    test: list["ScheduledStep"]
    taken: list["ScheduledStep"]
    otherwise: list["ScheduledStep"] | None

    @property
    def inner(self) -> list["ScheduledStep"]:
        return [*self.test, *self.taken, *(self.otherwise or ())]

    @property
    def launches(self) -> list[Launch]:
        return _launches_of(self.inner)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,)

    @property
    def macs(self) -> int:
        """They depend on the data."""
        return 0


ScheduledStep: TypeAlias = NativeStep | Fallback | ControlSteps


def _launches_of(steps: Iterable[ScheduledStep]) -> list[Launch]:
    return [launch for step in steps if not isinstance(step, Fallback) for launch in step.launches]


class _Scheduler:
    def __init__(self, aliases: Mapping[Buffer, Buffer], target: CpuTarget) -> None:
        self._aliases = aliases
        self._target = target
        self.uses: list[list[View]] = []
        """What is in use at each time."""

    def scheduled(self, steps: Iterable[PlanStep]) -> list[ScheduledStep]:
        return list(map(self._step, steps))

    def _step(self, step: PlanStep) -> ScheduledStep:
        if isinstance(step, Step):
            launches = [
                launch._replace(
                    reads=self._real(launch.reads), output=self._real([launch.output])[0]
                )
                for launch in step_launches(step, self._target)
            ]
            self.uses += (launch.operands for launch in launches)
            macs = step.accumulation.macs if step.accumulation else 0
            return NativeStep(launches, step.nodes, macs)
        inputs, outputs = self._real(step.inputs), self._real(step.outputs)
        self.uses.append([*inputs, *outputs])
        if isinstance(step, Fallback):
            return replace(step, inputs=inputs, outputs=outputs)
        test, taken = self.scheduled(step.test), self.scheduled(step.taken)
        otherwise = None if step.otherwise is None else self.scheduled(step.otherwise)
        self.uses.append([*inputs, *outputs])  # the next turn needs them again
        return ControlSteps(step.node, test, taken, otherwise)

    def _real(self, views: list[View]) -> list[View]:
        if not any(view.buffer in self._aliases for view in views):
            return views
        moved = [x._replace(buffer=self._aliases.get(x.buffer, x.buffer)) for x in views]
        return self._real(moved)


@dataclass
class Schedule:
    """Weights are packed by now, and nothing refers to the graph's own copies any longer."""

    steps: list[ScheduledStep]
    inputs: dict[str, View]
    outputs: dict[str, View]
    offsets: dict[Buffer, int]
    """Where in the arena each buffer is that is no input, output or constant."""
    arena_bytes: int
    is_static: bool
    """If not, any size, stride, offset or count in it may be an extent."""
    backups: Mapping[str, list[RowBackup]]

    @classmethod
    def of(cls, plan: Plan, target: CpuTarget) -> "Schedule":
        scheduler = _Scheduler(plan.aliases, target)
        steps = scheduler.scheduled(plan.steps)
        outside = {view.buffer for view in (*plan.inputs.values(), *plan.outputs.values())}

        def in_arena(views: list[View]) -> list[Buffer]:
            buffers = (view.buffer for view in views)
            return [each for each in buffers if each.data is None and each not in outside]

        offsets, arena_bytes = place_buffers(map(in_arena, scheduler.uses))
        return cls(
            steps, plan.inputs, plan.outputs, offsets, arena_bytes, not is_tracing(), plan.backups
        )

    @property
    def launches(self) -> list[Launch]:
        return _launches_of(self.steps)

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
    def flow_runner(self) -> FlowRunner | None:
        has_flow = any(isinstance(step, ControlSteps) for step in self.steps)
        return FlowRunner(self.runner.capacity) if has_flow else None

    @property
    def kernels(self) -> list[NativeFunction]:
        return [function for function, _ in self.calls]
