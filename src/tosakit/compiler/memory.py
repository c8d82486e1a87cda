"""One arena for all intermediate tensors, reused as they die."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

from tosakit.compiler.views import ALIGNMENT, Buffer
from tosakit.ir.extents import is_fixed, larger, typical
from tosakit.kernels.indexing import round_up

_LONGEST_SHARED_LIFE = 256
"""In steps. Finding gaps for many longer lives, as in an unrolled RNN, would take cubic time."""

_Span = tuple[int, int]
"""Where some bytes start and stop."""


def place_buffers(uses: Iterable[Collection[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the arena's size, given the buffers that each step touches."""
    lives = _lives(uses)
    growing = {each: lives.pop(each) for each in list(lives) if not is_fixed(each.size)}
    offsets = _share(
        {each: life for each, life in lives.items() if len(life) <= _LONGEST_SHARED_LIFE}
    )
    end = max((offset + buffer.bytes for buffer, offset in offsets.items()), default=0)
    for buffer in lives:
        if buffer not in offsets:
            offsets[buffer] = round_up(end, ALIGNMENT)
            end = offsets[buffer] + buffer.bytes
    for slot in _slots(growing):
        start = round_up(end, ALIGNMENT)
        offsets |= dict.fromkeys(slot, start)
        largest = reduce(larger, dict.fromkeys(buffer.bytes for buffer in slot))
        end = start + round_up(largest, ALIGNMENT)
    return offsets, end


def _slots(lives: dict[Buffer, range]) -> list[list[Buffer]]:
    """Groups of buffers that never live at once, so that they can share a place at any size."""
    slots: list[list[Buffer]] = []
    taken: list[int] = []  # for each slot, a bit for each step
    for buffer in sorted(lives, key=lambda buffer: -typical(buffer.bytes)):
        life = (1 << lives[buffer].stop) - (1 << lives[buffer].start)
        free = next((at for at, steps in enumerate(taken) if not steps & life), len(slots))
        if free == len(slots):
            slots.append([])
            taken.append(0)
        slots[free].append(buffer)
        taken[free] |= life
    return slots


def _lives(uses: Iterable[Collection[Buffer]]) -> dict[Buffer, range]:
    """The steps from each buffer's first use to its last."""
    lives: dict[Buffer, range] = {}
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            birth = lives[buffer].start if buffer in lives else time
            lives[buffer] = range(birth, time + 1)
    return lives


def _share(lives: dict[Buffer, range]) -> dict[Buffer, int]:
    """Place the largest first, each in the lowest gap that is free all through its life."""
    offsets: dict[Buffer, int] = {}
    taken: defaultdict[int, list[_Span]] = defaultdict(list)
    for buffer in sorted(lives, key=lambda buffer: -buffer.bytes):
        size = round_up(buffer.bytes, ALIGNMENT)
        offset = _lowest_gap(size, {span for time in lives[buffer] for span in taken[time]})
        offsets[buffer] = offset
        for time in lives[buffer]:
            taken[time].append((offset, offset + size))
    return offsets


def _lowest_gap(size: int, taken: Iterable[_Span]) -> int:
    offset = 0
    for start, stop in sorted(taken):
        if offset + size <= start:
            break
        offset = max(offset, stop)
    return offset
