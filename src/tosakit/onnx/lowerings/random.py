"""Operators that draw random numbers."""

from collections.abc import Sequence

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.activations import probabilities
from tosakit.onnx.noise import Noise
from tosakit.onnx.registry import lowers, require_positive, require_rank
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL


@lowers("RandomNormal", "RandomNormalLike")
def normal(
    like: Value | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    shape: Sequence[int] = (),
    noise: Noise,
) -> Value:
    """Its [noise](onnx.md#random-numbers) times `scale`, plus `mean`."""
    draws = noise.draw(like.shape if like else tuple(shape), seed, is_normal=True)
    return _as_floats(draws * scale + mean, dtype, like)


@lowers("RandomUniform", "RandomUniformLike")
def uniform(
    like: Value | None = None,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    shape: Sequence[int] = (),
    noise: Noise,
) -> Value:
    """Its [noise](onnx.md#random-numbers) times `high - low`, plus `low`."""
    draws = noise.draw(like.shape if like else tuple(shape), seed)
    return _as_floats(draws * (high - low) + low, dtype, like)


def _as_floats(x: Value, dtype: int | None, like: Value | None) -> Value:
    if not (result := _typed(x, dtype, like)).is_float:
        raise Malformed(f"its result would be {result}; dtype must name a type of floats")
    return result


def _typed(x: Value, dtype: int | None, like: Value | None) -> Value:
    return sym.cast(x, element_type(dtype) if dtype else (like or x).dtype)


@lowers("Bernoulli")
def bernoulli(
    p: Value, *, dtype: int | None = None, seed: float | None = None, noise: Noise
) -> Value:
    """1 where its [noise](onnx.md#random-numbers) is below the input."""
    return _typed(noise.draw(p.shape, seed) < sym.as_float32(p), dtype, p)


@lowers("Multinomial")
def multinomial(
    logits: Value, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, noise: Noise
) -> Value:
    """The first class whose cumulative probability is above its [noise](onnx.md#random-numbers)."""
    require_rank(2, input=logits)
    require_positive(sample_size=sample_size, classes=logits.shape[1])
    shares = probabilities(sym.as_float32(logits), 1)
    totals = sym.unsqueeze(sym.running(sym.add, shares, 1, 0), 1)
    draws = sym.unsqueeze(noise.draw((logits.shape[0], sample_size), seed), 2)
    is_reached = totals > draws * sym.greatest(totals, [2]) * (1 - 2.0**-23)
    first = sym.argmax(is_reached & sym.unsqueeze(shares > 0, 1), 2)
    return sym.cast(sym.squeeze(first, 2), element_type(dtype))


@lowers("Dropout")
def dropout(
    x: Value,
    ratio: Value | float | None = None,
    training_mode: Value | None = None,
    *,
    seed: int | None = None,
    opset: int,
    noise: Noise,
) -> tuple[Value, Value]:
    """In training mode, it drops where its [noise](onnx.md#random-numbers) is below the ratio."""
    is_training = training_mode and training_mode.item()
    share = (float(ratio.item()) if isinstance(ratio, Value) else 0.5) if is_training else 0
    if share == 0:
        return x, sym.full(x.shape, 1, BOOL if opset >= 10 else x.dtype)
    if not 0 < share < 1:
        raise Malformed(f"ratio is {share}; it must be from 0 up to 1")
    is_kept = noise.draw(x.shape, seed) >= share
    kept = sym.promoted(x) * (1 / (1 - share))
    return sym.cast(kept * sym.cast(is_kept, kept.dtype), x.dtype), is_kept
