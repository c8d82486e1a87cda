"""A method or a delegate of a program, as a model."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tosakit.errors import Kind, UnusableError, malformed, naming
from tosakit.executorch.delegates import Connection, holds_tosa, option, read_payload, why_no_tosa
from tosakit.executorch.lowering import lower_method
from tosakit.executorch.scales import ProgramCoding, codings_of, with_sources
from tosakit.formats.options import ReadOptions
from tosakit.formats.pte.program import Delegate, Method, ProgramTensor
from tosakit.formats.pte.reader import read_program
from tosakit.formats.pte.rules import ProgramRule
from tosakit.formats.text import Buffer
from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import Model, PartlyRead
from tosakit.runtime.unsigned_ports import UnsignedPortsModel
from tosakit.validate.shapes import with_shapes
from tosakit.versions import Version

_USUAL_METHOD = "forward"
_MOST_NAMED = 16


@dataclass(frozen=True, slots=True)
class _Entry:
    """What a model knows beside its graph."""

    description: str
    contents: Mapping[str, Any]
    payload: Array | None = None


class ProgramModel(UnsignedPortsModel):
    def __init__(self, graph: Graph, entry: _Entry) -> None:
        super().__init__(graph)
        self._entry = entry

    @property
    def description(self) -> str:
        return self._entry.description

    @property
    def contents(self) -> Mapping[str, Any]:
        return self._entry.contents

    @property
    def payload(self) -> Array | None:
        return self._entry.payload

    def with_shapes(self, shapes: Mapping[str, Shape]) -> "ProgramModel":
        return ProgramModel(with_shapes(self.graph, shapes), replace(self._entry, payload=None))


def open_program(data: Buffer, source: str | None, options: ReadOptions) -> Model:
    version = Version.parse(options.tosa_version) if options.tosa_version else None
    with naming(source):
        methods = read_program(memoryview(data))
    contents = {"methods": list(map(_outline, methods))}
    try:
        with naming(source):
            method, delegate = _chosen(methods, options.entry)
            codings = codings_of(method, methods)
            if delegate:
                graph, entry = _delegate_entry(method, delegate, codings, version)
            else:
                graph, entry = _method_entry(method, codings, version)
    except UnusableError as error:
        if all(each.kind is Kind.UNSUPPORTED for each in error.diagnostics):
            facts = {"file": source, "source_format": "ExecuTorch program", **contents}
            raise PartlyRead(*error.diagnostics, facts=facts) from None
        raise
    return ProgramModel(replace(graph, source=source), replace(entry, contents=contents))


def _chosen(methods: Sequence[Method], entry: str | None) -> tuple[Method, Delegate | None]:
    """`entry` is a method, `METHOD:N` for its Nth delegate, or `N` for the usual method's."""
    by_name = {each.name: each for each in methods}
    working = [each for each in methods if each.instructions] or methods
    usual = by_name.get(_USUAL_METHOD) or (working[0] if len(working) == 1 else None)
    if method := usual if entry is None else by_name.get(entry):
        return method, None
    wanted = f"{usual.name}:{entry}" if usual and re.fullmatch("[0-9]+", entry or "") else entry
    names = []
    for method in sorted(methods, key=lambda each: not each.instructions):
        names.append(method.name)
        for delegate in method.delegates:
            if delegate.name == wanted:
                return method, delegate
            names.append(delegate.name)
    listed = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
    if entry is None and methods:
        message = f"the program has no method {_USUAL_METHOD!r}; --entry picks one of {listed}"
        raise ProgramRule.ENTRY.breach(message)
    fault = "methods" if entry is None else f"entry {entry!r}; it has {listed or 'none'}"
    raise malformed("option", f"the program has no {fault}")


def _method_entry(
    method: Method, codings: Mapping[int, ProgramCoding], version: Version | None
) -> tuple[Graph, _Entry]:
    graph, numbers = lower_method(method, version)
    values = {name: method.values[number] for name, number in numbers.items()}
    unsigned = {
        name
        for name, x in values.items()
        if isinstance(x, ProgramTensor) and x.dtype and x.dtype.kind == "u"
    }
    known = {name: codings[number] for name, number in numbers.items() if number in codings}
    return with_sources(graph, known, unsigned), _Entry(f"ExecuTorch method {method.name}", {})


def _delegate_entry(
    method: Method,
    delegate: Delegate,
    codings: Mapping[int, ProgramCoding],
    version: Version | None,
) -> tuple[Graph, _Entry]:
    """The payload as it is, with the scales that its call shows."""
    if not holds_tosa(delegate):
        raise ProgramRule.BACKEND.breach(why_no_tosa(delegate))
    graph = read_payload(delegate, version)
    call = next((each for each in method.instructions if each.callee is delegate), None)
    connection = call and Connection.fitted(method, call, graph)
    known = {
        port.name: codings[number]
        for port, number in ((*connection.inputs, *connection.outputs) if connection else ())
        if number in codings and getattr(method.values[number], "dtype", None) == port.type.numpy
    }
    payload = np.frombuffer(delegate.payload, np.uint8)
    return with_sources(graph, known), _Entry(f"ExecuTorch delegate {delegate.name}", {}, payload)


def _outline(method: Method) -> dict[str, Any]:
    delegates = [
        {
            "entry": each.name,
            "backend": each.backend,
            "target": option(each, "target") or option(each, "tosa_spec"),
            "bytes": len(each.payload),
            "holds_tosa": holds_tosa(each),
        }
        for each in method.delegates
    ]
    outside = Counter(x.callee for x in method.instructions if isinstance(x.callee, str))
    return {"name": method.name, "delegates": delegates, "outside": dict(outside)}
