"""Arrays on their way from a caller into an engine, and back."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import malformed
from tosakit.ir.graph import Graph
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.validate.shapes import require_known_inputs

_MOST_NAMED = 8


def take_inputs(graph: Graph, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Exactly the graph's inputs, each checked and in its natural dtype."""
    main = graph.main
    require_known_inputs(graph, inputs)
    if missing := [name for name in main.inputs if name not in inputs]:
        listed = ", ".join(
            f"{name!r} ({main.tensors[name].type})" for name in missing[:_MOST_NAMED]
        )
        if len(missing) > _MOST_NAMED:
            listed += f" and {len(missing) - _MOST_NAMED} more"
        raise malformed("input-missing", f"no data is given for {listed}", tensor=missing[0])
    return {name: to_natural(inputs[name], main.tensors[name].type, name) for name in main.inputs}


def take_variables(graph: Graph, values: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Variables' states, from values given under a variable's name or its tensor's."""
    state = {}
    for name, value in values.items():
        declared = graph.variable_named(name)
        array = state[declared.variable or name] = to_natural(value, declared.type, name).copy()
        array.flags.writeable = False
    return state


def with_own_memory(outputs: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Outputs that a caller may change without changing a constant, an input or each other."""
    taken = list(inputs.values())
    owned = {}
    for name, array in outputs.items():
        is_own = array.flags.writeable and array.flags.c_contiguous
        if is_own and not any(np.may_share_memory(array, other) for other in taken):
            taken.append(array)
            owned[name] = array
        else:
            owned[name] = array.copy()
    return owned
