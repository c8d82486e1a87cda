"""Constants, variables and control flow, whose tests are whole graphs."""

from dataclasses import replace

import numpy as np

from tosakit.ir.graph import Constant, Node, Origin, Tensor
from tosakit.ir.types import TensorType, type_named
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named, operators_with
from tosakit.ops.definition import Trait
from tosakit.testgen.cutting import values_of
from tosakit.testgen.example import Example
from tosakit.testgen.random_call import RandomCall, recipe
from tosakit.testgen.rng import Unfit
from tosakit.transform.builder import Builder
from tosakit.versions import Version


@recipe("CONST", "CONST_SHAPE")
def _constant(call: RandomCall) -> Example:
    declared = call.type("in_out_t")
    shape = (call.rng.randint(1, 3),) if declared.dtype is DType.SHAPE else call.free_shape()
    declared = replace(declared, shape=shape)
    return call.example(call.builder.const(call.data(declared), declared, "result-0"))


def without_shape_outputs(example: Example) -> Example:
    """Since 1.0 a graph gives only tensors, so a shape value becomes the multiples of a TILE."""
    main = example.graph.main
    declared = example.type(main.outputs[0])
    if declared.dtype is not DType.SHAPE or example.graph.version < Version.V1_0:
        return example
    cell = np.ones((1,) * declared.size, bool)
    multiples = values_of(example, main.outputs)[main.outputs[0]]
    if (multiples < 1).any():
        raise Unfit  # no tensor is empty
    shapes = {"cell": cell.shape, "tiled": tuple(multiples.tolist())}
    tile = Node("TILE", ("cell", *main.outputs), ("tiled",), {}, Origin("TILE", "at the end"))
    fed = Example(example.graph, {**example.inputs, "cell": cell}).with_main(
        inputs=(*main.inputs, "cell"), nodes=(*main.nodes, tile), outputs=("tiled",)
    )
    return fed.with_tensors(
        *(Tensor(name, TensorType(DType.BOOL, it)) for name, it in shapes.items())
    )


@recipe(*operators_with(Trait.VARIABLE))
def _variable(call: RandomCall) -> Example:
    """Arm's tools declare a variable as a tensor, and take only IDENTITY to read or write it."""
    declared = replace(call.type("in_out_t"), shape=call.free_shape())
    start = Constant.of(call.data(declared))
    state = call.builder.declare(declared, "variable-0", data=start, variable="variable-0")
    results = []
    if call.operator.name != "VARIABLE_WRITE":
        results.append(call.builder.add("IDENTITY", [state], declared, name="result-0"))
    if call.operator.name != "VARIABLE":
        call.builder.node(
            "IDENTITY", [call.operand(declared, call.data(declared), is_input=True)], [state]
        )
    if call.operator.name == "VARIABLE_WRITE":
        results.append(call.builder.add("IDENTITY", [state], declared, name="result-0"))
    return call.example(*results)


def _addable(call: RandomCall) -> TensorType:
    """A type in which the target can add."""
    add = operator_named("ADD", call.version)
    assert add is not None
    rows = [
        row
        for row in add.types.rows_in(call.version)
        if not any(call.order.target.shortfalls(row.needs))
    ]
    element = call.rng.pick(*(row.elements[0] for row in rows if row.elements != ("shape",)))
    return type_named(element, call.free_shape())


def _small_numbers(call: RandomCall, declared: TensorType) -> Array:
    """Whole numbers, whose sums are exact in every type."""
    return np.asarray(call.rng.arrays.integers(-20, 20, declared.shape), declared.numpy)


@recipe("COND_IF")
def _branch(call: RandomCall) -> Example:
    declared = _addable(call)
    flag = TensorType(DType.BOOL, call.rng.pick((), (), (1,), (1, 1)))
    condition = call.operand(flag, call.data(flag), is_input=call.rng.chance(0.7))
    pair = [call.operand(declared, _small_numbers(call, declared), is_input=True) for _ in range(2)]
    for name, op in (("then", "ADD"), ("else", "SUB")):
        branch = Builder(call.version, name)
        result = branch.add(
            op, [branch.input(declared, name=x.name) for x in pair], name="result-0"
        )
        call.builder.blocks[name] = branch.block([result])
    graphs = {"then_graph": "then", "else_graph": "else"}
    return call.example(
        call.builder.add("COND_IF", [condition, *pair], declared, name="result-0", **graphs)
    )


@recipe("WHILE_LOOP")
def _loop(call: RandomCall) -> Example:
    """Adds a step to a total until a counter has run down."""
    declared = _addable(call)
    counter = TensorType(declared.dtype, ())
    types = (counter, declared, declared)
    values = (
        np.asarray(call.rng.randint(0, 4), counter.numpy),
        *(_small_numbers(call, declared) for _ in range(2)),
    )
    state = [call.operand(each, x, is_input=True) for each, x in zip(types, values, strict=True)]
    condition, body = Builder(call.version, "condition"), Builder(call.version, "body")
    left, _, _ = (condition.input(each) for each in types)
    more = condition.add("GREATER", [left, condition.const(0, counter)], DType.BOOL)
    left, step, total = (body.input(each) for each in types)
    turned = [
        body.add("SUB", [left, body.const(1, counter)]),
        body.add("IDENTITY", [step]),
        body.add("ADD", [total, step]),
    ]
    call.builder.blocks |= {"condition": condition.block([more]), "body": body.block(turned)}
    graphs = {"cond_graph": "condition", "body_graph": "body"}
    names = ("counter", "step", "result-0")
    return call.example(call.builder.add_many("WHILE_LOOP", state, types, names, **graphs)[-1])
