"""`tosakit shrink`."""

import time
from pathlib import Path

import click

from tosakit.cli import options
from tosakit.cli.guards import as_unusable, termination_as_interrupt
from tosakit.cli.source import GraphArguments, with_source
from tosakit.cli.systems import system_under_test
from tosakit.errors import malformed, printable


@click.command("shrink")
@click.argument("path", metavar="TEST", type=options.FILE)
@options.sut
@options.compiler_pass
@options.timeout
@with_source
@click.option(
    "--budget",
    metavar="SECONDS",
    type=options.Real(min=0, min_open=True),
    help="Stop after so long.  [default: when nothing more can go]",
)
@click.option(
    "-o", "--output", metavar="DIR", type=options.FILE, help="The new test.  [default: TEST_shrunk]"
)
@termination_as_interrupt()
def command(
    source: GraphArguments,
    sut: str | None,
    compiler_pass: str | None,
    timeout: float,
    budget: float | None,
    output: Path | None,
) -> None:
    """Cut a failing test down for as long as the command fails it in the same way.

    TEST is a desc.json or its folder, or a graph with its inputs. An interrupt writes the smallest
    test so far. With -o NAME.mlir it is one MLIR file, with its data as comments.

    \b
    Example:
      tosakit shrink failures/conv2d_3x3 --sut 'my-npu {desc} {out}' -o small
    """
    from tosakit.files import resolved
    from tosakit.mismatch.shrinking import shrink_failure
    from tosakit.mismatch.system import failure_of
    from tosakit.report.listing import graph_listing
    from tosakit.testgen.cutting import writable
    from tosakit.testgen.generated_test import GeneratedTest
    from tosakit.testgen.snippet import destination

    system = system_under_test(sut, compiler_pass, timeout)
    deadline = budget and time.monotonic() + budget
    with as_unusable():
        path, test = source.path, source.subject.test
        if test and test.expected_failure:
            raise malformed("option", "only a valid test can be shrunk", file=path)
        best = GeneratedTest.solved(writable(source.example()))
    name = resolved(test.folder).name if test else path.stem
    folder = destination(output or Path(f"{name}_shrunk"), source.subject.files)
    failure = failure_of(best, system(best))
    if failure is None:
        message = "the command passes this test; there is nothing to shrink"
        raise malformed("option", message, file=path)
    click.echo(printable(f"{best.example}: {failure}"), err=True)
    folder.store(best)  # better to learn now that the folder cannot be written
    try:
        for smaller, latest in shrink_failure(best, failure, system, deadline=deadline):
            if str(smaller.example) != str(best.example):
                click.echo(str(smaller.example), err=True)
            best, failure = smaller, latest
    finally:
        folder.store(best)
        for line in (*graph_listing(best.example.graph), str(failure)):
            click.echo(printable(line))
        click.echo(printable(f"wrote {folder.path}: {best.example}"))
