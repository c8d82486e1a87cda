"""A graph made ready to run."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import TosaError, error_for, malformed
from tosakit.ir.extents import Sizes
from tosakit.ir.graph import Graph
from tosakit.limits import LOOP_TURNS
from tosakit.numerics.dtypes import Array
from tosakit.reference.custom import CustomOperator
from tosakit.reference.interpreter import Interpreter, Observer
from tosakit.reference.variables import VariableState
from tosakit.runtime.boundary import (
    by_name,
    require_fitting_state,
    take_inputs,
    take_variables,
    with_own_memory,
)
from tosakit.runtime.cores import available_cores
from tosakit.runtime.direct import DirectRun, direct_run
from tosakit.runtime.locks import ForkSafeLock
from tosakit.runtime.model import Binding, Model, SizedBinding, Stages, TosaModel, as_model
from tosakit.runtime.specialisation import (
    Program,
    Specialisation,
    binding_key,
    binding_names,
    specialise,
    specialise_for_any_size,
)
from tosakit.validate.target import Target

if TYPE_CHECKING:
    from tosakit.runtime.fast import FastProgram

ENGINES = ("auto", "reference", "fast")

_SPECIALISATIONS_KEPT = 16
_STAGES_KEPT = 64

Prepared = tuple[
    Specialisation, dict[str, Array], Sizes, Callable[[dict[str, Array]], dict[str, Array]]
]
"""What runs a call, its arrays and sizes, and what turns its outputs into the model's."""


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
        graph: Model | Graph,
        threads: int | None = None,
        engine: str = "auto",
        *,
        level: str = "none",
        intermediates: bool = False,
        custom: Mapping[str, CustomOperator] | None = None,
        variables: Mapping[str, ArrayLike] | None = None,
        loop_limit: int | None = None,
    ) -> None:
        model = self._model = as_model(graph, "a Session")
        if engine not in ENGINES:
            raise malformed(
                "option", f"unknown engine {engine!r}; choose from {', '.join(ENGINES)}"
            )
        for name, count in (("threads", threads), ("loop_limit", loop_limit)):
            if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
                raise malformed("option", f"{name} is {count!r}; it must be an integer from 1 up")
        self._threads = threads or available_cores()
        self._engine = engine
        self._target = Target.parse(None, None, level)
        self._intermediates = intermediates
        self._custom = dict(custom or {})
        self._loop_limit = loop_limit or LOOP_TURNS.value
        self._state = VariableState(take_variables(model, variables or {}))
        self._first_state = dict(self._state)
        self._state_lock = ForkSafeLock()
        self._direct: DirectRun | None = None
        self._seeks_direct_run = engine != "reference" and not model.awaits
        this = weakref.proxy(self)  # so that a dropped session frees its memory at once
        options: dict[str, Any] = {"target": self._target, "program": lambda x: this._program(x)}
        self._specialise = lru_cache(_SPECIALISATIONS_KEPT)(partial(specialise, **options))
        self._static_stage = lru_cache(_STAGES_KEPT)(partial(specialise, **options))
        self._for_any_size = lru_cache(_STAGES_KEPT)(partial(specialise_for_any_size, **options))
        if isinstance(model, TosaModel) and not any(binding_names(model.graph)):
            self._specialise(model.graph, (), ())
        elif problems := model.problems(self._target):
            raise error_for(problems)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts from the variables as they are now, and shares no state."""
        restored = partial(
            Session,
            level=self._target.level.name,
            intermediates=self._intermediates,
            custom=self._custom,
            variables=self._first_state,
            loop_limit=self._loop_limit,
        )
        return restored, (self._model, self._threads, self._engine), self.variables

    def __setstate__(self, variables: Mapping[str, Array]) -> None:
        self._state.update(take_variables(self._model, variables))

    @property
    def variables(self) -> dict[str, Array]:
        """A copy of the present value of each variable that has one."""
        declared = self._model.variables
        initial = {name: each.data.array for name, each in declared.items() if each.data}
        with self._state_lock:
            return {name: array.copy() for name, array in (initial | self._state).items()}

    def reset(self) -> None:
        """Give each variable the value that it had before the first run."""
        with self._state_lock:
            self._state.assign(self._first_state)

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | None = None,
        *,
        observe: Observer | None = None,
    ) -> dict[str, Array]:
        """The outputs by name, in the graph's order.

        `inputs` are by name, or in the order of `graph.inputs`.
        `observe(name, array)` is called with each tensor of the entry block as it is computed;
        the array is only valid during the call.

        Raises:
            UnusableError: An input is missing, or has the wrong shape, type or range.
            UnpredictableError: The data breaks a REQUIRE.
            InvalidGraphError: The data breaks an ERROR_IF.
        """
        if self._direct and observe is None and (outputs := self._direct(inputs)) is not None:
            return outputs
        inputs = by_name(self._model, {} if inputs is None else inputs)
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
        specialisation, arrays, _, _ = self._prepare(inputs, observed=False)
        return specialisation.program, specialisation.program_inputs(arrays)

    def _prepare(self, inputs: Mapping[str, ArrayLike], observed: bool) -> Prepared:
        """For profiling: how these inputs run on one graph."""
        sized = self._bind_any_size(inputs, observed)
        return self._prepare_whole(inputs, None if isinstance(sized, Stages) else sized)

    def _bind_any_size(
        self, inputs: Mapping[str, ArrayLike], observed: bool
    ) -> SizedBinding | Stages | None:
        """A run that is observed or on the reference engine has a static graph of its own."""
        is_plain = not observed and self._engine != "reference"
        return self._model.bind_any_size(inputs) if is_plain else None

    def _prepare_whole(
        self, inputs: Mapping[str, ArrayLike], sized: SizedBinding | None
    ) -> Prepared:
        prepared = sized and self._prepare_sized(sized)
        return prepared or self._prepare_static(self._model.bind(inputs))

    def _prepare_sized(self, sized: SizedBinding) -> Prepared | None:
        specialisation = self._for_any_size(sized.graph, sized.shapes).at(sized.sizes)
        return (specialisation, sized.inputs, sized.sizes, sized.finish) if specialisation else None

    def _prepare_static(self, binding: Binding) -> Prepared:
        graph, given, finish = binding
        arrays = take_inputs(graph, given)
        return self._specialise(graph, *binding_key(graph, arrays)), arrays, (), finish

    def _prepare_stage(self, binding: Binding | SizedBinding) -> Prepared | None:
        if isinstance(binding, SizedBinding):
            return self._prepare_sized(binding)
        graph, given, finish = binding
        return self._static_stage(graph, (), ()), take_inputs(graph, given), (), finish

    def _run(self, inputs: Mapping[str, ArrayLike], observe: Observer | None) -> dict[str, Array]:
        try:
            sized = self._bind_any_size(inputs, observe is not None)
            if isinstance(sized, Stages):
                if (outputs := sized.run(self._run_stage, None)) is not None:
                    return outputs
                sized = None
            specialisation, arrays, sizes, finish = self._prepare_whole(inputs, sized)
            outputs = finish(self._run_graph(specialisation, arrays, observe, sizes))
        except TosaError as error:
            raise error.in_file(self._model.source) from error.__cause__
        if self._seeks_direct_run and observe is None and not sizes:
            self._seek_direct_run(specialisation, inputs, outputs)
        return outputs

    def _seek_direct_run(
        self,
        specialisation: Specialisation,
        inputs: Mapping[str, ArrayLike],
        outputs: dict[str, Array],
    ) -> None:
        """Once, after the first run on kernels that was given the declared inputs and no others."""
        executable = cast("FastProgram", specialisation.program).loaded
        declared = {port.name: port.shape for port in self._model.inputs}
        if executable and declared == {name: np.shape(x) for name, x in inputs.items()}:
            self._seeks_direct_run = False
            graph = specialisation.graph
            if not graph.variables and not any(binding_names(self._model.graph)):
                self._direct = direct_run(self._model, executable, outputs)

    def _run_stage(self, binding: Binding | SizedBinding) -> dict[str, Array] | None:
        if not (prepared := self._prepare_stage(binding)):
            return None
        specialisation, arrays, sizes, finish = prepared
        return finish(self._run_graph(specialisation, arrays, None, sizes))

    def _run_graph(
        self,
        specialisation: Specialisation,
        arrays: dict[str, Array],
        observe: Observer | None,
        sizes: Sizes,
    ) -> dict[str, Array]:
        def run() -> dict[str, Array]:
            return with_own_memory(specialisation.run(arrays, observe, sizes), arrays)

        if not specialisation.graph.variables:
            return run()
        with self._state_lock:
            require_fitting_state(specialisation.graph, self._state)
            return self._state.all_or_nothing(run)

    def _program(self, graph: Graph) -> Program:
        interpreter = Interpreter(
            graph, self._target.level, self._loop_limit, self._custom, self._state
        )
        if self._engine == "reference":
            return interpreter
        from tosakit.runtime.fast import FastProgram

        return FastProgram(graph, interpreter, threads=self._threads, eager=self._engine == "fast")
