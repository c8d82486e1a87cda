"""Arrays on their way from a caller into an engine, and back."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import malformed
from tosakit.ir.graph import Block, Graph
from tosakit.numerics.containers import NARROWER_THAN_THEIR_DTYPES, to_natural
from tosakit.numerics.dtypes import Array
from tosakit.validate.shapes import require_known_inputs

if TYPE_CHECKING:
    from tosakit.runtime.model import Model

_MOST_NAMED = 8


def by_name(model: "Model", inputs: object) -> Mapping[str, ArrayLike]:
    """The inputs of a run, which may be a sequence in the order of the model's."""
    if isinstance(inputs, Mapping):
        return inputs
    if not isinstance(inputs, Sequence) or isinstance(inputs, str | bytes):
        message = "run takes a dict from input names to arrays, or a list of arrays"
        raise malformed("input-name", message)
    names = [port.name for port in model.inputs]
    if len(inputs) != len(names):
        listed = ", ".join(map(repr, names)) or "none"
        raise malformed("input-missing", f"{len(inputs)} arrays are given for the inputs {listed}")
    return dict(zip(names, inputs, strict=True))


def take_inputs(graph: Graph, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Exactly the graph's inputs, each checked and in its natural dtype."""
    main = graph.main
    if len(inputs) == len(main.inputs) and (ready := _ready(main, inputs)):
        return ready
    require_known_inputs(graph, inputs)
    if missing := [name for name in main.inputs if name not in inputs]:
        listed = ", ".join(
            f"{name!r} ({main.tensors[name].type})" for name in missing[:_MOST_NAMED]
        )
        if len(missing) > _MOST_NAMED:
            listed += f" and {len(missing) - _MOST_NAMED} more"
        raise malformed("input-missing", f"no data is given for {listed}", tensor=missing[0])
    return {name: to_natural(inputs[name], main.tensors[name].type, name) for name in main.inputs}


def _ready(block: Block, inputs: Mapping[str, ArrayLike]) -> dict[str, Array] | None:
    """The inputs if none needs any work: the usual case, and a small network takes microseconds."""
    ready = {}
    for name in block.inputs:
        array, declared = inputs.get(name), block.tensors[name].type
        if type(array) is not np.ndarray or declared.dtype in NARROWER_THAN_THEIR_DTYPES:
            return None
        if array.shape != declared.shape or array.dtype != declared.numpy:
            return None
        if not (array.flags.c_contiguous and array.flags.aligned):
            return None
        ready[name] = array
    return ready


def take_variables(model: "Model", values: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Variables' states, from values given under a variable's name or its tensor's."""
    state = {}
    for name, value in values.items():
        declared = model.graph.variable_named(name)
        array = state[declared.variable or name] = to_natural(value, declared.type, name).copy()
        array.flags.writeable = False
    return state


def require_fitting_state(graph: Graph, state: Mapping[str, Array]) -> None:
    """A variable whose shape follows the inputs' may be left from a run with other shapes."""
    for name, held in state.items():
        declared = graph.variables.get(name)
        if declared and held.shape != declared.type.shape and declared.type.is_static:
            message = (
                f"the variable {name!r} holds shape {list(held.shape)} from an earlier run, but "
                f"these inputs need {list(declared.type.shape)}; reset the session first"
            )
            raise malformed("input-shape", message)


def with_own_memory(outputs: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Outputs that a caller may change without changing a constant, an input or each other."""
    taken = {id(_owner(array)) for array in inputs.values()}
    owned = {}
    for name, array in outputs.items():
        owner, flags = _owner(array), array.flags
        if (
            flags.writeable
            and flags.c_contiguous
            and owner.flags.owndata
            and id(owner) not in taken
        ):
            taken.add(id(owner))
            owned[name] = array
        else:
            owned[name] = array.copy()
    return owned


def _owner(array: Array) -> Array:
    """The array that this one is a view of, or else itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
