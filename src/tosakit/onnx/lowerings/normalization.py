"""Normalisations."""

from collections.abc import Callable, Iterable

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.arithmetic import power
from tosakit.onnx.registry import Real, in_float32, lowers, require_positive, require_rank
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.folding import affine


def _inverse_root(x: Value, epsilon: float) -> Value:
    return sym.function("RSQRT", x + epsilon)


def _moments(x: Value, axes: Iterable[int]) -> tuple[Value, Value, Value]:
    """The mean, the differences from it, and the variance."""
    axes = list(axes)
    mean = sym.mean(x, axes)
    centred = x - mean
    return mean, centred, sym.mean(centred * centred, axes)


def _per_channel(values: Value, x: Value) -> Value:
    """Values for axis 1 of `x`, or for all its axes from there on, shaped to broadcast."""
    if values.shape != x.shape[1 : 1 + max(values.rank, 1)]:
        raise Malformed(f"an operand is {values}, which does not fit the channels of {x}")
    return sym.reshape(sym.promoted(values), (1, *values.shape, *[1] * (x.rank - 1 - values.rank)))


@lowers("BatchNormalization")
def batch_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
) -> tuple[Value, ...]:
    """Folded into a convolution before it."""
    if outputs > 1 and not training_mode:
        raise Refusal("before opset 14, ONNX does not define the outputs of training")
    data = sym.promoted(x if x.rank > 1 else sym.unsqueeze(x, 1))
    gain, shift, centre, spread = (_per_channel(y, data) for y in (scale, bias, mean, variance))
    statistics = []
    if training_mode:
        old = centre, spread
        centre, _, spread = _moments(data, [0, *range(2, data.rank)])
        for before, now, like in zip(old, (centre, spread), (mean, variance), strict=True):
            running = before * momentum + now * (1 - momentum)
            statistics.append(sym.demoted(sym.reshape(running, like.shape), like))
    gain = gain * _inverse_root(spread, epsilon)
    result = affine(affine(data, None, -centre), gain, shift)
    return sym.demoted(sym.reshape(result, x.shape), x), *statistics


@lowers("InstanceNormalization")
@in_float32
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    _, centred, variance = _moments(x, range(2, x.rank))
    return centred * (_inverse_root(variance, epsilon) * _per_channel(scale, x)) + _per_channel(
        bias, x
    )


@lowers("GroupNormalization")
@in_float32
def group_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    require_rank(2, or_more=True, X=x)
    require_positive(num_groups=num_groups)
    batch, channels = x.shape[:2]
    spatial = range(2, x.rank)

    def by_group(values: Value) -> Value:
        """For each channel, the mean over its group."""
        groups = sym.reshape(sym.mean(values, spatial), (batch, num_groups, channels // num_groups))
        means = sym.expand(sym.mean(groups, [2]), groups.shape)
        return sym.reshape(means, (batch, channels, *[1] * len(spatial)))

    def for_channels(values: Value) -> Value:
        if values.shape == (num_groups,):  # as in opset 18
            values = sym.expand(sym.unsqueeze(values, 1), (num_groups, channels // num_groups))
        return _per_channel(sym.reshape(values, [values.size]), x)

    centred = x - by_group(x)
    gain = _inverse_root(by_group(centred * centred), epsilon) * for_channels(scale)
    return centred * gain + for_channels(bias)


@lowers("LayerNormalization")
def layer_normalization(
    x: Real,
    scale: Real,
    bias: Real | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Value, ...]:
    """Also below opset 17, as onnxruntime has it."""
    mean, centred, variance = _moments(sym.promoted(x), range(x.axis(axis), x.rank))
    inverse = _inverse_root(variance, epsilon)
    result = centred * inverse * sym.promoted(scale)
    result = sym.demoted(result + sym.promoted(bias) if bias else result, x)
    stash = element_type(stash_type)
    return result, sym.cast(mean, stash), sym.cast(inverse, stash)


@lowers("RMSNormalization")
def rms_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return rms_and_inverse(x, scale, axis, epsilon)[0]


def rms_and_inverse(x: Value, scale: Value, axis: int, epsilon: float) -> tuple[Value, Value]:
    data = sym.promoted(x)
    inverse = _inverse_root(sym.mean(data * data, range(x.axis(axis), x.rank)), epsilon)
    return sym.demoted(data * inverse * sym.promoted(scale), scale), inverse


def p_norm(x: Value, p: int, total: Callable[[Value], Value]) -> Value:
    """The p-th root of a total of p-th powers."""
    require_positive(p=p)
    powers = power(x if p % 2 == 0 else abs(x), sym.constant(p, x.dtype))
    return power(total(powers), sym.constant(1 / p, x.dtype))


@lowers("LpNormalization")
@in_float32
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = p_norm(x, p, lambda powers: sym.total(powers, [axis]))
    return x * sym.where(sym.equal(norm, 0), 0, 1 / norm)


@lowers("LRN")
@in_float32
def local_response_normalization(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    channels = x.shape[x.axis(1)]
    require_positive(size=size)
    if not x.size:
        return x
    before, after = min((size - 1) // 2, channels - 1), min(size // 2, channels - 1)
    squares = sym.pad(x * x, {1: (before, after)})
    total = sym.constant(0, x.dtype)
    for start in range(before + after + 1):
        total += sym.section(squares, 1, start, start + channels)
    return x * sym.function("EXP", sym.function("LOG", total * (alpha / size) + bias) * -beta)
