"""Integer dot products that saturate at 16 bits."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice

import numpy as np

from tosakit.mismatch.suspects import quickly
from tosakit.mismatch.suspects.registry import suspect
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call
from tosakit.ops.definition import Trait

_Factors = tuple[Array, Array]
"""Two arrays whose last axis is summed over, and whose others broadcast to the output."""

_OPERATORS = "CONV2D CONV3D DEPTHWISE_CONV2D MATMUL MATMUL_T"
_LIMITS = DType.INT16.limits


def _taps(op: Call, inputs: Sequence[Array]) -> Iterator[_Factors]:
    """The factors less their zero points, for one place in the kernel after another."""
    left, right = (
        x.astype(np.int32) - zp.item() for x, zp in zip(inputs[:2], inputs[-2:], strict=True)
    )
    if Trait.MATRIX_PRODUCT in op.operator.traits:
        right = right.swapaxes(-1, -2) if op.node.op == "MATMUL" else right
        yield left[..., :, None, :], right[..., None, :, :]
        return
    pad, stride, dilation = (op.ints(name) for name in ("pad", "stride", "dilation"))
    left = np.pad(left, [(0, 0), *zip(pad[::2], pad[1::2], strict=True), (0, 0)])
    if op.node.op == "DEPTHWISE_CONV2D":
        left = np.repeat(left, right.shape[-1], axis=-1)[..., None]
        right = right.reshape(*right.shape[:2], -1, 1)
    else:
        left, right = left[..., None, :], np.moveaxis(right, 0, -2)
    for tap in np.ndindex(*right.shape[:-2]):
        axes = zip(tap, dilation, stride, op.output.shape[1:-1], strict=True)
        window = (slice(k * gap, k * gap + (n - 1) * step + 1, step) for k, gap, step, n in axes)
        yield left[:, *window], right[tap]


def _products(factors: _Factors) -> Iterator[Array]:
    left, right = (np.ascontiguousarray(np.moveaxis(each, -1, 0)) for each in factors)
    return (a * b for a, b in zip(left, right, strict=True))


def _terms(taps: Iterable[_Factors]) -> Iterator[tuple[Array, Array, Array]]:
    """The factors of each product, and the most that it can be in each output channel."""
    for tap in taps:
        left, right = (np.moveaxis(each, -1, 0) for each in tap)
        peaks = (np.abs(x).max(axis=tuple(range(1, x.ndim - 1))) for x in (left, right))
        yield from zip(left, right, operator.mul(*peaks), strict=True)


def _saturate_pairs(total: Array, taps: Iterable[_Factors]) -> Array:
    """Take from a right result what is lost if each two products in turn are held to 16 bits.

    Few pairs are large enough for that, and only those are computed.
    """
    terms = _terms(taps)
    for first in terms:
        pair = [first, *islice(terms, 1)]
        (channels,) = np.nonzero(sum(reach for _, _, reach in pair) > _LIMITS[1])
        if channels.size:
            exact = np.asarray(sum(_picked(a, channels) * _picked(b, channels) for a, b, _ in pair))
            total[..., channels] -= exact - exact.clip(*_LIMITS)
    return total


def _picked(factor: Array, channels: Array) -> Array:
    return factor if factor.shape[-1] == 1 else factor[..., channels]


def _with_bias(op: Call, total: Array) -> Array:
    return total if Trait.MATRIX_PRODUCT in op.operator.traits else total + op.value("bias")


def _is_8_bit(op: Call) -> bool:
    return op.inputs[0].dtype is DType.INT8


_saturates = partial(suspect, "saturation-16", operators=_OPERATORS, when=_is_8_bit)


@_saturates("saturates the sum of each pair of products at 16 bits")
def _pairs_in_a_row(op: Call, inputs: Sequence[Array]) -> Array:
    if quickly.can_convolve(op):
        return quickly.convolution(op, inputs, "pairs")(inputs[0])
    return _saturate_pairs(op.evaluate(inputs)[0], _taps(op, inputs))


@_saturates(
    "saturates the sum of each pair of channels' products at 16 bits",
    operators="CONV2D CONV3D",
    when=lambda op: _is_8_bit(op) and op.inputs[0].shape[-1] % 2,
)
def _pairs_in_each_tap(op: Call, inputs: Sequence[Array]) -> Array:
    return reduce(
        _saturate_pairs, ([tap] for tap in _taps(op, inputs)), quickly.evaluate(op, inputs)
    )


@_saturates(
    "multiplies unsigned by signed bytes, and saturates each pair at 16 bits",
    when=lambda op: _is_8_bit(op) and op.scalar(op.operands[-2].name) != -128,
)
def _unsigned_pairs(op: Call, inputs: Sequence[Array]) -> Array:
    """As x86's `pmaddubsw` is used: the input is moved up to 0..255, and that is undone exactly."""
    offset = inputs[-2].item() + 128
    taps = ((left + offset, right) for left, right in _taps(op, inputs))
    return _saturate_pairs(quickly.evaluate(op, inputs), taps)


@_saturates("saturates the running sum at 16 bits")
def _running_sum(op: Call, inputs: Sequence[Array]) -> Array:
    if quickly.can_convolve(op):
        return quickly.convolution(op, inputs, "sums")(inputs[0])
    total = np.zeros(op.output.shape, np.int32)
    for tap in _taps(op, inputs):
        for product in _products(tap):
            total += product
            total.clip(*_LIMITS, out=total)
    return _with_bias(op, total)


@_saturates("saturates the result at 16 bits")
def _result(op: Call, inputs: Sequence[Array]) -> Array:
    return quickly.evaluate(op, inputs).clip(*_LIMITS)
