"""Sliding windows: the geometry that convolutions and pools share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

from tosakit.ir.extents import larger
from tosakit.ir.types import Shape
from tosakit.ops.call import Call
from tosakit.ops.definition import Bounded
from tosakit.ops.rules import Check, Rule, Violation
from tosakit.versions import NEWEST, OLDEST, Version

STRIDE = Rule("stride", "Strides are at least 1.")
DILATION = Rule("dilation", "Dilations are at least 1.")
KERNEL = Rule("kernel", "Kernel sizes are at least 1.")
PAD = Rule("pad", "Padding is not negative.")
STRIDE_DIVISION = Rule("stride-division", "The stride divides the distance that a window travels.")
EMPTY_OUTPUT = Rule("empty-output", "The arguments leave at least one output element.")

AXIS_NAMES = ("depth", "height", "width")


def at_least(
    rule: Rule, name: str, least: int, since: Version = OLDEST, until: Version = NEWEST
) -> Check:
    """The check that no entry of an argument is below `least`."""

    @rule.check(since, until)
    def check(op: Call) -> Iterator[str]:
        values = op.ints(name)
        if any(value < least for value in values):
            yield f"{name} is {list(values)}; each entry must be at least {least}"

    return check


POSITIVE_STRIDE = at_least(STRIDE, "stride", 1)
NATURAL_PAD = at_least(PAD, "pad", 0)


class Tap(NamedTuple):
    """One kernel position, with the input elements that it meets and the outputs that it feeds."""

    kernel: tuple[int, ...]
    source: tuple[slice, ...]
    target: tuple[slice, ...]


@dataclass(frozen=True, slots=True)
class Window:
    """A window over the axes between an array's batch and its channels."""

    kernel: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    pad: Sequence[int]
    """Before and after, for each axis in turn."""

    def output_size(self, size: Shape, exact: bool = True) -> Shape:
        """How many places the window takes along each axis of the input."""
        places = []
        for axis, name in enumerate(AXIS_NAMES[-len(size) :]):
            stride = self.stride[axis]
            padded = size[axis] + self.pad[2 * axis] + self.pad[2 * axis + 1]
            reach = (self.kernel[axis] - 1) * self.dilation[axis] + 1
            facts = f"the padded {name} is {padded} and the window spans {reach}"
            if padded < reach:
                raise Violation(EMPTY_OUTPUT, f"{facts}; pad by {reach - padded} more")
            steps, left = divmod(padded - reach, stride)
            if left and exact:
                raise Violation(
                    STRIDE_DIVISION,
                    f"{facts}, which leaves {padded - reach}, not a multiple of the stride "
                    f"{stride}; take {left} off the {name} or its padding, or add {stride - left}",
                )
            places.append(steps + 1)
        return tuple(places)

    def taps(self, source: Shape, target: Shape) -> Iterator[Tap]:
        """The kernel positions that meet any input element, in row-major order.

        Padding is never built, so it may be any size.
        """
        axes = [
            list(self._axis_taps(axis, *sizes))
            for axis, sizes in enumerate(zip(source, target, strict=True))
        ]
        for taps in product(*axes):
            kernel, sources, targets = zip(*taps, strict=True)
            yield Tap(kernel, (slice(None), *sources), (slice(None), *targets))

    def _axis_taps(self, axis: int, source: int, target: int) -> Iterator[tuple[int, slice, slice]]:
        stride, dilation, before = self.stride[axis], self.dilation[axis], self.pad[2 * axis]
        tap, last_tap = 0, min(self.kernel[axis] - 1, (source - 1 + before) // dilation)
        while tap <= last_tap:
            offset = tap * dilation - before
            first = max(0, -(offset // stride))
            last = min(target - 1, (source - 1 - offset) // stride)
            if first <= last:
                read = slice(first * stride + offset, last * stride + offset + 1, stride)
                yield tap, read, slice(first, last + 1)
            # Skip the taps at which even the last output that is left still lies in the padding.
            tap = max(tap + 1, -((last * stride - before) // dilation))

    def bounded(self) -> Iterator[Bounded]:
        extents = (size * step for size, step in zip(self.kernel, self.dilation, strict=True))
        yield "kernel", "the kernel size times its dilation", max(extents)
        yield "kernel", "the padding", reduce(larger, self.pad)
        yield "stride", "the stride", max(self.stride)
