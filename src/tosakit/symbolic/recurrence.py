"""Taking a state through the steps of sequences: unrolled if they are few, and else in a loop."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tosakit.ir.extents import is_fixed
from tosakit.symbolic import blocks
from tosakit.symbolic.arithmetic import add, compare
from tosakit.symbolic.errors import Refusal
from tosakit.symbolic.indexing import gather_rows, scatter_rows
from tosakit.symbolic.layout import element, reshape, stack
from tosakit.symbolic.types import INT32
from tosakit.symbolic.value import NeedsValue, Value, constant, full, placeholder

_MOST_UNROLLED = 4096

ScanStep = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]
"""From the state and an element of each sequence to the new state, and then what is to be kept."""


def scan(
    step: ScanStep, state: Sequence[Value], sequences: Sequence[Value], always_unrolled: int = 16
) -> list[Value]:
    """The last state, and then what each step kept, stacked. There must be a step."""
    steps, given = sequences[0].shape[0], (*state, *sequences)
    is_long = not is_fixed(steps) or steps > always_unrolled  # one loop serves every length
    if is_long and all(each.size for each in given):
        with suppress(blocks.Mismatch, NeedsValue):
            return _looped(step, state, sequences)
    if steps > _MOST_UNROLLED:
        raise Refusal(f"its {steps} steps have to be unrolled, and up to {_MOST_UNROLLED} are")
    kept = []
    for number in range(steps):
        results = step(state, [element(each, 0, number) for each in sequences])
        state = results[: len(state)]
        kept.append(results[len(state) :])
    return [*state, *(stack(parts, 0) for parts in zip(*kept, strict=True))]


def _looped(step: ScanStep, state: Sequence[Value], sequences: Sequence[Value]) -> list[Value]:
    steps, count = sequences[0].shape[0], len(state)
    tables = [reshape(each, (1, steps, each.size // steps)) for each in sequences]

    def stepped(turn: Value, state: Sequence[Value]) -> Sequence[Value]:
        rows = (gather_rows(table, turn) for table in tables)
        return step(state, [reshape(*pair) for pair in zip(rows, shapes, strict=True)])

    def body(turn: Value, *carried: Value) -> list[Value]:
        results = stepped(turn, carried[:count])
        rows = (reshape(each, (1, 1, each.size)) for each in results[count:])
        filled = (scatter_rows(x, turn, row) for x, row in zip(carried[count:], rows, strict=True))
        return [add(turn, 1), *results[:count], *filled]

    def goes_on(turn: Value, *_: Value) -> Value:
        return reshape(compare("GREATER", constant(steps, INT32), turn), ())

    def stand_in(position: int, first: Value) -> Value:
        return placeholder(first.dtype, first.shape, None if position else (0, steps))

    shapes, start = [each.shape[1:] for each in sequences], constant([[0]], INT32)
    samples = stepped(stand_in(0, start), [stand_in(1, each) for each in state])[count:]
    if not all(each.size for each in samples):
        raise blocks.Mismatch
    empty = [full((1, steps, each.size), 0, each.dtype) for each in samples]
    results = blocks.loop([start, *state, *empty], stand_in, goes_on, body)[1:]
    stacks = zip(results[count:], samples, strict=True)
    return [*results[:count], *(reshape(x, (steps, *each.shape)) for x, each in stacks)]
