"""The ways in which the shrinker makes an example smaller.

A move proposes candidates, the boldest first. They need not be valid: the shrinker checks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosakit.ir.graph import Node
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.definition import attributes_in
from tosakit.testgen.cutting import values_of
from tosakit.testgen.example import Example
from tosakit.testgen.random_call import BLOCK
from tosakit.transform.cutting import Cutter

Move = Callable[[Example], Iterator[Example]]
_Axis = tuple[str, int]

# For each argument of geometry, the entry that does least.
_NEUTRAL = {
    **dict.fromkeys(("stride", "dilation", "kernel", "scale", "multiples", "size"), 1),
    **dict.fromkeys(("pad", "out_pad", "padding", "offset", "border", "start"), 0),
}
_MOST_PIECES = 16


def operator_moves(example: Example) -> Iterator[Move]:
    yield _fewer_operators
    yield _shorter_lists


def _fewer_operators(example: Example) -> Iterator[Example]:
    """Keep a half, or else drop a run of operators. What they gave is fed in instead."""
    nodes = example.operations
    if len(nodes) < 2:
        return
    cutter, values = Cutter(example.graph), values_of(example)
    run = len(nodes)
    while run > 1:
        run = -(-run // 2)
        for start in reversed(range(0, len(nodes), run)):
            kept = [*nodes[:start], *nodes[start + run :]]
            if outputs := cutter.loose_ends(kept):
                yield Example.fed(cutter.cut(kept, outputs), values)


def _shorter_lists(example: Example) -> Iterator[Example]:
    """Drop one input of a CONCAT."""
    for node in (node for node in example.operations if node.op == "CONCAT"):
        for place in range(len(node.inputs)):
            inputs = node.inputs[:place] + node.inputs[place + 1 :]
            shorter = example.with_node(node, replace(node, inputs=inputs)).with_inferred_shapes()
            outputs = example.graph.main.outputs
            part = Cutter(shorter.graph).cut(shorter.operations, outputs)
            yield Example.fed(part, example.inputs)


def argument_weight(example: Example) -> int:
    """How far the arguments are from the plainest ones."""
    return sum(
        abs(entry - neutral)
        for node in example.operations
        for entries, neutral in _arguments(example, node).values()
        for entry in entries
    )


def _arguments(example: Example, node: Node) -> dict[str, tuple[tuple[int, ...], int]]:
    """A node's geometry, flags and choices, as entries beside their neutral value."""
    op, found = example.call(node), {}
    for operand, tensor in zip(op.operands, node.inputs, strict=False):
        if operand.name in _NEUTRAL and operand.constant and tensor in example.sources:
            found[operand.name] = op.ints(operand.name), _NEUTRAL[operand.name]
    choices = {each.name: each.choices for each in attributes_in(op.operator, op.version)}
    for name, value in node.attrs.items():
        if name in _NEUTRAL and isinstance(value, tuple):
            found[name] = value, _NEUTRAL[name]
        elif isinstance(value, bool):
            found[name] = (int(value),), 0
        elif value in choices.get(name, ()):
            found[name] = (choices[name].index(value),), 0
    return found


def argument_moves(example: Example) -> Iterator[Move]:
    for place, node in enumerate(example.operations):
        names = list(_arguments(example, node))
        yield partial(_neutral_geometry, place)
        yield from (partial(_plainer_argument, place, name) for name in names)


def _neutral_geometry(place: int, example: Example) -> Iterator[Example]:
    for name, (entries, neutral) in _arguments(example, example.operations[place]).items():
        if name in _NEUTRAL:
            example = _with_argument(example, place, name, [neutral] * len(entries))
    yield _repaired(example)


def _plainer_argument(place: int, name: str, example: Example) -> Iterator[Example]:
    """Make an argument neutral, or else move one entry all, half or one step of the way."""
    entries, neutral = _arguments(example, example.operations[place])[name]
    proposals = [[neutral] * len(entries)]
    for index, entry in enumerate(entries):
        distance = entry - neutral
        for nearer in (0, int(distance / 2), distance - int(np.sign(distance))):
            proposals.append([*entries[:index], neutral + nearer, *entries[index + 1 :]])
    for proposal in proposals:
        if tuple(proposal) != entries:
            yield _repaired(_with_argument(example, place, name, proposal))


def _with_argument(example: Example, place: int, name: str, entries: Sequence[int]) -> Example:
    """With an argument of the operator in this place set to entries as `_arguments` gives them."""
    node = example.operations[place]
    op = example.call(node)
    if name not in node.attrs:
        tensor = next(
            it for each, it in zip(op.operands, node.inputs, strict=True) if each.name == name
        )
        return example.with_data({tensor: np.array(entries, example.type(tensor).numpy)})
    value: Any = tuple(entries)
    if isinstance(node.attrs[name], bool):
        value = bool(entries[0])
    elif not isinstance(node.attrs[name], tuple):
        attribute = next(each for each in op.operator.attributes if each.name == name)
        value = attribute.choices[entries[0]]
    return example.with_node(node, replace(node, attrs={**node.attrs, name: value}))


def _repaired(example: Example) -> Example:
    """With the shapes that follow, where a RESHAPE that no longer fits flattens instead."""
    example = example.with_inferred_shapes()
    for place, node in enumerate(example.operations):
        if node.op == "RESHAPE" and ("shape" in node.attrs or node.inputs[-1] in example.sources):
            size, result = example.type(node.inputs[0]).size, example.type(node.outputs[0])
            if size != result.size and result.rank:
                flat = [*[1] * (result.rank - 1), size]
                example = _with_argument(example, place, "shape", flat).with_inferred_shapes()
    return example


def _data_sources(example: Example) -> dict[str, Array]:
    return {n: x for n, x in example.sources.items() if example.type(n).dtype is not DType.SHAPE}


def shape_moves(example: Example) -> Iterator[Move]:
    for name, array in _data_sources(example).items():
        yield from (partial(_shorter_axis, (name, axis)) for axis in range(array.ndim))
    yield _lower_rank


def _shorter_axis(axis: _Axis, example: Example) -> Iterator[Example]:
    """Keep the head, the tail or both ends of an axis, and of those that may have to match it."""
    sources = _data_sources(example)
    size = sources[axis[0]].shape[axis[1]]
    alike = {(name, at) for name, x in sources.items() for at, n in enumerate(x.shape) if n == size}
    tied = _tied(example, axis) & alike
    vectors = {(name, at) for name, at in alike if sources[name].ndim == 1}
    groups = dict.fromkeys(map(frozenset, (tied, tied | vectors, alike)))
    for length in _lengths(example, size):
        for group in groups:
            for head in dict.fromkeys((length, 0, length // 2)):
                part = np.r_[:head, size - length + head : size]
                data = {name: sources[name] for name, _ in group}
                for name, at in group:
                    data[name] = data[name].take(part, at)
                yield _repaired(example.with_data(data))


def _lengths(example: Example, size: int) -> list[int]:
    """Sizes to try, some of which keep a stride dividing or blocks whole."""
    strides = (_arguments(example, node).get("stride", ((), 1))[0] for node in example.operations)
    lengths = set()
    for step in {1, BLOCK, *(step for entries in strides for step in entries)}:
        most = (size - 1) // step
        lengths |= {
            size - step * steps for steps in (most, (most + 1) // 2, most // 4, min(most, 1))
        }
    return sorted(lengths - {size})


def _tied(example: Example, axis: _Axis) -> set[_Axis]:
    """The axes that a definition gives the same name as this one, or that broadcast with it."""
    tied = {axis}
    for node in (node for node in example.operations if axis[0] in node.inputs):
        operands = example.call(node).operands
        labels = {
            (name, at): operand.dims.split(",")[at] if operand.dims else at
            for operand, name in zip(operands, node.inputs, strict=False)
            for at in range(example.type(name).rank)
        }
        tied |= {other for other, label in labels.items() if label == labels.get(axis)}
    return tied


def _lower_rank(example: Example) -> Iterator[Example]:
    """Drop an axis of size 1 from every tensor of the greatest rank."""
    sources = _data_sources(example)
    rank = max((x.ndim for x in sources.values()), default=0)
    for axis in range(rank if rank > 1 else 0):
        widest = {name: x for name, x in sources.items() if x.ndim == rank}
        if all(x.shape[axis] == 1 for x in widest.values()):
            lower = example.with_data({name: x.squeeze(axis) for name, x in widest.items()})
            for node in example.operations:
                if node.attrs.get("axis", 0) > axis:
                    attrs = {**node.attrs, "axis": node.attrs["axis"] - 1}
                    lower = lower.with_node(node, replace(node, attrs=attrs))
            yield lower.with_inferred_shapes()


def value_moves(example: Example) -> Iterator[Move]:
    for name in _data_sources(example):
        if not example.type(name).scale:
            yield partial(_plainer_values, name)


def _plainer_values(name: str, example: Example) -> Iterator[Example]:
    """Make all of a tensor, then ever smaller pieces of it, 0, 1, whole or smaller."""
    array = example.sources[name]
    flat = array.ravel()
    with np.errstate(all="ignore"):
        numbers = np.nan_to_num(real(flat), posinf=0, neginf=0)
        plainer = [
            np.zeros(flat.size),
            np.sign(numbers),
            *(np.trunc(numbers / n) for n in (256, 16, 1)),
        ]
        plainer = [each.astype(array.dtype) for each in plainer]
    for count in dict.fromkeys(min(count, flat.size) for count in (1, 2, 4, _MOST_PIECES)):
        for piece in np.array_split(np.arange(flat.size), count):
            for values in plainer:
                changed = flat.copy()
                changed[piece] = values[piece]
                yield example.with_data({name: changed.reshape(array.shape)})
