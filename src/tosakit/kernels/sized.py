"""Kernels that take some of their sizes from each launch, so that one code serves them all."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from tosakit.ir.extents import Extent
from tosakit.kernels.dsl import Code
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import Kernel, KernelCall, NativeFunction
from tosakit.kernels.types import I32


@dataclass(frozen=True)
class SizeArgument:
    number: int


@dataclass(frozen=True)
class SizedKernel(NativeFunction):
    """A kernel with arguments in place of its extents. They come before its operands.

    While its code is written, each such field holds a `KernelValue`.
    """

    kernel: Kernel
    arguments: int

    def to_ir(self, name: str, target: CpuTarget) -> str:
        code = Code(target)
        call = KernelCall(code)
        sizes = [call.size() for _ in range(self.arguments)]
        _mapped(self.kernel, SizeArgument, lambda each: sizes[each.number]).emit(code, call)
        return code.module(name, KernelCall.PARAMETERS, call.failed.value.to(I32))


def with_arguments(kernel: Kernel) -> tuple[NativeFunction, list[int]]:
    """The function that runs a kernel, and the extents to give it."""
    numbers: dict[Extent, int] = {}
    general = _mapped(kernel, Extent, lambda x: SizeArgument(numbers.setdefault(x, len(numbers))))
    return SizedKernel(general, len(numbers)) if numbers else kernel, list(numbers)


def _mapped(part: Any, kind: type, change: Callable[[Any], object]) -> Any:
    """A description with everything of one kind changed, at any depth."""
    if isinstance(part, kind):
        return change(part)
    if isinstance(part, tuple):
        items = [_mapped(each, kind, change) for each in part]
        return type(part)(*items) if hasattr(part, "_fields") else tuple(items)
    if is_dataclass(part) and not isinstance(part, type):
        names = (field.name for field in fields(part) if field.init)
        return replace(part, **{name: _mapped(getattr(part, name), kind, change) for name in names})
    return part
