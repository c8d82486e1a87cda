"""`tosakit bench`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tosakit.cli import options
from tosakit.errors import printable
from tosakit.formats.options import ReadOptions

if TYPE_CHECKING:
    from tosakit.runtime.profile import Profile


@click.command("bench")
@options.graph
@options.inputs
@options.random_inputs
@options.threads
@options.reading
@click.option(
    "--seconds",
    metavar="S",
    type=options.Real(0, 3600),
    default=1.0,
    show_default=True,
    help="How long to keep measuring.",
)
@options.as_json
def command(
    path: Path,
    input_files: tuple[str, ...],
    seed: int | None,
    threads: int | None,
    reading: ReadOptions,
    seconds: float,
    as_json: bool,
) -> None:
    """Time a graph on the fast engine: each fused step, then the whole.

    Inputs that are not given are made up. A step marked `reference` has no kernel, and runs on
    NumPy.

    \b
    Examples:
      tosakit bench model.tosa --threads 1
      tosakit bench model.onnx --shape image=1x3x224x224 --json
    """
    from dataclasses import asdict

    from tosakit.cli.subject import Subject
    from tosakit.runtime.profile import profile

    subject = Subject.open(path, reading)
    is_complete = subject.test is not None and seed is None
    inputs = subject.inputs(input_files, None if is_complete else seed or 0)
    result = profile(subject.model, inputs, threads, seconds)
    if as_json:
        click.echo(json.dumps(asdict(result), indent=2))
        return
    for line in _lines(result):
        click.echo(printable(line))


def _cut_lines(result: "Profile", steps: int) -> Iterator[str]:
    return (f"  -- a stage ends at {x.operators}" for x in result.cuts if x.after_step == steps)


def _lines(result: "Profile") -> Iterator[str]:
    total = sum(step.seconds for step in result.steps)
    width = max((len(step.output) for step in result.steps), default=0)
    yield f"step        ms  share  GMAC/s  engine     {'output':<{width}}  operators"
    yield from _cut_lines(result, 0)
    for number, step in enumerate(result.steps, 1):
        rate = f"{step.macs / step.seconds / 1e9:.1f}" if step.macs else ""
        figures = f"{step.seconds * 1e3:>9.3f} {step.seconds / total:>6.1%} {rate:>7}"
        operators = " ".join(step.operators) or "(copy)"
        yield f"{number:>4} {figures}  {step.engine:<9}  {step.output:<{width}}  {operators}"
        yield from _cut_lines(result, number)
    rate = f", {result.macs / result.best_seconds / 1e9:.1f} GMAC/s" if result.macs else ""
    yield ""
    yield (
        f"whole graph: best {result.best_seconds * 1e3:.3f} ms{rate}; "
        f"median {result.median_seconds * 1e3:.3f} ms of {result.runs} runs"
    )
    yield (
        f"target {result.target}, threads {result.threads}, kernels {result.kernels}, "
        f"arena {result.arena_bytes:,} bytes, first run {result.first_run_seconds:.2f} s"
    )
