"""What a lowering depends on, and how that follows from the arrays of a call."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tosakit.importing import boundary
from tosakit.ir.extents import Sizes
from tosakit.ir.tracing import generalised
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.symbolic.types import Type


class Input(NamedTuple):
    name: str
    dtype: Type
    shape: Shape
    data: bytes | None = None
    """Its value, if the model is specialised to that."""
    sizes: Shape | None = None
    """Or else its elements, if they are sizes."""

    @classmethod
    def fixed(cls, name: str, array: Array) -> "Input":
        return cls(name, array.dtype, array.shape, array.tobytes())

    @property
    def array(self) -> Array:
        assert self.data is not None
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Signature(NamedTuple):
    """All that a lowering depends on."""

    inputs: tuple[Input, ...]
    inputs_fit_int32: bool = True
    narrow_int64: bool = False
    answers: tuple[tuple[Input, ...], ...] = ()
    """What one call gave at each of the first cuts, for a graph that goes on past them."""


@dataclass(frozen=True, slots=True)
class CallInputs:
    """What a call gives a model, or what one stage leaves for the next."""

    tensors: Mapping[str, Array]
    declared: Mapping[str, Iterable[object] | None] = field(default_factory=dict)
    """Of those whose shapes, or elements if they are `sizes`, may differ from call to call."""
    sizes: Mapping[str, Array] = field(default_factory=dict)
    constants: tuple[Input, ...] = ()

    def fixing(self, names: Collection[str]) -> "CallInputs":
        tensors = {name: x for name, x in self.tensors.items() if name not in names}
        fixed = (Input.fixed(name, x) for name, x in self.tensors.items() if name in names)
        return replace(self, tensors=tensors, constants=(*self.constants, *fixed))

    def signature(self, narrow_int64: bool, any_size: bool = False) -> tuple[Signature, Sizes]:
        """For `any_size` it has extents, and comes with the sizes that they have in this call."""
        numbers = {name: x.shape for name, x in self.tensors.items()}
        numbers |= {name: tuple(x.ravel().tolist()) for name, x in self.sizes.items()}
        sizes: Sizes = ()
        if any_size:
            general, sizes = generalised((x, self.declared.get(k, x)) for k, x in numbers.items())
            numbers = dict(zip(numbers, general, strict=True))
        inputs = [Input(name, x.dtype, numbers[name]) for name, x in self.tensors.items()]
        inputs += (Input(k, x.dtype, x.shape, sizes=numbers[k]) for k, x in self.sizes.items())
        fits = not any(map(boundary.exceeds_int32, self.tensors.values()))
        return Signature((*inputs, *self.constants), fits, narrow_int64 and fits), sizes
