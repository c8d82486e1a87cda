"""`tosakit verify`."""

import json
from pathlib import Path

import click

from tosakit.cli import options
from tosakit.formats.options import ReadOptions


@click.command("verify")
@click.argument("path", metavar="TEST", type=options.FILE)
@click.argument("results", metavar="RESULT_DIR", type=options.FILE)
@options.inputs
@options.reading
@options.tolerance
@options.as_json
def command(
    path: Path,
    results: Path,
    input_files: tuple[str, ...],
    reading: ReadOptions,
    tolerance: float | None,
    as_json: bool,
) -> int:
    """Judge another implementation's results by the specification's accuracy rules.

    TEST is a desc.json or its folder, and RESULT_DIR holds its ofm_files. Or TEST is a graph, given
    its inputs with -i, and RESULT_DIR holds <output>.npy for each output. A result may also be
    raw .bin or .hex.

    \b
    Examples:
      tosakit verify suite/conv2d_3x3 device_out
      tosakit verify model.tosa device_out -i input.npy --tolerance 1e-3

    Exit status: 0 pass, 1 fail, 3 the test or an option cannot be used.
    """
    from tosakit.cli.guards import as_unusable
    from tosakit.cli.subject import Subject
    from tosakit.conformance.judging.verification import verify

    with as_unusable():
        subject = Subject.open(path, reading)
        inputs = subject.inputs(input_files) if input_files or not subject.test else None
        judged = path if subject.test else subject.model
        verdict = verify(judged, results, inputs=inputs, tolerance=tolerance)
    if as_json:
        findings = [finding.to_json() for finding in verdict.findings]
        click.echo(
            json.dumps({"version": 1, "passed": verdict.passed, "outputs": findings}, indent=2)
        )
    else:
        click.echo(str(verdict))
    return int(not verdict.passed)
