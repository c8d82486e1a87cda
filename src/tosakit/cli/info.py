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

_WIDEST_COLUMN = 48
"""A longer cell pushes the rest of its own row aside."""


@click.command("info")
@options.graph
@options.reading
@click.option("--operators", is_flag=True, help="List each with its shapes, MACs and bytes.")
@options.as_json
def command(path: Path, reading: ReadOptions, operators: bool, as_json: bool) -> None:
    """Describe a graph: its version, interface, operators and needs.

    \b
    Examples:
      tosakit info model.tosa --operators
      tosakit info model.onnx --shape image=1x3x224x224 --json
    """
    from tosakit.cli.subject import Subject
    from tosakit.runtime.description import describe_model
    from tosakit.runtime.model import PartlyRead
    from tosakit.runtime.operators import operator_facts

    try:
        model = Subject.open(path, reading).model
    except PartlyRead as refusal:
        facts = refusal.facts | {"refusals": [each.to_json() for each in refusal.diagnostics]}
        lines = _refused_lines(facts, str(refusal))
    else:
        facts = describe_model(model)
        lines = _lines(model, facts)
        if operators:
            facts["operator_list"] = operator_facts(model.graph)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for label, text in lines:
        click.echo(f"{label:<11}{printable(text)}")
    if "operator_list" in facts:
        click.echo("\n".join(["", *_table(facts["operator_list"])]))


def _table(operators: list[dict[str, Any]]) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [
        ("operator", "from", "inputs", "outputs", "MACs", "constant bytes", "output bytes")
    ]
    for each in operators:
        source, place = each["origin"]["operator"], each["origin"]["place"]
        costs = (each[key] for key in ("macs", "constant_bytes", "output_bytes"))
        texts = (
            each["op"],
            place if source == each["op"] else f"{source} {place}",
            " ".join(x["type"] for x in each["inputs"] if _is_listed(x)),
            ", ".join(f"{x['name']}: {x['type']}" for x in each["outputs"]),
        )
        rows.append((*map(printable, texts), *("?" if n is None else f"{n:,}" for n in costs)))
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<<<>>>", widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells)


def _is_listed(operand: dict[str, Any]) -> bool:
    """Zero points, shapes and the like would only widen the table."""
    return not operand["constant"] or "," in operand["type"]


def _refused_lines(facts: dict[str, Any], reasons: str) -> Iterator[tuple[str, str]]:
    yield "file", facts["file"]
    yield "version", facts["source_format"]
    yield from _method_lines(facts)
    for reason in reasons.splitlines():
        yield "cannot run", reason.removeprefix(f"{facts['file']}: ")


def _method_lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for method in facts.get("methods", ()):
        yield "method", method["name"]
        for each in method["delegates"]:
            size = f"{each['bytes']:,} bytes{'' if each['holds_tosa'] else ', not TOSA'}"
            parts = (each["entry"], each["backend"], each["target"], size)
            yield "delegate", ", ".join(filter(None, parts))
        if outside := method["outside"]:
            yield "outside", ", ".join(f"{count} {name}" for name, count in outside.items())


def _lines(model: "Model", facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "file", facts["file"]
    version = f"TOSA {facts['stamp'] or facts['version']}"
    yield (
        "version",
        f"{facts['source_format']}, as {version}" if facts["source_format"] else version,
    )
    yield from _method_lines(facts)
    for side, ports in (("input", model.all_inputs), ("output", model.outputs)):
        for port in ports:
            coding = f", scale {port.scale:.9g}, zero point {port.zero_point}" if port.scale else ""
            yield side, f"{port.name}: {port.type_text}{coding}"
    if facts["cuts"]:
        yield "lowering", "in stages, as it needs values that only a run gives"
        for number, cut in enumerate(facts["cuts"], 1):
            yield f"stage {number}", f"ends at {cut}"
        return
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
