"""`tosakit info`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tosakit.cli import options
from tosakit.errors import printable
from tosakit.formats.options import ReadOptions

if TYPE_CHECKING:
    from tosakit.runtime.model import Model


@click.command("info")
@options.graph
@options.reading
@options.as_json
def command(path: Path, reading: ReadOptions, as_json: bool) -> None:
    """Describe a graph: its version, interface, operators and needs.

    \b
    Examples:
      tosakit info model.tosa
      tosakit info model.onnx --shape image=1x3x224x224 --json
    """
    from tosakit.cli.subject import Subject
    from tosakit.runtime.description import describe_model

    model = Subject.open(path, reading).model
    facts = describe_model(model)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for label, text in _lines(model, facts):
        click.echo(f"{label:<11}{printable(text)}")


def _lines(model: "Model", facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "file", facts["file"]
    version = f"TOSA {facts['stamp'] or facts['version']}"
    yield (
        "version",
        f"{facts['source_format']}, as {version}" if facts["source_format"] else version,
    )
    for side, ports in (("input", model.all_inputs), ("output", model.outputs)):
        for port in ports:
            coding = f", scale {port.scale:.9g}, zero point {port.zero_point}" if port.scale else ""
            yield side, f"{port.name}: {port.type_text}{coding}"
    if facts["awaits"]:
        yield "lowering", f"waits for the shapes or values of {', '.join(facts['awaits'])}"
        return
    yield "operators", ", ".join(f"{count} {name}" for name, count in facts["operators"].items())
    yield "MACs", "depend on the input shapes" if facts["macs"] is None else f"{facts['macs']:,}"
    yield "constants", f"{facts['constant_bytes']:,} bytes"
    yield "profiles", ", ".join(facts["profiles"])
    yield "extensions", ", ".join(facts["extensions"]) or "none"
    if facts["problems"]:
        yield "problems", f"{facts['problems']}; `tosakit check` lists them"
