"""Running a graph with variables on kernels, so that a run that fails changes none of them."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from tosakit.compiler.in_place import RowBackup
from tosakit.compiler.schedule import Schedule
from tosakit.compiler.views import View
from tosakit.ir.extents import Sizes
from tosakit.ir.graph import Graph
from tosakit.kernels.library import Library
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.executor import Executable
from tosakit.transform.variables import StatelessGraph


class StatefulExecutable(Executable):
    """A variable that only SCATTERs change is updated where it lies, with a backup of those rows.

    Any other gets its new value in a new array. Runs must take turns. After an exception,
    `VariableState.all_or_nothing` puts the rows back.
    """

    def __init__(
        self,
        schedule: Schedule,
        library: Library,
        interpreter: Interpreter,
        threads: int,
        stateless: StatelessGraph,
        original: Graph,
    ) -> None:
        super().__init__(schedule, library, interpreter, threads)
        self._stateless = stateless
        self._original = original
        self._state = interpreter.variables
        self._own: dict[str, Array] = {}
        """The values that were made here. Nobody else holds those, so they may be changed."""
        views = (view for each in schedule.backups.values() for x in each for view in x[1:])
        names = {view: name for name, view in schedule.inputs.items()}
        self._saved = {view: np.empty(view.shape, view.buffer.type.numpy) for view in views}
        self._saved_inputs = {names[view]: array for view, array in self._saved.items()}

    def run(
        self, inputs: Mapping[str, Array], seconds: list[float] | None = None, sizes: Sizes = ()
    ) -> dict[str, Array] | None:
        stateless, main = self._stateless, self._original.main
        given = dict(zip(stateless.graph.main.inputs, map(inputs.get, main.inputs), strict=False))
        for variable, name in stateless.inputs.items():
            given[name] = self._value(variable, name in self.schedule.backups)
        arrays = {name: array for name, array in given.items() if array is not None}
        if len(arrays) < len(given):  # the reference engine sees whether it is read too soon
            return None
        changed = [(arrays[name], each) for name, each in self.schedule.backups.items()]
        self._state.put_back = partial(_put_back, changed, self._saved)
        if (results := super().run(arrays | self._saved_inputs, seconds, sizes)) is None:
            self._state.put_back()
            return None
        return self._commit(arrays, results)

    def _value(self, variable: str, is_changed: bool) -> Array | None:
        value, initial = self._state.get(variable), self._original.variables[variable].data
        if value is None and initial:
            value = initial.array
        if value is None or not is_changed:
            return None if value is None else np.ascontiguousarray(value)
        for backup in self.schedule.backups[self._stateless.inputs[variable]]:
            self._saved[backup.indices].fill(-1)
        return value if value is self._own.get(variable) else np.array(value, order="C")

    def _commit(self, arrays: Mapping[str, Array], results: dict[str, Array]) -> dict[str, Array]:
        stateless = self._stateless
        for variable, name in stateless.outputs.items():
            if stateless.inputs[variable] in self.schedule.backups:
                value = self._own[variable] = arrays[stateless.inputs[variable]]
            else:
                value = results[name]
            value.flags.writeable = False  # so that it is copied on its way to a caller
            self._state[variable] = value
        seen = {stateless.names[name]: x for name, x in results.items() if name in stateless.names}
        outputs = zip(self._original.main.outputs, stateless.graph.main.outputs, strict=False)
        return seen | {name: results[own] for name, own in outputs}


def _put_back(
    changed: Sequence[tuple[Array, Sequence[RowBackup]]], saved: Mapping[View, Array]
) -> None:
    """Give variables the rows that a run has saved so far. Doing it twice does no harm."""
    for variable, backups in changed:
        variable.flags.writeable = True
        for backup in reversed(backups):
            indices = saved[backup.indices]
            places = np.nonzero(indices >= 0)
            values = backup.values.array(variable.reshape(-1).view(np.uint8))
            values[places[0], indices[places]] = saved[backup.rows][places]
        variable.flags.writeable = False
