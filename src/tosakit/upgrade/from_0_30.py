"""From 0.30, which subtracts `out_pad` and resizes by a stride instead of a ratio."""

from tosakit.ir.graph import Node
from tosakit.transform.rewriter import Rewriter

_MOST_FRACTION_BITS = 11
_EXACT_IN_FP32 = 1 << 24
_REACH = 16
"""The stride, the offset and the border each stay within this many input elements."""


def _transpose_conv(graph: Rewriter, node: Node) -> None:
    """Later versions crop less than a kernel. Leave out the inputs that a deeper crop discards."""
    x, weight, bias = graph.inputs(node)
    output = graph.output(node)
    start, size = [0, 0, 0, 0], list(graph.static_shape(node, x))
    out_pad, excess = [], []
    for side, crop in enumerate(node.attrs["out_pad"]):
        axis, is_trailing = 1 + side // 2, side % 2
        stride, deepest = node.attrs["stride"][axis - 1], graph.static_shape(node, weight)[axis] - 1
        dropped = min(max(0, -((deepest - crop) // stride)), size[axis] - 1)
        size[axis] -= dropped
        start[axis] += 0 if is_trailing else dropped
        crop -= dropped * stride
        out_pad.append(-min(crop, deepest))
        excess.append(max(0, crop - deepest))
    inputs = [graph.slice(x, tuple(size), tuple(start)), weight, bias]
    if not any(excess):
        graph.change(node, None, inputs, out_pad=tuple(out_pad))
        return
    # The output lies beyond even the one input that has to stay.
    top, bottom, left, right = excess
    batch, rows, columns, channels = shape = graph.static_shape(node, output)
    larger = (batch, top + rows + bottom, left + columns + right, channels)
    whole = graph.fresh("uncropped", output, shape=larger)
    graph.change(node, None, inputs, whole, out_pad=tuple(out_pad))
    graph.node("SLICE", [whole], [output], start=(0, top, left, 0), size=shape)


def _resize(graph: Rewriter, node: Node) -> None:
    """Use the later RESIZE wherever it samples at exactly the same positions."""
    (x,) = graph.inputs(node)
    steps = _fixed_point_steps(node, x.type.dtype.is_float)
    if steps is None or not x.type.is_static:
        graph.change(node, "LEGACY_RESIZE")
        return
    unit, strides, offsets = steps
    batch, *sizes, channels = x.type.shape
    borders = []
    for axis, count in enumerate(node.attrs["output_size"]):
        last = (count - 1) * strides[axis] + offsets[axis]
        if last < (sizes[axis] - 1 - _REACH) * unit:
            sizes[axis] = max(last // unit + 2, 1)  # no border reaches back this far
        borders.append(last - (sizes[axis] - 1) * unit)
        is_legal = -unit <= offsets[axis] < _REACH * unit and borders[axis] < unit
        if not is_legal or strides[axis] >= _REACH * unit or abs(last) >= _EXACT_IN_FP32:
            graph.change(node, "LEGACY_RESIZE")
            return
    graph.node(
        "RESIZE",
        [graph.slice(x, (batch, *sizes, channels))],
        [graph.output(node)],
        scale=(unit, strides[0], unit, strides[1]),
        offset=offsets,
        border=borders,
        mode=node.attrs["mode"],
    )


def _fixed_point_steps(node: Node, is_float: bool) -> tuple[int, list[int], list[int]] | None:
    """The number that stands for one input element, and the strides and offsets in such units."""
    if not is_float:
        return 1 << node.attrs["shift"], list(node.attrs["stride"]), list(node.attrs["offset"])
    for bits in range(_MOST_FRACTION_BITS + 1):
        scaled = [each * (1 << bits) for each in node.attrs["stride_fp"] + node.attrs["offset_fp"]]
        if all(each % 1 == 0 for each in scaled):
            whole = [int(each) for each in scaled]
            return 1 << bits, whole[:2], whole[2:]
    return None


REWRITES = {"TRANSPOSE_CONV2D": _transpose_conv, "RESIZE": _resize}
