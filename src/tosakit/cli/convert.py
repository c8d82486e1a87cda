"""`tosakit convert`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tosakit.cli import options
from tosakit.errors import EXIT_VALID, printable, unsupported
from tosakit.files import require_distinct
from tosakit.formats.options import ReadOptions
from tosakit.versions import OLDEST, Version

if TYPE_CHECKING:
    from tosakit.conformance.conversion import Request

_ONNX_ONLY = "--narrow-int64, --integer-io and --check apply to an ONNX model"


@click.command("convert")
@click.argument("source", metavar="SRC", type=options.FILE)
@click.argument("target", metavar="DST", type=options.FILE)
@click.option(
    "--to",
    metavar="[1.0|1.1|0.80]",
    help="The version to write.  [default: the source's if it is one of these, else 1.0; "
    "1.1 for an ONNX model that needs int64]",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["binary", "text"]),
    help="The form of the graphs of tests.  [default: as in the source]",
)
@options.reading
@click.option("--narrow-int64", is_flag=True, help="ONNX: take every int64 to fit int32.")
@click.option(
    "--integer-io", is_flag=True, help="ONNX: take and give quantised tensors, as an NPU needs."
)
@click.option("--check", is_flag=True, help="ONNX: compare the results with the source model's.")
@options.inputs
def command(
    source: Path,
    target: Path,
    to: str | None,
    form: str | None,
    reading: ReadOptions,
    narrow_int64: bool,
    integer_io: bool,
    check: bool,
    input_files: tuple[str, ...],
) -> int:
    """Convert a graph, a test or a whole suite to TOSA of any version or form.

    A graph is written as JSON if DST ends in .json, as MLIR if it ends in .mlir, and otherwise as a
    binary. For a test or a suite, DST is a folder, which gets the descriptors and tensor files too.
    The suffix of another format is refused. SRC is never changed.

    \b
    Examples:
      tosakit convert old.json model.tosa --to 1.0
      tosakit convert model.tosa model.json
      tosakit convert model.tflite model.mlir
      tosakit convert model.onnx model.tosa --shape image=1x3x224x224 --check
      tosakit convert old-suite/ new-suite/ --to 1.0 --format binary
    """
    from tosakit.api import save
    from tosakit.api.formats import names_a_format
    from tosakit.cli.interface import interface_lines
    from tosakit.cli.subject import Subject
    from tosakit.conformance.conversion import Request, convert_test, require_apart
    from tosakit.conformance.descriptor import DESCRIPTOR_NAME
    from tosakit.files import atomic_write
    from tosakit.importing.model import ImportedModel
    from tosakit.report.text import is_standard_output
    from tosakit.upgrade.conversion import default_target

    if is_standard_output(target):
        click.get_current_context().with_resource(redirect_stdout(sys.stderr))
    text = None if form is None else form == "text"
    request = Request(Version.parse(to) if to else None, text, reading)
    if input_files and not check:
        raise click.UsageError("-i gives the inputs for --check")
    is_folder = target.is_dir() or not names_a_format(target)
    has_onnx_options = narrow_int64 or integer_io or check
    if has_onnx_options and source.is_dir():
        raise click.UsageError(_ONNX_ONLY)
    if source.is_dir() and not (source / DESCRIPTOR_NAME).exists():
        _refuse_shapes(reading)
        if not is_folder and target.suffix.lower() not in (".tosa", ".json"):
            message = (
                f"a suite is converted into a folder of TOSA tests, not a {target.suffix} file"
            )
            raise unsupported("format", message, file=target)
        return _convert_suite(source, target, request)

    subject = Subject.open(source, reading)
    is_onnx = isinstance(subject.model, ImportedModel) and subject.model.importer.format == "onnx"
    if has_onnx_options and (subject.test or not is_onnx):
        raise click.UsageError(_ONNX_ONLY)
    suffix = target.suffix.lower()
    if subject.test and is_folder:
        _refuse_shapes(reading)
        _note_foreign(convert_test(subject.test, target, request))
        version = request.version or default_target(subject.model.graph)
    else:
        if text not in (None, suffix in (".json", ".mlir")):
            message = "a graph is text exactly if DST ends in .json or .mlir; drop --format"
            raise click.UsageError(message)
        for original in (source, subject.test.graph_path) if subject.test else (source,):
            require_apart(original, target)
        if input_files:
            subject.inputs(input_files)  # finds their files
        require_distinct([target], subject.files)
        if is_onnx:
            from tosakit.cli.onnx_conversion import Conversion

            conversion = Conversion.plan(subject, request.version, narrow_int64, integer_io)
            conversion.write(target)
            return conversion.check(source, target, input_files) if check else EXIT_VALID
        least = Version.V1_0 if suffix == ".mlir" else OLDEST
        version = request.version or max(default_target(subject.model.graph), least)
        is_unchanged = suffix == ".tosa" and version is subject.model.graph.version
        if is_unchanged and (payload := subject.model.payload) is not None:
            with atomic_write(target) as file:
                file.write(payload.data)
        else:
            save(subject.model, target, str(version))
    click.echo(f"{printable(str(target))}: TOSA {version}")
    if isinstance(model := subject.model, ImportedModel):
        for line in interface_lines(model.graph, model.inputs, model.outputs):
            click.echo(printable(line))
    return EXIT_VALID


def _refuse_shapes(reading: ReadOptions) -> None:
    if reading.shapes:
        raise click.UsageError("--shape applies to one graph, not to tests")


def _convert_suite(source: Path, target: Path, request: "Request") -> int:
    """A negative test whose fault has no equal in the new version is no failure of the whole."""
    from tosakit.conformance.conversion import convert_suite, remove_stale_tests

    status, left_out, failed = EXIT_VALID, 0, 0
    converted, foreign = set[Path](), list[Path]()
    for outcome in convert_suite(source, target, request):
        if outcome.error is None:
            converted.add(outcome.folder)
            foreign += outcome.foreign
        elif outcome.is_negative:
            left_out += 1
            reason = "this negative test would not fail for the same reason"
            click.echo(f"note: left out {printable(str(outcome.folder))}: {reason}", err=True)
        else:
            failed += 1
            status = max(status, outcome.error.exit_code)
            click.echo(str(outcome.error), err=True)
    for folder, is_removed in remove_stale_tests(source, target, converted):
        if is_removed:
            click.echo(printable(f"note: removed {folder}, an earlier conversion's"), err=True)
        else:
            foreign.append(folder)
    _note_foreign(foreign)
    counts = f"{len(converted)} converted, {left_out} negative left out, {failed} failed"
    click.echo(f"{printable(str(target))}: {counts}")
    return status


def _note_foreign(paths: list[Path]) -> None:
    if paths:
        more = f" and {len(paths) - 1:,} more" if paths[1:] else ""
        note = f"note: not from this conversion, and left in place: {paths[0]}{more}"
        click.echo(printable(note), err=True)
