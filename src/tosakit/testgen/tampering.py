"""A valid example of one operator, being made to break a rule."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tosakit.ir.graph import Node
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.ops.definition import Operand
from tosakit.testgen import data
from tosakit.testgen.example import Example
from tosakit.testgen.rng import Rng, Unfit


class Tampering:
    """Edits `example`. Arguments are named as in the operator's definition."""

    def __init__(self, example: Example, rng: Rng) -> None:
        self.example, self.rng = example, rng
        self.keeps_results = False
        """Whether the results' declared shapes are to stay as they are."""
        self._position = example.graph.main.nodes.index(
            (example.operations or example.graph.main.nodes)[0]
        )

    @property
    def node(self) -> Node:
        return self.example.graph.main.nodes[self._position]

    @property
    def op(self) -> Call:
        return self.example.call(self.node)

    def operands(self) -> list[tuple[Operand, str]]:
        """Each input, with its tensor's name."""
        return list(zip(self.op.operands, self.node.inputs, strict=True))

    def tensor(self, *names: str) -> str:
        """The tensor of one of these operands."""
        return self.rng.pick(*(tensor for each, tensor in self.operands() if each.name in names))

    def argument(self, *names: str) -> str:
        """One of these arguments that the operator has."""
        known = {*self.node.attrs, *(each.name for each in self.op.operands)}
        return self.rng.pick(*(name for name in names if name in known))

    def rewire(self, **changes: Any) -> None:
        """Replace fields of the node, after which its shapes may be past working out."""
        self.example = self.example.with_node(self.node, replace(self.node, **changes))
        self.keeps_results = True

    def set(self, **arguments: Any) -> None:
        """Give arguments these values, whether this version has them as operands or attributes."""
        for name, value in arguments.items():
            if any(each.name == name for each in self.op.operands):
                tensor = self.tensor(name)
                self.fill(tensor, np.atleast_1d(value))
            else:
                is_list = isinstance(value, list | np.ndarray)
                attrs = {
                    **self.node.attrs,
                    name: tuple(np.ravel(value).tolist()) if is_list else value,
                }
                self.example = self.example.with_node(self.node, replace(self.node, attrs=attrs))

    def set_entry(self, name: str, *choices: float, index: int | None = None) -> None:
        """Make one entry of an argument one of these values."""
        values = np.array(self.op.value(name))
        if not values.size or values.dtype.names:
            raise Unfit
        index = self.rng.randrange(values.size) if index is None else index
        values.flat[index] = np.asarray(self.rng.pick(*choices)).astype(values.dtype)
        if any(each.name == name for each in self.op.operands):
            self.fill(self.tensor(name), values)
        else:
            self.set(**{name: values if values.ndim else values.item()})

    def fill(self, tensor: str, values: Array) -> None:
        self.example = self.example.with_data(
            {tensor: values.astype(self.example.type(tensor).numpy)}
        )

    def retype(self, tensors: Iterable[str], **changes: Any) -> None:
        """Change fields of some tensors' types. Those with data get data to suit."""
        for name in dict.fromkeys(tensors):
            tensor = self.example.graph.main.tensors[name]
            values, declared = self.example.sources.get(name), replace(tensor.type, **changes)
            if declared.scale and not declared.shape:
                raise Unfit  # no file can hold it
            self.example = self.example.with_tensors(replace(tensor, type=declared))
            if values is not None:
                self.fill(name, data.converted(values, tensor.type, declared, self.rng))

    def resize(self, tensor: str, axis: int, size: int) -> None:
        shape = list(self.shape(tensor))
        if not shape:
            raise Unfit
        shape[axis] = size
        self.retype([tensor], shape=tuple(shape))

    def grow(self, tensor: str, axis: int | None = None) -> None:
        """Make one dimension of a tensor a little larger."""
        shape = self.shape(tensor)
        axis = self.rng.pick(*range(len(shape))) if axis is None else axis
        self.resize(tensor, axis, (shape or (0,))[axis] + self.rng.randint(1, 2))

    def shape(self, tensor: str) -> Shape:
        return self.example.type(tensor).shape

    def finish(self) -> Example:
        """The example, with result shapes that follow the edits, so that only one rule breaks."""
        return self.example if self.keeps_results else self.example.with_inferred_shapes()
