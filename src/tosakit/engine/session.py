"""A graph made ready to run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from tosakit.engine.boundary import take_inputs, take_variables, with_own_memory
from tosakit.engine.locks import ForkSafeLock
from tosakit.errors import TosaError, malformed, unsupported
from tosakit.ir.graph import Graph, require_graph
from tosakit.ir.types import Shape
from tosakit.limits import LOOP_TURNS, TENSOR_BYTES
from tosakit.numerics.containers import as_array
from tosakit.numerics.dtypes import Array, DType
from tosakit.reference.custom import CustomOperator
from tosakit.reference.interpreter import Interpreter, Observer
from tosakit.validate.analysis import analyze
from tosakit.validate.shapes import require_admitted
from tosakit.validate.target import Target
from tosakit.versions import Version

ENGINES = ("auto", "reference", "fast")

_SPECIALISATIONS_KEPT = 16

_ByInput = tuple[tuple[str, Shape], ...]


class Program(Protocol):
    """An engine, set up for one static graph."""

    def run(
        self, inputs: Mapping[str, Array], observe: Observer | None = None
    ) -> dict[str, Array]: ...


@dataclass(frozen=True, slots=True)
class _Specialisation:
    """The user's graph with every shape known, and the program that runs its upgraded form."""

    graph: Graph
    upgraded: Graph
    program: Program

    def run(self, inputs: Mapping[str, Array], observe: Observer | None) -> dict[str, Array]:
        if self.upgraded.upgraded_from is None:
            return self.program.run(inputs, observe)

        def observe_own(name: str, array: Array) -> None:
            if observe and name in self.graph.main.tensors:
                observe(name, _seen_from(self.graph, name, array))

        outputs = self.program.run(self.program_inputs(inputs), observe and observe_own)
        return {name: _seen_from(self.graph, name, x) for name, x in outputs.items()}

    def program_inputs(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: _seen_from(self.upgraded, name, x) for name, x in inputs.items()}


def _seen_from(graph: Graph, name: str, array: Array) -> Array:
    """An upgrade may change a tensor's signedness, or give a scalar shape value an axis."""
    declared = graph.main.tensors[name].type
    if declared.dtype.is_integer:
        return array.view(declared.numpy).reshape(declared.shape)
    return array


class Session:
    """Runs a graph. It may be shared between threads.

    Args:
        graph: From `tosakit.load`. One that is not valid raises here.
        threads: How many the fast engine may use; by default, one per available core.
        engine: "reference" (NumPy), "fast" (generated code), or "auto" to compile when it pays.
        level: "none" or "8k".
        intermediates: Have `run` return every tensor of the entry block, after the outputs.
        custom: The functions of CUSTOM operators, by `name` or `domain::name`. Each is given the
            list of input arrays and the `implementation_attrs` bytes, and returns the outputs.
        variables: Values for variables to start from, in place of the graph's.
        loop_limit: The most turns that one WHILE_LOOP may take before the run ends in an error;
            by default a million, or TOSAKIT_MAX_LOOP_TURNS.
    """

    def __init__(
        self,
        graph: Graph,
        threads: int | None = None,
        engine: str = "auto",
        *,
        level: str = "none",
        intermediates: bool = False,
        custom: Mapping[str, CustomOperator] | None = None,
        variables: Mapping[str, ArrayLike] | None = None,
        loop_limit: int | None = None,
    ) -> None:
        require_graph(graph, "a Session")
        if engine not in ENGINES:
            raise malformed(
                "option", f"unknown engine {engine!r}; choose from {', '.join(ENGINES)}"
            )
        for name, count in (("threads", threads), ("loop_limit", loop_limit)):
            if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
                raise malformed("option", f"{name} is {count!r}; it must be an integer from 1 up")
        self._graph = graph
        self._threads = threads or available_cores()
        self._engine = engine
        self._target = Target.parse(None, None, level)
        self._intermediates = intermediates
        self._custom = dict(custom or {})
        self._loop_limit = loop_limit or LOOP_TURNS.value
        self._state = take_variables(graph, variables or {})
        self._state_lock = ForkSafeLock()
        self._specialise = lru_cache(_SPECIALISATIONS_KEPT)(self._build)
        if graph.frontend is None and not any(_binding_names(graph)):
            self._specialise(graph, (), ())
        else:
            analyze(graph, self._target).valid_graph()

    @property
    def variables(self) -> dict[str, Array]:
        """A copy of the present value of each variable that has one."""
        declared = self._graph.variables
        initial = {name: each.data.array for name, each in declared.items() if each.data}
        with self._state_lock:
            return {name: array.copy() for name, array in (initial | self._state).items()}

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, observe: Observer | None = None
    ) -> dict[str, Array]:
        """The outputs by name, in the graph's order.

        `observe(name, array)` is called with each tensor of the entry block as it is computed;
        the array is only valid during the call.

        Raises:
            UnusableError: An input is missing, or has the wrong shape, type or range.
            UnpredictableError: The data breaks a REQUIRE.
            InvalidGraphError: The data breaks an ERROR_IF.
        """
        inputs = {} if inputs is None else inputs
        if not isinstance(inputs, Mapping):
            raise malformed("input-name", "run takes a dict from input names to arrays")
        if not self._intermediates:
            return self._run(inputs, observe)
        kept: dict[str, Array] = {}

        def keep(name: str, array: Array) -> None:
            kept[name] = np.array(array)
            if observe:
                observe(name, array)

        outputs = self._run(inputs, keep)
        return outputs | {name: array for name, array in kept.items() if name not in outputs}

    def _program_for(self, inputs: Mapping[str, Array]) -> tuple[Program, dict[str, Array]]:
        """For profiling: the program that these inputs run on, and the arrays that it is given."""
        graph = self._graph
        if graph.frontend is not None:
            binding = graph.frontend.bind(inputs)
            graph, inputs = binding.graph, binding.inputs
        arrays = take_inputs(graph, inputs)
        specialisation = self._specialise(graph, *_binding_key(graph, arrays))
        return specialisation.program, specialisation.program_inputs(arrays)

    def _run(self, inputs: Mapping[str, ArrayLike], observe: Observer | None) -> dict[str, Array]:
        try:
            if self._graph.frontend is None:
                return self._run_graph(self._graph, inputs, observe)
            binding = self._graph.frontend.bind({k: as_array(x, k) for k, x in inputs.items()})
            return binding.finish(self._run_graph(binding.graph, binding.inputs, observe))
        except TosaError as error:
            raise error.in_file(self._graph.source) from error.__cause__

    def _run_graph(
        self, graph: Graph, inputs: Mapping[str, ArrayLike], observe: Observer | None
    ) -> dict[str, Array]:
        arrays = take_inputs(graph, inputs)
        specialisation = self._specialise(graph, *_binding_key(graph, arrays))
        if not graph.variables:
            return with_own_memory(specialisation.run(arrays, observe), arrays)
        with self._state_lock:
            before = dict(self._state)
            try:
                return with_own_memory(specialisation.run(arrays, observe), arrays)
            except BaseException:
                self._state.clear()  # a run that fails changes nothing
                self._state.update(before)
                raise

    def _build(self, graph: Graph, shapes: _ByInput, shape_values: _ByInput) -> _Specialisation:
        require_admitted(graph, dict(shapes))
        values = {name: np.array(value, np.int64) for name, value in shape_values}
        static = analyze(graph, self._target, dict(shapes), values).valid_graph()
        _require_allocatable(static)
        upgraded = static
        if static.version < Version.V1_0:
            from tosakit.upgrade import upgrade

            upgraded = upgrade(static)
            _require_allocatable(upgraded)  # it has tensors of its own
        return _Specialisation(static, upgraded, self._program(upgraded))

    def _program(self, graph: Graph) -> Program:
        interpreter = Interpreter(
            graph, self._target.level, self._loop_limit, self._custom, self._state
        )
        if self._engine == "reference":
            return interpreter
        from tosakit.engine.fast import FastProgram

        return FastProgram(graph, interpreter, threads=self._threads, eager=self._engine == "fast")


def _require_allocatable(graph: Graph) -> None:
    for block in graph.blocks.values():
        for name in block.producers:
            declared = block.tensors[name].type
            if block.tensors[name].data:
                continue
            if not declared.is_static:
                message = f"the shape of {name!r} depends on data, not only on input shapes"
                raise unsupported("dynamic-shape", message, file=graph.source)
            what = f"the size in bytes of {name!r}, {declared},"
            TENSOR_BYTES.enforce(declared.size * declared.numpy.itemsize, what, graph.source)


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _binding_names(graph: Graph) -> tuple[list[str], list[str]]:
    """The inputs whose shapes, and those whose values, decide the shapes of other tensors."""
    main = graph.main
    if main.is_static:
        return [], []
    declared = {name: main.tensors[name].type for name in main.inputs if name in main.tensors}
    return (
        [name for name, each in declared.items() if not each.is_static],
        [name for name, each in declared.items() if each.dtype is DType.SHAPE],
    )


def _binding_key(graph: Graph, inputs: Mapping[str, Array]) -> tuple[_ByInput, _ByInput]:
    if graph.main.is_static:
        return (), ()
    by_shape, by_value = _binding_names(graph)
    return (
        tuple((name, inputs[name].shape) for name in by_shape),
        tuple((name, tuple(inputs[name].ravel().tolist())) for name in by_value),
    )
