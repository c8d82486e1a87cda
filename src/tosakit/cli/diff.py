"""`tosakit diff`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tosakit.cli import options
from tosakit.cli.guards import as_unusable, termination_as_interrupt
from tosakit.cli.source import GraphArguments, with_source
from tosakit.files import require_distinct
from tosakit.mismatch.peers import PEERS
from tosakit.startup import tune_process

if TYPE_CHECKING:
    from tosakit.mismatch.diagnosis import Report


@click.command("diff")
@options.graph
@click.option(
    "--against", metavar="DIR", type=options.FILE, help="The other side's tensors, or an .npz file."
)
@click.option(
    "--map", "mapping", metavar="FILE", type=options.FILE, help="JSON from tensor names to files."
)
@click.option("--ignore-unknown", is_flag=True, help="Pass over files that go with no tensor.")
@click.option(
    "--peer",
    type=click.Choice(list(PEERS), case_sensitive=False),
    help="Run this other runtime, on made-up inputs if none is given.",
)
@options.sut
@options.timeout
@with_source
@options.tolerance
@options.as_json
@click.option("--html", metavar="FILE", type=options.FILE, help="Write a page with heat maps.")
@termination_as_interrupt()
def command(
    source: GraphArguments,
    against: Path | None,
    mapping: Path | None,
    ignore_unknown: bool,
    peer: str | None,
    sut: str | None,
    timeout: float,
    tolerance: float | None,
    as_json: bool,
    html: Path | None,
) -> int:
    """Find the first tensor that another implementation gets wrong, and why.

    DIR holds any of the graph's tensors as <name>.npy, <name>.hex or raw <name>.bin. Inputs that
    are not given are taken from there too. With --sut, heads of the graph are run instead.

    \b
    Examples:
      tosakit diff model.tflite --peer xnnpack
      tosakit diff model.tosa -i input.npy --against dumps --html report.html
      tosakit diff model.tosa -i input.npy --sut 'my-npu {desc} {out}'

    Exit status: 0 all agree, 1 some do not, 3 nothing could be compared.
    """
    tune_process(uses_kernels=against is not None)  # a command keeps the user's environment
    from tosakit.mismatch.against import compare_with_dumps
    from tosakit.mismatch.bisection import bisect
    from tosakit.mismatch.dumps import DumpFolder
    from tosakit.mismatch.reports import html_report, json_report, text_report
    from tosakit.mismatch.system import CommandSystem
    from tosakit.process.commands import Command
    from tosakit.report.text import is_standard_output, require_writable, write_text

    if [against, sut, peer].count(None) != 2:
        raise click.UsageError("give either --against DIR, --sut CMD or --peer NAME")
    if against is None and (mapping or ignore_unknown):
        raise click.UsageError("--map and --ignore-unknown go with --against DIR")
    if html:
        require_writable(html)
    with as_unusable():
        if peer:
            report = _with_peer(source, peer, timeout, tolerance, html)
        elif against is None:
            program, example = Command.parse(sut or ""), source.example()
            _protect(html, source, program.own_files())
            report = bisect(example, CommandSystem(program, timeout), tolerance)
        else:
            dumps, test = DumpFolder.open(against, mapping, ignore_unknown), source.subject.test
            aliases, inputs = dict(test.output_files) if test else {}, source.inputs()
            _protect(html, source, chain(dumps.tensor_files(), [mapping] if mapping else []))
            report = compare_with_dumps(source.model(), inputs, dumps, aliases, tolerance)
    if html:
        write_text(html, html_report(report))
    text = json_report(report) if as_json else "\n".join(text_report(report))
    click.echo(text, err=is_standard_output(html))
    return 0 if report.passed else 1


def _with_peer(
    source: GraphArguments, peer: str, seconds: float, tolerance: float | None, html: Path | None
) -> "Report":
    from tosakit.mismatch.peers.running import compare_with_peer

    inputs, notes = source.inputs(), []
    if not inputs and source.subject.model.inputs:
        inputs = source.subject.inputs(seed=0)
        notes.append("the inputs are those of --random-inputs 0")
    _protect(html, source, ())
    report = compare_with_peer(source.model(), inputs, peer, seconds, tolerance)
    return replace(report, notes=(*notes, *report.notes))


def _protect(html: Path | None, source: GraphArguments, others: Iterable[Path]) -> None:
    """Refuse a page that would replace a file that is read."""
    if html and html.is_file():
        require_distinct([html], [*source.subject.files, *others])
