"""The names and folders of tests, after those of Arm's conformance suite."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from tosakit.errors import Kind
from tosakit.ir.types import Shape
from tosakit.ops.definition import Operator
from tosakit.ops.rules import Rule
from tosakit.ops.type_rows import ABSENT
from tosakit.testgen.example import Example
from tosakit.testgen.random_call import Order, Style

# An operator is in the first group that has a part of its name.
_GROUPS = {
    "data_nodes": "CONST IDENTITY",
    "shape": "_SHAPE DIM",
    "scatter_gather": "GATHER SCATTER",
    "reduction": "REDUCE_",
    "tensor": "ARGM POOL CONV FFT MATMUL FULLY_",
    "activation": "CLAMP ERF SIGMOID TANH",
    "comparison": "EQUAL GREATER",
    "control_flow": "COND_IF WHILE_LOOP",
    "data_layout": "CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE",
    "image": "RESIZE",
    "type_conversion": "CAST RESCALE",
    "variable": "VARIABLE",
    "ew_binary": "TABLE",
}
_ELEMENTWISE_GROUPS = {1: "ew_unary", 2: "ew_binary", 3: "ew_ternary"}
_TYPE_WORDS = {"bool": "b", "shape": "s", "mxint": "mi", "uint": "u", "int": "i", "fp": "f"}
_TYPE_PREFIXES = {"acc_t": "_acc", "out_t": "_out", "index_t": "_idx"}
_ARGUMENTS = {
    "stride": "st",
    "kernel": "kern",
    "pad": "pad",
    "out_pad": "pad",
    "padding": "pad",
    "dilation": "dilat",
    "inverse": "inverse",
    "local_bound": "lclbnd",
    "axis": "axis",
    "perms": "perm",
    "round": "round",
    "mode": "mode",
    "nan_mode": "mode",
    "scale": "sc",
    "offset": "off",
    "border": "bor",
    "scale32": "sc",
    "rounding_mode": "rm",
    "per_channel": "pc",
    "input_unsigned": "iu",
    "output_unsigned": "ou",
    "block_size": "bksz",
}
_JOINED_BY_X = ("scale", "offset", "border")


def operator_folder(operator: Operator) -> PurePosixPath:
    """`operators/<group>/<operator>`."""
    named = (
        group
        for group, parts in _GROUPS.items()
        if any(part in operator.name for part in parts.split())
    )
    tensors = sum(not operand.constant for operand in operator.inputs)
    group = next(named, _ELEMENTWISE_GROUPS.get(tensors, "tensor"))
    return PurePosixPath("operators", group, operator.name.lower())


def name_of(order: Order, example: Example, broken: Rule | None = None) -> str:
    """`<op>[_<kernel>][_<error>]_<first input shape>_<types>[_<attributes>][_<data>]`.

    `example` is the valid one, also for a test that breaks a rule.
    """
    node = (example.operations or example.graph.main.nodes)[0]
    op, words = example.call(node), [order.operator.name.lower()]
    tensors = [*op.inputs, *op.outputs]
    first = tensors[-1] if op.operator.subgraphs else tensors[0]
    if "CONV" in node.op:
        weight = op.shape("weight")
        words.append(_shape(weight[:2] if node.op.startswith("DEPTHWISE") else weight[1:-1]))
    if broken:
        words.append(f"{_marker(broken)}_{error_kind(broken)}")
    words += [_shape(first.shape), _types(order) or _short(first.element)]
    words += _arguments(example)
    if order.style is Style.SPECIAL:
        words.append("fs" if first.dtype.is_float else "is")
    elif order.style is not Style.LONG:
        words.append(order.style)
    return "_".join(filter(None, words))


def graph_name(example: Example) -> str:
    """The number of operators, and the first of them."""
    names = [node.op.lower() for node in example.operations]
    return f"graph_{len(names)}ops_{'-'.join(names[:4])}"


def error_kind(rule: Rule) -> str:
    return rule.id.removeprefix("level-").title().replace("-", "")


def is_about_level(rule: Rule) -> bool:
    return rule.id.startswith("level-") or rule.id == "nesting"


def _marker(rule: Rule) -> str:
    if is_about_level(rule):
        return "LEVEL"
    return "REQUIRE" if rule.kind is Kind.UNPREDICTABLE else "ERRORIF"


def _shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "0"


def _short(element: str) -> str:
    for word, letter in _TYPE_WORDS.items():
        element = element.replace(word, letter)
    return element


def _types(order: Order) -> str:
    elements = dict(zip(order.operator.types.variables, order.row.elements, strict=True))
    makes_bool = elements.get("out_t") == "bool" and elements.get("in_t") != "bool"
    if makes_bool and order.operator.name != "CAST":
        del elements["out_t"]  # it goes without saying for a comparison
    if "acc_t" in elements and elements.get("out_t") in _implied_outputs(elements):
        elements.pop("out_t", None)
    inputs = (it for name, it in elements.items() if name not in _TYPE_PREFIXES and it != ABSENT)
    others = (
        f"{it}{_short(elements[name])}" for name, it in _TYPE_PREFIXES.items() if name in elements
    )
    return "x".join(map(_short, inputs)) + "".join(others)


def _implied_outputs(elements: dict[str, str]) -> tuple[str, ...]:
    """The output types that go without saying after an accumulator's, as all those of 1.0 do."""
    source, accumulator = elements.get("in_t", ""), elements["acc_t"]
    if source.startswith("int"):
        return (accumulator,)
    is_uniform = source == elements.get("weight_t")
    return (source, *(("fp16",) if accumulator == "fp16" else ())) if is_uniform else ()


def _arguments(example: Example) -> Iterator[str]:
    for node in example.operations[:1]:
        op = example.call(node)
        given = {*node.attrs, *(each.name for each in op.operands if each.constant)}
        for name, word in _ARGUMENTS.items():
            if name not in given or (name == "nan_mode" and not op.inputs[0].dtype.is_float):
                continue
            if isinstance(op.attr(name), str):
                yield word + op.attr(name)[0]
            else:
                numbers = (str(int(each)) for each in op.ints(name))
                yield word + ("x" if name in _JOINED_BY_X else "").join(numbers)
