"""Memory as kernels see it: typed pointers, and the strided layouts of their operands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.kernels.dsl import Code, Index, KernelValue, split_index
from tosakit.kernels.indexing import Dims, locate
from tosakit.kernels.types import BOOL, I32, I64, Type


@dataclass(frozen=True)
class Pointer:
    """The address of an element. Adding an index moves it by whole elements."""

    address: KernelValue
    element: Type
    read_only: bool = False
    """Nothing writes there while the kernel runs, so loads may be shared and moved."""

    @classmethod
    def parameter(cls, code: Code, name: str, element: Type, read_only: bool = False) -> "Pointer":
        return cls(KernelValue(code, I64, name), element, read_only)

    @classmethod
    def on_stack(cls, code: Code, element: Type, count: int) -> "Pointer":
        return cls.parameter(code, code.reserve(element, count), element)

    def __str__(self) -> str:
        return f"ptr {self.address.name}"

    def __add__(self, index: Index) -> "Pointer":
        code, address = self.address.code, self.address
        for term in split_index(index):
            if term:
                (offset,) = code.alike(term)
                text = f"getelementptr {self.element}, ptr {address.name}, {offset}"
                address = code.pure(I64, text, address, offset)
        return Pointer(address, self.element, self.read_only)

    def cast(self, element: Type) -> "Pointer":
        return Pointer(self.address, element, self.read_only)

    def follow(self, element: Type, *, read_only: bool = False) -> "Pointer":
        """The pointer that is stored here."""
        return Pointer(self._read(I64, f"load ptr, {self}"), element, read_only)

    def load(self, lanes: int = 1, step: int = 1) -> KernelValue:
        """`lanes` elements, `step` apart. With a step of 0 that is one scalar for all lanes."""
        if lanes > 1 and step == 0:
            return self.load()
        if lanes > 1 and step == -1:
            return (self + (1 - lanes)).load(lanes).shuffle(range(lanes - 1, -1, -1))
        if lanes > 1 and step != 1:
            return self.address.code.vector([(self + lane * step).load() for lane in range(lanes)])
        type = self.element.times(lanes)
        return self._read(type, f"load {type}, {self}, align 1")

    def gather(self, offsets: KernelValue) -> KernelValue:
        """The element at each of a vector of offsets."""
        code, lanes = self.address.code, offsets.type.lanes
        type, mask = self.element.times(lanes), code.constant(BOOL.times(lanes), 1)
        addresses = code.effect(I64, f"getelementptr {self.element}, {self}, {offsets}")
        name, pointers = f"llvm.masked.gather.{type.suffix}.v{lanes}p0", f"<{lanes} x ptr>"
        code.declare(f"{type} @{name}({pointers}, {I32}, {mask.type}, {type})")
        operands = f"{pointers} {addresses.name}, {I32} 1, {mask}, {type} poison"
        return code.effect(type, f"call {type} @{name}({operands})")

    def store(self, value: KernelValue, step: int = 1) -> None:
        if step == 1 or value.type.lanes == 1:
            value.code.line(f"store {value}, {self}, align 1")
            return
        for lane in range(value.type.lanes):
            (self + lane * step).store(value.part(lane, 1))

    def prefetch(self) -> None:
        """Ask for the cache line. The address need not be valid."""
        self.address.code.declare("void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.address.code.line(f"call void @llvm.prefetch.p0({self}, i32 0, i32 2, i32 1)")

    def _read(self, type: Type, text: str) -> KernelValue:
        code = self.address.code
        if self.read_only:
            return code.pure(type, text, self.address, may_fault=True)
        return code.effect(type, text)


class Access(NamedTuple):
    """Where an operand keeps the element for each position in a kernel's loops."""

    element: Type
    axes: tuple[Dims, ...]
    """For each index of the kernel, the dimensions that it runs through. Lanes follow the last."""

    @property
    def step(self) -> int:
        """The distance from one lane to the next."""
        return self.axes[-1][-1][1] if self.axes[-1] else 0

    def offset(self, position: Sequence[Index]) -> Index:
        return sum(locate(index, dims) for index, dims in zip(position, self.axes, strict=True))
