"""One use of an operator in the making.

Whatever the operator's definition says is filled in from it: element types, ranks, tied dimensions,
zero points, enumerations and flags. A recipe settles only what the rules leave to be worked out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import count
from typing import Any

import numpy as np

from tosakit.conformance.data.dot_product import DotProductSet, largest_factor
from tosakit.conformance.data.special import special_values
from tosakit.ir.graph import Tensor
from tosakit.ir.types import BlockScale, Shape, TensorType, type_named
from tosakit.numerics.block_scale import split
from tosakit.numerics.dtypes import DTYPES, Array, DType
from tosakit.numerics.precision import is_real
from tosakit.ops.definition import Operand, Operator, attributes_in
from tosakit.ops.type_rows import ABSENT, Row
from tosakit.testgen import data
from tosakit.testgen.example import Example
from tosakit.testgen.rng import Rng, Unfit
from tosakit.transform.builder import Builder
from tosakit.validate.target import Target
from tosakit.versions import Version

LONG = 65537
"""Past every 16-bit counter."""
BLOCK = 32

_SCALES = "scale_t"
_SHORT = ("N", "L")  # a batch, and the length of a shape value
_MAY_BE_LONG = ("N", "ID", "IH", "IW", "H", "K")
_AROUND_TILES = (7, 8, 9, 15, 16, 17, 31, 32, 33)
_SPECIAL_SHAPE = (5, 7)  # room for the longest table of special values


class Style(StrEnum):
    """The kind of shapes and data. Its value is what a test's name ends with."""

    PLAIN = ""
    SPECIAL = "special"
    FULL = "full"
    SAME_INPUT = "si"
    DYNAMIC = "dyn"
    LONG = "long"
    S0, S1, S2, S3, S4, S5 = "s0", "s1", "s2", "s3", "s4", "s5"

    @property
    def data_set(self) -> int | None:
        """The number of the specification's data set for dot products."""
        return int(self[1]) if self[1:].isdigit() else None


@dataclass(frozen=True, slots=True)
class Sums:
    """The dot products that an operator makes, as the specification's data sets count them."""

    length: int
    kernel: Shape = ()
    axis: int = 0


@dataclass(frozen=True, slots=True)
class Order:
    """What a call is to become."""

    operator: Operator
    row: Row
    version: Version
    target: Target
    style: Style = Style.PLAIN
    first: tuple[TensorType, Array] | None = None
    """The first operand, if an earlier operator has made it."""
    batch: int | None = None
    """The size of N, where a data set needs a certain number of results."""


class RandomCall:
    """What a recipe works on.

    It fixes any of `sizes` (by dimension), `shapes` (by operand), `constraints` and `sums`, and
    `give`s arguments. `add_operator` then draws whatever is still open.
    """

    def __init__(self, order: Order, rng: Rng) -> None:
        self.order, self.rng = order, rng
        self.operator, self.version, self.style = order.operator, order.version, order.style
        self.builder = Builder(order.version)
        self.sizes: dict[str, int] = {"N": order.batch} if order.batch else {}
        self.shapes: dict[str, Shape] = {}
        self.parts: dict[str, list[Shape]] = {}
        """The shapes of an input that is a list of tensors."""
        self.constraints: dict[str, Callable[[Array], Array]] = {}
        """For an operand, what turns any data into data that the operator is defined on."""
        self.sums: Sums | None = None
        self.special_set = "DEFAULT"
        self._elements = dict(zip(self.operator.types.variables, order.row.elements, strict=True))
        self._operands = {each.name: each for each in self.operator.inputs}
        self._given: dict[str, Any] = {}
        self._inputs: dict[str, Array] = {}
        self._constants = count()
        self._special_start = rng.randrange(256)
        self._common: Shape | None = None
        self._has_tile = False
        self._bind_dimensions()
        self.attrs: dict[str, Any] = dict(self._chosen_attributes())

    def type(self, variable: str) -> TensorType:
        """The element type of an operand or of a type variable."""
        if variable in self._operands:
            variable = (self._operands[variable].element or "").partition(",")[0]
        return type_named(self._elements.get(variable, variable))

    def dtype(self, variable: str) -> DType:
        return self.type(variable).dtype

    @property
    def has_blocks(self) -> bool:
        """Whether the last axis of some operand is made of whole blocks."""
        elements = self.order.row.elements
        return any(e.startswith("bs") for e in elements) or "fp8ue8m0" in elements[1:]

    def size(self, dimension: str) -> int:
        """The size of a named dimension, which is drawn the first time that it is asked for."""
        if dimension.isdigit():
            return int(dimension)
        if dimension not in self.sizes:
            is_short = dimension in _SHORT and self.style is not Style.LONG
            self.sizes[dimension] = self.rng.pick(1, 1, 2, 3) if is_short else self.any_size()
        return self.sizes[dimension]

    def any_size(self, most: int = 6) -> int:
        """A small size or, once in a call, one at the edge of a common tile."""
        if self.style is Style.LONG:
            return self.rng.pick(1, 1, 2)
        if not self._has_tile and self.rng.chance(0.15):
            self._has_tile = True
            return self.rng.pick(*_AROUND_TILES)
        return self.rng.randint(1, most)

    def shape(self, name: str) -> Shape:
        """An operand's shape, which is drawn the first time that it is asked for."""
        if name not in self.shapes:
            operand = self._operands[name]
            if operand.dims:
                self.shapes[name] = tuple(map(self.size, operand.dims.split(",")))
            else:
                self.shapes[name] = self._broadcast(self.free_shape(operand.min_rank))
        return self.shapes[name]

    def free_shape(self, least_rank: int = 0) -> Shape:
        """The one shape of those operands that have no named dimensions."""
        if self._common is None:
            shape = self._any_shape(least_rank)
            is_packed = any(each.startswith(("fp4", "fp6")) for each in self.order.row.elements)
            if is_packed and not self.has_blocks:
                shape = (*shape[:-1], 4 * self.rng.randint(1, 3))  # a file's rows are whole bytes
            self._common = shape
        return self._common

    def give(self, name: str, values: Any, dtype: DType | None = None) -> None:
        """Settle an argument, be it an attribute or an operand."""
        if name in self._operands:
            self._given[name] = values if dtype is None else np.asarray(values, dtype.numpy)
        else:
            self.attrs[name] = values

    def zero_point(self, dtype: DType) -> int:
        if dtype.bits != 8 or not dtype.is_integer:
            return 0
        low, high = dtype.limits
        return self.rng.pick(low, high, 0, *(self.rng.randint(low, high) for _ in range(2)))

    def data(self, declared: TensorType, position: int = 0) -> Array:
        """Data in this call's style, for the operand that holds data in this position."""
        dtype, number = declared.dtype, self.style.data_set
        if number is not None and self.sums:
            return data.stored(self._data_set(number, self.sums, declared, position), declared)
        if self.style is Style.FULL and not position:
            return data.every_pattern(declared)
        if self.style is Style.SPECIAL and not declared.scale and dtype.bits >= 8:
            if dtype.is_integer and self.sums and dtype.bits <= 16:
                return data.extreme_data(self.rng, declared)
            if dtype.is_float or (dtype.is_integer and not self.sums):
                arguments = (self.operator.name, position, self.special_set, self._special_start)
                values = special_values(dtype, declared.size, *arguments, self.rng.getrandbits(32))
                assert values is not None, "the generator asks only for sets that exist"
                return values.reshape(declared.shape)
        return data.random_data(self.rng, declared, is_moderate=self.sums is not None)

    def operand(self, declared: TensorType, values: Array, is_input: bool) -> Tensor:
        """A new input or constant of the graph."""
        if not is_input:
            return self.builder.const(values, declared, f"const-{next(self._constants)}")
        tensor = self.builder.input(declared)
        self._inputs[tensor.name] = np.asarray(values, declared.numpy, order="C")
        return tensor

    def example(self, *outputs: Tensor) -> Example:
        """The graph as it stands, with the shapes of its results worked out."""
        example = Example(self.builder.graph(outputs), self._inputs).with_inferred_shapes()
        if not example.graph.main.is_static:
            raise Unfit
        return example

    def add_operator(self) -> list[Tensor]:
        """Fill in the rest, add the node and return its results."""
        inputs = list(self._tensors())
        types = [
            replace(self.type(variable), ranked=False)
            for operand in self.operator.outputs
            for variable in self._variables(operand)
        ]
        names = [f"result-{number}" for number in range(len(types))]
        return self.builder.add_many(self.operator.name, inputs, types, names, **self.attrs)

    def _bind_dimensions(self) -> None:
        """Fix the sizes that follow from an earlier result, from blocks or from the long style."""
        first = next(iter(self.operator.inputs), None)
        names = first.dims.split(",") if first and first.dims else []
        if first and self.order.first:
            shape = self._common = self.shapes[first.name] = self.order.first[0].shape
            if len(shape) < first.min_rank or (names and len(names) != len(shape)):
                raise Unfit
            if self.has_blocks and (not shape or shape[-1] % BLOCK):
                raise Unfit
            self.sizes |= zip(names, shape, strict=False)
        elif names and self.has_blocks:
            self.sizes[names[-1]] = BLOCK * self.rng.pick(1, 1, 2)
        if names and self.style is Style.LONG:
            self.sizes[self.rng.pick(*(each for each in names if each in _MAY_BE_LONG))] = LONG

    def _chosen_attributes(self) -> Iterator[tuple[str, Any]]:
        for attribute in attributes_in(self.operator, self.version):
            if attribute.binds:
                yield attribute.name, DTYPES[self._elements[attribute.binds]]
            elif attribute.choices:
                yield attribute.name, self.rng.pick(*attribute.choices)
            elif isinstance(attribute.default, bool):
                yield attribute.name, self.rng.chance(0.5)
            elif attribute.name == "axis":
                yield attribute.name, self.rng.randrange(len(self.free_shape(1)) or 1)

    def _any_shape(self, least_rank: int) -> Shape:
        if self.style is Style.FULL:
            return (1 << self.dtype(self.operator.inputs[0].name).bits // 2,) * 2
        if self.style is Style.SPECIAL and not self.has_blocks:
            return _SPECIAL_SHAPE
        if self.style is Style.LONG:
            shape = [LONG, *[1] * self.rng.randint(max(least_rank, 1) - 1, 3)]
            self.rng.shuffle(shape)
            return tuple(shape)
        rank = max(self.rng.pick(0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6), least_rank, self.has_blocks)
        shape = [self.any_size(6 if rank < 4 else 3) for _ in range(rank)]
        if self.has_blocks:
            shape[-1] = BLOCK * self.rng.pick(1, 1, 2)
        return tuple(shape)

    def _broadcast(self, shape: Shape) -> Shape:
        free = [each for each in self.operator.inputs if not each.dims]
        if len(free) < 2 or self.style is not Style.PLAIN or self.has_blocks:
            return shape
        return tuple(1 if self.rng.chance(0.15) else size for size in shape)

    def _variables(self, operand: Operand) -> list[str]:
        variables = (operand.element or "").split(",")
        return [each for each in variables if self._elements.get(each) != ABSENT]

    def _tensors(self) -> Iterator[Tensor]:
        """The node's inputs. An argument that this version has as an attribute goes there."""
        made: dict[TensorType, Tensor] = {}
        for position, (operand, declared, values) in enumerate(self._arguments()):
            if operand.attribute_before > self.version:
                is_scalar = operand.dims == "1"
                self.attrs[operand.name] = values.item() if is_scalar else tuple(values.tolist())
            elif operand.constant:
                is_input = self.style is Style.DYNAMIC and declared.dtype is not DType.SHAPE
                yield self.operand(declared, values.astype(declared.numpy), is_input)
            elif self.style is Style.SAME_INPUT and declared in made:
                yield made[declared]
            else:
                is_input = not position or self.rng.chance(0.3 if self.sums else 0.7)
                made[declared] = self.operand(declared, values, is_input)
                yield made[declared]

    def _arguments(self) -> Iterator[tuple[Operand, TensorType, Array]]:
        """Each tensor that the operator takes, with its data. Scales follow their values."""
        members = [
            (operand, variable, shape)
            for operand in self.operator.inputs
            for variable in self._variables(operand)
            for shape in self.parts.get(operand.name, [None])
        ]
        position, scales = 0, np.empty(0)
        for number, (operand, variable, shape) in enumerate(members):
            if variable == _SCALES:
                yield operand, replace(self.type(variable), shape=scales.shape), scales
            elif operand.name in self._given or operand.name.endswith("_zp"):
                yield operand, *self._settled(operand, variable)
            else:
                shape = self.shape(operand.name) if shape is None else shape
                declared = replace(self.type(variable), shape=shape)
                if not number and self.order.first:
                    values = self.order.first[1]
                elif any(each == _SCALES for _, each, _ in members[number + 1 : number + 2]):
                    blocked = replace(declared, scale=BlockScale(self.dtype(_SCALES)))
                    values, scales = split(self.data(blocked, position), BLOCK)
                else:
                    values = self._constrained(operand, declared, position)
                position += 1
                yield operand, declared, values

    def _constrained(self, operand: Operand, declared: TensorType, position: int) -> Array:
        if operand.constant:
            values = data.random_data(self.rng, declared)
        else:
            values = self.data(declared, position)
        if constraint := self.constraints.get(operand.name):
            with np.errstate(invalid="ignore"):
                return np.asarray(constraint(values), declared.numpy)
        return values

    def _settled(self, operand: Operand, variable: str) -> tuple[TensorType, Array]:
        """An argument that the recipe has given, or a zero point."""
        given = self._given.get(operand.name)
        if not variable:
            values = np.asarray(given)
            return TensorType(DTYPES[values.dtype.name], values.shape), values
        declared = self.type(variable)
        if declared.scale:  # the zero point of block-scaled data
            declared = TensorType(DType.FP32, ())
        values = np.atleast_1d(self.zero_point(declared.dtype) if given is None else given)
        return replace(declared, shape=values.shape), values

    def _data_set(self, number: int, sums: Sums, declared: TensorType, position: int) -> Array:
        output = self.dtype(self.operator.outputs[0].element or "")
        factors = [each for each in self._factor_types() if is_real(each)]
        data_set = DotProductSet(number, sums.length, largest_factor(factors, output))
        name = self.operator.name.removesuffix("_ADAPTIVE")
        return data_set.operand(name, position, declared.shape, sums.kernel, sums.axis)

    def _factor_types(self) -> list[DType]:
        """Block-scaled data has the range of fp32."""
        operands = (each for each in self.operator.inputs if each.element != _SCALES)
        types = [self.type(each.name) for each in operands if not each.constant][:2]
        is_paired = _SCALES in self._elements
        return [DType.FP32 if each.scale or is_paired else each.dtype for each in types]


Recipe = Callable[[RandomCall], Example | None]
"""Settles what the definition leaves open. One that builds the whole graph returns it."""

RECIPES: dict[str, Recipe] = {}
SUMMING: set[str] = set()
"""The operators whose recipes say what `Sums` they make."""


def recipe(*names: str, sums: bool = False) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(names, function))
        SUMMING.update(names if sums else ())
        return function

    return register
