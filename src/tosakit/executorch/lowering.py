"""A whole method as one graph."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tosakit.errors import Diagnostic, UnusableError
from tosakit.executorch.delegates import (
    Connection,
    hides_a_transposition,
    holds_tosa,
    located,
    misfit,
    read_payload,
    why_no_tosa,
)
from tosakit.executorch.frame import Frame
from tosakit.executorch.kernels import KERNELS, run_kernel
from tosakit.formats.pte.program import JUMP, Delegate, Instruction, Method, ProgramTensor
from tosakit.formats.pte.rules import ProgramRule, origin_of
from tosakit.ir.graph import Graph, Origin, Tensor
from tosakit.ir.types import DYNAMIC
from tosakit.limits import OPERATORS
from tosakit.numerics.dtypes import DType
from tosakit.versions import Version


class LoweredMethod(NamedTuple):
    graph: Graph
    numbers: Mapping[str, int]
    """The value of the method that a tensor is, for those that are one."""


def obstacles(method: Method) -> Iterator[Diagnostic]:
    """Why the method cannot run, as far as its instructions show."""
    entries = [each.name for each in method.delegates if holds_tosa(each)]
    advice = f"; --entry picks one delegate: {', '.join(entries[:8])}" if entries else ""
    for call in method.instructions:
        callee, origin = call.callee, origin_of(call)
        if isinstance(callee, Delegate):
            if not holds_tosa(callee):
                yield from ProgramRule.BACKEND.breach(why_no_tosa(callee), origin).diagnostics
            elif hides_a_transposition(method, call, callee):
                message = "it is from before ExecuTorch 1.0, and takes NHWC where it is passed NCHW"
                yield from ProgramRule.TENSOR.breach(message + advice, origin).diagnostics
        elif callee not in KERNELS:
            what = "control flow" if callee == JUMP else "this operator"
            message = f"{what} stands outside the TOSA delegates, and tosakit does not run it"
            yield from ProgramRule.OPERATOR.breach(message + advice, origin).diagnostics


def lower_method(method: Method, version: Version | None) -> LoweredMethod:
    if refusals := list(obstacles(method)):
        raise UnusableError(*refusals)
    connections = dict(_connections(method, version))
    ports = [pair for each in connections.values() for pair in each.inputs]
    frame = Frame(method, {number: port.name for port, number in reversed(ports)})
    builder = frame.builder
    problems: list[Diagnostic] = []
    inputs, outputs = (
        {f"{side}_{at}": n for at, n in enumerate(x) if isinstance(method.values[n], ProgramTensor)}
        for side, x in (("input", method.inputs), ("output", method.outputs))
    )
    for name in outputs:
        builder.reserve(name)
    open_axes = _open_axes(method, connections)
    for name, number in inputs.items():
        frame.begin(Origin("input", repr(name)), name)
        declared, axes = frame.type_of(frame.tensor(number)), open_axes.get(number, ())
        shape = tuple(DYNAMIC if axis in axes else n for axis, n in enumerate(declared.shape))
        frame.write(number, builder.input(replace(declared, shape=shape), name=name))
    for position, call in enumerate(method.instructions):
        origin = origin_of(call)
        frame.begin(origin, f"{origin.operator.rpartition(':')[2].partition('.')[0]}_{position}")
        if isinstance(call.callee, Delegate):
            connections[call].run(frame, call.callee.name)
            problems += located(connections[call].graph.problems, call.callee)
        else:
            run_kernel(frame, call)
    numbers = {x.name: number for number, x in frame.held.items()} | inputs | outputs
    graph = builder.graph([_output(frame, name, number) for name, number in outputs.items()])
    if any(each.type.dtype is DType.INT64 for each in graph.main.tensors.values()):
        graph = replace(graph, version=Version.V1_1)
    notices = tuple(dict.fromkeys(x for each in connections.values() for x in each.graph.notices))
    return LoweredMethod(replace(graph, problems=tuple(problems), notices=notices), numbers)


def _connections(
    method: Method, version: Version | None
) -> Iterator[tuple[Instruction, Connection]]:
    total = 0
    for call in method.instructions:
        if isinstance(call.callee, Delegate):
            graph = read_payload(call.callee, version)
            # Calls may share a payload, so a small file can describe a vast graph.
            total += sum(max(len(x.nodes), len(x.tensors)) for x in graph.blocks.values())
            OPERATORS.enforce(total, "the number of operators in the delegates")
            if graph.version < Version.V1_0:
                from tosakit.upgrade import convert

                graph = convert(graph, Version.V1_0)
            if not (connection := Connection.fitted(method, call, graph)):
                raise misfit(method, call, call.callee, graph)
            yield call, connection


def _open_axes(
    method: Method, connections: Mapping[Instruction, Connection]
) -> dict[int, set[int]]:
    """A program says which tensors are dynamic, but only a payload says along which axes."""
    found: dict[int, set[int]] = {}
    for call in reversed(method.instructions):
        if call in connections:
            for port, number in connections[call].inputs:
                tensor = method.values[number]
                assert isinstance(tensor, ProgramTensor)
                sizes = zip(tensor.dim_order, port.type.shape, strict=False)
                found.setdefault(number, set()).update(axis for axis, n in sizes if n == DYNAMIC)
        elif (kernel := KERNELS[str(call.callee)]).keeps_shape and call.arguments[kernel.source :]:
            axes = found.get(call.arguments[-1], set())
            found.setdefault(call.arguments[kernel.source], set()).update(axes)
    return found


def _output(frame: Frame, name: str, number: int) -> Tensor:
    frame.begin(Origin("output", repr(name)), f"{name}_view")
    return frame.builder.fill(name, frame.read(number))
