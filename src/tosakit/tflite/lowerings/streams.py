"""TFLite Micro's operators that hold on to part of a stream from one run to the next."""

from collections.abc import Sequence

import numpy as np

from tosakit import symbolic as sym
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.recurrence import scan
from tosakit.symbolic.types import FLOAT32, INT8, INT16, INT32
from tosakit.tflite.integer.scaling import centred, saturated
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.registry import lowers

_SLOTS_OF_EVERY_RUN = (5, 13, 25)
"""A circular buffer that states no period has 1 if it has this many slots, and else 2."""


def _with_past(op: Invocation, x: Value, count: int) -> Value:
    """Along the last axis, after the `count` elements that came before. At first those are 0."""
    if not x.rank or not x.size:
        raise Malformed(f"its input is {x}; it must have an axis, and elements")
    if not count:
        return x
    past, keep = op.own_state("past", sym.full((*x.shape[:-1], count), 0, x.dtype))
    joined = sym.concat([past, x], -1)
    keep(sym.section(joined, x.rank - 1, x.shape[-1], joined.shape[-1]))
    return joined


@lowers("CIRCULAR_BUFFER")
def circular_buffer(op: Invocation) -> Value:
    """Its output is its state."""
    if op.output not in op.shared.state_names or len(op.output.shape) != 4:
        raise Malformed("its output holds its state, so it must be a variable of rank 4")
    older = op.shared.variables.current[op.shared.state_names[op.output]]
    slots = older.shape[1]
    period = op.setting("cycles_max", default=0) or (1 if slots in _SLOTS_OF_EVERY_RUN else 2)
    if period > 1:
        raise Refusal(f"it breaks off all but one run in {period}, and in TOSA each has outputs")
    newest = op.shaped(0, [INT8], 1, 1, *older.shape[2:])
    return sym.concat([sym.section(older, 1, 1, slots), newest], 1)


@lowers("SignalDelay")
def delay(op: Invocation) -> Value:
    x = op.input(0, [INT16])
    return sym.section(_with_past(op, x, op.setting("delay_length")), x.rank - 1, 0, x.shape[-1])


@lowers("SignalFramer")
def framer(op: Invocation) -> tuple[Value, Value]:
    """The frames, and whether there have been enough samples to fill them all."""
    x, size = op.input(0, [INT16]), op.setting("frame_size", 1)
    step = op.setting("frame_step", 1, size)
    count, left = divmod(x.shape[x.axis(-1)], step)
    if left:
        raise Malformed(f"{x} does not divide into steps of {step}")
    waits = 0 if op.setting("prefill") else (size - 1) // step
    joined = _with_past(op, x, waits * step or size - step)
    sym.affordable([count, size])
    frames = sym.take(joined, sym.constant(np.arange(count)[:, None] * step + np.arange(size)), -1)
    steps, keep = op.own_state("steps", sym.constant(0, INT32))
    keep(sym.minimum(steps + count, waits))
    return frames, steps >= waits


@lowers("SignalStacker")
def stacker(op: Invocation) -> tuple[Value, Value]:
    """The last few frames, and whether they are due. The first frame is its own left context."""
    x = op.shaped(0, [INT16], op.setting("num_channels", 1))
    before = op.setting("stacker_left_context")
    length = before + 1 + op.setting("stacker_right_context")
    past, keep_frames = op.own_state("past", sym.full([length * x.size], 0, INT16))
    count, keep_count = op.own_state("count", sym.constant(-1, INT32))
    shifted = sym.concat([sym.section(past, 0, x.size, past.size), x], 0)
    frames = sym.where(count < 0, sym.tile(x, [length]), shifted)
    count = sym.where(count < 0, before, count) + 1
    is_due = count >= length
    keep_frames(frames)
    keep_count(sym.where(is_due, count - op.setting("stacker_step", 1, length), count))
    return frames, is_due


@lowers("SignalOverlapAdd")
def overlap_add(op: Invocation) -> Value:
    x = op.input(0, (INT16, FLOAT32))
    if x.rank < 2 or not x.size:
        raise Malformed(f"its input is {x}; it must have frames, and those elements")
    *outer, count, size = x.shape
    step, frames = op.setting("frame_step", 1, size), sym.reshape(x, (-1, count, size))
    pending, keep = op.own_state("pending", sym.full([frames.shape[0], size], 0, x.dtype))

    def turn(state: Sequence[Value], frame: Sequence[Value]) -> list[Value]:
        a, b = state[0], frame[0]
        total = a + b if x.is_float else saturated(centred(a) + centred(b), INT16)
        rest = sym.section(sym.pad(total, {1: (0, step)}), 1, step, size + step)
        return [rest, sym.section(total, 1, 0, step)]

    pending, done = scan(turn, [pending], [sym.move_axis(frames, 1, 0)])
    keep(pending)
    return sym.reshape(sym.move_axis(done, 0, 1), (*outer, count * step))
