"""From the release candidate: operators, types and type rows that TOSA 1.0 dropped."""

from dataclasses import replace
from typing import Any

from tosakit.ir.graph import Graph, Node, Tensor
from tosakit.numerics.dtypes import DType
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.transform.rewriter import Rewriter, refusal, reinterpreted, retyped
from tosakit.versions import Version

_SIGNLESS = {DType.UINT8: DType.INT8, DType.UINT16: DType.INT16}


def _fully_connected(graph: Rewriter, node: Node) -> None:
    x, weight, bias = graph.inputs(node)
    output = graph.output(node)
    channels, depth = graph.static_shape(node, weight)
    if not x.type.ranked:
        raise refusal(node, f"{x.name!r} is unranked; to be upgraded it needs a known rank")
    batch = x.type.shape[0]
    image = graph.reshape(x, (batch, 1, 1, depth))
    kernel = graph.reshape(weight, (channels, 1, 1, depth))
    result = graph.fresh("image", output, shape=(batch, 1, 1, channels), ranked=True)
    geometry = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}
    graph.change(node, "CONV2D", [image, kernel, bias], result, **geometry)
    graph.node("RESHAPE", [result], [output], shape=(batch, channels))


def _convolution(graph: Rewriter, node: Node) -> None:
    """A narrow float no longer gives fp32. Widening it first changes no product."""
    x, weight, bias = graph.inputs(node)
    dtype = graph.output(node).type.dtype
    if dtype is DType.FP32 and x.type.dtype is not dtype:
        x, weight = graph.cast(x, dtype), graph.cast(weight, dtype)
    implied = DType.FP32 if dtype is DType.BF16 else dtype
    stated = node.attrs.get("acc_type") if graph.version is Version.V1_0_RC else None
    graph.change(node, None, [x, weight, bias], acc_type=stated or implied)


def _logical_shift(graph: Rewriter, node: Node) -> None:
    """Narrow types could be shifted as far as int32."""
    x, amount = graph.inputs(node)
    bits, amounts = x.type.dtype.bits, graph.value(amount)
    if bits >= 32 or (amounts is not None and amounts.max() < bits):
        graph.keep(node)
        return
    output = graph.output(node)
    shifted = graph.fresh("shifted", output, dtype=DType.INT32)
    graph.change(node, None, [_zero_extended(graph, x), graph.cast(amount, DType.INT32)], shifted)
    graph.node("CAST", [shifted], [output])


def _zero_extended(graph: Rewriter, x: Tensor) -> Tensor:
    mask = (1 << x.type.dtype.bits) - 1
    return graph.with_scalar("BITWISE_AND", graph.cast(x, DType.INT32), mask)


def _flag_unsigned(graph: Rewriter, node: Node) -> None:
    """An unsigned type becomes a flag. A flag on a wide type never meant anything."""
    sides = {"input_unsigned": graph.inputs(node)[0], "output_unsigned": graph.output(node)}
    flags = {
        flag: side.type.dtype in _SIGNLESS
        or (side.type.dtype.bits <= 16 and bool(node.attrs.get(flag)))
        for flag, side in sides.items()
    }
    graph.change(node, **flags)


def signless_types(graph: Graph) -> Graph:
    """The same bits, as int8 and int16."""
    return retyped(graph, _signless)


def _signless(tensor: Tensor) -> Tensor:
    dtype = _SIGNLESS.get(tensor.type.dtype)
    return reinterpreted(tensor, replace(tensor.type, dtype=dtype)) if dtype else tensor


def _split_unsigned(graph: Rewriter, node: Node) -> None:
    """An unsigned side now needs a signed one of 8 or 16 bits. Else it is done apart, in int32."""
    x, *scales = graph.inputs(node)
    output, attrs = graph.output(node), node.attrs
    unsigned_sides = attrs["input_unsigned"] + attrs["output_unsigned"]
    if unsigned_sides + (max(x.type.dtype.bits, output.type.dtype.bits) > 16) < 2:
        graph.keep(node)
        return
    changes: dict[str, Any] = {"input_unsigned": False, "output_unsigned": False}
    if attrs["input_unsigned"]:
        x = graph.with_scalar("SUB", _zero_extended(graph, x), attrs["input_zp"])
        changes["input_zp"] = 0
    if not attrs["output_unsigned"]:
        graph.change(node, None, [x, *scales], **changes)
        return
    scaled = graph.fresh("scaled", output, dtype=DType.INT32)
    graph.change(node, None, [x, *scales], scaled, output_zp=0, **changes)
    zero_point, greatest = attrs["output_zp"], (1 << output.type.dtype.bits) - 1
    scaled = graph.with_scalar("MAXIMUM", scaled, -zero_point)
    scaled = graph.with_scalar("MINIMUM", scaled, greatest - zero_point)
    graph.node("CAST", [graph.with_scalar("ADD", scaled, zero_point)], [output])


def _rescale_before_moving(graph: Rewriter, node: Node) -> None:
    """1.0 cannot reshape or slice int48, as earlier steps do. It can move the rescaled result."""
    x, *scales = graph.inputs(node)
    mover = graph.source.producers.get(x.name)
    if x.type.dtype is not DType.INT48 or mover is None or mover.op not in ("RESHAPE", "SLICE"):
        graph.keep(node)
        return
    (source,) = graph.inputs(mover)
    output = graph.output(node)
    rescaled = graph.fresh("rescaled", output, shape=source.type.shape)
    graph.change(node, None, [source, *scales], rescaled)
    graph.change(mover, None, [rescaled], output)


OPERATORS = {
    "FULLY_CONNECTED": _fully_connected,
    "LOGICAL_LEFT_SHIFT": _logical_shift,
    "LOGICAL_RIGHT_SHIFT": _logical_shift,
    "RESCALE": _flag_unsigned,
}
TYPE_ROWS = {
    **dict.fromkeys(operators_with(Trait.CONVOLUTION), _convolution),
    "RESCALE": _rescale_before_moving,
}
UNSIGNED_ROWS = {"RESCALE": _split_unsigned}
