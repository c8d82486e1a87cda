"""`tosakit generate`."""

from pathlib import Path
from typing import Any

import click

from tosakit.cli import options, selecting
from tosakit.cli.guards import termination_as_interrupt
from tosakit.errors import printable
from tosakit.progress import with_progress


@click.command("generate")
@selecting.options("positive")
@click.option(
    "--count",
    metavar="N",
    type=click.IntRange(min=1),
    help="How many tests.  [default: one for each type row and rule]",
)
@click.option("-o", "--output", metavar="DIR", type=options.FILE, required=True, help="The suite.")
@click.option(
    "--no-results", is_flag=True, help="Leave out the results, as Arm's test runner wants."
)
@termination_as_interrupt()
def command(count: int | None, output: Path, no_results: bool, **choices: Any) -> None:
    """Write seeded tests, a folder each, in the layout of Arm's conformance suite.

    \b
    Examples:
      tosakit generate --op conv2d --count 100 --seed 1 -o suite
      tosakit generate --kind all --profile PRO-INT --extension EXT-INT16 -o suite
    """
    from tosakit.testgen.storing import Suite

    generator, suite = selecting.generator(**choices), Suite(output, not no_results)
    written = 0
    for test in with_progress(generator.tests(count), count or generator.pass_length, "tests"):
        suite.add(test)
        written += 1
    click.echo(printable(f"wrote {written:,} test{'s' * (written != 1)} to {output}"))
