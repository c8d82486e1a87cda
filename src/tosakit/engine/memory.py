"""One arena for all intermediate tensors, reused as they die."""

from collections.abc import Collection, Iterable

from tosakit.engine.views import ALIGNMENT, Buffer


def place_buffers(uses: Iterable[Collection[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the arena's size, given the buffers that each step touches."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            lives[buffer] = lives.get(buffer, (time,))[0], time
    offsets: dict[Buffer, int] = {}
    taken: dict[int, list[tuple[int, int]]] = {}
    # Largest first, each in the lowest gap that is free all through its life.
    for buffer in sorted(lives, key=lambda buffer: -buffer.bytes):
        times = range(lives[buffer][0], lives[buffer][1] + 1)
        size, offset = -(-buffer.bytes // ALIGNMENT) * ALIGNMENT, 0
        for start, stop in sorted({span for time in times for span in taken.get(time, ())}):
            if offset + size <= start:
                break
            offset = max(offset, stop)
        offsets[buffer] = offset
        for time in times:
            taken.setdefault(time, []).append((offset, offset + size))
    return offsets, max((offset + buffer.bytes for buffer, offset in offsets.items()), default=0)
