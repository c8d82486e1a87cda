"""RNN, GRU and LSTM. The inputs of all steps are projected at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.indexing import reverse_sequence
from tosakit.onnx.lowerings.matrices import matmul
from tosakit.onnx.registry import LOWERINGS, choice, lowers, padded, require_rank, require_shape
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.folding import affine
from tosakit.symbolic.recurrence import scan
from tosakit.symbolic.types import INT64

_OWN_ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "affine": lambda x, alpha=1.0, beta=0.0: x * alpha + beta,
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: sym.function("TANH", x * beta) * alpha,
}
_OPERATORS = "Relu Tanh Sigmoid LeakyRelu ThresholdedRelu HardSigmoid Elu Softsign Softplus"
_TAKE_ALPHA = ("affine", "scaledtanh", "hardsigmoid", "leakyrelu", "thresholdedrelu", "elu")
_TAKE_BETA = _TAKE_ALPHA[:3]

_Activation = Callable[[Value], Value]


@dataclass(frozen=True, slots=True)
class _Direction:
    """What a cell needs for one pass over the sequence."""

    number: int
    weight: Value
    """For the hidden state, as `[hidden, gates * hidden]`."""
    bias: Value
    activations: Sequence[_Activation]
    clip: float | None
    coarsened: _Activation
    """Applied to the left operand of each product."""

    def projected(self, hidden: Value, first: int = 0, last: int | None = None) -> Value:
        """The hidden state's share of the gates from `first` up to `last`."""
        size = self.weight.shape[0]
        ends = first * size, self.bias.size if last is None else last * size
        product = matmul(self.coarsened(hidden), sym.section(self.weight, 1, *ends))
        return affine(product, None, sym.section(self.bias, 0, *ends))

    def gate(self, activation: int, x: Value) -> Value:
        return self.activations[activation](sym.clamp(x, -self.clip, self.clip) if self.clip else x)


_Cell = Callable[..., Sequence[Value]]


@lowers("RNN")
def rnn(*inputs: Value | None, **attributes: Any) -> tuple[Value, ...]:
    """Unrolled for up to 16 steps; a WHILE_LOOP for more, or for a dynamic length."""

    def cell(at: _Direction, x: Value, hidden: Value) -> list[Value]:
        return [at.gate(0, x + at.projected(hidden))]

    return _recur(cell, ["Tanh"], 1, 1, *inputs, **attributes)


@lowers("GRU")
def gru(
    *inputs: Value | None, linear_before_reset: int = 0, **attributes: Any
) -> tuple[Value, ...]:
    """As RNN."""

    def cell(at: _Direction, x: Value, hidden: Value) -> list[Value]:
        size = hidden.shape[1]
        gates = at.gate(0, sym.section(x, 1, 0, 2 * size) + at.projected(hidden, 0, 2))
        update, reset = sym.split(gates, 1, 2)
        if linear_before_reset:
            recalled = reset * at.projected(hidden, 2)
        else:
            recalled = at.projected(reset * hidden, 2)
        candidate = at.gate(1, sym.section(x, 1, 2 * size, 3 * size) + recalled)
        return [(1 - update) * candidate + update * hidden]

    return _recur(cell, ["Sigmoid", "Tanh"], 3, 1, *inputs, **attributes)


@lowers("LSTM")
def lstm(*inputs: Value | None, input_forget: int = 0, **attributes: Any) -> tuple[Value, ...]:
    """As RNN."""
    _, _, r, *_, peepholes = padded(inputs, 8)
    if r and r.rank == 3:
        require_shape((r.shape[0], 3 * r.shape[2]), P=peepholes)

    def cell(at: _Direction, x: Value, hidden: Value, memory: Value) -> list[Value]:
        gates = sym.split(x + at.projected(hidden), 1, 4)

        def opened(gate: int, seen: Value) -> Value:
            if peepholes is None:
                return at.gate(0, gates[gate])
            weights = sym.split(sym.promoted(sym.element(peepholes, 0, at.number)), 0, 3)
            return at.gate(0, gates[gate] + weights[gate] * seen)

        let_in = opened(0, memory)
        kept = 1 - let_in if input_forget else opened(2, memory)
        memory = kept * memory + let_in * at.gate(1, gates[3])
        return [opened(1, memory) * at.activations[2](memory), memory]

    return _recur(cell, ["Sigmoid", "Tanh", "Tanh"], 4, 2, *inputs[:7], **attributes)


def _recur(
    cell: _Cell,
    usual_activations: list[str],
    gate_count: int,
    state_count: int,
    *inputs: Any,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    coarsened: _Activation = lambda x: x,
) -> tuple[Value, ...]:
    widened = [sym.promoted(each) if each and each.is_float else each for each in inputs]
    x, w, r, b, lengths, *initial = padded(widened, 5 + state_count)
    choice("direction", direction, "forward", "reverse", "bidirectional")
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    require_rank(3, X=x, R=r)
    if layout:
        x, *initial = (each and sym.move_axis(each, 0, 1) for each in (x, *initial))
    ways, batch, size = len(backwards), x.shape[1], r.shape[2]
    require_shape((ways, gate_count * size, x.shape[2]), W=w)
    require_shape((ways, gate_count * size, size), R=r)
    require_shape((ways, 2 * gate_count * size), B=b)
    require_shape((batch,), sequence_lens=lengths)
    require_shape(
        (ways, batch, size), **dict(zip(("initial_h", "initial_c"), initial, strict=False))
    )
    names = activations or usual_activations * len(backwards)
    functions, each_way = (
        list(_activations(names, activation_alpha, activation_beta)),
        len(usual_activations),
    )
    if len(names) < ways * each_way:
        raise Malformed(f"it has {len(names)} activations; it needs {ways * each_way}")
    zero = sym.full((ways, batch, size), 0, x.dtype)
    b = b or sym.full((ways, 2 * w.shape[1]), 0, x.dtype)
    passes = []
    for number, is_backward in enumerate(backwards):
        input_bias, hidden_bias = sym.split(sym.element(b, 0, number), 0, 2)
        input_weight, weight = (sym.transpose(sym.element(y, 0, number), (1, 0)) for y in (w, r))
        at = _Direction(
            number, weight, hidden_bias, functions[number * each_way :], clip, coarsened
        )
        projected = affine(matmul(coarsened(x), input_weight), None, input_bias)
        state = [sym.element(each or zero, 0, number) for each in initial]
        passes.append(_one_pass(partial(cell, at), projected, state, lengths, is_backward))
    sequence, *last = (sym.stack(parts, 0) for parts in zip(*passes, strict=True))
    sequence = sym.transpose(sequence, (2, 1, 0, 3) if layout else (1, 0, 2, 3))
    last = [sym.move_axis(each, 0, 1) if layout else each for each in last]
    return tuple(sym.demoted(each, inputs[0]) for each in (sequence, *last))


def _one_pass(
    cell: _Cell, steps: Value, state: Sequence[Value], lengths: Value | None, is_backward: bool
) -> list[Value]:
    """The hidden state at every step, and then the last state."""

    def in_order(x: Value) -> Value:
        if not is_backward:
            return x
        return reverse_sequence(x, sym.cast(lengths, INT64)) if lengths else sym.reverse(x, 0)

    if not steps.shape[0]:  # as for a length of 0, the last state is zeros
        zeros = sym.full(state[0].shape, 0, steps.dtype)
        return [sym.full((0, *zeros.shape), 0, zeros.dtype), *[zeros] * len(state)]

    def step(state: Sequence[Value], elements: Sequence[Value]) -> list[Value]:
        following = cell(elements[0], *state)
        if not lengths:
            return [*following, following[0]]
        is_live = sym.unsqueeze(lengths > elements[1], 1)
        state = [sym.where(is_live, *pair) for pair in zip(following, state, strict=True)]
        return [*state, sym.where(is_live, following[0], 0)]

    numbers = [sym.cast(sym.iota(steps.shape[0]), lengths.dtype)] if lengths else []
    *state, shown = scan(step, state, [in_order(steps), *numbers])
    if lengths:
        state = [sym.where(sym.unsqueeze(lengths > 0, 1), each, 0) for each in state]
    return [in_order(shown), *state]


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[_Activation]:
    """Each takes the next alpha and beta, if it has such a parameter."""
    known = _OWN_ACTIVATIONS | {x.lower(): LOWERINGS[x].function for x in _OPERATORS.split()}
    pools = (("alpha", list(alphas), _TAKE_ALPHA), ("beta", list(betas), _TAKE_BETA))
    for name in map(str.lower, names):
        given = {key: pool.pop(0) for key, pool, takers in pools if pool and name in takers}
        yield partial(known[choice("an activation", name, *known)], **given)
