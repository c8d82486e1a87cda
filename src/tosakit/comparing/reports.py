"""A comparison of two graphs as text, as JSON and as a page."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from tosakit.comparing import plots
from tosakit.comparing.measures import ErrorMeasures
from tosakit.comparing.results import GraphComparison, TensorComparison
from tosakit.errors import printable

_FORMAT_VERSION = 1
_MOST_RANKED, _MOST_CHANGED, _MOST_MISSES, _MOST_ELEMENTS = 10, 10, 3, 16
_HEADINGS = ("own SQNR", "cosine", "saturated", "total SQNR", "cosine", "saturated")


def text_report(report: GraphComparison) -> Iterator[str]:
    lines = [*_difference(report), *_ranking(report), *_accuracy(report), *_summary(report)]
    return map(printable, lines)


def _difference(report: GraphComparison) -> Iterator[str]:
    """An approximation differs from its first tensor on, which says little."""
    found = report.counterexample
    if not found or (report.is_approximation and found.finding.worst):
        return
    tensor = next((each for each in report.tensors if each.name == report.first), None)
    yield f"first tensor that differs: {_heading(tensor) if tensor else report.first}"
    yield f"  {found.finding.fault}"
    yield from (f"  cause: {cause}" for cause in found.causes[:1])
    yield from (f"  {miss}" for miss in found.finding.worst[:_MOST_MISSES])
    yield f"  input: {found.sample}"
    if sum(array.size for array in found.inputs.values()) <= _MOST_ELEMENTS:
        yield from (f"    {name} = {array.tolist()}" for name, array in found.inputs.items())


def _heading(tensor: TensorComparison) -> str:
    maker = f"from {tensor.operator}" if tensor.operator else "an input"
    return f"{tensor.name} ({tensor.type}), {maker}; in A it is {tensor.counterpart}"


def _ranking(report: GraphComparison) -> Iterator[str]:
    if report.worst is None:
        return
    ranking = report.ranking
    if report.is_approximation:
        rows = [(*_HEADINGS, "layer"), *((*_cells(x), x.name) for x in ranking[:_MOST_RANKED])]
        for *cells, name in rows:
            columns = (cell.rjust(max(len(x), 7)) for cell, x in zip(cells, _HEADINGS, strict=True))
            yield f"{'  '.join(columns)}  {name}"
        if len(ranking) > _MOST_RANKED:
            yield f"and {len(ranking) - _MOST_RANKED:,} better layers"
    if report.is_approximation or report.worst != report.first:
        yield f"worst layer: {_heading(ranking[0])}"
        yield f"  {ranking[0].reason}"


def _cells(tensor: TensorComparison) -> Sequence[str]:
    return [cell for measures in (tensor.own, tensor.accumulated) for cell in _figures(measures)]


def _figures(measures: ErrorMeasures | None) -> tuple[str, str, str]:
    if measures is None:
        return "-", "-", "-"
    sqnr, cosine, saturated = measures
    return (
        "exact" if sqnr is None else f"{sqnr:.1f} dB",
        "-" if cosine is None else f"{cosine:.5f}",
        f"{saturated:.2%}",
    )


def _accuracy(report: GraphComparison) -> Iterator[str]:
    if not (accuracy := report.accuracy):
        return
    changed = accuracy.changed
    shares = f"top-1 accuracy: A {accuracy.a:.1%}, B {accuracy.b:.1%}"
    yield f"{shares}; {len(changed):,} of {accuracy.samples:,} samples changed class"
    yield from (f"  {x.sample}: label {x.label}, A {x.a}, B {x.b}" for x in changed[:_MOST_CHANGED])
    if len(changed) > _MOST_CHANGED:
        yield f"  and {len(changed) - _MOST_CHANGED:,} more"


def _summary(report: GraphComparison) -> Iterator[str]:
    yield from (f"note: {note}" for note in report.notes)
    a, b = report.unpaired
    yield f"{len(report.tensors):,} tensors paired; {a:,} of A and {b:,} of B have no counterpart"
    samples = f"{report.samples:,} sample{'s' * (report.samples != 1)}"
    is_part = report.is_approximation and report.traced < report.samples
    part = f", the layers on {report.traced:,}" if is_part else ""
    yield f"the graphs {'agree' if report.passed else 'differ'}; compared on {samples}{part}"


def json_report(report: GraphComparison) -> str:
    found, accuracy = report.counterexample, report.accuracy
    fields = {
        "format": "tosakit-compare-report",
        "version": _FORMAT_VERSION,
        "passed": report.passed,
        "first": report.first,
        "worst": report.worst,
        "ranking": [each.name for each in report.ranking],
        "samples": report.samples,
        "traced": report.traced,
        "unpaired": dict(zip("ab", report.unpaired, strict=True)),
        "counterexample": None
        if found is None
        else {
            "sample": found.sample,
            "message": found.finding.fault,
            "worst": list(map(asdict, found.finding.worst)),
            "causes": list(map(asdict, found.causes)),
        },
        "accuracy": accuracy
        and {"a": accuracy.a, "b": accuracy.b, "changed": list(map(asdict, accuracy.changed))},
        "notes": report.notes,
        "tensors": list(map(_fields, report.tensors)),
    }
    return json.dumps(fields, indent=1)


def _fields(tensor: TensorComparison) -> dict[str, Any]:
    plain = ("name", "counterpart", "type", "operator", "paired_by", "differs", "span")
    scale = tensor.scale
    return {
        **{key: getattr(tensor, key) for key in plain},
        "scale": scale and scale.step,
        "scale_from": scale and scale.origin,
        "accumulated": tensor.accumulated and tensor.accumulated._asdict(),
        "own": tensor.own and tensor.own._asdict(),
        "reason": tensor.reason and tensor.reason._asdict(),
    }


def html_report(report: GraphComparison) -> Iterator[str]:
    from tosakit.report.rendering import render

    return render(
        __package__,
        "compare.html",
        report=report,
        difference=list(_difference(report)),
        summary=[*_accuracy(report), *_summary(report)],
        headings=_HEADINGS,
        cells=_cells,
        heading=_heading,
        plots=plots,
    )
