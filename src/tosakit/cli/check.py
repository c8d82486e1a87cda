"""`tosakit check`."""

import json
from pathlib import Path

import click

from tosakit.cli import options
from tosakit.errors import EXIT_VALID, Diagnostic, TosaError, error_for, printable
from tosakit.formats.options import ReadOptions

_VERDICTS = ("valid", "unpredictable", "invalid", "unusable")
_MOST_NAMED = 3


@click.command("check")
@options.graph
@options.profile
@options.extension
@options.level
@options.reading
@options.as_json
def command(
    path: Path,
    profile: tuple[str, ...],
    extension: tuple[str, ...],
    level: str,
    reading: ReadOptions,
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
        model = Subject.open(path, reading).model
        problems = check(model, profile=profile, extensions=extension or None, level=level)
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
    if model.awaits:
        listed = ", ".join(map(repr, model.awaits[:_MOST_NAMED]))
        more = " and others" * (len(model.awaits) > _MOST_NAMED)
        rest = f"the rest can be checked once the shapes or values of {listed}{more} are known"
        verdict = f"valid {model.description} as far as its operators go; {rest}"
    else:
        verdict = f"{_VERDICTS[status]} TOSA {model.graph.version}{count}"
    click.echo(printable(f"{path}: {verdict}"))
    return status


def _print_json(path: Path, status: int, problems: list[Diagnostic]) -> None:
    listed = [problem.to_json() for problem in problems]
    report = {"file": str(path), "status": _VERDICTS[status], "problems": listed}
    click.echo(json.dumps(report, indent=2))
