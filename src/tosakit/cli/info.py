"""`tosakit info`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tosakit.cli import options
from tosakit.errors import printable


@click.command("info")
@options.graph
@options.shapes
@options.tosa_version
@options.as_json
def command(
    path: Path, shapes: dict[str, tuple[int, ...]], tosa_version: str | None, as_json: bool
) -> None:
    """Describe a graph: its version, interface, operators and needs.

    \b
    Examples:
      tosakit info model.tosa
      tosakit info model.onnx --shape image=1x3x224x224 --json
    """
    from tosakit.cli.subject import Subject
    from tosakit.validate.description import describe

    facts = describe(Subject.open(path, tosa_version, shapes).graph)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for label, text in _lines(facts):
        click.echo(f"{label:<11}{printable(text)}")


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "file", facts["file"]
    version = f"TOSA {facts['stamp'] or facts['version']}"
    yield (
        "version",
        f"{facts['source_format']}, as {version}" if facts["source_format"] else version,
    )
    for side in ("input", "output"):
        for port in facts[f"{side}s"]:
            shape = "*" if port["shape"] is None else ",".join(map(_size, port["shape"]))
            yield side, f"{port['name']}: {port['dtype']}[{shape}]"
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


def _size(size: int) -> str:
    return "?" if size < 0 else str(size)
