"""The short way through a run, for a graph so small that Python would be most of its time."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tosakit.errors import TosaError
from tosakit.ir.graph import Graph
from tosakit.numerics.containers import NARROWER_THAN_THEIR_DTYPES
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import Model

if TYPE_CHECKING:
    from tosakit.runtime.executor import Executable

_MOST_BYTES = 1 << 18
"""Of inputs and outputs. Copying more would take longer than the usual way."""

DirectRun = Callable[[Any], dict[str, Array] | None]
"""Gives None, and has changed nothing, where a run must take the usual way."""


def direct_run(
    model: Model, executable: "Executable", outputs: Mapping[str, Array]
) -> DirectRun | None:
    """For a static model without state whose ports are its graph's, bit for bit.

    `outputs` are those of a run that took the usual way to this code.
    """
    graph, schedule = executable.graph, executable.schedule
    ports = model.inputs
    if [port.name for port in ports] != list(schedule.inputs):
        return None
    if outputs.keys() != schedule.outputs.keys():
        return None
    if (
        sum(x.buffer.bytes for x in (*schedule.inputs.values(), *schedule.outputs.values()))
        > _MOST_BYTES
    ):
        return None
    given = {port.name: np.empty(port.sizes or (), port.dtype) for port in ports}
    # Wide integers are lowered by their values, and narrow ones have values that are not allowed.
    if any(x.itemsize > 4 or x.dtype == np.uint32 for x in given.values()):
        return None
    if any(graph.main.tensors[name].type.dtype in NARROWER_THAN_THEIR_DTYPES for name in given):
        return None
    if not all(_has_same_bits(graph, *port) for port in (*given.items(), *outputs.items())):
        return None
    results = {name: np.empty_like(x) for name, x in outputs.items()}
    start = executable.bound([*given.values(), *map(results.__getitem__, schedule.outputs)])
    return _runner(given, results, start, model.source)


def _has_same_bits(graph: Graph, name: str, array: Array) -> bool:
    held = graph.main.tensors[name].type
    are_integers = array.dtype.kind in "iu" and held.numpy.kind in "iu"
    is_alike = array.dtype == held.numpy or are_integers
    return is_alike and (array.size, array.itemsize) == (held.size, held.numpy.itemsize)


def _runner(
    given: dict[str, Array], results: dict[str, Array], start: Callable[[], int], source: str | None
) -> DirectRun:
    """A closure, since each attribute that is looked up counts here."""
    count, names = len(given), list(given)
    slots = [(name, slot.shape, slot.dtype, slot) for name, slot in given.items()]
    copies = [(name, result.copy) for name, result in results.items()]
    idle = [start]

    def run(inputs: Any) -> dict[str, Array] | None:
        if type(inputs) is not dict:
            if type(inputs) not in (list, tuple) or len(inputs) != count:
                return None
            inputs = dict(zip(names, inputs, strict=True))
        if len(inputs) != count:
            return None
        try:
            start = idle.pop()
        except IndexError:  # another thread is running it
            return None
        outputs = None
        for name, shape, dtype, slot in slots:
            array = inputs.get(name)
            if type(array) is not np.ndarray or array.dtype != dtype or array.shape != shape:
                break
            slot[...] = array
        else:
            try:
                is_flagged = start()
            except TosaError as error:  # raised between kernels, when no worker is busy
                idle.append(start)
                raise error.in_file(source) from error.__cause__
            if not is_flagged:
                outputs = {}
                for name, copy in copies:
                    outputs[name] = copy()
        # Not after other exceptions, when workers may still be using its memory.
        idle.append(start)
        return outputs

    return run
