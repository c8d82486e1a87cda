"""Where a stage ends, because operators need values that only a run gives, and what crosses there.

An operator that needs sizes gets them as extents of the next stage, and one that needs a few other
numbers has that stage specialised to them. One that picks from data, as NonZero does, is worked
out on NumPy between the stages, and its results are dynamic inputs of the next.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tosakit import symbolic as sym
from tosakit.errors import Diagnostic, TosaError, error_for, printable
from tosakit.importing import boundary
from tosakit.importing.importer import Blocked, Need, Rest, Stop, Translate
from tosakit.importing.signature import CallInputs, Input
from tosakit.ir.extents import Extent, Sizes, is_fixed, is_tracing, simplified
from tosakit.ir.tracing import array_at
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter
from tosakit.symbolic import Value
from tosakit.symbolic.emit import emit
from tosakit.symbolic.sizes import MOST_SIZES, size_array
from tosakit.symbolic.types import FLOAT64, INT32, INT64, Type
from tosakit.symbolic.value import ancestry, inputs_behind, unfolded

DEPENDS_ON = "TOSA needs one of its operands to be a constant, but it depends on {}"
_LOG = logging.getLogger("tosakit.stages")
_LARGEST_EXTENT = 1 << 30
"""A larger number is no size, but stands for the end of any axis."""


@dataclass(eq=False, slots=True)
class Cut:
    """It keeps no values, and does not change once `cut_at` has made it."""

    translate: Translate
    stops: list[Diagnostic] = field(default_factory=list)
    """The operators that wait."""
    measured: dict[str, None] = field(default_factory=dict)
    """Tensors whose elements become extents."""
    fixed: dict[str, None] = field(default_factory=dict)
    """Tensors that the next stage is specialised to."""
    operands: dict[str, None] = field(default_factory=dict)
    results: list[str] = field(default_factory=list)
    """With `operands`, of the operators that are worked out on NumPy."""
    shapes: dict[str, tuple[object, ...]] = field(default_factory=dict)
    """Of the tensors that cross. Extents go by name, since each stage numbers its own."""
    sizes: dict[str, tuple[Type, Array]] = field(default_factory=dict)
    constants: dict[str, Input] = field(default_factory=dict)
    obstacle: str | None = None
    """A tensor that would have to cross, and is of a kind that cannot."""

    @property
    def asked(self) -> list[str]:
        """The computed tensors that the operators wait for."""
        return [x for x in self.measured | self.fixed | self.operands if x in self.shapes]

    def __str__(self) -> str:
        first, *others = self.stops
        more = f" and {len(others)} more" if others else ""
        return f"{first.operator} {first.place} ({first.tensor!r}){more}"

    def crossing(self, arrays: Mapping[str, Array], sizes: Sizes) -> CallInputs:
        """The inputs of the next stage, from the inputs and outputs of this one."""
        known = {name: array_at(x, sizes).astype(dtype) for name, (dtype, x) in self.sizes.items()}
        tensors = {name: arrays[name] for name in self.shapes}
        results, fixed = self._worked_out(tensors | known)
        declared: dict[str, tuple[object, ...] | None] = {**self.shapes, **dict.fromkeys(results)}
        declared |= {name: _by_name(x.ravel().tolist()) for name, (_, x) in self.sizes.items()}
        for name in (each for each in self.measured if each not in fixed):
            known[name] = tensors.pop(name)
            numbers = known[name].ravel().tolist()
            declared[name] = tuple(x if x > _LARGEST_EXTENT else None for x in numbers)
        tensors |= {name: known.pop(name) for name in fixed if name in known}
        constants = tuple(self.constants.values())
        return CallInputs(tensors | results, declared, known, constants).fixing(fixed)

    def passed(self, known: Mapping[str, object], answers: Iterable[Input]) -> dict[str, object]:
        """The tensors with which one graph goes on, given what a call had for those `asked`.

        An operator gets only the constants that it needs, so that its data flows on in the graph.
        """
        given = {each.name: sym.constant(each.array) for each in answers}
        values = {**known, **{name: given[name] for name in self.measured | self.fixed}}
        operands = dict(values)
        while True:
            try:
                results = self.translate(operands, self.results)
            except Blocked as blocked:
                left = [name for name in given if operands[name] is not given[name]]
                if blocked.problems or not left:
                    raise _failure(blocked) from None
                needed = [k for k in left if any(x.value is operands[k] for x in blocked.needs)]
                operands |= {name: given[name] for name in needed or left}
            else:
                return values | {
                    k: unfolded(x) if isinstance(x, Value) else x for k, x in results.items()
                }

    def _worked_out(self, arrays: Mapping[str, Array]) -> tuple[dict[str, Array], set[str]]:
        """The `results`, and the tensors to specialise to: also `operands`, if one is no tensor."""
        if not self.results:
            return {}, set(self.fixed)
        operands = {
            name: sym.constant(arrays[name] if name in arrays else self.constants[name].array)
            for name in self.operands
        }
        try:
            results = self.translate(operands, self.results)
        except Blocked as blocked:
            raise _failure(blocked) from None
        values = {name: x for name, x in results.items() if isinstance(x, Value)}
        if len(values) < len(results):
            return {}, {*self.fixed, *self.operands}
        return {name: _evaluated(x) for name, x in values.items()}, set(self.fixed)


def _failure(blocked: Blocked) -> TosaError:
    """Of operators whose operands are all constants."""
    needs = (replace(x.refusal, message=DEPENDS_ON.format("a loop")) for x in blocked.needs)
    return error_for(blocked.problems or needs)


def _evaluated(value: Value) -> Array:
    if value.is_constant:
        return value.value()
    outputs = Interpreter(emit({}, {"result": boundary.leaving(value)})).run({})
    return boundary.from_graph(outputs["result"], value.dtype)


def _by_name(sizes: list[int]) -> tuple[object, ...]:
    return tuple(repr(x) if isinstance(x, Extent) else int(x) for x in sizes)


@lru_cache
def warn_of_numpy(subject: str) -> None:
    """Once, though each size may lead here again."""
    _LOG.warning("%s is computed on NumPy for each input", printable(subject))


def cut_at(rest: Rest) -> Cut | None:
    """None if the values cannot be had from a run."""
    cut = Cut(rest.translate)
    for stop in rest.stops:
        operands = {name: rest.known[name] for name in stop.reads if name in rest.known}
        if not all(_serve(cut, stop, need, operands) for need in stop.needs):
            return None
        cut.stops.append(stop.needs[0].refusal)
    for name, x in rest.known.items():
        if not (isinstance(x, Value) and _can_cross(x)):
            cut.obstacle = name
        elif x.is_constant:
            cut.constants[name] = Input.fixed(name, x.value())
        elif x.sizes is not None:
            cut.sizes[name] = x.dtype, size_array(x.sizes)
        else:
            cut.shapes[name] = _by_name(list(map(simplified, x.shape)))
    return cut


def _can_cross(x: object) -> bool:
    """A computed float64 is held in float32, which must not pass for its value."""
    return isinstance(x, Value) and (x.is_constant or x.dtype != FLOAT64)


def _serve(cut: Cut, stop: Stop, need: Need, operands: Mapping[str, object]) -> bool:
    """Arrange for an operator to get what it needs, if that can be done."""
    behind = set(ancestry([need.value]))
    if not all(map(_can_cross, behind)):
        return False
    values = {name: x for name, x in operands.items() if isinstance(x, Value)}
    direct = {name: x for name, x in values.items() if x is need.value}
    sources = direct or {k: x for k, x in values.items() if x in behind and not x.is_constant}
    is_small = all(is_fixed(x.size) and x.size <= MOST_SIZES for x in sources.values())
    if direct and is_small and need.use == "sizes" and need.value.dtype in (INT32, INT64):
        cut.measured |= dict.fromkeys(direct)
        return True
    if is_tracing() and need.use != "data" and not any(inputs_behind(need.value)):
        return False  # it follows from the sizes, so a lowering for each of them can fold it
    if sources and is_small and need.use != "data":
        cut.fixed |= dict.fromkeys(sources)
        if direct:
            return True
    elif all(map(_can_cross, operands.values())):
        cut.operands |= dict.fromkeys(operands)
        cut.results += [name for name in stop.outputs if name not in cut.results]
    else:
        return False
    if stop.is_compound:
        where = f"{need.refusal.operator} {need.refusal.place}"
        part = "that whole node" if stop.outputs[0] in cut.results else "that value"
        warn_of_numpy(f"{where} needs a value from inside {stop.name}, so {part}")
    return True
