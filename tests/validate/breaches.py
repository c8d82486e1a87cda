"""For each rule, a graph that breaks it, and a part of the message that should say so."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.support.graphs import Case, case, const, fed, rescale, shape, type_of, zeros
from tosakit.ir.types import BlockScale, TensorType
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version

OLD = {"version": Version.V0_30}
NEW = {"version": Version.V1_1}
LEVEL_8K = {"level": "8k"}
INT32_MAX = (1 << 31) - 1


class Breach(NamedTuple):
    case: Case
    says: str
    options: dict = {}  # noqa: RUF012


def conv(x="int8[1,4,4,2]", bias="int32[3]", output="int32[1,2,2,3]", **attrs):
    geometry = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1], "acc_type": DType.INT32}
    return case("CONV2D", [x, "int8[3,3,3,2]", bias, *zeros("int8")], output, **geometry | attrs)


def pool(output="int8[1,3,3,1]", **attrs):
    window = {"kernel": [2, 2], "stride": [1, 1], "pad": [0] * 4}
    return case("MAX_POOL2D", ["int8[1,4,4,1]"], output, **window | attrs)


def resize(scale=(1, 1, 1, 1), offset=(0, 0), border=(0, 0), x="int8[1,2,2,1]", output=None):
    operands = [x, shape(*scale), shape(*offset), shape(*border)]
    return case("RESIZE", operands, output or x, mode="NEAREST")


def old_resize(**attrs):
    attrs = {"output_size": [2, 2], "stride": [2, 2], "offset": [0, 0], "shift": 1, **attrs}
    return case("RESIZE", ["int8[1,2,2,1]"], "int8[1,2,2,1]", mode="NEAREST", **attrs, **OLD)


def wired(*nodes, inputs=("a",), outputs=("c",), **declared):
    """ABS nodes between the tensors a, b and c, each node as an (input, output) pair of names."""
    builder = Builder()
    tensors = {
        name: builder.declare(type_of("int32[1]"), name, **declared.get(name, {})) for name in "abc"
    }
    stray = replace(tensors["a"], name="stray")
    for *op, source, target in nodes:
        sources = [tensors.get(name, stray) for name in source.split()]
        builder.node(op[0] if op else "ABS", sources, [tensors[target]])
    graph = builder.graph(tensors[name] for name in outputs)
    graph = replace(graph, blocks={"main": replace(graph.main, inputs=inputs)})
    return Case(graph, dict.fromkeys(inputs, np.zeros(1, np.int32)))


def branching(depth=1, condition="bool[]", result="int32[1]", name="main"):
    """COND_IFs nested `depth` deep around an ABS."""
    builder = Builder(name=name)
    flag, x = builder.input(type_of(condition)), builder.input(type_of("int32[1]"))
    if not depth:
        return Case(builder.graph([builder.add("ABS", [x])]), {})
    inner = f"depth-{depth}"
    builder.blocks |= branching(depth - 1, condition, name=inner).graph.blocks
    output = builder.add(
        "COND_IF", [flag, flag, x], type_of(result), then_graph=inner, else_graph=inner
    )
    return Case(builder.graph([output]), {})


def counting(turns):
    """A WHILE_LOOP that counts from 0 to `turns`."""
    main, condition, body = (Builder(name=name) for name in ("main", "condition", "body"))
    start, tested, count = (
        each.input(DType.INT32, name="count") for each in (main, condition, body)
    )
    more = condition.add("GREATER", [condition.const(turns, DType.INT32), tested], DType.BOOL)
    main.blocks["condition"] = condition.block([more])
    main.blocks["body"] = body.block([body.add("ADD", [count, body.const(1, DType.INT32)])])
    end = main.add("WHILE_LOOP", [start], name="end", cond_graph="condition", body_graph="body")
    return Case(main.graph([end]), {"count": np.int32(0)})


def partial_block():
    builder = Builder(Version.V1_1)
    scaled = TensorType(DType.FP4E2M1, (40,), BlockScale(DType.FP8UE8M0))
    return Case(builder.graph([builder.add("CAST", [builder.input(DType.FP32, [40])], scaled)]), {})


def table(label, entries, output):
    return case("TABLE", [fed(label, [0]), const(label, entries)], f"{output}[1]")


def scatter(*indices):
    return case("SCATTER", ["int8[1,3,1]", fed("int32", [indices]), "int8[1,2,1]"], "int8")


ONE = fed("int32", [1])
BYTE = fed("int8", [1])
CUSTOM = case("CUSTOM", ["int8[1]"], "int8[1]", operator_name="twice", domain_name="acme")
ROWS = ["int8[1,2,1]", "int32[1,1]"]

# Found by `check`.
STATIC = {
    "argument-length": Breach(case("TILE", ["int8[2,2]", shape(1)], "int8[2,2]"), "must have 2"),
    "attribute": Breach(conv(stride=[1]), "stride is [1]; it must have 2 entries"),
    "axis": Breach(case("REVERSE", ["int8[2,2]"], "int8[2,2]", axis=2), "from 0 to 1"),
    "bias-length": Breach(conv(bias="int32[2]"), "bias has 2 values; it must have 3 or 1"),
    "block-list": Breach(
        case("RESHAPE_BLOCK_SCALED", ["int8[32]", shape(32)], "int8[32]", block_size=32, **NEW),
        "both must be 2",
    ),
    "block-name": Breach(
        case("WHILE_LOOP", ["int8[1]"], "int8[1]", cond_graph="main", body_graph="main"),
        "calls itself",
    ),
    "block-signature": Breach(branching(result="int32[2]"), "the outputs are (int32[2])"),
    "block-size": Breach(partial_block(), "must be a multiple of 32"),
    "broadcast": Breach(case("ADD", ["int32[2]", "int32[3]"], "int32[3]"), "differ in axis 0"),
    "cast-unsigned": Breach(
        case("CAST", ["fp32[1]"], "int8[1]", input_unsigned=True, **NEW),
        "for fp32 it must be false",
    ),
    "clamp-bounds": Breach(case("CLAMP", [BYTE], "int8[1]", min_val=3, max_val=2), "max_val is 2"),
    "compile-time-constant": Breach(
        case("MUL", [ONE, ONE, "int8[1]"], "int32[1]"), "shift is 'input-2'", {"profile": "int"}
    ),
    "concat-inputs": Breach(case("CONCAT", [], "int8[1]", axis=0), "at least one"),
    "concat-shape-empty": Breach(
        case("CONCAT_SHAPE", [shape(1), shape()], "shape[1]", **NEW), "input 1 is empty"
    ),
    "condition": Breach(branching(condition="bool[2]"), "it must have one element"),
    "constant-data": Breach(wired(("CONST", "", "c")), "holds no data"),
    "cycle": Breach(wired(("c", "b"), ("b", "c")), "'b' -> 'c' -> 'b'"),
    "dilation": Breach(conv(dilation=[1, 0]), "at least 1"),
    "dimension": Breach(conv(x="int8[1,4,4,5]"), "weight has IC = 2, but input has IC = 5"),
    "empty-output": Breach(conv(x="int8[1,2,4,2]"), "pad by 1 more"),
    "extension": Breach(case("TANH", ["bf16[1]"], "bf16"), "needs EXT-BF16", {"profile": "fp"}),
    "kernel": Breach(pool(kernel=[0, 2]), "kernel is [0, 2]"),
    "level-kernel": Breach(
        pool("int8[1,1,3,1]", kernel=[8193, 2], pad=[8189, 0, 0, 0]), "8193", LEVEL_8K
    ),
    "level-list-size": Breach(case("CONCAT", [BYTE] * 65, "int8", axis=0), "up to 64", LEVEL_8K),
    "level-rank": Breach(case("ABS", ["int32[1,1,1,1,1,1,1]"], "int32"), "up to 6", LEVEL_8K),
    "level-scale": Breach(resize((257, 1, 1, 1), output="int8[1,258,2,1]"), "257", LEVEL_8K),
    "level-shape-length": Breach(
        case("CONCAT_SHAPE", [shape(*[1] * 17)], "shape", **NEW), "up to 16", LEVEL_8K
    ),
    "level-stride": Breach(
        conv("int8[1,3,3,2]", output="int32", stride=[8193, 1]), "8193", LEVEL_8K
    ),
    "level-tensor-bytes": Breach(
        case("TILE", [ONE, shape(1 << 29)], "int32"), "2147483648", LEVEL_8K
    ),
    "mul-shift": Breach(case("MUL", [BYTE, BYTE, const("int8", [1])], "int32[1]"), "must be 0"),
    "mul-shift-type": Breach(case("MUL", [BYTE, BYTE], "int32[1]", shift=1, **OLD), "must be 0"),
    "nesting": Breach(branching(7), "more than 6 deep", LEVEL_8K),
    "operand-count": Breach(case("ADD", [ONE], "int32[1]"), "they are: input1, input2"),
    "operand-type": Breach(
        case("ADD", [ONE, "fp32[1]"], "int32[1]"), "input2 is fp32; it must be int32"
    ),
    "operator": Breach(case("ARGMIN", [BYTE], "int32[]", axis=0), "it exists in 1.1"),
    "out-pad": Breach(
        case(
            "TRANSPOSE_CONV2D",
            ["int8[1,4,4,1]", "int8[1,2,2,1]", "int32[1]", *zeros("int8")],
            "int32[1,3,5,1]",
            out_pad=[-2, 0, 0, 0],
            stride=[1, 1],
            acc_type=DType.INT32,
        ),
        "at least -1",
    ),
    "output-shape": Breach(conv(output="int32[1,4,4,3]"), "its shape must be [1,2,2,3]"),
    "pad": Breach(conv(pad=[0, -1, 0, 0]), "at least 0"),
    "pad-kernel": Breach(pool("int8[1,5,3,1]", pad=[2, 0, 0, 0]), "at most [1, 1, 1, 1]"),
    "pad-value": Breach(
        case("PAD", [BYTE], "int8[2]", padding=[1, 0], pad_const=300, **OLD), "from -128 to 127"
    ),
    "permutation": Breach(case("TRANSPOSE", ["int8[2,2]"], "int8[2,2]", perms=[1, 1]), "once"),
    "power-of-two": Breach(case("RFFT2D", ["fp32[1,3,2]"], "fp32[1,3,2]", "fp32[1,3,2]"), "2 or 4"),
    "profile": Breach(case("TANH", ["fp32[1]"], "fp32"), "needs PRO-FP", {"profile": "PRO-INT"}),
    "rank": Breach(conv(x="int8[4,4,2]"), "it must have rank 4: [N,IH,IW,IC]"),
    "rescale-mode": Breach(rescale(fed("int48", [1]), 1, 2, "int8[1]"), "scale32 is set"),
    "rescale-multiplier": Breach(rescale(ONE, -1, 2, "int8[1]"), "multiplier[0] is -1"),
    "rescale-scales": Breach(rescale(ONE, [1, 1], 2, "int8[1]"), "has 2 entries; it must have 1"),
    "rescale-shift": Breach(rescale(ONE, 1, 63, "int8[1]"), "from 2 to 62"),
    "rescale-unsigned": Breach(rescale(ONE, 1, 2, "int8[1]", output_unsigned=True), "8 or 16 bits"),
    "reshape-size": Breach(case("RESHAPE", ["int8[6]", shape(2, 2)], "int8[2,2]"), "which has 4"),
    "resize-border": Breach(resize(border=(1, 0), output="int8[1,3,2,1]"), "from -16 to 0"),
    "resize-mode": Breach(resize(output="int32[1,2,2,1]"), "NEAREST makes int8"),
    "resize-offset": Breach(resize(offset=(-2, 0), output="int8[1,4,2,1]"), "from -1 to 15"),
    "resize-scale": Breach(resize((1, 16, 1, 1)), "must be below 16"),
    "resize-shift": Breach(old_resize(shift=12), "from 1 to 11"),
    "resize-size": Breach(resize(x="int8[1,16384,1,1]"), "at most 16383"),
    "row-count": Breach(
        case("ROW_GATHER", [*ROWS, const("int32", [0])], ROWS[0], **NEW), "at least 1"
    ),
    "shape-domain": Breach(
        case("MOD_SHAPE", [shape(1), shape(0)], "shape[1]", **NEW), "input2 is 0"
    ),
    "shapes-differ": Breach(case("ASSERT_EQUAL_SHAPE", [shape(1), shape(2)], **NEW), "[1] and [2]"),
    "slice-bounds": Breach(case("SLICE", ["int8[4]", shape(3), shape(2)], "int8[2]"), "past the 4"),
    "stride": Breach(conv(stride=[0, 1]), "stride is [0, 1]"),
    "stride-division": Breach(conv(stride=[2, 1]), "take 1 off the height"),
    "table-length": Breach(table("int8", [0] * 255, "int8"), "it must have 256"),
    "tensor-size": Breach(case("ABS", ["int32[0]"], "int32[0]"), "at least 1"),
    "tile-multiples": Breach(case("TILE", [BYTE, shape(0)], "int8[1]"), "at least 1"),
    "type-row": Breach(case("ADD", [BYTE, BYTE], "int8[1]"), "takes int32, fp16, bf16, fp32"),
    "undeclared-tensor": Breach(wired(("stray", "c")), "'stray' is not among"),
    "unwritten-tensor": Breach(wired(("b", "c")), "it reads 'b'"),
    "variable": Breach(case("VARIABLE_READ", [BYTE], "int8[1]"), "declared as a variable"),
    "written-twice": Breach(wired(("a", "c"), ("a", "c")), "already written by ABS #0"),
    "zero-point": Breach(
        case("NEGATE", [ONE, const("int32", [1]), *zeros("int32", 1)], "int32[1]"), "must be 0"
    ),
}

# Found only by a run.
DYNAMIC = {
    "accumulator-overflow": Breach(
        case("REDUCE_SUM", [fed("int32", [INT32_MAX, 1, -5])], "int32", axis=0),
        "at element [1], the running sum is 2147483648",
    ),
    "cast-nan": Breach(case("CAST", [fed("fp32", [1, np.nan])], "int8"), "at element [1]"),
    "custom-missing": Breach(CUSTOM, "'acme::twice'"),
    "custom-result": Breach(CUSTOM, "has shape [2]", {"custom": {"twice": lambda *_: np.ones(2)}}),
    "division-by-zero": Breach(
        case("INTDIV", [ONE, fed("int32", [1, 0])], "int32"), "at element [1]"
    ),
    "index-range": Breach(
        scatter(0, 3), "at element [0, 1], the index is 3; it must be from 0 to 2"
    ),
    "index-repeated": Breach(scatter(2, 2), "at element [0, 1], the index 2"),
    "loop-limit": Breach(counting(6), "after 5 turns", {"loop_limit": 5}),
    "overflow": Breach(
        case("ADD", [ONE, fed("int32", [0, INT32_MAX])], "int32"), "[1], the sum is 2147483648"
    ),
    "pow-domain": Breach(
        case("POW", [fed("fp32", [-2]), fed("fp32", [2])], "fp32"), "-2.0 is raised"
    ),
    "rescale-range": Breach(rescale(fed("int32", [7, 8]), 1, 4, "int8"), "from -8 to 7"),
    "resize-position": Breach(old_resize(stride=[9, 2]), "beyond the 2 elements"),
    "shift-amount": Breach(case("LOGICAL_LEFT_SHIFT", [BYTE, fed("int8", [8])], "int8"), "0 to 7"),
    "table-slope": Breach(
        table("int16", [-30000] * 257 + [30000] * 256, "int32"), "differ by 60000"
    ),
    "variable-unwritten": Breach(
        wired(("b", "c"), b={"variable": "state"}), "'state' is read before"
    ),
}
