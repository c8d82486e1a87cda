"""The ways in which two tensors may hold the same elements."""

from functools import lru_cache
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array

_MOST_PERMUTED_AXES = 5


class Arrangement(NamedTuple):
    """How a tensor of A becomes one of B."""

    a_shape: Shape
    b_shape: Shape
    order: tuple[int, ...]
    """Of A's axes, without those of size 1."""

    def to_b(self, array: Array) -> Array:
        return array.squeeze().transpose(self.order).reshape(self.b_shape)

    @property
    def suits_a_port(self) -> bool:
        """A port keeps its order, unless its shape shows that its channels have moved."""
        orders = [list(range(len(self.a_shape)))]
        if self.a_shape != self.b_shape:
            for axes in (orders[0][batch:] for batch in (0, 1) if len(self.a_shape) > 2):
                before = orders[0][: axes[0]]
                orders += ([*before, *axes[1:], axes[0]], [*before, axes[-1], *axes[:-1]])
        kept = [axis for axis, size in enumerate(self.a_shape) if size != 1]
        return any(self.order == tuple(kept.index(x) for x in each if x in kept) for each in orders)

    def to_a(self, array: Array) -> Array:
        sizes = _squeezed(self.a_shape)
        moved = array.reshape([sizes[axis] for axis in self.order])
        return moved.transpose(np.argsort(self.order)).reshape(self.a_shape)


@lru_cache(1024)
def arrangements(a_shape: Shape, b_shape: Shape) -> tuple[Arrangement, ...]:
    """For shapes of the same size, the likeliest first. A plain reshape is always among them."""
    sizes, wanted = _squeezed(a_shape), _squeezed(b_shape)
    plain = tuple(range(len(sizes)))
    orders = permutations(plain) if len(sizes) <= _MOST_PERMUTED_AXES else ()
    fitting = [order for order in orders if tuple(sizes[axis] for axis in order) == wanted]
    fitting.sort(key=lambda order: sum(after != axis + 1 for axis, after in pairwise(order)))
    return tuple(Arrangement(a_shape, b_shape, x) for x in dict.fromkeys([*fitting, plain]))


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
