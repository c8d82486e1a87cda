"""Running a graph with variables on kernels, so that a run that fails changes none of them."""

from collections.abc import Mapping

import numpy as np

from tosakit.compiler.in_place import RowBackup
from tosakit.compiler.schedule import Schedule
from tosakit.ir.extents import Sizes
from tosakit.ir.graph import Graph
from tosakit.kernels.library import Library
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.executor import Executable
from tosakit.transform.variables import StatelessGraph


class StatefulExecutable(Executable):
    """A variable that only SCATTERs change is updated where it lies, with a backup of those rows.

    Any other gets its new value in a new array. Runs must take turns.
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
        results = None
        try:
            results = super().run(arrays | self._saved_inputs, seconds, sizes)
        finally:
            if results is None:
                self._undo(arrays)
        return None if results is None else self._commit(arrays, results)

    def _value(self, variable: str, is_changed: bool) -> Array | None:
        value, initial = self._state.get(variable), self._original.variables[variable].data
        if value is None and initial:
            value = initial.array
        if value is None or not is_changed:
            return None if value is None else np.ascontiguousarray(value)
        for backup in self.schedule.backups[self._stateless.inputs[variable]]:
            self._saved[backup.indices].fill(-1)
        return value if value is self._own.get(variable) else np.array(value, order="C")

    def _undo(self, arrays: Mapping[str, Array]) -> None:
        for name, backups in self.schedule.backups.items():
            arrays[name].flags.writeable = True
            for backup in reversed(backups):
                self._restore(backup, arrays[name])
            arrays[name].flags.writeable = False

    def _restore(self, backup: RowBackup, variable: Array) -> None:
        indices = self._saved[backup.indices]
        places = np.nonzero(indices >= 0)
        values = backup.values.array(variable.reshape(-1).view(np.uint8))
        values[places[0], indices[places]] = self._saved[backup.rows][places]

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
