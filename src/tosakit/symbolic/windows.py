"""The geometry of sliding windows. Tensors are channels-last: `[batch, *places, channels]`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tosakit.ir.extents import larger, smaller
from tosakit.numerics.dtypes import Array
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.layout import pad, section, squeeze, unsqueeze
from tosakit.symbolic.value import Value, affordable


@dataclass(frozen=True, slots=True)
class WindowAxis:
    """A window's travel along one axis of its input."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    count: int = 1
    """The number of places that the window takes. `counted` and `same` work it out."""

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input. It may fall short."""
        return (self.count - 1) * self.stride + self.reach - self.size - self.before

    def counted(self, ceil_mode: bool = False) -> Self:
        """With as many windows as fit the padded input. `ceil_mode` adds one that fits in part."""
        travel = self.size + self.before + self.after - self.reach
        steps = -(-travel // self.stride) if ceil_mode else travel // self.stride
        if ceil_mode and steps * self.stride >= self.size + self.before:
            steps -= 1  # a window may not start in the padding at the end
        if steps < 0:
            raise Malformed(
                f"the window spans {self.reach}, but the padded input {travel + self.reach}"
            )
        return replace(self, count=steps + 1)

    def same(self, odd_first: bool = False) -> Self:
        """Padded so that there is a window for each stride of the input."""
        axis = replace(self, before=0, count=-(-self.size // self.stride))
        before, after = shared_out(larger(axis.overhang, 0), odd_first)
        return replace(axis, before=before, after=after)

    def starts(self) -> Array:
        """The input position of each window's first tap."""
        return np.arange(*affordable([self.count])) * self.stride - self.before

    def taps(self) -> Array:
        """The input position of each tap of each window, as `[count, kernel]`."""
        _, kernel = affordable([self.count, self.kernel])
        return np.asarray(self.starts()[:, None] + np.arange(kernel) * self.dilation)


def shared_out(padding: int, odd_first: bool = False) -> tuple[int, int]:
    """The padding before and after."""
    less, more = padding // 2, padding - padding // 2
    return (more, less) if odd_first else (less, more)


def as_one_row(compute: Callable[..., Value], axis: WindowAxis, *operands: Value) -> Value:
    """`compute(*operands, axes)` for one spatial axis, where TOSA needs two."""
    return squeeze(compute(*(unsqueeze(x, 1) for x in operands), [WindowAxis(), axis]), 1)


def fitted(
    pixels: Value, axes: Sequence[WindowAxis], fill: float = 0
) -> tuple[Value, dict[str, Any]]:
    """An input, and the `pad` and `stride` with which TOSA's windows fit it.

    TOSA's strides must divide exactly, so what is left after the last window is trimmed off.
    """
    margins = []
    for at, axis in enumerate(axes, 1):
        if axis.overhang <= -axis.size:  # every window lies in the padding
            pixels = pad(pixels, {at: (axis.before, axis.overhang)}, fill)
            margins += [0, 0]
        else:
            pixels = section(pixels, at, 0, axis.size + smaller(axis.overhang, 0))
            margins += [axis.before, larger(axis.overhang, 0)]
    stride = tuple(axis.stride if axis.count > 1 else 1 for axis in axes)
    return pixels, {"pad": tuple(margins), "stride": stride}
