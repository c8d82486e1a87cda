"""The parts of `GraphBuilder` that do not follow from the operators' definitions."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tosakit.building import arguments
from tosakit.building.arguments import Data, ElementType
from tosakit.building.calls import add_call
from tosakit.building.methods import OperatorMethods
from tosakit.building.scope import GraphValue, Scope
from tosakit.errors import malformed
from tosakit.formats.tosa import require_writable
from tosakit.ir.graph import Block, Constant, Graph, Tensor
from tosakit.ir.types import TensorType, type_named
from tosakit.numerics.containers import as_array
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.model import Model, TosaModel
from tosakit.symbolic.rescaling import fixed_point
from tosakit.transform.builder import Builder
from tosakit.transform.rewriter import renamed
from tosakit.upgrade import convert
from tosakit.validate.analysis import analyze
from tosakit.versions import Version

BlockFunction = Callable[..., Data | Sequence[GraphValue] | None]
"""Given a value for each of a block's inputs, it returns one output, a tuple, or nothing."""


class GraphBuilder(OperatorMethods):
    """Makes a TOSA graph. Each operator is a method, which checks its arguments at once.

    Args:
        version: "1.0", "1.1" or "0.80". For 0.80 the operators are those of 1.0, and `finish`
            converts them.
    """

    def __init__(self, version: str = "1.0") -> None:
        self._version = Version.parse(version)
        require_writable(self._version)
        self._main = self._scope = Scope(Builder(max(self._version, Version.V1_0)))
        self._calls = count()

    def input(self, name: str, shape: Sequence[int], dtype: ElementType) -> GraphValue:
        """The graph's next input."""
        self._require_free(name)
        return GraphValue(self._main.builder.input(_declared(shape, dtype), name=name), self._main)

    def const(
        self, values: ArrayLike, dtype: ElementType | None = None, *, name: str | None = None
    ) -> GraphValue:
        """A constant. By default it has the array's type; int64 becomes int32, and float64 fp32."""
        with self._adding() as builder:
            array, declared = _typed(values, dtype, name or "values")
            builder.check("CONST_SHAPE" if declared.dtype is DType.SHAPE else "CONST", declared)
            return self._value(builder.const(array, declared, arguments.result_name(name)))

    def const_shape(self, values: Sequence[int], *, name: str | None = None) -> GraphValue:
        """A shape value. A list of integers does as well wherever an operator takes one."""
        return self.const(arguments.integers(values, "values"), "shape", name=name)

    def rescale(
        self,
        input: Data,
        scale: ArrayLike | None = None,
        dtype: ElementType = "int8",
        *,
        input_zp: Data = 0,
        output_zp: Data = 0,
        rounding_mode: Literal["SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"] = "SINGLE_ROUND",
        multiplier: Data | None = None,
        shift: Data | None = None,
        scale32: bool | None = None,
        input_unsigned: bool = False,
        output_unsigned: bool = False,
        name: str | None = None,
    ) -> GraphValue:
        """RESCALE: `(input - input_zp) * scale + output_zp`, rounded and saturated to `dtype`.

        `scale` is a real number, or one for each channel. Give `multiplier` and `shift` in its
        place to choose the fixed-point form yourself. The multiplier has 32 bits, or 16 if the
        input is int48 or `scale32` is false.
        """
        x = self._as_value(input)
        scale32 = x.tensor.type.dtype is not DType.INT48 if scale32 is None else scale32
        if scale is not None and multiplier is None and shift is None:
            multiplier, shift = _fixed_point(scale, 31 if scale32 else 15)
        elif scale is not None or multiplier is None or shift is None:
            raise malformed("argument", "rescale takes a scale, or else a multiplier and a shift")
        if not isinstance(multiplier, GraphValue):
            width = type_named("int32" if scale32 else "int16")
            values = np.atleast_1d(arguments.converted(multiplier, width, "multiplier"))
            multiplier = self.const(values, width.element)
        given = {
            "input": x,
            "multiplier": multiplier,
            "shift": shift,
            "input_zp": _zero_point(input_zp, x.tensor.type, input_unsigned),
            "output_zp": _zero_point(output_zp, arguments.element_type(dtype), output_unsigned),
            "scale32": scale32,
            "rounding_mode": rounding_mode,
            "per_channel": multiplier.shape != (1,),
            "input_unsigned": input_unsigned,
            "output_unsigned": output_unsigned,
        }
        return self._call("RESCALE", **given, dtype=dtype, name=name)[0]

    def cond_if(
        self, condition: Data, then_graph: BlockFunction, else_graph: BlockFunction, *inputs: Data
    ) -> tuple[GraphValue, ...]:
        """COND_IF: the outputs of `then_graph(*inputs)` or of `else_graph(*inputs)`.

        Each function is called once, now. It may also use the values that exist already.
        """
        values = list(map(self._as_value, inputs))
        branches = {"then_graph": then_graph, "else_graph": else_graph}
        return self._call_blocks("COND_IF", [self._as_value(condition)], values, branches)

    def while_loop(
        self, cond_graph: BlockFunction, body_graph: BlockFunction, *inputs: Data
    ) -> tuple[GraphValue, ...]:
        """WHILE_LOOP: `while cond_graph(*state): state = body_graph(*state)`, from `inputs`.

        Each function is called once, now. It may also use the values that exist already.
        """
        values = list(map(self._as_value, inputs))
        parts = {"cond_graph": cond_graph, "body_graph": body_graph}
        return self._call_blocks("WHILE_LOOP", [], values, parts)[: len(values)]

    def variable(
        self, name: str, initial: ArrayLike, dtype: ElementType | None = None
    ) -> GraphValue:
        """State that lasts from one run of a session to the next."""
        self._require_free(name)
        array, declared = _typed(initial, dtype, name)
        with self._adding() as builder:
            builder.check("VARIABLE", declared)
        tensor = self._main.builder.declare(declared, name, data=Constant.of(array), variable=name)
        return GraphValue(tensor, self._main)

    def variable_read(self, variable: GraphValue) -> GraphValue:
        """What a variable holds now. An operator that is given a variable reads it too."""
        with self._adding():
            return self._value(self._scope.read(_require_variable(variable)))

    def variable_write(self, variable: GraphValue, value: Data) -> None:
        """Give a variable the value that later reads, and later runs, will find."""
        state = self._scope.local(_require_variable(variable))
        value = self._as_value(value, state.type.element)
        with self._adding() as builder:
            source = self._scope.read(value)
            builder.check("VARIABLE_WRITE", state.type, source)
            builder.node("IDENTITY", [source], [state])  # the only form that Arm's model takes

    def custom(
        self,
        operator_name: str,
        inputs: Sequence[Data],
        outputs: Sequence[tuple[Sequence[int], ElementType]],
        *,
        domain_name: str = "",
        implementation_attrs: bytes = b"",
    ) -> tuple[GraphValue, ...]:
        """CUSTOM, with a shape and a type for each output. A session is given its function."""
        values = list(map(self._as_value, arguments.listed(inputs, "inputs")))
        if not all(isinstance(x, Sized) and len(x) == 2 for x in outputs):
            raise malformed("argument", "outputs must be a list of (shape, dtype) pairs")
        given = {
            "operator_name": operator_name,
            "domain_name": domain_name,
            "implementation_attrs": implementation_attrs,
        }
        with self._adding() as builder:
            attributes = builder.operator("CUSTOM").attributes
            results = builder.add_checked(
                "CUSTOM",
                list(map(self._scope.read, values)),
                [_declared(*each) for each in outputs],
                **{it.name: arguments.attribute_value(it, given[it.name]) for it in attributes},
            )
        return tuple(map(self._value, results))

    def finish(self, outputs: Mapping[str, Data]) -> Model:
        """The graph with these outputs, under these names. The builder can still be used."""
        if self._scope is not self._main:
            raise malformed("argument", "finish is called inside a branch or a loop")
        if not isinstance(outputs, Mapping) or not outputs:
            raise malformed("argument", "finish takes a dict from output names to values")
        builder, values = self._main.builder, list(map(self._as_value, outputs.values()))
        with self._adding():
            main = self._main.block(values)
        for name in outputs:
            is_state = name in main.tensors and main.tensors[name].variable
            if not isinstance(name, str) or not name or name in main.inputs or is_state:
                raise malformed("argument", f"the output {name!r} needs a name of its own")
        main = renamed(main, dict(zip(main.outputs, outputs, strict=True)))
        graph = Graph(builder.version, {builder.name: main, **builder.blocks})
        if self._version is not graph.version:
            return TosaModel(convert(graph, self._version))
        return TosaModel(analyze(graph).valid_graph())

    def _call(self, op: str, /, **given: Any) -> tuple[GraphValue, ...]:
        with self._adding() as builder:
            return tuple(map(self._value, add_call(self._scope, builder.operator(op), given)))

    def _call_blocks(
        self,
        op: str,
        leading: Sequence[GraphValue],
        inputs: Sequence[GraphValue],
        functions: Mapping[str, BlockFunction],
    ) -> tuple[GraphValue, ...]:
        number, blocks = next(self._calls), self._main.builder.blocks
        names = {role: f"{role.removesuffix('_graph')}_{number}" for role in functions}
        with _undone_on_error(blocks):
            traced = {role: self._trace(names[role], functions[role], inputs) for role in names}
            captured = list(dict.fromkeys(x for it, _ in traced.values() for x in it.captured))
            for role, (scope, outputs) in traced.items():
                passed_on = captured if role == "body_graph" else []
                last = blocks[names[role]] = scope.block([*outputs, *passed_on], captured)
            with self._adding() as builder:
                operands = [self._scope.read(each) for each in (*leading, *inputs, *captured)]
                types = [last.tensors[name].type for name in last.outputs]
                return tuple(map(self._value, builder.add_checked(op, operands, types, **names)))

    def _trace(
        self, name: str, function: BlockFunction, inputs: Sequence[GraphValue]
    ) -> tuple[Scope, list[GraphValue]]:
        if not callable(function):
            raise malformed("argument", f"a branch or a loop takes functions, not {function!r}")
        outer, main = self._scope, self._main.builder
        scope = self._scope = Scope(Builder(main.version, name), outer)
        scope.builder.blocks = main.blocks
        try:
            parameters = [self._value(scope.builder.input(x.tensor.type)) for x in inputs]
            outputs = map(self._as_value, _outputs(function(*parameters)))
            # Reading them captures those that come straight from outside.
            return scope, [self._value(scope.read(each)) for each in outputs]
        finally:
            self._scope = outer

    @contextmanager
    def _adding(self) -> Iterator[Builder]:
        """Nodes that are added inside record the user's line, for the messages of a run."""
        builder, frame = self._scope.builder, inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").startswith(("tosakit.", "contextlib")):
            frame = frame.f_back
        builder.location = frame and f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        yield builder

    def _value(self, tensor: Tensor) -> GraphValue:
        return GraphValue(tensor, self._scope)

    def _as_value(self, given: Data, dtype: ElementType | None = None) -> GraphValue:
        return given if isinstance(given, GraphValue) else self.const(given, dtype)

    def _require_free(self, name: str) -> None:
        if not isinstance(name, str) or not name or self._main.builder.has_tensor(name):
            raise malformed("argument", f"{name!r} must be a name that no other tensor has")


def _declared(shape: Sequence[int], dtype: ElementType) -> TensorType:
    declared = arguments.element_type(dtype, arguments.integers(shape, "shape"))
    if min(declared.shape, default=1) < 1:
        raise malformed("argument", f"shape is {list(shape)}; each size must be at least 1")
    return declared


def _typed(values: ArrayLike, dtype: ElementType | None, name: str) -> tuple[Array, TensorType]:
    array = as_array(values, name)
    element = arguments.natural_type(array, name).label if dtype is None else dtype
    declared = arguments.element_type(element, array.shape)
    return arguments.converted(array, declared, name), declared


def _fixed_point(scale: ArrayLike, bits: int) -> tuple[Array, Array]:
    factors, most = np.atleast_1d(as_array(scale, "scale")), 2 ** (bits - 3)
    if factors.dtype.kind not in "iuf" or not ((factors >= 0) & (factors <= most)).all():
        raise malformed("argument", f"scale is {scale!r}; it must be from 0 to {most:,}")
    return fixed_point(factors, bits)


def _zero_point(given: Data, declared: TensorType, is_unsigned: bool) -> Data:
    """An unsigned one is held as the same bits in the signed type."""
    if isinstance(given, GraphValue) or not is_unsigned or declared.dtype.bits not in (8, 16):
        return given
    unsigned = type_named(f"uint{declared.dtype.bits}")
    return arguments.converted(given, unsigned, "zero point").view(f"int{declared.dtype.bits}")


def _require_variable(given: GraphValue) -> GraphValue:
    if not isinstance(given, GraphValue) or not given.tensor.variable:
        raise malformed("argument", f"{given!r} is not a variable; make one with `variable`")
    return given


def _outputs(returned: Any) -> Sequence[Data]:
    """Of a block's function. A list of numbers is one output."""
    if returned is None:
        return []
    is_list = isinstance(returned, list) and any(isinstance(x, GraphValue) for x in returned)
    return returned if is_list or isinstance(returned, tuple) else [returned]


@contextmanager
def _undone_on_error(blocks: dict[str, Block]) -> Iterator[None]:
    """In a notebook, a builder is used again after an error."""
    before = set(blocks)
    try:
        yield
    except BaseException:
        for name in blocks.keys() - before:
            del blocks[name]
        raise
