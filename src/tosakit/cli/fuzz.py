"""`tosakit fuzz`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tosakit.cli import options, selecting
from tosakit.cli.guards import termination_as_interrupt
from tosakit.cli.systems import system_under_test
from tosakit.errors import EXIT_INTERNAL, malformed, printable

if TYPE_CHECKING:
    from tosakit.mismatch.fuzzing import Fuzzer

_DEFAULT_SECONDS = 60.0


@click.command("fuzz")
@options.sut
@options.compiler_pass
@options.timeout
@selecting.options("positive", "graph")
@click.option(
    "--budget",
    metavar="SECONDS",
    type=options.Real(min=0, min_open=True),
    help="Stop after so long.  [default: 60, unless there is a --count]",
)
@click.option("--count", metavar="N", type=click.IntRange(min=1), help="Stop after so many tests.")
@options.jobs
@options.scheduler
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=options.FILE,
    default="failures",
    show_default=True,
    help="Gets the smallest test of each kind of failure.",
)
@options.as_json
@termination_as_interrupt()
def command(
    sut: str | None,
    compiler_pass: str | None,
    timeout: float,
    budget: float | None,
    count: int | None,
    jobs: int | None,
    scheduler: str | None,
    output: Path,
    as_json: bool,
    **choices: Any,
) -> int:
    """Run generated tests on a command, and group its failures by operator and cause.

    The command is called as by `tosakit test`. An interrupt keeps what has been found.

    \b
    Examples:
      tosakit fuzz --sut 'my-npu {desc} {out}' --profile PRO-INT --budget 600 -j 4
      tosakit fuzz --pass 'mlir-opt --canonicalize {graph} -o {out}'

    Exit status: 0 nothing was found, 1 something was, 3 an option cannot be used.
    """
    from tosakit.mismatch.fuzzing import Campaign, Fuzzer

    system = system_under_test(sut, compiler_pass, timeout, scheduler is None)
    generator = selecting.generator(**choices)
    fuzzer = Fuzzer(Campaign(generator.selection, generator.seed, system), output)
    seconds = budget or (None if count else _DEFAULT_SECONDS)
    try:
        with closing(fuzzer.run(seconds, count, jobs or 1, scheduler)) as finds:
            for find in finds:
                click.echo(printable(f"test {find.number}: {find.signature}"), err=True)
    finally:
        option = ["--sut", sut] if sut else ["--pass", compiler_pass or ""]
        click.echo(fuzzer.json_report() if as_json else _summary(fuzzer, option))
    if fuzzer.groups:
        return 1
    if not fuzzer.tests and not fuzzer.lost:
        raise malformed("no-tests", "no test was run")
    return EXIT_INTERNAL if fuzzer.lost else 0


def _summary(fuzzer: "Fuzzer", option: list[str]) -> str:
    from tosakit.process.commands import command_line

    groups, lines = fuzzer.ranked_groups(), []
    for group in groups:
        lines += [f"{group.count:,} x {group.best.signature}", f"  {group.best.failure}"]
        lines += (f"  | {line}" for line in group.best.failure.last_lines)
        lines.append(f"  {group.folder}")
    lines += (f"not finished: {reason}" for reason in fuzzer.lost)
    failures = sum(group.count for group in groups)
    lines.append(f"{fuzzer.tests:,} run, {failures:,} failed, in {len(groups):,} groups")
    if valid := [group for group in groups if not group.best.test.broken]:
        words = ["tosakit", "shrink", str(valid[0].folder), *option]
        lines.append(f"next: {command_line(words)}")
    return "\n".join(map(printable, lines))
