"""The kernel for one axis of FFT2D and RFFT2D."""

from collections.abc import Iterator
from dataclasses import dataclass

from tosakit.kernels.dsl import Code, Index, KernelValue, Variable
from tosakit.kernels.indexing import block_start, blocks
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Access, Pointer
from tosakit.kernels.types import F64, I32, I64


@dataclass(frozen=True)
class FourierKernel(Kernel):
    """A radix-2 transform in fp64 of each of `lines`, a lane for each. It flags what is not finite.

    Operands: each part of the input, whose indices are (line, place); the places with their bits
    reversed; the cosine and sine of each twiddle; the output, with indices (part, line, place).
    """

    lines: int
    length: int
    kept: int
    """How many results of each line are written."""
    lanes: int
    parts: tuple[Access, ...]
    """The real one, and perhaps the imaginary one."""
    output: Access

    @property
    def tasks(self) -> int:
        return blocks(self.lines, self.lanes)

    @property
    def task_work(self) -> int:
        return 8 * self.lanes * self.length * self.length.bit_length()

    @property
    def scratch_bytes(self) -> int:
        return 2 * self.length * self.lanes * F64.bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        parts = [(call.operand(access.element), access) for access in self.parts]
        reversed_places, twiddles = call.operand(I32), call.operand(F64)
        output = call.operand(self.output.element, read_only=False)
        first, scratch = (
            block_start(code, call.task, self.lanes, self.lines),
            call.scratch.cast(F64),
        )
        for place in code.range(self.length):
            values = [self._read(call, *part, first, place) for part in parts]
            values.append(code.constant(F64.times(self.lanes), 0))
            target = (reversed_places + place).load().to(I64)
            for pointer, value in zip(self._at(scratch, target), values, strict=False):
                pointer.store(value)
        half = Variable(code.constant(I64, 1))
        for _ in code.range(self.length.bit_length() - 1):
            self._stage(code, scratch, twiddles, half.value)
            half.value *= 2
        for place in code.range(self.kept):
            for part, pointer in enumerate(self._at(scratch, place)):
                result = pointer.load(self.lanes).to(self.output.element)
                for lane in range(self.lanes):
                    offset = self.output.offset((part, first + lane, place))
                    (output + offset).store(result.part(lane, 1))

    def _read(
        self, call: KernelCall, part: Pointer, access: Access, first: Index, place: Index
    ) -> KernelValue:
        """Infinities spread differently in the defining sums, which the reference engine has."""
        code = call.code
        lanes = [(part + access.offset((first + n, place))).load() for n in range(self.lanes)]
        value = (code.vector(lanes) if self.lanes > 1 else lanes[0]).to(F64)
        call.require(code.compare("eq", value - value, 0))
        return value

    def _at(self, scratch: Pointer, place: Index) -> Iterator[Pointer]:
        return (scratch + (place * 2 + part) * self.lanes for part in (0, 1))

    def _stage(self, code: Code, scratch: Pointer, twiddles: Pointer, half: KernelValue) -> None:
        """Join transforms of `half` points in pairs."""
        spacing = code.binary("udiv", self.length, half)
        for butterfly in code.count_up(self.length // 2):
            within = butterfly & (half - 1)
            cosine, sine = ((twiddles + (within * spacing + part)).load() for part in (0, 1))
            low = butterfly * 2 - within
            evens, odds = (list(self._at(scratch, place)) for place in (low, low + half))
            real, imaginary = (pointer.load(self.lanes) for pointer in odds)
            turned = real * cosine - imaginary * sine, real * sine + imaginary * cosine
            for even, odd, term in zip(evens, odds, turned, strict=True):
                value = even.load(self.lanes)
                even.store(value + term)
                odd.store(value - term)
