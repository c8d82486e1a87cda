"""Lowering a model for one set of input shapes, and of those values that TOSA needs constant."""

import contextvars
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosakit import symbolic as sym
from tosakit.errors import Diagnostic, Kind, UnusableError, error_for
from tosakit.importing import boundary
from tosakit.importing.importer import Blocked, Importer, port_problem
from tosakit.ir.extents import is_tracing
from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.effects import EFFECTS, Effects
from tosakit.symbolic.emit import emit
from tosakit.symbolic.types import Type
from tosakit.symbolic.value import NARROW_INT64, inputs_behind

MOST_SPECIALISED_ELEMENTS = 1 << 16
"""A larger input is data, not a parameter, and the model is not specialised to its value."""


class Input(NamedTuple):
    name: str
    dtype: Type
    shape: Shape
    data: bytes | None = None
    """Its value, if the model is specialised to that."""


class Signature(NamedTuple):
    """All that a lowering depends on."""

    inputs: tuple[Input, ...]
    inputs_fit_int32: bool = True
    narrow_int64: bool = False


@dataclass(frozen=True, eq=False)
class Lowered:
    """A model in TOSA, or else the inputs whose values that waits for."""

    inputs: Mapping[str, Value] = field(default_factory=dict)
    outputs: Mapping[str, Value] = field(default_factory=dict)
    """Of the TOSA graph, which has no empty tensors."""
    ports: tuple[TensorInfo, ...] = ()
    """The model's outputs."""
    awaits: tuple[str, ...] = ()
    writes: Mapping[Value, Value] = field(default_factory=dict)
    """Of its variables."""
    notices: tuple[str, ...] = ()

    @cached_property
    def graph(self) -> Graph:
        return emit(self.inputs, self.outputs, self.writes)

    def graph_inputs(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: boundary.to_graph(arrays[name], x.held_as) for name, x in self.inputs.items()}

    def model_outputs(self, arrays: dict[str, Array]) -> dict[str, Array]:
        return {
            port.name: boundary.from_graph(arrays[port.name], port.dtype)
            if port.name in self.outputs
            else np.empty(port.sizes or (), port.dtype)
            for port in self.ports
        }


def lower(importer: Importer, signature: Signature) -> Lowered:
    """Raises an error that lists every node that cannot be lowered."""
    context = contextvars.copy_context()
    context.run(NARROW_INT64.set, signature.narrow_int64)
    context.run(EFFECTS.set, effects := Effects())
    lowered = context.run(_lower, importer, signature)
    return replace(lowered, writes=effects.variables.writes, notices=effects.notices)


def _lower(importer: Importer, signature: Signature) -> Lowered:
    inputs, values = {}, {}
    for name, dtype, shape, data in signature.inputs:
        if 0 in shape:
            values[name] = sym.full(shape, 0, dtype)
            continue
        if data is not None:
            values[name] = sym.constant(np.frombuffer(data, dtype).reshape(shape))
            continue
        try:
            inputs[name], values[name] = boundary.entering(dtype, shape, signature.inputs_fit_int32)
        except Refusal as refusal:
            raise UnusableError(port_problem(importer.format, "input", name, refusal)) from None
    try:
        results = importer.translate(values)
    except Blocked as blocked:
        return Lowered(awaits=_awaited(blocked, inputs))
    except Refusal as refusal:
        raise UnusableError(
            Diagnostic(Kind.UNSUPPORTED, f"{importer.format}-interface", str(refusal))
        ) from None
    outputs, ports = {}, []
    for port in importer.outputs:
        result = results[port.name]
        try:
            if not isinstance(result, Value):
                raise Refusal("a TOSA graph gives only tensors")
            if result.size:
                outputs[port.name] = inputs.get(port.name) or boundary.leaving(result)
        except Refusal as refusal:
            raise UnusableError(
                port_problem(importer.format, "output", port.name, refusal)
            ) from None
        ports.append(replace(port, dtype=result.dtype, shape=result.shape))
    return Lowered(inputs, outputs, tuple(ports))


def _awaited(blocked: Blocked, inputs: Mapping[str, Value]) -> tuple[str, ...]:
    """The inputs whose values would let lowering go on. Raises if something else stops it."""
    names = {value: name for name, value in inputs.items()}
    awaited, problems = set(), list(blocked.problems)
    for refusal, value in blocked.needs:
        sources = list(inputs_behind(value))
        data = [x for x in sources if x not in names or x.size > MOST_SPECIALISED_ELEMENTS]
        if data or not sources:
            source = "the sizes of the inputs" if is_tracing() and not sources else "a loop"
            source = f"the data of {names[data[0]]!r}" if data and data[0] in names else source
            message = f"TOSA needs one of its operands to be a constant, but it depends on {source}"
            problems.append(replace(refusal, message=message))
        awaited.update(sources)
    if problems:
        raise error_for(dict.fromkeys(problems))
    return tuple(name for name, value in inputs.items() if value in awaited)
