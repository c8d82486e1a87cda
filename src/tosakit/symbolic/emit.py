"""Writing expressions out as the blocks of a graph."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from tosakit.ir.extents import is_tracing
from tosakit.ir.graph import Block, Constant, Graph, Tensor
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.sharing import LARGE_BYTES, held_once
from tosakit.symbolic import types
from tosakit.symbolic.blocks import Subgraph
from tosakit.symbolic.errors import Refusal
from tosakit.symbolic.layout import is_reshape
from tosakit.symbolic.value import Value, ancestry, constant, is_sized_input, shape_operand
from tosakit.transform.builder import Builder
from tosakit.versions import Version

_MAIN = "main"
_FROM_UNSIGNED: dict[str, Hashable] = {
    "scale32": True,
    "rounding_mode": "SINGLE_ROUND",
    "per_channel": False,
    "input_unsigned": True,
    "output_unsigned": False,
}
_MOST_BYTES_COMPARED = 256


def emit(
    inputs: Mapping[str, Value],
    outputs: Mapping[str, Value],
    writes: Mapping[Value, Value] | None = None,
    to_run: bool = True,
) -> Graph:
    """A graph of TOSA 1.0, or of 1.1 if it holds an int64. `writes` are those of its variables.

    Large constants stay strided views of the model's own data. So do all, unless it is `to_run`.
    """
    blocks: dict[str, Block | None] = {}
    writer = _BlockWriter(blocks, to_run, writes or {})
    given = {**inputs, **sized_inputs(outputs, writes or {})}
    writer.write(_MAIN, list(given.items()), list(outputs.items()))
    written = {name: block for name, block in blocks.items() if block}
    is_wide = any(
        tensor.type.dtype is DType.INT64
        for block in written.values()
        for tensor in block.tensors.values()
    )
    return Graph(Version.V1_1 if is_wide else Version.V1_0, written)


def sized_inputs(outputs: Mapping[str, Value], writes: Mapping[Value, Value]) -> dict[str, Value]:
    """The inputs that a graph with extents takes besides its model's. Like ones share a name."""
    values = ancestry([*outputs.values(), *writes.values()]) if is_tracing() else ()
    return {_sized_label(value): value for value in values if is_sized_input(value)}


def _sized_label(value: Value) -> str:
    if value.op == "MADE":
        return f"MADE:{value.serial}"
    content = list(value.shape) if value.sizes is None else value.sizes.tolist()
    return f"{value.op}:{value.held_as}:{content}"


class _BlockWriter:
    """Writes what the outputs need, and each distinct expression once."""

    def __init__(
        self, blocks: dict[str, Block | None], to_run: bool, writes: Mapping[Value, Value]
    ) -> None:
        self._writes = writes
        self._blocks = blocks
        self._to_run = to_run
        self._builder = Builder()
        self._tensors: dict[Value, Tensor] = {}
        self._lists: dict[Value, list[Tensor]] = {}
        self._written: dict[Hashable, Tensor] = {}
        self._reserved: dict[Value, Tensor] = {}
        self._given: dict[str, Tensor] = {}

    def write(
        self, name: str, inputs: Sequence[tuple[str, Value]], outputs: Sequence[tuple[str, Value]]
    ) -> None:
        builder = self._builder
        builder.name, self._blocks[name] = name, None
        given = {
            label: builder.input(x.tosa_type, name=label, source=x.source) for label, x in inputs
        }
        self._tensors = {value: given[label] for label, value in inputs}
        self._given = given
        results = [
            given.get(label) or builder.declare(x.tosa_type, label, source=x.source)
            for label, x in outputs
        ]
        for (_, value), result in zip(outputs, results, strict=True):
            self._reserved.setdefault(self._behind_aliases(value), result)
        roots = [*(value for _, value in outputs), *self._writes.values()]
        for value in ancestry(roots, self._tensors.__contains__):
            if value not in self._tensors and not value.is_constant:
                self._add(value)
        for (label, value), result in zip(outputs, results, strict=True):
            if label not in given and self._tensor(value) is not result:
                builder.origin = value.origin
                builder.node("IDENTITY", [self._tensor(value)], [result])
        for variable, value in self._writes.items():
            builder.origin = value.origin
            builder.node("IDENTITY", [self._tensor(value)], [self._variable(variable)])
        if name == _MAIN and not self._to_run:
            self._read_unused(given, builder.block(results))
        self._blocks[name] = builder.block(results)

    def _read_unused(self, inputs: Mapping[str, Tensor], block: Block) -> None:
        """Arm's reference model refuses a graph with an input that no operator reads."""
        read = {name for node in block.nodes for name in node.inputs}
        for name in [each for each in inputs if each not in read]:
            self._builder.add("IDENTITY", [inputs[name]], inputs[name].type, name=f"{name}:unused")

    def _behind_aliases(self, value: Value) -> Value:
        while value.op == "ALIAS" and value not in self._tensors:
            value = value.inputs[0]
        return value

    def _add(self, value: Value) -> None:
        self._builder.origin = value.origin
        if value.op == "ALIAS":
            self._tensors[value] = self._tensor(value.inputs[0])
        elif is_sized_input(value):
            self._tensors[value] = self._given[_sized_label(value)]
        elif value.op == "CONST_SHAPE":
            self._tensors[value] = self._constant(value)
        elif value.op == "EMPTY":
            raise Refusal("TOSA has no empty tensors")
        elif value.op == "RESULT":
            self._tensors[value] = self._lists[value.inputs[0]][value.attrs["index"]]
        elif value.op in ("COND_IF", "WHILE_LOOP", "CUSTOM"):
            self._add_call(value)
        elif value.op == "VARIABLE":
            result = self._reserved.get(value)
            state = self._variable(value)
            self._tensors[value] = result or self._builder.declare(state.type, f"{state.name}:read")
            self._builder.node("IDENTITY", [state], [self._tensors[value]])
        elif not self._to_run and _flips_sign_of_bytes(value):  # Ethos-U55 has no XOR
            numbers = np.int32(1 << 30), np.int8(30), np.int8(-128), np.int8(0)
            operands = [value.inputs[0], *(constant([each]) for each in numbers)]
            self._add_node(value, "RESCALE", operands, _FROM_UNSIGNED)
        elif value.op == "TRANSPOSE" and is_reshape(value):
            self._add_node(value, "RESHAPE", [value.inputs[0], shape_operand(value.shape)], {})
        else:
            self._add_node(value, value.op, value.inputs, value.attrs)

    def _add_node(
        self, value: Value, op: str, inputs: Sequence[Value], attrs: Mapping[str, Hashable]
    ) -> None:
        operands = [self._tensor(each) for each in inputs]
        key = op, value.held_as, tuple(each.name for each in operands), tuple(attrs.items())
        if key not in self._written:
            name = value.name or f"{value.origin.location or value.origin.operator}:{op.lower()}"
            result = self._reserved.get(value) or self._builder.declare(
                value.tosa_type, name, source=value.source
            )
            self._builder.node(op, operands, [result], **attrs)
            self._written[key] = result
        self._tensors[value] = self._written[key]

    def _add_call(self, value: Value) -> None:
        attrs = dict(value.attrs)
        like: Sequence[Value] = attrs.pop("results")
        for attribute, subgraph in attrs.items():
            if isinstance(subgraph, Subgraph):
                attrs[attribute] = f"{attribute.removesuffix('_graph')}_{len(self._blocks)}"
                self._add_block(attrs[attribute], subgraph)
        results = self._lists[value] = [
            self._reserved.get(x) or self._builder.declare(x.tosa_type, x.name, source=x.source)
            for x in like
        ]
        self._builder.node(value.op, [self._tensor(x) for x in value.inputs], results, **attrs)

    def _variable(self, value: Value) -> Tensor:
        """Arm's tools read and write one with IDENTITY, which takes every type."""
        if value not in self._written:
            name, initial = (
                value.attrs["name"],
                types.to_held(value.attrs["initial"], value.held_as),
            )
            self._written[value] = self._builder.declare(
                value.tosa_type, name, data=Constant.of(_contiguous(initial)), variable=name
            )
        return self._written[value]

    def _add_block(self, name: str, subgraph: Subgraph) -> None:
        inputs = [(f"{name}_input_{at}", x) for at, x in enumerate(subgraph.inputs)]
        outputs = [(f"{name}_output_{at}", x) for at, x in enumerate(subgraph.outputs)]
        _BlockWriter(self._blocks, self._to_run, {}).write(name, inputs, outputs)

    def _tensor(self, value: Value) -> Tensor:
        if value not in self._tensors:
            self._tensors[value] = self._constant(value)
        return self._tensors[value]

    def _constant(self, value: Value) -> Tensor:
        given = value.value() if value.sizes is None else value.sizes
        key = value.tosa_type, value.dtype, _identity(given)
        if key not in self._written:
            self._written[key] = self._reshaped_twin(value) or self._new_constant(value, given)
        return self._written[key]

    def _new_constant(self, value: Value, given: Array) -> Tensor:
        array = given if value.sizes is not None else types.to_held(given, value.held_as)
        if array.nbytes >= LARGE_BYTES:
            data = Constant.of(held_once(array) if is_tracing() else array)
        else:
            data = Constant(lambda: _contiguous(array)) if self._to_run else Constant.of(array)
        tensor = self._builder.declare(value.tosa_type, value.name, data=data, source=value.source)
        self._builder.node(value.op, [], [tensor])
        if place := _place(value):
            self._written[place] = tensor
        return tensor

    def _reshaped_twin(self, value: Value) -> Tensor | None:
        """Tied embeddings are one constant, which a gather and a product take in two shapes."""
        twin = self._written.get(_place(value))
        if twin is None:
            return None
        sizes = self._tensor(shape_operand(value.shape))
        result = self._builder.declare(value.tosa_type, value.name, source=value.source)
        self._builder.node("RESHAPE", [twin, sizes], [result])
        return result


def _flips_sign_of_bytes(value: Value) -> bool:
    if value.op != "BITWISE_XOR" or value.dtype != types.INT8:
        return False
    mask = value.inputs[1]
    return mask.is_constant and mask.size == 1 and mask.item() == DType.INT8.limits[0]


def _contiguous(array: Array) -> Array:
    return np.require(array, requirements=["C", "A"])


def _identity(array: Array) -> Hashable:
    """A small array's content, or a large one's place: each unrolled step views it anew."""
    if array.dtype == object:
        return repr(array.tolist())
    if array.nbytes <= _MOST_BYTES_COMPARED:
        return array.tobytes()
    return array.ctypes.data, array.strides


def _place(value: Value) -> Hashable:
    """Where a large constant's elements lie, whatever axes of size 1 it has."""
    if value.array is None or value.array.nbytes < LARGE_BYTES:
        return None
    array = value.array.squeeze()
    return value.held_as, array.dtype, array.ctypes.data, array.shape, array.strides
