"""`tosakit extract`."""

from pathlib import Path

import click

from tosakit.cli import options
from tosakit.cli.guards import require_free
from tosakit.errors import printable


@click.command("extract")
@options.graph
@click.option(
    "--from",
    "sources",
    metavar="TENSOR",
    multiple=True,
    help="Becomes an input.  [default: the graph's inputs]",
)
@click.option(
    "--to",
    "targets",
    metavar="TENSOR",
    multiple=True,
    help="Becomes an output.  [default: the graph's outputs]",
)
@options.inputs
@options.random_inputs
@options.shapes
@options.tosa_version
@click.option("-o", "--output", metavar="DIR", type=options.FILE, required=True, help="The test.")
def command(
    path: Path,
    sources: tuple[str, ...],
    targets: tuple[str, ...],
    input_files: tuple[str, ...],
    seed: int | None,
    shapes: dict[str, tuple[int, ...]],
    tosa_version: str | None,
    output: Path,
) -> None:
    """Write a part of a graph as a test, with the data that it meets in the whole.

    \b
    Example:
      tosakit extract model.tosa -i input.npy --from layer_52 --to layer_55 -o conv
    """
    from tosakit.cli.subject import Subject
    from tosakit.testgen.cutting import example_of, extract
    from tosakit.testgen.specimen import Specimen, write_files

    subject = Subject.open(path, tosa_version, shapes)
    require_free(output)
    whole = example_of(subject.graph, subject.inputs(input_files, seed))
    part = extract(whole, sources, targets or whole.graph.main.outputs)
    write_files(Specimen.solved(part), output)
    click.echo(printable(f"wrote {output}: {part}"))
