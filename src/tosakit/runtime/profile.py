"""Where the fast engine's time goes."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tosakit.compiler.schedule import ScheduledStep
from tosakit.compiler.steps import Fallback
from tosakit.errors import unsupported
from tosakit.ir.extents import Sizes, value_of
from tosakit.ir.graph import Block
from tosakit.ir.tracing import graph_at
from tosakit.kernels.targets import host_target
from tosakit.numerics.dtypes import Array
from tosakit.runtime.fast import FastProgram
from tosakit.runtime.model import Model
from tosakit.runtime.session import Session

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


def profile(
    model: Model, inputs: Mapping[str, Array], threads: int | None, seconds: float
) -> Profile:
    """Run a graph for about `seconds`: half of it step by step, and half as users do."""
    start = time.perf_counter()
    session = Session(model, threads, "fast")
    session.run(inputs)
    first_run_seconds = time.perf_counter() - start
    specialisation, given, sizes, _ = session._prepare(inputs, observed=False)
    program, arrays = specialisation.program, specialisation.program_inputs(given)
    assert isinstance(program, FastProgram)

    def step_by_step() -> list[float]:
        times: list[float] = []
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

    step_times = _repeat(step_by_step, seconds / 2)
    (whole_times,) = _repeat(whole, seconds / 2)
    schedule = program.executable(sizes=sizes).schedule
    block = graph_at(program.executable(sizes=sizes).graph, sizes).main
    steps = [
        _describe(step, block, sizes, min(times))
        for step, times in zip(schedule.steps, step_times, strict=True)
    ]
    return Profile(
        host_target().name,
        program.threads,
        len(set(schedule.kernels)),
        value_of(schedule.arena_bytes, sizes),
        sum(step.macs for step in steps),
        first_run_seconds,
        len(whole_times),
        min(whole_times),
        statistics.median(whole_times),
        steps,
    )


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
