"""Operators that call out: COND_IF and WHILE_LOOP to blocks, and CUSTOM to the user's code."""

from collections.abc import Iterator, Sequence

from tosakit.errors import Kind
from tosakit.ir.types import DYNAMIC, Shape, TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call
from tosakit.ops.common import declared_shapes
from tosakit.ops.definition import Attribute, Operand, Operator, Trait
from tosakit.ops.rules import Rule, Violation
from tosakit.ops.type_rows import Rows, TypeTable

BLOCK_SIGNATURE = Rule(
    "block-signature", "A block takes and gives the tensors that its caller has."
)
CONDITION = Rule("condition", "A condition is one boolean.")
LOOP_LIMIT = Rule("loop-limit", "A loop ends within the limit on turns.", Kind.UNSUPPORTED)

_INPUT_LIST = Operand("input_list", None, many=True)
_OUTPUT_LIST = (Operand("output_list", None, many=True),)
_CONTROL_FLOW = TypeTable("", Rows("", extension="EXT-CONTROLFLOW"))


def _takes(op: Call, graph: str) -> list[TensorType]:
    block = op.blocks[op.attr(graph)]
    return [block.tensors[name].type for name in block.inputs]


def _gives(op: Call, graph: str) -> list[TensorType]:
    block = op.blocks[op.attr(graph)]
    return [block.tensors[name].type for name in block.outputs]


def _may_be_equal(a: TensorType, b: TensorType) -> bool:
    if a.element != b.element or not (a.ranked and b.ranked):
        return a.element == b.element
    sizes = zip(a.shape, b.shape, strict=False)
    return a.rank == b.rank and all(m == n or DYNAMIC in (m, n) for m, n in sizes)


def _may_be_single(given: TensorType) -> bool:
    return {1, DYNAMIC}.issuperset(given.shape)


def _mismatch(
    name: str, types: Sequence[TensorType], other_name: str, others: Sequence[TensorType]
) -> Iterator[str]:
    if len(types) != len(others) or not all(map(_may_be_equal, types, others)):
        listed, other_listed = (", ".join(map(str, each)) for each in (types, others))
        yield f"{name} are ({listed}), but {other_name} are ({other_listed}); they must match"


@BLOCK_SIGNATURE.check()
def _branches(op: Call) -> Iterator[str]:
    for graph in op.operator.subgraphs:
        yield from _mismatch("the inputs", op.inputs[1:], f"{graph}'s", _takes(op, graph))
        yield from _mismatch("the outputs", op.outputs, f"{graph}'s", _gives(op, graph))
    if not all(each.is_static for each in op.outputs):
        then_types, else_types = _gives(op, "then_graph"), _gives(op, "else_graph")
        yield from _mismatch("then_graph's outputs", then_types, "else_graph's", else_types)


@CONDITION.check()
def _branch_condition(op: Call) -> Iterator[str]:
    if not _may_be_single(op.type("condition")):
        yield f"the condition is {op.type('condition')}; it must have one element"


def _branch(op: Call, condition: Array, *inputs: Array) -> list[Array]:
    return op.engine.run_block(op.attr("then_graph" if condition.item() else "else_graph"), inputs)


def _shapes(types: Sequence[TensorType]) -> list[Shape]:
    return [each.shape for each in types]


Operator(
    "COND_IF",
    inputs=(Operand("condition", "bool"), _INPUT_LIST),
    outputs=_OUTPUT_LIST,
    attributes=(Attribute("then_graph", holds=str), Attribute("else_graph", holds=str)),
    subgraphs=("then_graph", "else_graph"),
    types=_CONTROL_FLOW,
    checks=(_branch_condition,),
    shape_checks=(_branches,),
    infer=lambda op: _shapes(_gives(op, "then_graph")),
    compute=_branch,
    traits=Trait.OPAQUE,
)


@BLOCK_SIGNATURE.check()
def _loop_state(op: Call) -> Iterator[str]:
    for name, types in (
        ("the outputs", op.outputs),
        ("cond_graph's inputs", _takes(op, "cond_graph")),
        ("body_graph's inputs", _takes(op, "body_graph")),
        ("body_graph's outputs", _gives(op, "body_graph")),
    ):
        yield from _mismatch("the inputs", op.inputs, name, types)


@CONDITION.check()
def _loop_condition(op: Call) -> Iterator[str]:
    given = _gives(op, "cond_graph")
    if len(given) != 1 or given[0].dtype is not DType.BOOL or not _may_be_single(given[0]):
        yield f"cond_graph gives ({', '.join(map(str, given))}); it must give one bool"


def too_many_turns(turns: int) -> str:
    return f"the loop has not ended after {turns} turns; --loop-limit allows more"


def _loop(op: Call, *inputs: Array) -> list[Array]:
    engine, state, turns = op.engine, list(inputs), 0
    while engine.run_block(op.attr("cond_graph"), state)[0].item():
        if turns == engine.loop_limit:
            raise Violation(LOOP_LIMIT, too_many_turns(turns))
        state, turns = engine.run_block(op.attr("body_graph"), state), turns + 1
    return state


Operator(
    "WHILE_LOOP",
    inputs=(_INPUT_LIST,),
    outputs=_OUTPUT_LIST,
    attributes=(Attribute("cond_graph", holds=str), Attribute("body_graph", holds=str)),
    subgraphs=("cond_graph", "body_graph"),
    types=_CONTROL_FLOW,
    checks=(_loop_condition,),
    shape_checks=(_loop_state,),
    infer=lambda op: _shapes(op.inputs),
    compute=_loop,
    traits=Trait.OPAQUE,
)

Operator(
    "CUSTOM",
    inputs=(_INPUT_LIST,),
    outputs=_OUTPUT_LIST,
    attributes=(
        Attribute("operator_name", default=""),
        Attribute("domain_name", default=""),
        Attribute("implementation_attrs", default=b""),
    ),
    types=TypeTable("", Rows("")),
    infer=declared_shapes,
    compute=lambda op, *inputs: op.engine.run_custom(op, inputs),
    traits=Trait.OPAQUE,
)
