"""One use of an operator, as its rules and its semantics see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tosakit.ir.extents import is_fixed
from tosakit.ir.graph import Block, Node
from tosakit.ir.types import Shape, TensorType
from tosakit.numerics.block_scale import real
from tosakit.numerics.containers import first_index
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to
from tosakit.ops.definition import Operand, Operator, assign, inputs_in
from tosakit.ops.rules import Rule, Violation
from tosakit.versions import Version

Index = tuple[int, ...]


class UnknownValue(Exception):
    """A value or a shape was asked for before the graph runs, and only a run can tell it."""


class Host(Protocol):
    """What a running operator may ask of the engine."""

    @property
    def written_version(self) -> Version: ...

    @property
    def loop_limit(self) -> int: ...

    def run_block(self, name: str, inputs: Sequence[Array]) -> list[Array]: ...

    def run_custom(self, op: "Call", inputs: Sequence[Array]) -> list[Array]: ...


@dataclass(slots=True)
class Call:
    """A node with its definition and its operands' types.

    Arguments are read by name, whether the node's version has them as operands or as attributes.
    """

    operator: Operator
    node: Node
    version: Version
    inputs: Sequence[TensorType]
    outputs: Sequence[TensorType]
    lookup: Callable[[str], Array | None]
    """The value of a tensor, by its name in the graph, if it is known."""
    blocks: Mapping[str, Block] = field(default_factory=dict)
    host: Host | None = None
    operands: tuple[Operand, ...] = field(init=False)
    """The operand that each input stands for. Empty if the node has the wrong number."""

    def __post_init__(self) -> None:
        self.operands = assign(inputs_in(self.operator, self.version), len(self.node.inputs)) or ()

    @property
    def output(self) -> TensorType:
        return self.outputs[0]

    @property
    def engine(self) -> Host:
        assert self.host is not None, "only a running operator has an engine"
        return self.host

    def tensors(self) -> Iterator[tuple[str, TensorType]]:
        """The inputs and outputs, under their names in the graph."""
        names = self.node.inputs + self.node.outputs
        return zip(names, (*self.inputs, *self.outputs), strict=True)

    def type(self, name: str) -> TensorType:
        return self.inputs[self._positions(name)[0]]

    def types(self, name: str) -> list[TensorType]:
        """The types of an input that is a list of tensors."""
        return [self.inputs[position] for position in self._positions(name)]

    def shape(self, name: str) -> Shape:
        """An input's shape. Raises `UnknownValue` if any of it is dynamic."""
        given = self.type(name)
        if not given.is_static:
            raise UnknownValue(name)
        return given.shape

    def attr(self, name: str) -> Any:
        """An attribute, or its default, or None."""
        if name in self.node.attrs:
            return self.node.attrs[name]
        return next((each.default for each in self.operator.attributes if each.name == name), None)

    def value(self, name: str) -> Array:
        """An argument's value. Raises `UnknownValue` if only a run can tell."""
        positions = self._positions(name)
        if not positions:
            return np.asarray(self.attr(name))
        value = self.lookup(self.node.inputs[positions[0]])
        if value is None:
            raise UnknownValue(name)
        return value

    def ints(self, name: str) -> tuple[int, ...]:
        return tuple(self.value(name).ravel().tolist())

    def scalar(self, name: str) -> Any:
        return self.value(name).item()

    def require(self, rule: Rule, holds: Array, explain: Callable[[Index], str]) -> None:
        """Stop at the first element for which a REQUIRE does not hold."""
        if not holds.all():
            index = first_index(~holds)
            raise Violation(rule, f"at element {list(index)}, {explain(index)}")

    def evaluate(self, inputs: Sequence[Array], precise: bool = False) -> list[Array]:
        """The outputs in their natural dtypes, or with `precise` their floats left in fp64."""
        assert self.operator.compute is not None, "graphs are upgraded before they run"
        with np.errstate(all="ignore"):
            results = self.operator.compute(self, *inputs)
            listed = results if isinstance(results, list | tuple) else [results]
            pairs = zip(listed, self.outputs, strict=False)  # a VARIABLE gives no value
            return [_stored(np.asarray(result), output, precise) for result, output in pairs]

    def _positions(self, name: str) -> list[int]:
        return [position for position, each in enumerate(self.operands) if each.name == name]


def _stored(result: Array, declared: TensorType, precise: bool) -> Array:
    if declared.scale or (declared.dtype is DType.SHAPE and not is_fixed(*result.flat)):
        return result
    if not declared.dtype.is_float:
        return result.astype(declared.numpy, copy=False)  # truncation, which some operators want
    if precise:
        return real(result)
    return round_to(result, declared.dtype)
