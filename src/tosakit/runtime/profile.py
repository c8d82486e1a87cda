"""Where the fast engine's time goes."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.compiler.schedule import ScheduledStep
from tosakit.compiler.steps import Fallback
from tosakit.errors import unsupported
from tosakit.ir.extents import Sizes, value_of
from tosakit.ir.graph import Block
from tosakit.ir.tracing import graph_at
from tosakit.kernels.targets import host_target
from tosakit.numerics.dtypes import Array
from tosakit.runtime.fast import FastProgram
from tosakit.runtime.model import Binding, Model, SizedBinding, Stages
from tosakit.runtime.session import Prepared, Session

_FEWEST_RUNS = 3


@dataclass(frozen=True)
class StepProfile:
    operators: list[str]
    """Those fused into the step, as the user's graph names them."""
    tensor: str | None
    """The name of the last one's output."""
    output: str
    """That tensor's type."""
    engine: str
    macs: int
    seconds: float
    """The best time of the step when it is started from Python by itself."""


@dataclass(frozen=True)
class StageEnd:
    after_step: int
    """How many steps come before it."""
    operators: str
    """Those that wait there for values."""


@dataclass(frozen=True)
class Profile:
    target: str
    threads: int
    kernels: int
    arena_bytes: int
    macs: int
    """Those that kernels do."""
    first_run_seconds: float
    runs: int
    best_seconds: float
    median_seconds: float
    steps: list[StepProfile]
    cuts: list[StageEnd]


def profile(
    model: Model, inputs: Mapping[str, Array], threads: int | None, seconds: float
) -> Profile:
    """Run a graph for about `seconds`: half of it step by step, and half as users do."""
    start = time.perf_counter()
    session = Session(model, threads, "fast")
    session.run(inputs)
    first_run_seconds = time.perf_counter() - start
    stages, ends = _stages(session, model, inputs)

    def step_by_step() -> list[float]:
        times: list[float] = []
        for program, arrays, sizes in stages:
            if (
                not program.can_compile
                or program.executable(sizes=sizes).run(arrays, times, sizes) is None
            ):
                message = "only the reference engine can run this graph on these inputs"
                raise unsupported("bench", message, file=model.source)
        return times

    def whole() -> list[float]:
        start = time.perf_counter()
        session.run(inputs)
        return [time.perf_counter() - start]

    step_times = iter(_repeat(step_by_step, seconds / 2))
    (whole_times,) = _repeat(whole, seconds / 2)
    steps: list[StepProfile] = []
    kernels, arena_bytes, steps_before = set[object](), 0, [0]
    for program, _, sizes in stages:
        executable = program.executable(sizes=sizes)
        schedule, block = executable.schedule, graph_at(executable.graph, sizes).main
        steps += [_describe(step, block, sizes, min(next(step_times))) for step in schedule.steps]
        steps_before.append(len(steps))
        kernels.update(schedule.kernels)
        arena_bytes += value_of(schedule.arena_bytes, sizes)
    return Profile(
        host_target().name,
        stages[0].program.threads,
        len(kernels),
        arena_bytes,
        sum(step.macs for step in steps),
        first_run_seconds,
        len(whole_times),
        min(whole_times),
        statistics.median(whole_times),
        steps,
        [StageEnd(steps_before[count], operators) for count, operators in ends],
    )


class _StageRun(NamedTuple):
    program: FastProgram
    arrays: dict[str, Array]
    sizes: Sizes

    @classmethod
    def of(cls, prepared: Prepared) -> "_StageRun":
        specialisation, given, sizes, _ = prepared
        assert isinstance(specialisation.program, FastProgram)
        return cls(specialisation.program, specialisation.program_inputs(given), sizes)


def _stages(
    session: Session, model: Model, inputs: Mapping[str, Array]
) -> tuple[list[_StageRun], list[tuple[int, str]]]:
    """The graphs that a call runs, and each cut with the number of graphs before it."""
    stages: list[_StageRun] = []
    ends: list[tuple[int, str]] = []

    def run(binding: Binding | SizedBinding) -> dict[str, Array] | None:
        if prepared := session._prepare_stage(binding):
            stages.append(_StageRun.of(prepared))
        return session._run_stage(binding)

    call = model.bind_any_size(inputs)
    if isinstance(call, Stages) and call.run(run, lambda cut: ends.append((len(stages), cut))):
        return stages, ends
    return [_StageRun.of(session._prepare(inputs, observed=False))], []


def _repeat(measure: Callable[[], list[float]], seconds: float) -> list[tuple[float, ...]]:
    """All the samples of each thing that `measure` times."""
    samples: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < _FEWEST_RUNS or time.perf_counter() < deadline:
        samples.append(measure())
    return list(zip(*samples, strict=True))


def _describe(step: ScheduledStep, block: Block, sizes: Sizes, seconds: float) -> StepProfile:
    origins = dict.fromkeys(node.origin for node in step.nodes)
    tensor = next((name for node in reversed(step.nodes) for name in node.outputs), None)
    output = "" if tensor is None else str(block.tensors[tensor].type)
    engine, macs = ("reference", 0) if isinstance(step, Fallback) else ("fast", step.macs)
    return StepProfile(
        [each.operator for each in origins], tensor, output, engine, value_of(macs, sizes), seconds
    )
