"""Rebuilding a graph node by node. Tensors keep their names, and new nodes their cause's origin."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import Kind, UnusableError, naming
from tosakit.ir.graph import Block, Constant, Graph, Node, Tensor, unused_name
from tosakit.ir.types import Shape, TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.transform.builder import Builder
from tosakit.validate.structure import schedule
from tosakit.versions import Version

Rewrite = Callable[["Rewriter", Node], None]
"""Adds the nodes that take one node's place."""
EVERY_OPERATOR = "*"


def rewrite(graph: Graph, rewrites: Mapping[str, Rewrite]) -> Graph:
    """The graph with each node replaced by what the rewrite for its operator adds."""
    blocks = dict(graph.blocks)
    fallback = rewrites.get(EVERY_OPERATOR)
    for key, block in blocks.items():
        if fallback or any(node.op in rewrites for node in block.nodes):
            rewriter = Rewriter(block, graph.version)
            with naming(graph.source):
                for node in schedule(block):
                    rewriter.visit(node, rewrites.get(node.op, fallback))
            blocks[key] = rewriter.finish()
    return replace(graph, blocks=blocks)


def retyped(graph: Graph, change: Callable[[Tensor], Tensor]) -> Graph:
    """The graph with each tensor's declaration changed."""
    blocks = {
        key: replace(block, tensors={name: change(each) for name, each in block.tensors.items()})
        for key, block in graph.blocks.items()
    }
    return replace(graph, blocks=blocks)


def renamed(block: Block, names: Mapping[str, str]) -> Block:
    """The block with these new names for some tensors. Others that have those names give way."""
    taken, new = {*block.tensors, *names.values()}, dict(names)
    for name in names.values():
        if name in block.tensors and name not in names:
            new[name] = unused_name(name, taken)
            taken.add(new[name])

    def changed(old: Iterable[str]) -> tuple[str, ...]:
        return tuple(new.get(name, name) for name in old)

    nodes = (
        replace(it, inputs=changed(it.inputs), outputs=changed(it.outputs)) for it in block.nodes
    )
    pairs = zip(changed(block.tensors), block.tensors.values(), strict=True)
    tensors = {name: replace(tensor, name=name) for name, tensor in pairs}
    return Block(block.name, tuple(nodes), tensors, changed(block.inputs), changed(block.outputs))


def reinterpreted(tensor: Tensor, new: TensorType) -> Tensor:
    """The tensor with its bytes read as another type."""
    if (data := tensor.data) is None:
        return replace(tensor, type=new)
    view = Constant(lambda: data.array.view(new.numpy).reshape(new.shape))
    return replace(tensor, type=new, data=view)


def refusal(node: Node, reason: str) -> UnusableError:
    """The error for a node that the target version cannot express."""
    return UnusableError(node.problem(Kind.UNSUPPORTED, "inexpressible", reason))


class Rewriter(Builder):
    """A block under reconstruction. `version` is the one that the graph was written in.

    Nodes are added with their constant arguments as attributes. The last step makes them operands.
    """

    def __init__(self, block: Block, version: Version) -> None:
        super().__init__(version, block.name)
        self.source = block
        self._tensors.update(block.tensors)
        self._stem = ""
        self._defined: set[str] = set()
        self._shared: dict[tuple[TensorType, bytes], Tensor] = {}

    def visit(self, node: Node, rewrite: Rewrite | None) -> None:
        self.origin = node.origin
        self._stem = node.outputs[0] if node.outputs else node.op.lower()
        if rewrite is None:
            self.keep(node)
        else:
            rewrite(self, node)

    def finish(self) -> Block:
        return replace(self.source, nodes=tuple(self._nodes), tensors=self._tensors)

    def inputs(self, node: Node) -> list[Tensor]:
        return [self._tensors[name] for name in node.inputs]

    def output(self, node: Node) -> Tensor:
        return self._tensors[node.outputs[0]]

    def value(self, tensor: Tensor) -> Array | None:
        """The tensor's value, if it is a constant."""
        if tensor.name in self._defined and tensor.data:
            return tensor.data.array
        return None if tensor.variable else self.source.constant(tensor.name)

    def static_shape(self, node: Node, tensor: Tensor) -> Shape:
        if not tensor.type.is_static:
            reason = f"{tensor.name!r} is {tensor.type}; to be upgraded it needs a known shape"
            raise refusal(node, reason)
        return tensor.type.shape

    def keep(self, node: Node) -> None:
        self._nodes.append(node)

    def change(
        self,
        node: Node,
        op: str | None = None,
        inputs: Sequence[Tensor] | None = None,
        output: Tensor | None = None,
        /,
        **attrs: Any,
    ) -> None:
        """Add the node with some of its parts replaced. An attribute of None is removed."""
        merged = {**node.attrs, **attrs}
        self.keep(
            Node(
                op or node.op,
                node.inputs if inputs is None else tuple(each.name for each in inputs),
                node.outputs if output is None else (output.name,),
                {name: value for name, value in merged.items() if value is not None},
                node.origin,
            )
        )

    def fresh(self, role: str, like: Tensor, **changes: Any) -> Tensor:
        """A new tensor of `like`'s type with these changes, named after the node and its role."""
        return self.declare(replace(like.type, **changes), f"{self._stem}_{role}")

    def constant(self, role: str, values: ArrayLike, dtype: DType) -> Tensor:
        """A constant, shared with others like it if it is small. Integers wrap to the type."""
        array = np.asarray(values).astype(dtype.numpy, order="C")
        key = (TensorType(dtype, array.shape), array.tobytes() if array.size <= 16 else b"")
        if not key[1] or key not in self._shared:
            self._shared[key] = self.define(self.declare(key[0], f"{self._stem}_{role}"), array)
        return self._shared[key]

    def define(self, tensor: Tensor, values: Array) -> Tensor:
        """Make a tensor a constant of these values."""
        self._tensors[tensor.name] = tensor = replace(tensor, data=Constant.of(values))
        self._defined.add(tensor.name)
        self.node("CONST_SHAPE" if tensor.type.dtype is DType.SHAPE else "CONST", [], [tensor])
        return tensor

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        """`x` in a type that holds each of its values."""
        if (values := self.value(x)) is not None:
            return self.constant(dtype.label, values, dtype)
        return self._apply("CAST", [x], self.fresh(dtype.label, x, dtype=dtype))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        result = self.fresh("reshaped", x, shape=shape, ranked=True)
        if (values := self.value(x)) is not None:
            return self.define(result, values.reshape(shape))
        return self._apply("RESHAPE", [x], result, shape=shape)

    def slice(self, x: Tensor, size: Shape, start: Shape | None = None) -> Tensor:
        """A part of `x`, by default the leading one."""
        if size == x.type.shape:
            return x
        result = self.fresh("sliced", x, shape=size)
        return self._apply("SLICE", [x], result, start=start or (0,) * len(size), size=size)

    def with_scalar(self, op: str, x: Tensor, scalar: int) -> Tensor:
        """An elementwise operator of `x` and one number."""
        other = self.constant("scalar", np.full((1,) * x.type.rank, scalar), x.type.dtype)
        return self._apply(op, [x, other], self.fresh(op.lower(), x))

    def _apply(self, op: str, inputs: Sequence[Tensor], output: Tensor, **attrs: Any) -> Tensor:
        self.node(op, inputs, [output], **attrs)
        return output
