"""`tosakit run`."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tosakit.cli import options
from tosakit.cli.data_options import DataArguments, with_data
from tosakit.collector import collector_paused
from tosakit.formats.options import ReadOptions
from tosakit.startup import tune_process

if TYPE_CHECKING:
    from tosakit.cli.subject import Subject
    from tosakit.numerics.dtypes import Array
    from tosakit.runtime.session import Session

_NOT_WITH_DATA = "--data writes .npy files, and takes no --dump, --format or --random-inputs"


@click.command("run")
@options.graph
@options.inputs
@options.random_inputs
@click.option("-o", "--output", metavar="DIR", type=options.FILE, help="Write the outputs here.")
@click.option("--dump", metavar="DIR", type=options.FILE, help="Write every tensor here.")
@options.vector_format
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
@with_data
@click.option("--keep-state", is_flag=True, help="Carry variables from each sample to the next.")
@options.scheduler
def command(
    path: Path,
    input_files: tuple[str, ...],
    seed: int | None,
    output: Path | None,
    dump: Path | None,
    form: options.VectorFormat | None,
    engine: str,
    threads: int | None,
    level: str,
    reading: ReadOptions,
    loop_limit: int | None,
    data: DataArguments | None,
    keep_state: bool,
    scheduler: str | None,
) -> int:
    """Run a graph or a test, and sum up its outputs.

    GRAPH is a file of any known format; each output goes to DIR/<name>.npy. Or it is a test (a
    desc.json or its folder), whose ofm_files are written as its version's reference model does.
    With --data each file has a row for each sample, and an interrupted run is resumed.

    \b
    Examples:
      tosakit run model.tosa -i image=cat.npy -o out
      tosakit run model.onnx --random-inputs 1 --dump tensors
      tosakit run tests/conv2d_3x3 -o out
      tosakit run model.tosa -i image=cat.bin --dump vectors --format hex
      tosakit run model.onnx --data images.npy --labels labels.csv -o out
    """
    is_vector = form is not None and form.name != "npy"
    for is_wrong, message in (
        (data and (dump or is_vector or seed is not None), _NOT_WITH_DATA),
        (not data and (keep_state or scheduler), "--keep-state and --scheduler go with --data SET"),
        (scheduler and keep_state, "--keep-state runs the samples in turn, and not on a cluster"),
        (scheduler and not output, "--scheduler needs -o DIR, which the workers must see"),
        (form and not (output or dump), "--format goes with -o DIR or --dump DIR"),
    ):
        if is_wrong:
            raise click.UsageError(message)
    tune_process(uses_kernels=engine != "reference")
    with collector_paused():
        from tosakit.cli.subject import Subject
        from tosakit.runtime.session import Session

    subject = Subject.open(path, reading)
    make_session = partial(
        Session,
        subject.model,
        engine=engine,
        level=level,
        variables=subject.variables(),
        loop_limit=loop_limit,
    )
    if data is None:
        _run_once(
            subject, make_session(threads), subject.inputs(input_files, seed), output, dump, form
        )
        return 0
    from tosakit.cli.run_set import run_set

    return run_set(
        subject,
        make_session,
        subject.given_inputs(input_files),
        data,
        output,
        keeps_state=keep_state,
        settings=repr((engine, level, loop_limit, reading)),
        threads=threads,
        scheduler=scheduler,
    )


def _run_once(
    subject: "Subject",
    session: "Session",
    inputs: dict[str, "Array"],
    output: Path | None,
    dump: Path | None,
    form: options.VectorFormat | None,
) -> None:
    from tosakit.cli.results import dumper, summary, write_outputs

    with ExitStack() as manifests:
        vectors = {}
        if form:
            from tosakit.cli.vector_folder import VectorFolder

            graph = subject.model.bind(inputs).graph
            # The dump's manifest is written last, as it lists more where both share a folder.
            for side, folder in (("dump", dump), ("output", output)):
                if folder:
                    made = VectorFolder(folder, subject.model, graph, form, subject.files)
                    vectors[side] = manifests.enter_context(closing(made))
        observe = dumper(subject, dump, vectors.get("dump")) if dump else None
        outputs = session.run(inputs, observe=observe)
        if output:
            write_outputs(subject, outputs, output, vectors.get("output"))
    for name, array in outputs.items():
        click.echo(summary(name, array))
