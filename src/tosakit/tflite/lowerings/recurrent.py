"""LSTM, RNN and SVDF, which keep their state from one run to the next."""

from collections.abc import Callable, Sequence

from tosakit import symbolic as sym
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.integers import magnitude
from tosakit.symbolic.recurrence import scan
from tosakit.symbolic.types import FLOAT32, INT8, INT16, INT32
from tosakit.tflite.integer.fixed_point import shifted_left
from tosakit.tflite.integer.scaling import centred, scaled
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.lowerings import products
from tosakit.tflite.lowerings.cells import FloatCell, IntegerCell, activation, as_floats
from tosakit.tflite.registry import lowers

_Step = Callable[[Sequence[Value], Sequence[Value]], list[Value]]
"""From one step's share of each sequence, and the state, to the next state. Its first is shown."""

_ALWAYS_UNROLLED = 4
"""Few, since one step of an integer cell is about a hundred operators."""


def _recur(
    op: Invocation,
    ahead: Callable[[Value], list[Value]],
    step: _Step,
    state_inputs: Sequence[int],
) -> Value:
    """`ahead` works out, for the rows of all steps at once, what does not depend on the state."""
    x, has_steps = op.input(0), op.name.startswith("UNIDIRECTIONAL") or op.input(0).rank == 3
    is_time_major = not has_steps or op.name == "LSTM" or op.option("time_major")
    if x.rank != 2 + has_steps or not x.size:
        raise Malformed(f"its input is {x}; it must have rank {2 + has_steps}, and elements")
    x = sym.with_rank(x, 3) if is_time_major else sym.move_axis(x, 1, 0)
    count, batch, depth = x.shape
    rows = sym.reshape(x, (count * batch, depth))
    sequences = [sym.reshape(each, (count, batch, -1)) for each in ahead(rows)]
    state = [sym.reshape(op.input(at), (batch, -1)) for at in state_inputs]

    def turn(state: Sequence[Value], shares: Sequence[Value]) -> list[Value]:
        following = step(shares, state)
        if [(x.dtype, x.shape) for x in following] != [(x.dtype, x.shape) for x in state]:
            raise Malformed("its state does not have the shape or the type of its results")
        return [*following, following[0]]

    *state, shown = scan(turn, state, sequences, _ALWAYS_UNROLLED)
    for at, value in zip(state_inputs, state, strict=True):
        op.shared.variables.assign(op.state(at), sym.reshape(value, op.input(at).shape))
    if not has_steps:
        return sym.squeeze(shown, 0)
    return shown if is_time_major else sym.move_axis(shown, 0, 1)


@lowers("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
def lstm(op: Invocation) -> Value:
    if op.option("kernel_type"):
        raise Refusal("there is no lowering of its basic kernel, only of the full one")
    cell = FloatCell(op) if op.input(0, (FLOAT32, INT8, INT16)).is_float else IntegerCell(op)
    return _recur(op, cell.ahead, cell.step, cell.STATE)


@lowers("UNIDIRECTIONAL_SEQUENCE_RNN", "RNN")
def rnn(op: Invocation) -> Value:
    x, units = op.input(0, [FLOAT32]), op.input(1, rank=2).shape[0]
    op.input(4, [FLOAT32])
    return _recur(
        op,
        lambda rows: [products.float_dense(op, rows, 1, products.bias_of(op, 3, x, units))],
        lambda shares, state: [activation(op, shares[0] + products.float_dense(op, state[0], 2))],
        [4],
    )


@lowers("SVDF")
def svdf(op: Invocation) -> Value:
    """Each filter's feature joins a memory of its last ones, which is weighted over time."""
    x, rank = op.input(0, (FLOAT32, INT8), rank=2), op.option("rank")
    filters, length = op.input(2, rank=2).shape
    if rank < 1 or filters % rank or not length or op.input(1, rank=2).shape[0] != filters:
        raise Malformed(f"its weights {op.input(1)} and {op.input(2)} do not fit the rank {rank}")
    memory = op.input(4, [FLOAT32] if x.is_float else [INT16, INT8])
    bias, batch = products.bias_of(op, 3, x, filters // rank), x.shape[0]
    features = products.float_dense(op, x, 1) if x.is_float else _integer_features(op, x, memory)
    older = sym.section(sym.reshape(memory, (batch, filters, length)), 2, 1, length)
    kept = sym.concat([older, sym.reshape(features, (batch, filters, 1))], 2)
    op.shared.variables.assign(op.state(4), sym.reshape(kept, memory.shape))
    shape = batch, filters // rank, rank * length
    if x.is_float:
        sums = sym.squeeze(sym.total(sym.reshape(kept * as_floats(op, 2), shape), [2]), 2)
        return activation(op, sums + bias if bias else sums)
    if memory.dtype == INT8:
        op.note_fault("litert", "reads its int8 state as int16, past its end")
    state, wanted = op.grid(4), op.output_grid([INT8])
    terms = centred(kept, _state_zero_point(op)) * centred(op.input(2, [memory.dtype]))
    sums = _wrapping_total(sym.reshape(terms, shape), bias or sym.constant(0, INT32))
    factor = state.scale * op.grid(2).scale / wanted.scale
    return scaled(sums, factor, INT8, 0, wanted.zero_point)  # the kernels apply no activation


def _state_zero_point(op: Invocation) -> int:
    """LiteRT has only int16 state, and ignores its zero point."""
    return op.grid(4).zero_point if op.is_micro or op.input(4).dtype == INT8 else 0


def _integer_features(op: Invocation, x: Value, memory: Value) -> Value:
    given = op.grid()
    sums = products.dense(x, op.input(1, [INT8]), None, (given.zero_point, 0))
    factor = given.scale * op.grid(1).scale / op.grid(4).scale
    features = scaled(products.with_reach(sums, x.shape[1]), factor, memory.dtype)
    return features + _state_zero_point(op)  # after saturating, so that it may wrap


def _wrapping_total(terms: Value, bias: Value) -> Value:
    """Along the last axis. The kernels' int32 wraps, where TOSA's must not overflow."""

    def total(some: Value) -> Value:
        return sym.squeeze(sym.total(some, [2]), 2)

    if magnitude(terms) * terms.shape[2] + magnitude(bias) < 1 << 31:
        return total(terms) + bias
    low = total(terms & 0xFFFF) + (bias & 0xFFFF)
    high = total(sym.shift_right(terms, 16)) + sym.shift_right(bias, 16) + sym.shift_right(low, 16)
    return shifted_left(high, 16) | low & 0xFFFF
