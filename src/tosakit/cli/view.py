"""`tosakit view`."""

import json
from pathlib import Path

import click

from tosakit.cli import options
from tosakit.errors import printable
from tosakit.formats.options import ReadOptions

_BENCH_SECONDS = 1.0


@click.command("view")
@options.graph
@click.option("--diff", metavar="FILE", type=options.FILE, help="A report of `diff --json`.")
@click.option("--compare", metavar="FILE", type=options.FILE, help="A report of `compare --json`.")
@click.option("--bench", is_flag=True, help="Time the graph, and colour its steps.")
@options.inputs
@options.threads
@options.profile
@options.extension
@options.level
@options.reading
@click.option(
    "-o", "--output", metavar="FILE", type=options.FILE, help="Write JSON; serve nothing."
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(
    path: Path,
    diff: Path | None,
    compare: Path | None,
    bench: bool,
    input_files: tuple[str, ...],
    threads: int | None,
    profile: tuple[str, ...],
    extension: tuple[str, ...],
    level: str,
    reading: ReadOptions,
    output: Path | None,
    port: int,
    no_browser: bool,
) -> None:
    """See a graph in Model Explorer, with problems, times or errors on its nodes.

    It serves this machine only, until you press Ctrl-C.

    \b
    Examples:
      tosakit view model.tosa --bench
      tosakit view model.tosa --diff report.json
      tosakit view model.onnx --profile PRO-INT -o graph.json
    """
    import webbrowser

    from tosakit.api import check
    from tosakit.cli.subject import Subject
    from tosakit.files import require_distinct
    from tosakit.report.text import write_text
    from tosakit.runtime.profile import profile as measure
    from tosakit.viewing import overlays
    from tosakit.viewing.document import document
    from tosakit.viewing.drawing import draw
    from tosakit.viewing.server import ViewServer

    subject = Subject.open(path, reading)
    model, label = subject.model, printable(path.absolute().name)
    drawings = draw(model)
    main = drawings[0]
    shown = [overlays.diff_overlay(main, diff)] if diff else []
    if compare:
        shown.append(overlays.compare_overlay(main, compare))
    if bench:
        inputs = subject.inputs(input_files, None if subject.test else 0)
        shown.append(overlays.time_overlay(main, measure(model, inputs, threads, _BENCH_SECONDS)))
    if problems := check(model, profile=profile, extensions=extension or None, level=level):
        shown.append(overlays.problem_overlay(drawings, problems))
    if output:
        require_distinct([output], [*subject.files, *filter(None, (diff, compare))])
        write_text(output, [json.dumps(document(label, drawings, shown))])
        return
    with ViewServer(label, drawings, shown, port) as server:
        click.echo(f"{label} is at {server.url} until you press Ctrl-C")
        if not no_browser:
            webbrowser.open(server.url)
        server.serve_forever()
