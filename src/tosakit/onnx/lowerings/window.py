"""The geometry of sliding windows, in ONNX's terms and in TOSA's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.onnx.registry import choice
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True, slots=True)
class Axis:
    """A window's travel along one axis of its input."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    count: int = 1
    """The number of places that the window takes."""

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input. It may fall short."""
        return (self.count - 1) * self.stride + self.reach - self.size - self.before

    def taps(self) -> Array:
        """The input position of each tap of each window, as `[count, kernel]`."""
        count, kernel = sym.affordable([self.count, self.kernel])
        starts = np.arange(count)[:, None] * self.stride - self.before
        return np.asarray(starts + np.arange(kernel) * self.dilation)


def per_axis(name: str, given: Sequence[int] | None, count: int, default: int) -> list[int]:
    values = list(given or [default] * count)
    if len(values) != count or min(values) < default:
        raise Malformed(f"{name} is {values}; it must have {count} entries of at least {default}")
    return values


def axes_of(
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> list[Axis]:
    rank = len(sizes)
    if not rank:
        raise Malformed("the input has no axis after its batch and channels")
    is_explicit = choice("auto_pad", auto_pad or "NOTSET", *AUTO_PADS) == "NOTSET"
    margins = per_axis("pads", pads if is_explicit else None, 2 * rank, 0)
    columns = (
        sizes,
        per_axis("kernel_shape", kernel_shape, rank, 1),
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
        margins[:rank],
        margins[rank:],
    )
    return [_placed(Axis(*row), auto_pad, ceil_mode) for row in zip(*columns, strict=True)]


def _placed(axis: Axis, auto_pad: str, ceil_mode: int) -> Axis:
    if auto_pad.startswith("SAME"):
        axis = replace(axis, count=-(-axis.size // axis.stride))
        before, after = shared_out(max(axis.overhang, 0), auto_pad)
        return replace(axis, before=before, after=after)
    travel = axis.size + axis.before + axis.after - axis.reach
    steps = -(-travel // axis.stride) if ceil_mode else travel // axis.stride
    if ceil_mode and steps * axis.stride >= axis.size + axis.before:
        steps -= 1  # a window may not start in the padding at the end
    if steps < 0:
        raise Malformed(
            f"the window spans {axis.reach}, but the padded input {travel + axis.reach}"
        )
    return replace(axis, count=steps + 1)


def shared_out(padding: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after. SAME_UPPER puts an odd one at the end."""
    less, more = padding // 2, padding - padding // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def channels_last(x: Value) -> Value:
    """From ONNX's layout to TOSA's, which has at least two spatial axes."""
    pixels = sym.move_axis(x, 1, -1)
    return sym.unsqueeze(pixels, 1) if x.rank == 3 else pixels


def channels_first(pixels: Value, rank: int) -> Value:
    return sym.move_axis(sym.squeeze(pixels, 1) if rank == 3 else pixels, -1, 1)


def at_least_two(axes: Sequence[Axis]) -> list[Axis]:
    return [Axis(), *axes] if len(axes) == 1 else list(axes)


def fitted(pixels: Value, axes: Sequence[Axis], fill: float = 0) -> tuple[Value, dict[str, Any]]:
    """A channels-last input and the `pad` and `stride` with which TOSA's windows fit it exactly.

    ONNX drops what is left after the last window, so that is trimmed off here.
    """
    pad = []
    for at, axis in enumerate(axes, 1):
        if axis.overhang <= -axis.size:  # every window lies in the padding
            pixels = sym.pad(pixels, {at: (axis.before, axis.overhang)}, fill)
            pad += [0, 0]
        else:
            pixels = sym.section(pixels, at, 0, axis.size + min(axis.overhang, 0))
            pad += [axis.before, max(axis.overhang, 0)]
    stride = tuple(axis.stride if axis.count > 1 else 1 for axis in axes)
    return pixels, {"pad": tuple(pad), "stride": stride}


def flat_taps(axes: Sequence[Axis]) -> tuple[Array, Array]:
    """For each window and tap, its row-major place in the input, and whether it has one."""
    sym.affordable(size for axis in axes for size in (axis.count, axis.kernel))
    places, is_inside = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for axis in axes:
        taps, shape = axis.taps()[None, :, None, :], (len(places) * axis.count, -1)
        places = (places[:, None, :, None] * axis.size + taps).reshape(shape)
        is_inside = (is_inside[:, None, :, None] & (taps >= 0) & (taps < axis.size)).reshape(shape)
    return places, is_inside
