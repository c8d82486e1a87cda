"""How integers stand for reals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosakit.numerics.dtypes import Array
from tosakit.symbolic import types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, Bounds, Type
from tosakit.tflite.tensors import TfliteTensor

_LEAST_SCALE, _MOST_SCALE = 2.0**-126, 2.0**126


def round_away(x: ArrayLike) -> Array:
    """C's `round`: halves go away from zero."""
    whole = np.trunc(x)
    return np.asarray(np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole))


class Grid(NamedTuple):
    """The integer `q` stands for `(q - zero_point) * scale`."""

    dtype: Type
    scale: float
    """A float32, though most kernels combine several scales in double precision."""
    zero_point: int

    @classmethod
    def of(cls, tensor: TfliteTensor, dtype: Type) -> "Grid":
        scale, zero_point = tensor.coding
        if tensor.type in ("INT4", "INT2") and tensor.scales.size == 1:
            scale, zero_point = float(tensor.scales[0]), int(tensor.zero_points[0])
        if scale is None or zero_point is None or not _LEAST_SCALE <= scale <= _MOST_SCALE:
            raise Malformed(f"the tensor {tensor.name!r} must have one positive, finite scale")
        if not types.within((zero_point, zero_point), types.limits(dtype)):
            raise Malformed(
                f"the zero point of {tensor.name!r} is {zero_point}, which is no {dtype}"
            )
        return cls(dtype, scale, zero_point)

    @property
    def limits(self) -> Bounds:
        return types.limits(self.dtype)

    def codes(self) -> Array:
        """Every integer of its type, from the least."""
        return np.arange(self.limits[0], self.limits[1] + 1)

    def reals(self) -> Array:
        """What the `codes` stand for."""
        return np.asarray((self.codes() - self.zero_point).astype(FLOAT32) * self.scale)

    def saturated(self, steps: Array) -> Array:
        """The code that is a whole number of steps from zero, or the nearest. NaN is the least."""
        codes = np.nan_to_num(steps.astype(float) + self.zero_point, nan=-np.inf)
        return np.asarray(codes.clip(*self.limits), self.dtype)

    def nearest(self, reals: ArrayLike) -> Array:
        """As QUANTIZE rounds."""
        return self.saturated(round_away(np.asarray(reals, FLOAT32) / self.scale))
