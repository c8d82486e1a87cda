"""`tosakit generate`."""

from pathlib import Path
from typing import Any

import click

from tosakit.cli import options, selecting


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
def command(count: int | None, output: Path, no_results: bool, **choices: Any) -> None:
    """Write seeded tests, a folder each, in the layout of Arm's conformance suite.

    \b
    Examples:
      tosakit generate --op conv2d --count 100 --seed 1 -o suite
      tosakit generate --kind all --profile PRO-INT --extension EXT-INT16 -o suite
    """
    from tosakit.errors import printable
    from tosakit.testgen.specimen import Suite

    generator, suite = selecting.generator(**choices), Suite(output, not no_results)
    written = sum(1 for _ in map(suite.add, generator.tests(count)))
    click.echo(printable(f"wrote {written:,} test{'s' * (written != 1)} to {output}"))
