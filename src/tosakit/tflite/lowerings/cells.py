"""One step of an LSTM, in floats and in integers."""

from collections.abc import Sequence

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT8, INT16
from tosakit.tflite.integer import sigmoids
from tosakit.tflite.integer.fixed_point import halved
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import centred, limited, saturated, scaled, scaled_wide
from tosakit.tflite.integer.tables import looked_up
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.lowerings import products

_INPUT, _FORGET, _CELL, _OUTPUT = range(4)
# Where the operator's inputs for the first gate are. Those for the others follow.
_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _NORM_WEIGHTS = 1, 5, 12, 20
_PEEPHOLES = {_INPUT: 9, _FORGET: 10, _OUTPUT: 11}
_PROJECTION, _PROJECTION_BIAS, _HIDDEN, _MEMORY = 16, 17, 18, 19

_GATE_BITS = 12
"""Of the fraction of a gate's int16 input."""
_NORM_EPSILON = 1e-8


def activation(op: Invocation, x: Value) -> Value:
    """The fused one of floats, as the recurrent kernels apply it."""
    return sym.function("TANH", x) if op.option("activation") == "TANH" else op.activated(x)


def as_floats(op: Invocation, at: int) -> Value:
    """Weights that are not multiplied as a matrix are dequantised."""
    if op.input(at).dtype == FLOAT32:
        return op.input(at)
    return sym.as_float32(products.signed_weights(op, at)) * float(op.channel_scales(at, 0)[0])


class _LstmCell:
    STATE = (_HIDDEN, _MEMORY)

    def __init__(self, op: Invocation) -> None:
        self.op = op
        self.gates = range(_INPUT if op.has(_WEIGHTS) else _FORGET, _OUTPUT + 1)
        """Without an input gate, the forget gate's complement serves."""
        self.is_normalized = op.has(_NORM_WEIGHTS + _FORGET)
        self.size = op.input(_WEIGHTS + _OUTPUT, rank=2).shape[0]
        if not (op.input(_HIDDEN, [op.input(0).dtype]).size and op.input(_MEMORY).size):
            raise Malformed("its state is empty")

    def bias(self, gate: int) -> Value | None:
        return products.bias_of(self.op, _BIASES + gate, self.op.input(0), self.size)

    def has_peephole(self, gate: int) -> bool:
        return gate in _PEEPHOLES and self.op.has(_PEEPHOLES[gate])

    def projection_bias(self) -> Value | None:
        size = self.op.input(_PROJECTION, rank=2).shape[0]
        return products.bias_of(self.op, _PROJECTION_BIAS, self.op.input(0), size)


class FloatCell(_LstmCell):
    """Also for dynamic-range weights."""

    def __init__(self, op: Invocation) -> None:
        super().__init__(op)
        op.input(_MEMORY, [FLOAT32])
        if op.option("activation", "NONE") == "NONE":
            op.note_fault("litert", "leaves the memory out of the output if it has no activation")

    def ahead(self, rows: Value) -> list[Value]:
        biases = [None if self.is_normalized else self.bias(gate) for gate in self.gates]
        pairs = zip(self.gates, biases, strict=True)
        return [products.float_dense(self.op, rows, _WEIGHTS + gate, bias) for gate, bias in pairs]

    def step(self, shares: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        op, (hidden, memory) = self.op, state

        def opened(gate: int, seen: Value) -> Value:
            x = shares[gate - self.gates[0]]
            if op.input(_RECURRENT_WEIGHTS + gate).rank == 1:  # a diagonal
                x += hidden * as_floats(op, _RECURRENT_WEIGHTS + gate)
            else:
                x += products.float_dense(op, hidden, _RECURRENT_WEIGHTS + gate)
            if self.has_peephole(gate):
                x += seen * as_floats(op, _PEEPHOLES[gate])
            if self.is_normalized:
                x -= sym.mean(x, [1])
                x *= sym.function("RSQRT", sym.mean(x * x, [1]) + _NORM_EPSILON)
                x = x * as_floats(op, _NORM_WEIGHTS + gate) + (self.bias(gate) or 0)
            return activation(op, x) if gate == _CELL else sym.function("SIGMOID", x)

        kept = opened(_FORGET, memory)
        let_in = opened(_INPUT, memory) if _INPUT in self.gates else 1 - kept
        memory = _clipped(kept * memory + let_in * opened(_CELL, memory), op.option("cell_clip"))
        shown = opened(_OUTPUT, memory) * activation(op, memory)
        if op.has(_PROJECTION):
            shown = products.float_dense(op, shown, _PROJECTION, self.projection_bias())
            shown = _clipped(shown, op.option("proj_clip"))
        return [shown, memory]


def _clipped(x: Value, limit: float) -> Value:
    return sym.clamp(x, -limit, limit) if limit > 0 else x


class IntegerCell(_LstmCell):
    """Gates and memory are int16. The two projects differ in nearly every rounding."""

    def __init__(self, op: Invocation) -> None:
        super().__init__(op)
        has_extras = op.has(_PROJECTION) or op.has(_PEEPHOLES[_OUTPUT]) or _INPUT not in self.gates
        is_wide = op.input(0).dtype == INT16
        if self.is_normalized or (is_wide and has_extras):
            kind = "layer normalisation" if self.is_normalized else "int16 inputs and such gates"
            raise Refusal(f"there is no lowering of an integer LSTM with {kind}")
        self.is_micro = is_wide or (op.is_micro and not has_extras and op.name != "LSTM")
        if self.is_micro and op.option("activation") != "TANH":
            op.note_fault("micro", "skips any activation but TANH, where LiteRT takes TANH")
        op.input(_MEMORY, [INT16])
        self.memory_scale = op.grid(_MEMORY).scale
        self.memory_power = round(float(np.log2(self.memory_scale)))
        if not -15 <= self.memory_power <= -9:
            raise Refusal(
                f"the scale of its cell state is {self.memory_scale}, not 2**-15 to 2**-9"
            )

    def _product(self, rows: Value, grid: Grid, at: int, bias: Value | None = None) -> Value:
        """On a gate's scale, as int32. Only TFLite Micro saturates each product."""
        weight = self.op.input(at, [INT8], rank=2)
        real = np.float64 if self.is_micro else np.float32
        factor = real(self.op.grid(at).scale * grid.scale * 2**_GATE_BITS)
        if rows.dtype == INT16:
            result = centred(scaled_wide(products.dense(rows, weight, bias), factor, INT16))
        else:
            sums = products.dense(rows, weight, bias, (grid.zero_point, 0))
            sums = products.with_reach(sums, rows.shape[1], bias)
            saturates = self.is_micro or at < _RECURRENT_WEIGHTS
            result = centred(scaled(sums, factor, INT16)) if saturates else scaled(sums, factor)
        return sym.reshape(result, (rows.shape[0], weight.shape[0]))

    def ahead(self, rows: Value) -> list[Value]:
        return [self._product(rows, self.op.grid(), _WEIGHTS + x, self.bias(x)) for x in self.gates]

    def _squashed(self, x: Value, is_tanh: bool, power: int = -_GATE_BITS) -> Value:
        """Of an int16 in steps of `2**power`, in steps of 2**-15, as int32."""
        table: Array
        if self.is_micro:
            places = power + _GATE_BITS
            table = sigmoids.interpolated(is_tanh, 3 << max(places, 0), max(-places, 0))
        else:
            table = sigmoids.in_fixed_point(is_tanh, 15 + power)
        return centred(looked_up(x, table))

    def _times(self, a: Value, b: Value, places: int) -> Value:
        product = a * b
        if self.is_micro:
            return centred(scaled(product, 2.0**-places, INT16))
        return halved(product, places)

    def step(self, shares: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        op, (hidden, memory) = self.op, state

        def opened(gate: int, seen: Value) -> Value:
            recalled = self._product(hidden, op.grid(_HIDDEN), _RECURRENT_WEIGHTS + gate)
            x = saturated(shares[gate - self.gates[0]] + recalled, INT16)
            if self.has_peephole(gate):
                at, power = _PEEPHOLES[gate], self.memory_power + _GATE_BITS
                peeped = centred(seen) * centred(op.input(at, [INT16]))
                x = saturated(centred(x) + scaled(peeped, op.grid(at).scale * 2.0**power), INT16)
            return self._squashed(x, gate == _CELL)

        kept = opened(_FORGET, memory)
        let_in = opened(_INPUT, memory) if _INPUT in self.gates else 32767 - kept
        fresh = self._times(let_in, opened(_CELL, memory), 30 + self.memory_power)
        memory = saturated(self._times(kept, centred(memory), 15) + fresh, INT16)
        clip = op.option("cell_clip")
        if clip > 0 and ((limit := int(min(clip / self.memory_scale, 32767))) or self.is_micro):
            memory = limited(memory, -limit, limit)
        shown = opened(_OUTPUT, memory) * self._squashed(memory, True, self.memory_power)
        return [self._shown(shown), memory]

    def _shown(self, product: Value) -> Value:
        """From the output gate times the squashed memory, in steps of 2**-30."""
        op, wanted = self.op, self.op.grid(_HIDDEN)
        if self.is_micro:
            return scaled(product, 2.0**-30 / wanted.scale, wanted.dtype, 0, wanted.zero_point)
        if len(op.operator.intermediates) != 5:
            raise Refusal(
                "it has no five intermediates, so only TFLite Micro runs it: --match micro"
            )
        inner = Grid.of(op.operator.intermediates[4], INT8)
        factor = np.float32(2.0**-30 / inner.scale)
        if not op.has(_PROJECTION):
            return scaled(product, factor, INT8, 0, inner.zero_point)
        if inner.zero_point == -128:
            raise Refusal("its kernel negates its hidden zero point, which leaves int8")
        rows, bias = scaled(product, factor, INT8, 0, -inner.zero_point), self.projection_bias()
        sums = products.dense(rows, op.input(_PROJECTION, [INT8]), bias, (-inner.zero_point, 0))
        factor = np.float32(op.grid(_PROJECTION).scale * inner.scale) / np.float32(wanted.scale)
        shown = scaled(
            products.with_reach(sums, self.size, bias), factor, INT8, 0, wanted.zero_point
        )
        clip = op.option("proj_clip")
        limit = int(min(float(np.float32(clip / op.output_grid().scale)), 127)) if clip > 0 else 0
        return sym.reshape(_clipped(shown, limit), (rows.shape[0], -1))
