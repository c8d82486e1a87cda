"""From 0.23, whose windows need not fit their input and whose transposed convolution dilates."""

import math

import numpy as np

from tosakit.ir.graph import Node, Tensor
from tosakit.ir.types import Shape
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import DType
from tosakit.transform.rewriter import Rewriter
from tosakit.transform.windows import WINDOWED, window_reach


def _fit_window(graph: Rewriter, node: Node) -> None:
    """End the padded input exactly where the last window ends."""
    x, *others = graph.inputs(node)
    output = graph.output(node)
    batch, *sizes, channels = graph.static_shape(node, x)
    places = list(graph.static_shape(node, output)[1:-1])
    pad = list(node.attrs["pad"])
    for axis, (reach, stride) in enumerate(
        zip(window_reach(node, others), node.attrs["stride"], strict=True)
    ):
        before = pad[2 * axis]
        # Windows that lie wholly in the leading padding would leave no input at all.
        places[axis] = max(places[axis], (before - reach) // stride + 2)
        needed = (places[axis] - 1) * stride + reach - before
        sizes[axis] = min(sizes[axis], needed)
        pad[2 * axis + 1] = needed - sizes[axis]
    inputs = [graph.slice(x, (batch, *sizes, channels)), *others]
    shape = (batch, *places, output.type.shape[-1])
    if shape == output.type.shape:
        graph.change(node, None, inputs, pad=tuple(pad))
        return
    whole = graph.fresh("uncropped", output, shape=shape)
    graph.change(node, None, inputs, whole, pad=tuple(pad))
    graph.node("SLICE", [whole], [output], start=(0,) * len(shape), size=output.type.shape)


def _transpose_conv(graph: Rewriter, node: Node) -> None:
    """Spread the weights out, and work out the trailing pads that the output's shape implies."""
    x, weight, bias = graph.inputs(node)
    kernel = graph.static_shape(node, weight)[1:3]
    steps = (step for step, size in zip(node.attrs["dilation"], kernel, strict=True) if size > 1)
    size = weight.type.size * weight.type.numpy.itemsize * math.prod(steps)
    TENSOR_BYTES.enforce(size, f"the size of {weight.name!r} in bytes, once dilated,")
    for axis, step in enumerate(node.attrs["dilation"], 1):
        weight = _dilated(graph, weight, axis, step, node.attrs["weight_zp"])
    out_pad: list[int] = []
    for axis, before in enumerate(node.attrs["out_pad"], 1):
        whole = (graph.static_shape(node, x)[axis] - 1) * node.attrs["stride"][axis - 1]
        whole += weight.type.shape[axis]
        out_pad += [before, whole - before - node.attrs["output_shape"][axis]]
    graph.change(node, None, [x, weight, bias], out_pad=tuple(out_pad), dilation=None)


def _dilated(graph: Rewriter, weight: Tensor, axis: int, step: int, zero: int) -> Tensor:
    shape = weight.type.shape
    if step == 1 or shape[axis] == 1:
        return weight

    def along_axis(*sizes: int) -> Shape:
        return (*shape[:axis], *sizes, *shape[axis + 1 :])

    length = (shape[axis] - 1) * step + 1
    if (values := graph.value(weight)) is not None:
        spread = np.full(along_axis(length), zero, values.dtype)
        spread.swapaxes(0, axis)[::step] = values.swapaxes(0, axis)
        return graph.constant("dilated", spread, weight.type.dtype)
    taps = graph.reshape(weight, along_axis(shape[axis], 1))
    padded = graph.fresh("padded", taps, shape=along_axis(shape[axis], step))
    padding = [0] * 2 * taps.type.rank
    padding[2 * axis + 3] = step - 1
    graph.node("PAD", [taps], [padded], padding=padding, pad_const=zero)
    return graph.slice(graph.reshape(padded, along_axis(shape[axis] * step)), along_axis(length))


def _pad(graph: Rewriter, node: Node) -> None:
    fill = node.attrs["pad_const"] + node.attrs.get("input_zp", 0)
    graph.change(node, pad_const=fill, input_zp=None)


def _mul(graph: Rewriter, node: Node) -> None:
    """Only int32 heeds the shift, which 0.23 lets the other types have."""
    is_shifted = graph.inputs(node)[0].type.dtype is DType.INT32
    graph.change(node, shift=node.attrs["shift"] if is_shifted else 0)


REWRITES = {
    **dict.fromkeys(WINDOWED, _fit_window),
    "TRANSPOSE_CONV2D": _transpose_conv,
    "PAD": _pad,
    "MUL": _mul,
}
