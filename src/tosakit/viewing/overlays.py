"""What tosakit knows about the nodes, as values and colours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tosakit.errors import Diagnostic, UnusableError, malformed, naming, printable
from tosakit.files import read_bytes
from tosakit.formats.relaxed_json import parse_json
from tosakit.formats.text import clean_text
from tosakit.runtime.profile import Profile
from tosakit.viewing.drawing import Drawing, Json, attributes

_SEVERITIES = {"first wrong": 1.0, "wrong": 0.6, "unusable": 0.6, "inherited": 0.25, "agrees": 0.0}
_CLEAN_DECIBELS = 50
"""About the SQNR of rounding to 8 bits, which needs no attention."""
_COOL, _HOT = (255, 250, 225), (240, 90, 70)


class Mark(NamedTuple):
    value: float | str
    heat: float
    """From 0 to 1."""

    @property
    def colour(self) -> str:
        mixed = (
            round(low + (high - low) * self.heat) for low, high in zip(_COOL, _HOT, strict=True)
        )
        return f"#{bytes(mixed).hex()}"


@dataclass
class Overlay:
    name: str
    marks: dict[str, dict[str, Mark]] = field(default_factory=dict)
    """By block and node."""

    def mark(self, drawing: Drawing, node: Json, mark: Mark, explanation: str) -> None:
        """Of several marks on a node, the hottest shows. The side panel explains them all."""
        marks = self.marks.setdefault(drawing.name, {})
        marks[node["id"]] = max(marks.get(node["id"], mark), mark, key=lambda each: each.heat)
        number = sum(each["key"].startswith(self.name) for each in node["attrs"])
        key = f"{self.name} {number + 1}" if number else self.name
        node["attrs"][number:number] = attributes({key: explanation})

    def to_json(self) -> Json:
        """Model Explorer's node data."""
        return {
            block: {
                "name": self.name,
                "results": {
                    node: {"value": x.value, "bgColor": x.colour} for node, x in it.items()
                },
            }
            for block, it in self.marks.items()
        }


def problem_overlay(drawings: Sequence[Drawing], problems: Sequence[Diagnostic]) -> Overlay:
    overlay = Overlay("check")
    for number, problem in enumerate(problems, 1):
        text, tensor = str(replace(problem, file=None)), problem.tensor or ""
        found = [(each, each.node_with(problem)) for each in drawings]
        found += [(each, each.node_of(tensor)) for each in drawings]
        drawing, node = next((pair for pair in found if pair[1]), (drawings[0], None))
        if node:
            overlay.mark(drawing, node, Mark(problem.rule, 1.0), text)
        else:
            drawing.facts[f"problem {number}"] = text
    return overlay


def time_overlay(main: Drawing, profile: Profile) -> Overlay:
    """A fused step's time is on its last operator."""
    overlay, elsewhere = Overlay("bench ms"), 0.0
    longest = max((step.seconds for step in profile.steps), default=0.0)
    for step in profile.steps:
        milliseconds = float(f"{step.seconds * 1e3:.3g}")
        if node := main.node_of(step.tensor or ""):
            text = f"{milliseconds} for {' '.join(step.operators)}, on the {step.engine} engine"
            overlay.mark(main, node, Mark(milliseconds, step.seconds / (longest or 1)), text)
        else:
            elsewhere += step.seconds
    main.facts["whole graph"] = f"{profile.best_seconds * 1e3:.3g} ms"
    if elsewhere:
        main.facts["steps on no node"] = f"{elsewhere * 1e3:.3g} ms"
    return overlay


def diff_overlay(main: Drawing, path: Path) -> Overlay:
    report, overlay = _read_report(path, "diff"), Overlay("diff")
    for node, entry in _entries(main, report, path):
        status = "first wrong" if entry["name"] == report["first"] else str(entry.get("status"))
        if status not in _SEVERITIES:
            raise _not_a_report(path, "diff")
        text = ": ".join(map(str, filter(None, (status, entry.get("message")))))
        overlay.mark(main, node, Mark(status, _SEVERITIES[status]), text)
    main.facts["first wrong tensor"] = printable(str(report["first"] or "none"))
    return overlay


def compare_overlay(main: Drawing, path: Path) -> Overlay:
    """The SQNR of the error that each layer adds. The worst layer is the hottest."""
    report, overlay = _read_report(path, "compare"), Overlay("compare dB")
    for node, entry in _entries(main, report, path):
        roles = [role for role in ("worst", "first") if entry["name"] == report.get(role)]
        levels = {part: _sqnr(entry.get(part)) for part in ("own", "accumulated")}
        own = levels["own"]
        heat = 0.0 if own is None else 0.7 * min(1.0, max(0.0, 1 - own / _CLEAN_DECIBELS))
        heat = 1.0 if "worst" in roles else 0.8 if roles else heat
        figures = [f"{part} {level}" for part, level in levels.items() if level is not None]
        text = ", ".join([*roles, *figures]) or "no error"
        overlay.mark(main, node, Mark("-" if own is None else own, heat), text)
    for role in ("worst", "first"):
        main.facts[f"{role} tensor of compare"] = printable(str(report.get(role) or "none"))
    return overlay


def _sqnr(measures: Any) -> float | None:
    """None where there is no error, or none was measured."""
    level = measures.get("sqnr") if isinstance(measures, dict) else None
    return round(level, 1) if isinstance(level, int | float) and math.isfinite(level) else None


def _read_report(path: Path, command: str) -> Json:
    with naming(path):
        report = parse_json(clean_text(read_bytes(path)).text)
    if not isinstance(report, dict) or report.get("format") != f"tosakit-{command}-report":
        raise _not_a_report(path, command)
    tensors = report.get("tensors")
    if "first" not in report or not isinstance(tensors, list) or not all(map(_is_entry, tensors)):
        raise _not_a_report(path, command)
    return report


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)


def _entries(main: Drawing, report: Json, path: Path) -> Iterator[tuple[Json, Json]]:
    """Each tensor of a report that the graph has, after its node."""
    found = [(main.node_of(entry["name"]), entry) for entry in report["tensors"]]
    missing = [entry["name"] for node, entry in found if node is None]
    if missing and (report["first"] in missing or 2 * len(missing) > len(found)):
        name = report["first"] if report["first"] in missing else missing[0]
        message = f"the graph has no tensor {name!r}; is the report about another graph?"
        raise malformed("report", message, file=path)
    if missing:
        main.facts[f"tensors of {printable(path.name)} on no node"] = str(len(missing))
    return ((node, entry) for node, entry in found if node)


def _not_a_report(path: Path, command: str) -> UnusableError:
    message = f"this is not the report that `tosakit {command} --json` prints"
    return malformed("report", message, file=path)
