"""The operators that move a window over their input in strides."""

from tosakit.ir.graph import Node, Tensor
from tosakit.ir.types import Shape

WINDOWED = ("AVG_POOL2D", "MAX_POOL2D", "CONV2D", "CONV3D", "DEPTHWISE_CONV2D")


def window_reach(node: Node, weights: list[Tensor]) -> Shape:
    """How many input elements one window spans along each axis."""
    if not weights:
        return tuple(node.attrs["kernel"])
    shape = weights[0].type.shape
    kernel = shape[:2] if node.op == "DEPTHWISE_CONV2D" else shape[1:-1]
    return tuple(
        (size - 1) * step + 1 for size, step in zip(kernel, node.attrs["dilation"], strict=True)
    )
