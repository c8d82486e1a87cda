"""`tosakit run --data`."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import click

from tosakit.cli.data_options import DataArguments
from tosakit.cli.guards import termination_as_interrupt
from tosakit.cli.subject import Subject
from tosakit.datasets.evaluation import TABLE_NAME, Evaluation
from tosakit.datasets.running import Task
from tosakit.datasets.sets import ports_of
from tosakit.errors import printable
from tosakit.ir.types import format_shape
from tosakit.numerics.dtypes import Array
from tosakit.runtime.cores import available_cores
from tosakit.runtime.session import Session

_MOST_FAILURES_SHOWN = 10


@termination_as_interrupt()
def run_set(
    subject: Subject,
    make_session: Callable[[int], Session],
    fixed: Mapping[str, Array],
    arguments: DataArguments,
    output: Path | None,
    *,
    keeps_state: bool,
    settings: str,
    threads: int | None,
    scheduler: str | None,
) -> int:
    """The exit status is that of the worst sample. `settings` are all else that decides results."""
    model, read = subject.model, subject.files
    ports = [port for port in ports_of(model) if port.name not in fixed]
    data = arguments.open(ports, [*read, *([output] if output else [])])
    if output and output.is_dir() and output.samefile(data.path):
        raise click.UsageError(
            "the results would be taken for samples; name another folder with -o"
        )
    labels = arguments.labels(data, model.outputs)
    is_stateless = not (keeps_state or model.awaits or model.variables)
    task = Task(make_session, ports, arguments.preparation, fixed, keeps_state, is_stateless)
    settings += repr((version("tosakit"), arguments.preparation, subject.input_files, keeps_state))
    with ExitStack() as cleanup:
        folder = output or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        evaluation = Evaluation(data, folder, model, _note)
        evaluation.run(task, labels, read, settings, threads or available_cores(), scheduler)
    for name, row in evaluation.likes.items():
        click.echo(f"{printable(name)}: {row.dtype.name}{format_shape((len(data), *row.shape))}")
    if evaluation.accuracy:
        click.echo(str(evaluation.accuracy))
    failures = evaluation.failures
    for index in sorted(failures)[:_MOST_FAILURES_SHOWN]:
        click.echo(str(failures[index]), err=True)
    if failures:
        where = f"; {printable(str(output / TABLE_NAME))} lists them" if output else ""
        click.echo(f"{len(failures):,} of {len(data):,} samples have no result{where}", err=True)
    return max((error.exit_code for error in failures.values()), default=0)


def _note(text: str) -> None:
    click.echo(f"note: {printable(text)}", err=True)
