"""One step of an optimiser."""

from collections.abc import Callable, Sequence
from itertools import chain

from tosakit import symbolic as sym
from tosakit.onnx.registry import choice, lowers
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed

_DOMAIN = "ai.onnx.preview.training"


def _stepped(
    step: Callable[..., Sequence[Value]], tensors: Sequence[Value], decay: float
) -> tuple[Value, ...]:
    """`tensors` are all the weights, then all their gradients, then all their states."""
    count, left = divmod(len(tensors), 3)
    if left:
        raise Malformed(f"it has {len(tensors)} tensors; it needs 3 for each that it updates")
    groups = (tensors[at::count] for at in range(count))
    results = (step(x, x * decay + gradient, state) for x, gradient, state in groups)
    return tuple(chain(*zip(*results, strict=True)))


@lowers(f"{_DOMAIN}::Momentum")
def momentum(
    rate: Value,
    turn: Value,
    *tensors: Value,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> tuple[Value, ...]:
    def step(x: Value, gradient: Value, speed: Value) -> tuple[Value, Value]:
        speed = alpha * speed + sym.where(turn > 0, beta * gradient, gradient)
        change = gradient + alpha * speed if mode == "nesterov" else speed
        return x - sym.cast(rate, x.dtype) * change, speed

    choice("mode", mode, "standard", "nesterov")
    return _stepped(step, tensors, norm_coefficient)


@lowers(f"{_DOMAIN}::Adagrad")
def adagrad(
    rate: Value,
    turn: Value,
    *tensors: Value,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> tuple[Value, ...]:
    def step(x: Value, gradient: Value, squares: Value) -> tuple[Value, Value]:
        squares += gradient * gradient
        decayed = sym.cast(rate, x.dtype) / (1 + sym.cast(turn, x.dtype) * decay_factor)
        return x - decayed * gradient / (sym.sqrt(squares) + epsilon), squares

    return _stepped(step, tensors, norm_coefficient)
