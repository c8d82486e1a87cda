"""`tosakit extract`."""

from pathlib import Path

import click

from tosakit.cli import options
from tosakit.cli.guards import termination_as_interrupt
from tosakit.cli.source import GraphArguments, with_source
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
@options.vector_format
@with_source
@click.option("-o", "--output", metavar="DIR", type=options.FILE, required=True, help="The test.")
@termination_as_interrupt()
def command(
    source: GraphArguments,
    sources: tuple[str, ...],
    targets: tuple[str, ...],
    output: Path,
    form: options.VectorFormat | None,
) -> None:
    """Write a part of a graph as a test, with the data that it meets in the whole.

    --format adds its inputs, constants and results as vectors for a test bench. With -o NAME.mlir
    it is one MLIR file, with that data as comments.

    \b
    Example:
      tosakit extract model.tosa -i input.npy --from layer_52 --to layer_55 -o conv
    """
    from tosakit.testgen.cutting import extract
    from tosakit.testgen.generated_test import GeneratedTest
    from tosakit.testgen.snippet import SnippetFile, destination

    whole = source.example()
    folder = destination(output, source.subject.files)
    if form and isinstance(folder, SnippetFile):
        raise click.UsageError("--format needs a folder for its files, not an .mlir file")
    part = extract(whole, sources, targets or whole.graph.main.outputs)
    test = GeneratedTest.solved(part)
    folder.store(test)
    if form:
        from tosakit.cli.vector_folder import write_test_vectors

        write_test_vectors(test, output, form)
    click.echo(printable(f"wrote {output}: {part}"))
