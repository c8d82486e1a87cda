"""TFLite Micro's audio front end, but for its Fourier transform. The work is done in int64."""

import math

import numpy as np

from tosakit import symbolic as sym
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.integers import integer_operator, magnitude
from tosakit.symbolic.types import INT16, INT32, INT64
from tosakit.tflite.integer.fixed_point import leading_zeros
from tosakit.tflite.integer.scaling import centred, saturated
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.registry import lowers

_UINT32, _UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
_MOST_FACTOR = 1 << 24
_GAIN_ENTRIES = 125
_LOG_SEGMENTS = 128


def _channels(op: Invocation, at: int = 0) -> Value:
    return sym.cast(op.input(at, [_UINT32], rank=1), INT64)


def _low_word(x: Value) -> Value:
    """As a uint32 keeps it."""
    return sym.cast(sym.cast(x, _UINT32), INT64)


def _bit_length(x: Value) -> Value:
    """Of what fits 32 bits."""
    return 32 - sym.cast(leading_zeros(sym.cast(x, INT32)), INT64)


def _lowered(x: Value, places: Value) -> Value:
    """`x >> places` of naturals, for places that are data."""
    return integer_operator("ARITHMETIC_RIGHT_SHIFT", [x, places], (0, magnitude(x)), round=False)


def _after_leading_bit(x: Value, count: int) -> Value:
    """That many bits of a uint32."""
    return _lowered(x * (2 << count), _bit_length(x)) & (1 << count) - 1


@lowers("SignalWindow")
def window(op: Invocation) -> Value:
    x, weights = op.input(0, [INT16]), op.input(1, [INT16], rank=1)
    if x.shape[-1:] != weights.shape:
        raise Malformed(f"the window {weights} does not suit {x}")
    return saturated(
        sym.shift_right(centred(x) * centred(weights), op.setting("shift", 0, 31)), INT16
    )


@lowers("SignalFftAutoScale")
def auto_scale(op: Invocation) -> tuple[Value, Value]:
    """The input shifted left as far as it fits, and by how much.

    The kernel's search for the greatest magnitude wraps at -32768. It starts afresh after the last
    of those, and skips the negative samples that keep rising from there.
    """
    x = centred(op.input(0, [INT16], rank=1))
    places = sym.cast(sym.iota(x.size), INT32)
    wrap = sym.greatest(sym.where(sym.equal(x, -32768), places, -1), [0])
    resumes = (places > wrap) & ((x >= 0) | (x <= sym.pad(x, {0: (1, -1)})))
    first = sym.least(sym.where(resumes, places, x.size), [0])
    most = sym.greatest(sym.where(places >= first, abs(x), 0), [0])
    bits = sym.clamp(sym.where(most > 0, leading_zeros(most) - 17, 0), 0, 14)
    factor = sym.take(sym.constant(1 << np.arange(15), INT32), bits, 0)
    return sym.cast(x * factor, INT16), sym.reshape(bits, ())


@lowers("SignalEnergy")
def energy(op: Invocation) -> Value:
    """Outside its span the kernel writes nothing, and this gives 0."""
    parts = sym.cast(sym.reshape(op.input(0, [INT16], rank=1), (-1, 2)), INT64)
    real, imaginary = (sym.element(parts, 1, at) for at in (0, 1))
    start, end = op.setting("start_index"), op.setting("end_index", 0, real.size)
    is_inside = sym.constant([start <= at < end for at in range(real.size)], np.dtype(bool))
    return sym.cast(sym.where(is_inside, real * real + imaginary * imaginary, 0), _UINT32)


@lowers("SignalFilterBank")
def filter_bank(op: Invocation) -> Value:
    """Each band goes into one channel by its weights, and into the next by its unweights."""
    x, count = _channels(op), op.setting("num_channels", 1)
    weights, unweights = (op.input(at, [INT16], rank=1).value() for at in (1, 2))
    matrix = np.zeros(sym.affordable([count + 2, x.size]), INT64)
    bands = zip(*(op.ints(at, count + 1) for at in (3, 4, 5)), strict=True)
    for band, (start, first, width) in enumerate(bands):
        room = min(x.size - start, weights.size - first, unweights.size - first)
        if min(start, first, width) < 0 or width > room:
            raise Malformed(f"its band {band} lies outside its input or its weights")
        for row, factors in enumerate((weights, unweights), band):
            matrix[row, start : start + width] += factors[first : first + width]
    if matrix.min(initial=0) < 0:
        raise Refusal("one of its weights is negative, and TOSA has no uint64 for that to wrap in")
    return sym.cast(sym.squeeze(sym.total(x * matrix[1:-1], [1]), 1), _UINT64)


@lowers("SignalFilterBankSquareRoot")
def square_root(op: Invocation) -> Value:
    """To the nearest, but that of a uint32 stays within 16 bits."""
    x = sym.cast(op.input(0, [_UINT64], rank=1), INT64)
    root, rest = sym.constant(0, INT64), x
    for bit in reversed(range(math.isqrt(magnitude(x)).bit_length())):
        growth = (root * 2 + (1 << bit)) * (1 << bit)
        fits = rest >= growth
        root, rest = (
            root + sym.where(fits, sym.constant(1 << bit), 0),
            rest - sym.where(fits, growth, 0),
        )
    root += sym.cast((rest > root) & ~sym.equal(root, 0xFFFF), INT64)
    places = sym.cast(sym.reshape(op.input(1, [INT32]), [1]), INT64)
    return sym.cast(_lowered(sym.expand(root, x.shape), places), _UINT32)


@lowers("SignalFilterBankSpectralSubtraction")
def spectral_subtraction(op: Invocation) -> tuple[Value, Value]:
    """The channels less their noise, and the estimate of that, which is a moving average."""
    x = sym.cast(op.shaped(0, [_UINT32], op.setting("num_channels", 1)), INT64)
    finer, bits = (
        op.setting(f"{key}_bits", 0, 31) for key in ("smoothing", "spectral_subtraction")
    )

    def by_turns(key: str) -> Value:
        pair = [op.setting(name, 0, _MOST_FACTOR) for name in (key, f"alternate_{key}")]
        return sym.constant(np.resize(pair, x.shape), INT64)

    last, keep = op.own_state("noise", sym.full(x.shape, 0, _UINT32))
    signal = _low_word(x * (1 << finer))
    blend = signal * by_turns("smoothing") + sym.cast(last, INT64) * by_turns("one_minus_smoothing")
    noise = _low_word(sym.shift_right(blend, bits))
    removed = sym.minimum(noise, signal)
    estimate = sym.cast(removed if op.setting("clamping") else noise, _UINT32)
    keep(estimate)
    floor = _low_word(
        sym.shift_right(x * op.setting("min_signal_remaining", 0, _MOST_FACTOR), bits)
    )
    return sym.cast(sym.maximum(sym.shift_right(signal - removed, finer), floor), _UINT32), estimate


@lowers("SignalPCAN")
def gain_control(op: Invocation) -> Value:
    """The gain is a parabola for each power of two of the noise."""
    x, table = _channels(op), sym.cast(op.shaped(2, [INT16], _GAIN_ENTRIES), INT64)
    noise = sym.cast(op.shaped(1, [_UINT32], x.size), INT64)
    start = sym.where(noise > 2, _bit_length(noise) * 4 - 6, sym.minimum(noise, 2))
    level, slope, bend = (sym.take(table, start + at, 0) for at in range(3))
    fraction = sym.where(noise > 2, _after_leading_bit(noise, 10), 0)
    rise = (sym.shift_right(bend * fraction, 5) + slope * 32) * fraction
    gain = sym.cast(sym.cast(sym.shift_right(rise + (1 << 14), 15) + level, INT16), INT64)
    shift = op.setting("snr_shift", 1, 32)
    wrap = sym.where(gain < 0, _low_word(x * (1 << 32 - shift)), 0)  # the kernel's gain is unsigned
    ratio = _low_word(sym.shift_right(x * gain, shift) + wrap)
    small = sym.minimum(ratio, 1 << 13)
    squared, straight = sym.shift_right(small * small, 20), sym.shift_right(ratio, 6) - 64
    return sym.cast(sym.where(ratio < 1 << 13, squared, straight), _UINT32)


@lowers("SignalFilterBankLog")
def logarithm(op: Invocation) -> Value:
    """A table has how far `log2` lies above its chord, in 16 bits."""
    x = _low_word(_channels(op) * (1 << op.setting("input_correction_bits", 0, 31)))
    knots = np.arange(_LOG_SEGMENTS + 1) / _LOG_SEGMENTS
    table = np.rint((np.log2(1 + knots) - knots) * (1 << 16)).astype(INT64)
    fraction = _after_leading_bit(x, 16)
    segment = sym.shift_right(fraction, 9)
    base, slope = (sym.take(sym.constant(each), segment, 0) for each in (table, np.diff(table)))
    above = base + sym.shift_right(slope * (fraction & 511), 16)
    binary = (_bit_length(x) - 1) * (1 << 16) + fraction + above
    natural = sym.shift_right(binary * round(math.log(2) * (1 << 16)) + (1 << 15), 16)
    result = sym.shift_right(_low_word(natural * op.setting("output_scale") + (1 << 15)), 16)
    return sym.cast(sym.where(x > 1, sym.minimum(result, 32767), 0), INT16)
