"""The bounds mode: what the specification lets an implementation give for each output."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from tosakit.ir.graph import Tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.precision import in_fp64, is_real
from tosakit.ops.accuracy import EXACT, Criterion, Tensors, Tolerance, Ulp
from tosakit.ops.call import Call
from tosakit.ops.definition import Trait
from tosakit.reference.interpreter import Interpreter, Observer

_DEFAULT_TOLERANCES = {DType.FP32: 1e-4, DType.FP16: 1e-2, DType.BF16: 8e-2}
_NARROW_TOLERANCE = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Expectation:
    """Everything needed to judge one tensor."""

    type: TensorType
    criterion: Criterion
    reference: Array
    """Real numbers are in fp64."""
    bounds: Array | None = None
    scales: str | None = None
    """For block-scaled values, the output that holds their scales, if that is a separate one."""

    @classmethod
    def of(cls, declared: TensorType, array: Array, criterion: Criterion = EXACT) -> "Expectation":
        """That a tensor matches `array`."""
        return cls(declared, criterion, in_fp64(array, declared.dtype))


def default_tolerance(dtype: DType) -> Tolerance:
    """For results computed in a floating-point type."""
    return Tolerance(_DEFAULT_TOLERANCES.get(dtype, _NARROW_TOLERANCE))


def criterion_of(op: Call, inputs: Sequence[Array]) -> Criterion:
    """The criterion of a call's first output."""
    accuracy = op.operator.accuracy
    if accuracy.criterion and (accuracy.integers or is_real(op.output.dtype)):
        return accuracy.criterion(op, *inputs)
    return EXACT


def expect_call(op: Call, inputs: Sequence[Array]) -> list[Expectation]:
    """The expectation for each output of one operator, on inputs that are taken to be exact."""
    accuracy, criterion = op.operator.accuracy, criterion_of(op, inputs)
    if criterion == EXACT:
        return list(map(Expectation.of, op.outputs, op.evaluate(inputs)))
    wide = [in_fp64(x, declared.dtype) for x, declared in zip(inputs, op.inputs, strict=True)]
    with np.errstate(all="ignore"):
        references = _listed(accuracy.reference(op, *wide)) if accuracy.reference else []
        needs_bounds = accuracy.bounds and criterion.needs_bounds
        bounds = _listed(accuracy.bounds(op, *wide)) if accuracy.bounds and needs_bounds else []
    references = references or op.evaluate(wide, precise=True)
    expected = [
        Expectation(declared, criterion, references[place], bounds[place] if bounds else None)
        for place, declared in enumerate(op.outputs)
    ]
    if op.outputs[-1].dtype is DType.FP8UE8M0:
        values, scales = expected
        return [replace(values, scales=op.node.outputs[1]), replace(scales, criterion=Ulp(1.0))]
    return expected


def _listed(tensors: Tensors) -> list[Array]:
    return [np.asarray(x) for x in (tensors if isinstance(tensors, list | tuple) else [tensors])]


@dataclass(frozen=True, slots=True)
class _Inexact:
    """What is known of a value that may differ from one right implementation to the next."""

    expect: Callable[[], Expectation] | None
    """Its bound, which only the first inexact operator on a path has."""
    is_rounded: bool = True
    """False where nothing was lost, so that later operators can count on the value."""


_UNBOUNDED = _Inexact(None)


@dataclass(eq=False)
class BoundsInterpreter(Interpreter):
    """An interpreter that also finds the expectation for each output of its last run.

    With `precise`, an output has the bound of the operator that made it, whatever came before.
    """

    expectations: dict[str, Expectation] = field(default_factory=dict)
    _inexact: dict[int, _Inexact] = field(default_factory=dict, init=False)
    """By the identity of the array, which control flow and IDENTITY keep."""
    _tolerance: float = field(default=0.0, init=False)
    _is_steered: bool = field(default=False, init=False)
    """Whether an inexact value has decided a condition."""

    def run(self, inputs: Mapping[str, Array], observe: Observer | None = None) -> dict[str, Array]:
        outputs = super().run(inputs, observe)
        self.expectations.update((name, self._expectation(name, x)) for name, x in outputs.items())
        return outputs

    def run_block(self, name: str, inputs: Sequence[Array]) -> list[Array]:
        outputs = super().run_block(name, inputs)
        self._is_steered |= any(x.dtype == bool and self._is_doubtful(x) for x in outputs)
        return outputs

    def _evaluate(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        outputs = super()._evaluate(op, inputs)
        if op.operator.subgraphs:
            is_steered = self._is_steered or any(map(self._is_doubtful, inputs[:1]))
            return [self._marked(x, _UNBOUNDED) for x in outputs] if is_steered else outputs
        criterion = criterion_of(op, inputs)
        if criterion != EXACT:
            real_types = (each.dtype for _, each in op.tensors() if is_real(each.dtype))
            shares = (default_tolerance(dtype).share for dtype in real_types)
            self._tolerance = max(self._tolerance, *shares, default_tolerance(DType.FP32).share)
        if any(map(self._is_doubtful, inputs)):
            return [self._marked(x, self._carried(op, inputs)) for x in outputs]
        if criterion == EXACT:
            return outputs
        expect = cache(partial(expect_call, op, inputs))
        is_rounded = not self.precise and not _is_lossless(criterion, outputs[0], expect)
        return [
            self._marked(x, _Inexact(partial(_one_of, expect, place), is_rounded))
            for place, x in enumerate(outputs)
        ]

    def _carried(self, op: Call, inputs: Sequence[Array]) -> _Inexact:
        expect = self._inexact.get(id(inputs[0]), _UNBOUNDED).expect
        if expect and Trait.MOVES_DATA in op.operator.traits:
            return _Inexact(partial(_moved, expect, op, inputs[1:]))
        return _UNBOUNDED

    def _write_variables(self, tensors: Sequence[Tensor], arrays: Sequence[Array]) -> None:
        super()._write_variables(tensors, arrays)
        for tensor, array in zip(tensors, arrays, strict=False):
            if tensor.variable and id(array) in self._inexact:
                state = self.variables[tensor.variable]
                self.variables[tensor.variable] = self._marked(state, self._inexact[id(array)])

    def _is_doubtful(self, array: Array) -> bool:
        return id(array) in self._inexact and self._inexact[id(array)].is_rounded

    def _marked(self, array: Array, inexact: _Inexact) -> Array:
        alias = array.view()  # the array itself may also be another, exact tensor
        self._inexact[id(alias)] = inexact
        weakref.finalize(alias, self._inexact.pop, id(alias), None)
        return alias

    def _expectation(self, name: str, array: Array) -> Expectation:
        declared, inexact = self.graph.main.tensors[name].type, self._inexact.get(id(array))
        if inexact is None:
            return Expectation.of(declared, array)
        expected = inexact.expect and inexact.expect()
        if expected and expected.scales in (None, *self.graph.main.outputs):
            return expected
        return Expectation.of(declared, array, Tolerance(self._tolerance))


def _is_lossless(
    criterion: Criterion, output: Array, expect: Callable[[], list[Expectation]]
) -> bool:
    """Whether an operator that must round to nearest had nothing to round."""
    if not isinstance(criterion, Ulp) or criterion.ulp > 0.5:
        return False
    with np.errstate(invalid="ignore"):
        return np.array_equal(real(output), expect()[0].reference, equal_nan=True)


def _one_of(expect: Callable[[], list[Expectation]], place: int) -> Expectation:
    return expect()[place]


def _moved(expect: Callable[[], Expectation], op: Call, arguments: Sequence[Array]) -> Expectation:
    def move(array: Array) -> Array:
        return op.evaluate([array, *arguments], precise=True)[0]

    source = expect()
    bounds = None if source.bounds is None else move(source.bounds)
    return replace(source, type=op.output, reference=move(source.reference), bounds=bounds)
