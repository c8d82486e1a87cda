"""`tosakit check`."""

import json
from pathlib import Path

import click

from tosakit.cli import options
from tosakit.errors import EXIT_VALID, Diagnostic, TosaError, error_for, printable

_VERDICTS = ("valid", "unpredictable", "invalid", "unusable")


@click.command("check")
@options.graph
@click.option("--profile", metavar="P", multiple=True, help="PRO-INT or PRO-FP; may be repeated.")
@click.option("--extension", metavar="X", multiple=True, help="Such as EXT-INT16; may be repeated.")
@options.level
@options.shapes
@options.tosa_version
@options.as_json
def command(
    path: Path,
    profile: tuple[str, ...],
    extension: tuple[str, ...],
    level: str,
    shapes: dict[str, tuple[int, ...]],
    tosa_version: str | None,
    as_json: bool,
) -> int:
    """List every problem that can be found without data.

    Any profile and extension may be used, unless you name some.

    \b
    Examples:
      tosakit check model.tosa
      tosakit check model.tosa --profile PRO-INT --extension EXT-DOUBLEROUND --level 8k
    """
    from tosakit.api import check
    from tosakit.cli.subject import Subject

    try:
        graph = Subject.open(path, tosa_version, shapes).graph
        problems = check(graph, profile=profile, extensions=extension or None, level=level)
    except TosaError as error:
        if as_json:
            _print_json(path, error.exit_code, list(error.diagnostics))
        raise
    status = error_for(problems).exit_code if problems else EXIT_VALID
    if as_json:
        _print_json(path, status, problems)
        return status
    for problem in problems:
        click.echo(str(problem))
    count = f", {len(problems)} problem{'s' * (len(problems) > 1)}" if problems else ""
    click.echo(f"{printable(str(path))}: {_VERDICTS[status]} TOSA {graph.version}{count}")
    return status


def _print_json(path: Path, status: int, problems: list[Diagnostic]) -> None:
    listed = [problem.to_json() for problem in problems]
    report = {"file": str(path), "status": _VERDICTS[status], "problems": listed}
    click.echo(json.dumps(report, indent=2))
