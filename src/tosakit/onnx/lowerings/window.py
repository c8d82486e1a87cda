"""The attributes that place a sliding window."""

from collections.abc import Sequence

from tosakit import symbolic as sym
from tosakit.onnx.registry import choice
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.windows import WindowAxis

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def per_axis(name: str, given: Sequence[int] | None, count: int, default: int) -> list[int]:
    values = list(given or [default] * count)
    if len(values) != count or any(value < default for value in values):
        raise Malformed(f"{name} is {values}; it must have {count} entries of at least {default}")
    return values


def kernel_of(kernel_shape: Sequence[int], rank: int) -> list[int]:
    if rank < 1:
        raise Malformed("the input has no axis after its batch and channels")
    if not kernel_shape:
        raise Malformed(f"kernel_shape is empty; it must have {rank} entries")
    return per_axis("kernel_shape", kernel_shape, rank, 1)


def axes_of(
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> list[WindowAxis]:
    rank = len(sizes)
    kernel = kernel_of(kernel_shape, rank)
    is_explicit = choice("auto_pad", auto_pad or "NOTSET", *AUTO_PADS) == "NOTSET"
    margins = per_axis("pads", pads if is_explicit else None, 2 * rank, 0)
    columns = (
        sizes,
        kernel,
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
        margins[:rank],
        margins[rank:],
    )
    axes = [WindowAxis(*row) for row in zip(*columns, strict=True)]
    if auto_pad.startswith("SAME"):
        return [axis.same(odd_first=auto_pad == "SAME_LOWER") for axis in axes]
    return [axis.counted(bool(ceil_mode)) for axis in axes]


def channels_last(x: Value) -> Value:
    return sym.move_axis(x, 1, -1)


def channels_first(pixels: Value) -> Value:
    return sym.move_axis(pixels, -1, 1)
