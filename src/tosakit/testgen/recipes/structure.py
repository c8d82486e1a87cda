"""Constants, variables and control flow, whose tests are whole graphs."""

from dataclasses import replace

import numpy as np

from tosakit.ir.graph import Constant, Node, Origin, Tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named
from tosakit.testgen import data
from tosakit.testgen.cutting import values_of
from tosakit.testgen.example import Example
from tosakit.testgen.sketch import Sketch, recipe
from tosakit.transform.builder import Builder
from tosakit.versions import Version


@recipe("CONST", "CONST_SHAPE")
def _constant(s: Sketch) -> Example:
    declared = s.type("in_out_t")
    shape = (s.dice.randint(1, 3),) if declared.dtype is DType.SHAPE else s.free_shape()
    declared = replace(declared, shape=shape)
    return s.example(s.builder.const(s.data(declared), declared, "result-0"))


def without_shape_outputs(example: Example) -> Example:
    """Since 1.0 a graph gives only tensors, so a shape value becomes the multiples of a TILE."""
    main = example.graph.main
    declared = example.type(main.outputs[0])
    if declared.dtype is not DType.SHAPE or example.graph.version < Version.V1_0:
        return example
    cell = np.ones((1,) * declared.size, bool)
    multiples = values_of(example, main.outputs)[main.outputs[0]]
    shapes = {"cell": cell.shape, "tiled": tuple(multiples.tolist())}
    tile = Node("TILE", ("cell", *main.outputs), ("tiled",), {}, Origin("TILE", "at the end"))
    fed = Example(example.graph, {**example.inputs, "cell": cell}).with_main(
        inputs=(*main.inputs, "cell"), nodes=(*main.nodes, tile), outputs=("tiled",)
    )
    return fed.with_tensors(
        *(Tensor(name, TensorType(DType.BOOL, it)) for name, it in shapes.items())
    )


@recipe("VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE")
def _variable(s: Sketch) -> Example:
    """Arm's tools declare a variable as a tensor, and take only IDENTITY to read or write it."""
    declared = replace(s.type("in_out_t"), shape=s.free_shape())
    start = Constant.of(s.data(declared))
    state = s.builder.declare(declared, "variable-0", data=start, variable="variable-0")
    results = []
    if s.operator.name != "VARIABLE_WRITE":
        results.append(s.builder.add("IDENTITY", [state], declared, name="result-0"))
    if s.operator.name != "VARIABLE":
        s.builder.node("IDENTITY", [s.operand(declared, s.data(declared), is_input=True)], [state])
    if s.operator.name == "VARIABLE_WRITE":
        results.append(s.builder.add("IDENTITY", [state], declared, name="result-0"))
    return s.example(*results)


def _addable(s: Sketch) -> TensorType:
    """A type in which the target can add."""
    add = operator_named("ADD", s.version)
    assert add is not None
    rows = [
        row for row in add.types.rows_in(s.version) if not any(s.order.target.shortfalls(row.needs))
    ]
    element = s.dice.pick(*(row.elements[0] for row in rows if row.elements != ("shape",)))
    return data.type_named(element, s.free_shape())


def _small_numbers(s: Sketch, declared: TensorType) -> Array:
    """Whole numbers, whose sums are exact in every type."""
    return np.asarray(s.dice.arrays.integers(-20, 20, declared.shape), declared.numpy)


@recipe("COND_IF")
def _branch(s: Sketch) -> Example:
    declared = _addable(s)
    flag = TensorType(DType.BOOL, s.dice.pick((), (), (1,), (1, 1)))
    condition = s.operand(flag, s.data(flag), is_input=s.dice.chance(0.7))
    pair = [s.operand(declared, _small_numbers(s, declared), is_input=True) for _ in range(2)]
    for name, op in (("then", "ADD"), ("else", "SUB")):
        branch = Builder(s.version, name)
        result = branch.add(
            op, [branch.input(declared, name=x.name) for x in pair], name="result-0"
        )
        s.builder.blocks[name] = branch.block([result])
    graphs = {"then_graph": "then", "else_graph": "else"}
    return s.example(
        s.builder.add("COND_IF", [condition, *pair], declared, name="result-0", **graphs)
    )


@recipe("WHILE_LOOP")
def _loop(s: Sketch) -> Example:
    """Adds a step to a total until a counter has run down."""
    declared = _addable(s)
    counter = TensorType(declared.dtype, ())
    types = (counter, declared, declared)
    values = (
        np.asarray(s.dice.randint(0, 4), counter.numpy),
        *(_small_numbers(s, declared) for _ in range(2)),
    )
    state = [s.operand(each, x, is_input=True) for each, x in zip(types, values, strict=True)]
    condition, body = Builder(s.version, "condition"), Builder(s.version, "body")
    left, _, _ = (condition.input(each) for each in types)
    more = condition.add("GREATER", [left, condition.const(0, counter)], DType.BOOL)
    left, step, total = (body.input(each) for each in types)
    turned = [
        body.add("SUB", [left, body.const(1, counter)]),
        body.add("IDENTITY", [step]),
        body.add("ADD", [total, step]),
    ]
    s.builder.blocks |= {"condition": condition.block([more]), "body": body.block(turned)}
    graphs = {"cond_graph": "condition", "body_graph": "body"}
    names = ("counter", "step", "result-0")
    return s.example(s.builder.add_many("WHILE_LOOP", state, types, names, **graphs)[-1])
