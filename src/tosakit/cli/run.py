"""`tosakit run`."""

from pathlib import Path

import click

from tosakit.cli import options
from tosakit.formats.options import ReadOptions
from tosakit.startup import tune_process


@click.command("run")
@options.graph
@options.inputs
@options.random_inputs
@click.option("-o", "--output", metavar="DIR", type=options.FILE, help="Write the outputs here.")
@click.option("--dump", metavar="DIR", type=options.FILE, help="Write every tensor here.")
@options.engine
@options.threads
@options.level
@options.reading
@click.option(
    "--loop-limit",
    metavar="N",
    type=click.IntRange(min=1),
    help="The most turns of one WHILE_LOOP.  [default: 1000000]",
)
def command(
    path: Path,
    input_files: tuple[str, ...],
    seed: int | None,
    output: Path | None,
    dump: Path | None,
    engine: str,
    threads: int | None,
    level: str,
    reading: ReadOptions,
    loop_limit: int | None,
) -> None:
    """Run a graph or a test, and sum up its outputs.

    GRAPH is a TOSA graph or an ONNX model; each output goes to DIR/<name>.npy. Or it is a test (a
    desc.json or its folder), whose ofm_files are written as its version's reference model does.

    \b
    Examples:
      tosakit run model.tosa -i image=cat.npy -o out
      tosakit run model.onnx --random-inputs 1 --dump tensors
      tosakit run tests/conv2d_3x3 -o out
    """
    tune_process(uses_kernels=engine != "reference")
    from tosakit.cli.results import dumper, summary, write_outputs
    from tosakit.cli.subject import Subject
    from tosakit.runtime.session import Session

    subject = Subject.open(path, reading)
    session = Session(
        subject.model,
        threads,
        engine,
        level=level,
        variables=subject.variables(),
        loop_limit=loop_limit,
    )
    inputs = subject.inputs(input_files, seed)
    outputs = session.run(inputs, observe=dumper(subject, dump) if dump else None)
    if output:
        write_outputs(subject, outputs, output)
    for name, array in outputs.items():
        click.echo(summary(name, array))
