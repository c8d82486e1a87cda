"""Lowering a model for one set of input shapes, and of those values that TOSA needs constant."""

import contextvars
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from tosakit import symbolic as sym
from tosakit.errors import Diagnostic, Kind, UnusableError, error_for
from tosakit.importing import boundary
from tosakit.importing.cuts import DEPENDS_ON, Cut, cut_at
from tosakit.importing.importer import Blocked, Importer, Need, port_problem
from tosakit.importing.signature import Signature
from tosakit.ir.extents import is_tracing, typical
from tosakit.ir.graph import Graph
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.effects import EFFECTS, Effects
from tosakit.symbolic.emit import emit
from tosakit.symbolic.value import NARROW_INT64, inputs_behind

MOST_SPECIALISED_ELEMENTS = 1 << 16
"""A larger input is data, not a parameter, and the model is not specialised to its value."""
_CAN_RUN = "as it is, the model can be run but not written"


@dataclass(frozen=True, eq=False)
class Lowered:
    """A model in TOSA, its first stage, or else only the inputs whose values it waits for."""

    inputs: Mapping[str, Value] = field(default_factory=dict)
    outputs: Mapping[str, Value] = field(default_factory=dict)
    """Of the TOSA graph, which has no empty tensors."""
    ports: tuple[TensorInfo, ...] = ()
    """The model's outputs, or what the stage computes for the next."""
    awaits: tuple[str, ...] = ()
    writes: Mapping[Value, Value] = field(default_factory=dict)
    """Of its variables."""
    notices: tuple[str, ...] = ()
    cut: Cut | None = None
    obstacles: tuple[Diagnostic, ...] = ()
    """If it `awaits` inputs, why no file can hold it."""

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

    def asked(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """What the operators at the cut wait for, from the reference engine."""
        part = self._asked_part
        given = {
            name: boundary.to_engine(arrays[name], x.held_as) for name, x in self.inputs.items()
        }
        return part.model_outputs(Interpreter(part.graph).run(given))

    @cached_property
    def _asked_part(self) -> "Lowered":
        asked = self.cut.asked if self.cut else ()
        outputs = {name: x for name, x in self.outputs.items() if name in asked}
        return Lowered(self.inputs, outputs, tuple(x for x in self.ports if x.name in asked))


def lower(importer: Importer, signature: Signature) -> Lowered:
    """Raises an error that lists every node that cannot be lowered."""
    context = contextvars.copy_context()
    context.run(NARROW_INT64.set, signature.narrow_int64)
    context.run(EFFECTS.set, effects := Effects())
    lowered = context.run(_lower, importer, signature)
    return replace(lowered, writes=effects.variables.writes, notices=effects.notices)


def _lower(importer: Importer, signature: Signature) -> Lowered:
    inputs, given = _entering(importer.format, signature)
    translate = partial(importer.translate, given)
    answered: dict[str, object] = {}
    for answers in (*signature.answers, ()):
        try:
            results = translate()
        except Refusal as refusal:
            rule = f"{importer.format}-interface"
            raise UnusableError(Diagnostic(Kind.UNSUPPORTED, rule, str(refusal))) from None
        except Blocked as blocked:
            rest = None if blocked.problems else blocked.rest
            if not (rest and (cut := cut_at(rest))):
                return _waiting(importer.format, blocked, inputs)
            if not answers:
                carried = {
                    k: rest.known[k] for k in cut.shapes if rest.known[k] is not given.get(k)
                }
                ports = [TensorInfo(name, None, np.dtype(np.void)) for name in carried]
                stage = _leaving(importer.format, inputs, carried, ports)
                return _awaiting(replace(stage, cut=cut), importer.format, blocked.needs, inputs)
            answered |= {k: rest.known[k] for k in cut.asked if rest.known[k] is not given.get(k)}
            values = cut.passed(rest.known, answers)
            translate = partial(rest.translate, values, [port.name for port in importer.outputs])
    lowered = _leaving(importer.format, inputs, results, importer.outputs)
    # What led to the answers stays in the graph, for whoever looks at its tensors.
    kept = {k: boundary.leaving(x) for k, x in answered.items() if isinstance(x, Value) and x.size}
    return replace(lowered, outputs={**lowered.outputs, **kept})


def _entering(format: str, signature: Signature) -> tuple[dict[str, Value], dict[str, Value]]:
    """The inputs of the graph, and the values that stand for those of the model."""
    inputs, values = {}, {}
    for each in signature.inputs:
        name, dtype, shape, data, sizes = each
        try:
            if 0 in shape:
                values[name] = sym.full(shape, 0, dtype)
            elif sizes is not None:
                values[name] = sym.constant(np.array(sizes, object).reshape(shape), dtype)
            elif data is not None:
                values[name] = sym.constant(each.array)
            else:
                fits = signature.inputs_fit_int32
                inputs[name], values[name] = boundary.entering(dtype, shape, fits)
        except Refusal as refusal:
            raise UnusableError(port_problem(format, "input", name, refusal)) from None
    return inputs, values


def _leaving(
    format: str,
    inputs: Mapping[str, Value],
    results: Mapping[str, object],
    declared: Iterable[TensorInfo],
) -> Lowered:
    outputs, ports = {}, []
    for port in declared:
        result = results[port.name]
        try:
            if not isinstance(result, Value):
                raise Refusal("a TOSA graph gives only tensors")
            if result.size:
                outputs[port.name] = inputs.get(port.name) or boundary.leaving(result)
        except Refusal as refusal:
            raise UnusableError(port_problem(format, "output", port.name, refusal)) from None
        ports.append(replace(port, dtype=result.dtype, shape=result.shape))
    return Lowered(inputs, outputs, tuple(ports))


def _waiting(format: str, blocked: Blocked, inputs: Mapping[str, Value]) -> Lowered:
    """For the inputs whose values would let lowering go on. Raises if something else stops it."""
    refusals = [_data_refusal(need, inputs) for need in blocked.needs]
    can_be_cut = blocked.problems and blocked.rest
    if problems := [*blocked.problems, *filter(None, () if can_be_cut else refusals)]:
        raise error_for(dict.fromkeys(problems))
    return _awaiting(Lowered(), format, blocked.needs, inputs)


def _awaiting(
    lowered: Lowered, format: str, needs: Iterable[Need], inputs: Mapping[str, Value]
) -> Lowered:
    awaits: dict[str, None] = {}
    obstacles = []
    for need in needs:
        sources = set(inputs_behind(need.value))
        names = [name for name, value in inputs.items() if value in sources]
        awaits |= dict.fromkeys(names)
        refusal = _data_refusal(need, inputs)
        obstacle = refusal or replace(need.refusal, rule=f"{format}-constant")
        if need.use == "data":
            cause = "the shape of its output depends on data, and TOSA's shapes are static"
        elif refusal:
            cause = refusal.message
        else:
            listed = ", ".join(map(repr, names))
            cause = f"TOSA needs constants that depend on the inputs {listed}; make each a constant"
        obstacles.append(replace(obstacle, message=f"{cause}; {_CAN_RUN}"))
    names = [name for name in inputs if name in awaits] or (
        lowered.cut.asked if lowered.cut else []
    )
    return replace(lowered, awaits=tuple(names), obstacles=tuple(dict.fromkeys(obstacles)))


def _data_refusal(need: Need, inputs: Mapping[str, Value]) -> Diagnostic | None:
    """Unless the model can be specialised to the inputs that the value depends on."""
    names = {value: name for name, value in inputs.items()}
    sources = list(inputs_behind(need.value))
    data = [x for x in sources if x not in names or typical(x.size) > MOST_SPECIALISED_ELEMENTS]
    if sources and not data:
        return None
    source = "the sizes of the inputs" if is_tracing() and not sources else "a loop"
    source = f"the data of {names[data[0]]!r}" if data and data[0] in names else source
    return replace(need.refusal, message=DEPENDS_ON.format(source))
