"""A method's table of values while it is lowered: which TOSA tensor each holds by now.

A tensor is held with its axes as PyTorch shows them, whatever its dim order, and an unsigned one
as the same bits in a signed type.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from tosakit.errors import UnusableError
from tosakit.executorch.splicing import Splicer
from tosakit.formats.pte.program import Method, ProgramTensor
from tosakit.formats.pte.rules import ProgramRule
from tosakit.ir.graph import Constant, Origin, Tensor
from tosakit.ir.types import DYNAMIC, TensorType
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import Array, DType

_T = TypeVar("_T")
_Place = tuple[int, int]

HELD_AS: dict[np.dtype[Any], DType] = {
    np.dtype(np.uint8): DType.INT8,
    np.dtype(np.uint16): DType.INT16,
    **{
        each.numpy: each for each in (DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.INT64)
    },
    **{each.numpy: each for each in DType if each.is_float},
}


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(order.index(axis) for axis in range(len(order)))


class Frame:
    """A view of a planned tensor is no instruction: it is another value at the same place. So a
    value that is read before it is written is whatever lies at its place, or else a mutable buffer.
    """

    def __init__(self, method: Method, buffer_names: Mapping[int, str]) -> None:
        self.method = method
        self.builder = Splicer()
        self._buffer_names = buffer_names
        self.held: dict[int, Tensor] = {}
        self._latest: dict[_Place, tuple[ProgramTensor, Tensor]] = {}
        self._buffers: dict[_Place, tuple[ProgramTensor, Tensor]] = {}
        self._first: dict[_Place, ProgramTensor] = {}
        planned = [x for x in method.values if isinstance(x, ProgramTensor) and x.place]
        for tensor in planned:
            self._first.setdefault(tensor.place or (0, 0), tensor)
        self._overlapped = _overlapped(planned)

    def begin(self, origin: Origin, stem: str) -> None:
        """Say what the next nodes come from, and what their tensors are named after."""
        self.builder.origin, self.builder.stem = origin, stem

    def breach(self, rule: ProgramRule, message: str) -> UnusableError:
        return rule.breach(message, self.builder.origin)

    def value(self, number: int, kind: type[_T]) -> _T:
        values = self.method.values
        if not 0 <= number < len(values) or not isinstance(found := values[number], kind):
            raise self.breach(
                ProgramRule.ARGUMENTS, f"value {number} is not of the kind that it takes"
            )
        return found

    def tensor(self, number: int) -> ProgramTensor:
        return self.value(number, ProgramTensor)

    def type_of(self, tensor: ProgramTensor) -> TensorType:
        if tensor.dtype not in HELD_AS or 0 in tensor.shape:
            raise self.breach(ProgramRule.TENSOR, f"TOSA has no such tensor as {tensor}")
        return TensorType(HELD_AS[tensor.dtype], tensor.shape)

    def constant(self, tensor: ProgramTensor) -> Array:
        """The data in the file."""
        if tensor.data is None and tensor.is_external:
            advice = "export the program without external constants"
            raise self.breach(ProgramRule.TENSOR, f"{tensor.name!r} lies in a .ptd file; {advice}")
        if tensor.data is None or tensor.dtype is None:
            raise self.breach(ProgramRule.OPERATOR, f"its operand {tensor} must be a constant")
        if len(tensor.data) < tensor.nbytes:
            facts = f"a constant {tensor} has only {len(tensor.data)} bytes"
            raise self.breach(ProgramRule.ARGUMENTS, facts)
        flat = np.frombuffer(tensor.data[: tensor.nbytes], tensor.dtype)
        stored = flat.reshape([tensor.shape[axis] for axis in tensor.dim_order])
        return stored.transpose(inverse(tensor.dim_order))

    def read(self, number: int) -> Tensor:
        tensor = self.tensor(number)
        if number in self.held and tensor.place not in self._buffers:
            return self.held[number]
        if tensor.place is None:
            if tensor.data is None and not tensor.is_external:
                raise self.breach(
                    ProgramRule.ARGUMENTS, f"nothing has written value {number}, {tensor}"
                )
            declared = self.type_of(tensor)
            data = self.constant(tensor).view(declared.numpy)
            self.held[number] = self.builder.const(data, declared, tensor.name)
            return self.held[number]
        if tensor.place not in self._latest:
            self._declare_buffer(tensor.place, number)
        return self.viewed(*self._latest[tensor.place], tensor)

    def write(self, number: int, held: Tensor) -> None:
        tensor = self.tensor(number)
        declared = self.type_of(tensor)
        is_open = tensor.is_dynamic and held.type.rank == declared.rank
        if held.type.element != declared.element or not (is_open or held.type == declared):
            facts = f"its result is {held.type}, but the program has {tensor} for it"
            raise self.breach(ProgramRule.ARGUMENTS, facts)
        self.held[number] = held
        if tensor.place:
            self._latest[tensor.place] = tensor, held
        if tensor.place in self._buffers:
            buffer, variable = self._buffers[tensor.place]
            self.builder.node("IDENTITY", [self.viewed(tensor, held, buffer)], [variable])

    def viewed(self, tensor: ProgramTensor, held: Tensor, view: ProgramTensor) -> Tensor:
        """What `view` shows of the memory of `tensor`, which holds `held`."""
        if (view.dtype, view.shape, view.dim_order) == (
            tensor.dtype,
            tensor.shape,
            tensor.dim_order,
        ):
            return held
        is_whole = view.dtype == tensor.dtype and math.prod(view.shape) == held.type.size
        if not is_whole or DYNAMIC in held.type.shape:
            raise self.breach(ProgramRule.TENSOR, f"{held.type} cannot be viewed as {view}")
        flat = self.builder.transpose(held, tensor.dim_order)
        shaped = self.builder.reshape(flat, tuple(view.shape[axis] for axis in view.dim_order))
        return self.builder.transpose(shaped, inverse(view.dim_order))

    def _declare_buffer(self, place: _Place, number: int) -> None:
        buffer = self._first[place]
        declared = self.type_of(buffer)
        if place in self._overlapped:
            facts = f"value {number} is read from a part of another tensor's memory"
            raise self.breach(ProgramRule.TENSOR, facts)
        TENSOR_BYTES.enforce(buffer.nbytes, f"the size in bytes of the buffer {buffer}")
        if buffer.data is None and not buffer.is_external:
            start = np.zeros(declared.shape, declared.numpy)
        else:
            start = np.array(self.constant(buffer), order="C").view(declared.numpy)
        wanted = buffer.name or self._buffer_names.get(number) or f"buffer_{len(self._buffers)}"
        variable = self.builder.variable(declared, wanted, Constant.of(start))
        self._buffers[place] = buffer, variable
        self._latest[place] = buffer, self.builder.apply("IDENTITY", variable)


def _overlapped(planned: Sequence[ProgramTensor]) -> set[_Place]:
    """The places that lie within a tensor that starts before them, or reach into the next."""
    found: set[_Place] = set()
    spans = sorted((tensor.place or (0, 0), tensor.nbytes) for tensor in planned)
    reach = previous = (-1, 0)
    for place, group in groupby(spans, lambda span: span[0]):
        if place < reach:
            found.update((previous, place))
        reach = max(reach, (place[0], place[1] + max(size for _, size in group)))
        previous = place
    return found
