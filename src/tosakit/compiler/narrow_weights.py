"""Weights that a graph widens from a narrow constant, and that a product can read as they are.

Such operators are not folded at once. Their result is kept as a formula of the constant's codes,
and is worked out only if something other than a matrix product or a GATHER turns out to need it.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tosakit.compiler.expr import Expr, Unsupported
from tosakit.compiler.lowering import LOWERINGS, narrow
from tosakit.compiler.lowering.context import Lowering, NodeContext, StepList, TensorExpr
from tosakit.compiler.lowering.elements import decode, storage, stored_range
from tosakit.compiler.narrow_products import NarrowMatrix
from tosakit.compiler.views import NeedsCopy, View
from tosakit.ir.extents import is_fixed, same
from tosakit.ir.graph import Block, Node
from tosakit.ir.types import Shape
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import I32
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call

_LEAST_CODES = 1 << 12
_LEAST_CODES_PER_PARAMETER = 4
_MOST_OPERATORS = 24
_MOST_ROWS_AT_MEMORY_SPEED = 16
"""With more, a small model's weights are better widened and packed."""
_CODE_TYPES = DType.INT8, DType.INT16, DType.FP16, DType.BF16
_ARITHMETIC = {"ADD", "BITWISE_XOR", "CAST", "MUL", "SUB"}
_CHAINED = {*_ARITHMETIC, "BITWISE_AND", "IDENTITY", "LOGICAL_RIGHT_SHIFT", "RESHAPE", "TRANSPOSE"}


@dataclass(frozen=True)
class _Coded:
    """A tensor of `shape`. Its views have the same order, but may cut an axis into several."""

    shape: Shape
    codes: View
    bits: int
    value: Expr | None
    """What is stored, from a `total` that is the code. None while fields await their mask."""
    operators: int = 0

    @property
    def is_computed(self) -> bool:
        """Whether it is more than its codes in another order."""
        return self.value is not None and self.value.operation != "total"

    def moved(self, move: Callable[[View], View]) -> "_Coded":
        return replace(self, codes=move(self.codes), value=self.value and self.value.rewrite(move))

    def reshape(self, shape: Shape) -> "_Coded":
        try:
            return replace(self.moved(lambda view: view.reshape(shape)), shape=shape)
        except NeedsCopy:  # as when blocks that each have a scale are joined
            return replace(self, shape=shape)

    def permute(self, order: Sequence[int]) -> "_Coded":
        parts = self.parts
        moved = self.moved(lambda view: view.permute([x for axis in order for x in parts[axis]]))
        return replace(moved, shape=tuple(self.shape[axis] for axis in order))

    @property
    def parts(self) -> list[range]:
        """For each axis, those of the views that it is cut into."""
        parts, start, sizes = [], 0, self.codes.shape
        for axis, size in enumerate(self.shape, 1):
            stops = range(start, len(sizes) + 1) if axis < len(self.shape) else [len(sizes)]
            stop = next((x for x in stops if math.prod(sizes[start:x]) == size), None)
            if stop is None:
                raise NeedsCopy
            parts.append(range(start, stop))
            start = stop
        return parts

    def matrix(self, dtype: DType, target: CpuTarget) -> NarrowMatrix:
        """For a shape of [column, depth]."""
        assert self.value is not None
        (columns, depth), block = self.shape, 1
        views = [view for view in self.value.views() if view.shape]
        for axis in reversed(self.parts[1]):
            if self.codes.shape[axis] > 1 and any(view.strides[axis] for view in views):
                break
            block *= self.codes.shape[axis]
        counts = columns, depth // block

        def by_block(view: View) -> View:
            return view.reshape((*counts, block)).along(2, 0, 1).reshape(counts)

        weight = decode(self.value.rewrite(by_block), dtype, target)
        return NarrowMatrix(self.codes.reshape(self.shape), self.bits, weight, block)


class NarrowWeights:
    """Those of one block, whose known tensors are `constants`. `add` folds a node after all."""

    def __init__(
        self,
        block: Block,
        constants: Mapping[str, Array],
        add: Callable[[Node], None],
        call: Callable[[Node], Call | None],
        target: CpuTarget,
    ) -> None:
        self._block = block
        self._constants = constants
        self._add = add
        self._call = call
        self._target = target
        self._coded: dict[str, _Coded] = {}
        self._unfolded: dict[str, Node] = {}

    def put_off(self, node: Node) -> bool:
        """Keep the result as a formula of codes if it is one, and say whether it is."""
        known = (name in self._constants or name in self._unfolded for name in node.inputs)
        if node.op not in _CHAINED or not all(known):
            return False
        (output,) = node.outputs
        sizes = [self._block.tensors[name].type.size for name in node.inputs]
        main = sizes.index(max(sizes))
        source = self._as_coded(node.inputs[main])
        if source is None or source.operators >= _MOST_OPERATORS:
            return False
        if not is_fixed(*self._block.tensors[output].type.shape):
            return False
        others = [name for at, name in enumerate(node.inputs) if at != main]
        self.work_out(others)
        op = self._call(node) if all(name in self._constants for name in others) else None
        try:
            result = op and self._result(op, main, source)
        except (NeedsCopy, Unsupported):
            return False
        if result:
            self._coded[output] = replace(result, operators=source.operators + 1)
            self._unfolded[output] = node
        return bool(result)

    def work_out(self, names: Iterable[str]) -> None:
        """Fold whichever of these tensors were put off."""
        for name in names:
            if node := self._unfolded.pop(name, None):
                self._add(node)

    def reader(self, node: Node, packs_matrices: bool) -> Lowering | None:
        """The lowering of an operator that takes its weights narrow. Other inputs are folded."""
        lowering, position = None, 0
        with suppress(NeedsCopy):
            if node.op == "GATHER":
                lowering = self._embedding(node)
            elif node.op in ("CONV2D", "MATMUL", "MATMUL_T"):
                self.work_out(node.inputs[2:])
                lowering, position = self._product(node, packs_matrices), 1
        self.work_out(x for at, x in enumerate(node.inputs) if at != position or not lowering)
        return lowering

    def _embedding(self, node: Node) -> Lowering | None:
        type, coded = self._block.tensors[node.inputs[0]].type, self._coded.get(node.inputs[0])
        if not (coded and coded.is_computed and type.dtype.is_float and type.shape[0] == 1):
            return None
        matrix = coded.reshape(type.shape[1:]).matrix(type.dtype, self._target)
        is_whole = matrix.bits >= 8 or matrix.suits_vectors
        return partial(narrow.embedding, matrix) if is_whole else None

    def _product(self, node: Node, packs_matrices: bool) -> Lowering | None:
        left, right = (self._block.tensors[name].type for name in node.inputs[:2])
        result = self._block.tensors[node.outputs[0]].type
        columns, depth = result.shape[-1], left.shape[-1]
        is_plain = right.dtype.is_float and not (left.scale or right.scale)
        if not (is_plain and is_fixed(columns, depth) and same(right.size, columns * depth)):
            return None
        if node.op == "CONV2D" and not _is_pointwise(node):
            return None
        coded = self._as_coded(node.inputs[1])
        if coded is None or any(name not in self._constants for name in node.inputs[-2:]):
            return None
        is_light = packs_matrices and coded.bits >= 8
        if is_light and result.size > columns * _MOST_ROWS_AT_MEMORY_SPEED:
            return None
        if node.op == "MATMUL":
            coded = coded.reshape((depth, columns)).permute((1, 0))
        matrix = coded.reshape((columns, depth)).matrix(right.dtype, self._target)
        return partial(narrow.product, matrix) if matrix.suits_vectors else None

    def _as_coded(self, name: str) -> _Coded | None:
        type = self._block.tensors[name].type
        if name not in self._coded and name in self._constants:
            if type.dtype not in _CODE_TYPES or type.scale or type.size < _LEAST_CODES:
                return None
            codes = View.in_place(self._constants[name], storage(type))
            code = Expr("total", codes.buffer.type, range=stored_range(type))
            self._coded[name] = _Coded(codes.shape, codes, code.type.bits, code)
        return self._coded.get(name)

    def _result(self, op: Call, main: int, source: _Coded) -> _Coded | None:
        name, shape = op.node.op, op.output.shape
        others = [self._constants[x] for at, x in enumerate(op.node.inputs) if at != main]
        if source.value is None:
            mask = (1 << source.bits) - 1
            is_masked = name == "BITWISE_AND" and others[0].ravel().tolist() == [mask]
            code = Expr("total", I32, range=(0, mask))
            return replace(source, value=code) if is_masked else None
        if name in ("IDENTITY", "RESHAPE"):
            return source.reshape(shape)
        if name == "TRANSPOSE":
            return source.permute(op.ints("perms"))
        if name == "LOGICAL_RIGHT_SHIFT" and main == 0:
            return _fields(source, others[0])
        is_sparse = all(x.size * _LEAST_CODES_PER_PARAMETER <= op.output.size for x in others)
        if name not in _ARITHMETIC or shape != source.shape or not is_sparse:
            return None
        value = self._lowered(op, main, source.value)
        if value.is_checked:
            return None
        return replace(source, value=value.rewrite(lambda view: view.reshape(source.codes.shape)))

    def _lowered(self, op: Call, main: int, value: Expr) -> Expr:
        def operand(index: int) -> TensorExpr:
            if index == main:
                return TensorExpr(value, op.output.shape)
            data = self._constants[op.node.inputs[index]]
            return TensorExpr.stored(View.constant(data, storage(op.inputs[index])))

        def refuse(*_: object) -> TensorExpr:
            raise Unsupported

        hooks = operand, lambda _: None, refuse
        context = NodeContext(op, *hooks, StepList(), self._target, op.version, False)
        return LOWERINGS[op.node.op](context).expr


def _fields(source: _Coded, shifts: Array) -> _Coded | None:
    """Bytes of [..., 1] that are shifted to bring each of their fields down, the lowest first."""
    count, bits = shifts.size, 8 // shifts.size
    is_raw = source.bits == 8 and not source.is_computed
    if not is_raw or count not in (2, 4) or shifts.shape[-1] != count or source.shape[-1] != 1:
        return None
    if shifts.ravel().tolist() != list(range(0, 8, bits)):
        return None
    view = source.codes.reshape(source.shape)
    shape, strides = (*view.shape[:-1], count), (*(by * count for by in view.strides[:-1]), 1)
    return _Coded(shape, View(view.buffer, shape, strides), bits, None)


def _is_pointwise(node: Node) -> bool:
    steps, pads = node.attrs["stride"], node.attrs["pad"]
    return all(same(each, 1) for each in steps) and all(same(each, 0) for each in pads)
