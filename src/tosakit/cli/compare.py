"""`tosakit compare`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tosakit.cli import options
from tosakit.cli.data_options import DataArguments, with_data
from tosakit.cli.guards import as_unusable
from tosakit.cli.source import GraphArguments, with_source
from tosakit.errors import UnusableError
from tosakit.files import file_stems, require_distinct
from tosakit.progress import with_progress

if TYPE_CHECKING:
    from tosakit.comparing.results import Counterexample
    from tosakit.comparing.samples import LabelledSample
    from tosakit.runtime.model import Model


@click.command("compare")
@click.argument("path", metavar="A", type=options.FILE)
@click.argument("other", metavar="B", type=options.FILE)
@with_data
@with_source
@click.option("--entry-b", metavar="NAME", help="B's entry, if it is not that of --entry.")
@options.tolerance
@click.option(
    "--traced",
    metavar="N",
    type=click.IntRange(min=1),
    help="How many samples the layers' figures are from.  [default: 4 to 256, by the graphs' size]",
)
@options.as_json
@click.option("--html", metavar="FILE", type=options.FILE, help="Write a page with plots.")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=options.FILE,
    help="Gets the input that shows a difference.",
)
def command(
    source: GraphArguments,
    other: Path,
    data: DataArguments | None,
    entry_b: str | None,
    tolerance: float | None,
    traced: int | None,
    as_json: bool,
    html: Path | None,
    output: Path | None,
) -> int:
    """Run two graphs of any formats on the same inputs, and compare them layer by layer.

    For a float graph A and a quantised B, it ranks the layers by the error that they add. For a
    graph before and after a pass, it says whether they are the same, and if not, where they part.
    Inputs are A's. Without any, random and boundary values are tried.

    \b
    Examples:
      tosakit compare float.onnx int8.onnx --data images.npy --labels labels.txt --html report.html
      tosakit compare before.mlir after.mlir -o shows-it

    Exit status: 0 they agree, 1 they differ, 3 they cannot be compared.
    """
    from tosakit.comparing.reports import html_report, json_report, text_report
    from tosakit.comparing.running import compare_samples
    from tosakit.report.text import is_standard_output, require_writable, write_text

    if data and source.seed is not None:
        raise click.UsageError("give either --data or --random-inputs")
    if html:
        require_writable(html)
    with as_unusable():
        reading = replace(source.reading, shapes={}, entry=entry_b or source.reading.entry)
        second = GraphArguments(other, (), None, reading)
        a, b, read, notes = source.model(), second.model(), list[Path](), list[str]()
        samples = _set_samples(source, data, read, notes) if data else _given_sample(source)
        read += [*source.subject.files, *second.subject.files]
        require_distinct([html] if html else [], read)
        scale = data.preparation.input_scale if data else None
        report = compare_samples(a, b, samples, tolerance, traced, source.seed or 0, scale)
    report = replace(report, notes=(*notes, *report.notes))
    if html:
        write_text(html, html_report(report))
    if output and report.counterexample:
        _write_inputs(report.counterexample, a, output, read)
    text = json_report(report) if as_json else "\n".join(text_report(report))
    click.echo(text, err=is_standard_output(html))
    return 0 if report.passed else 1


def _given_sample(source: GraphArguments) -> "list[LabelledSample] | None":
    from tosakit.comparing.samples import LabelledSample

    if source.input_files or (source.subject.test and source.seed is None):
        return [LabelledSample("the one given", source.inputs())]
    return None


def _set_samples(
    source: GraphArguments, arguments: DataArguments, read: list[Path], notes: list[str]
) -> "Iterator[LabelledSample]":
    """Adds the set's files to `read` at once, and to `notes` as the samples are taken."""
    from tosakit.comparing.sets import spread_samples
    from tosakit.datasets.labels import score_counts
    from tosakit.datasets.sets import ports_of

    model, fixed = source.subject.model, source.subject.given_inputs(source.input_files)
    ports = [port for port in ports_of(model) if port.name not in fixed]
    data = arguments.open(ports, source.subject.files)
    read += [*data.files(), *filter(None, (arguments.label_file, arguments.class_file))]
    labels = arguments.labels(data, model.outputs)
    if labels and labels.folders not in (None, *score_counts(model.outputs)):
        notes.append(
            f"no output has a score for each of the {labels.folders:,} folders; see --classes"
        )
        labels = None

    def leave_out(error: UnusableError) -> None:
        notes.append(f"a sample is left out: {error}")

    samples = spread_samples(data, ports, arguments.preparation, fixed, labels, leave_out)
    return with_progress(samples, len(data), "samples")


def _write_inputs(found: "Counterexample", model: "Model", folder: Path, read: list[Path]) -> None:
    from tosakit.formats.arrays import write_array
    from tosakit.formats.tensor_files import write_tensor

    paths = {name: folder / f"{stem}.npy" for name, stem in file_stems(found.inputs).items()}
    require_distinct(paths.values(), read)
    types = {port.name: port.tosa_type for port in model.all_inputs}
    for name, path in paths.items():
        if declared := types[name]:
            write_tensor(path, found.inputs[name], declared)
        else:
            write_array(path, found.inputs[name])
