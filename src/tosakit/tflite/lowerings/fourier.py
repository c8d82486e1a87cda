"""TFLite Micro's Fourier transforms of reals. Real and imaginary parts alternate in a spectrum.

Those of int16 take the steps of KISS FFT, which divides as it goes. There a complex tensor is an
int32 one with a last axis of 2.
"""

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT16, INT32
from tosakit.tflite.integer.fixed_point import shifted_right
from tosakit.tflite.invocation import Invocation
from tosakit.tflite.lowerings import products
from tosakit.tflite.registry import lowers

_ONE = 32767


@lowers("SignalRfft", "SignalIrfft")
def real_transform(op: Invocation) -> Value:
    x, length = op.input(0, (INT16, FLOAT32)), op.setting("fft_length", 4)
    is_inverse, given = op.name == "SignalIrfft", x.shape[x.axis(-1)]
    if length % 2 or not x.size or (given != length + 2 if is_inverse else given > length):
        raise Malformed(f"{x} does not suit a transform of length {length}")
    rows = sym.reshape(x, (-1, given))
    rows = rows if is_inverse else sym.pad(rows, {1: (0, length - given)})
    if x.is_float:
        result = products.dense(rows, sym.constant(_matrix(length, is_inverse), FLOAT32), None)
    elif length.bit_count() == 1:
        pairs = sym.reshape(sym.cast(rows, INT32), (rows.shape[0], -1, 2))
        result = sym.cast(_signal(pairs) if is_inverse else _spectrum(pairs), INT16)
    else:
        raise Refusal(f"its length is {length}; for int16 only powers of two have a lowering")
    return sym.reshape(result, (*x.shape[:-1], -1))


def _matrix(length: int, is_inverse: bool) -> Array:
    sym.affordable([length + 2, length])
    phases = np.outer(np.arange(length // 2 + 1), np.arange(length)) * (-2 * np.pi / length)
    waves: Array = np.stack([np.cos(phases), np.sin(phases)], 1)
    if not is_inverse:
        return waves.reshape(-1, length)
    waves[1:-1] *= 2  # these stand for their mirror images too
    return np.asarray(waves.reshape(-1, length).T / length)


def _short(x: Value) -> Value:
    """As an int16 keeps it."""
    return sym.cast(sym.cast(x, INT16), INT32)


def _divided(x: Value, divisor: int) -> Value:
    return shifted_right(x * (_ONE // divisor), 15, rounds_up=True)


def _conjugate(z: Value) -> Value:
    return z * np.array([1, -1])


def _times_i(z: Value) -> Value:
    return sym.reverse(_conjugate(z), z.rank - 1)


def _turned(z: Value, phases: Array) -> Value:
    """By an angle for each place along the last complex axis."""
    cos, sin = (np.floor(0.5 + _ONE * f(phases))[:, None].astype(INT32) for f in (np.cos, np.sin))
    return _short(shifted_right(z * cos + _times_i(z) * sin, 15, rounds_up=True))


def _transform(z: Value, sign: int) -> Value:
    """Of each row, from those of every fourth element, or at last of every second."""
    rows, length, _ = z.shape
    if length == 1:
        return z
    radix = min(length, 4)
    thinned = sym.move_axis(sym.reshape(z, (rows, -1, radix, 2)), 2, 1)
    smaller = _transform(sym.reshape(thinned, (rows * radix, -1, 2)), sign)
    parts = sym.split(sym.reshape(_divided(smaller, radix), z.shape), 1, radix)
    phases = np.arange(length // radix) * (sign * 2 * np.pi / length)
    first, *rest = parts[0], *(_turned(parts[at], phases * at) for at in range(1, radix))
    if radix == 2:
        return _short(sym.concat([first + rest[0], first - rest[0]], 1))
    even, odd = first + rest[1], rest[0] + rest[2]
    plain, crossed = first - rest[1], _times_i(rest[0] - rest[2]) * sign
    return _short(sym.concat([even + odd, plain + crossed, even - odd, plain - crossed], 1))


def _untangled(z: Value, length: int, sign: int) -> Value:
    """Places 1 to `length - 1` of the spectrum of reals from that of their pairs, or back."""
    half = length // 2
    near = _divided(sym.section(z, 1, 1, half + 1), 2)
    far = _divided(_short(_conjugate(sym.reverse(sym.section(z, 1, half, length), 1))), 2)
    even = _short(near + far)
    odd = _turned(_short(near - far), sign * np.pi * (np.arange(1, half + 1) / length + 0.5))
    lower, upper = sym.section(even + odd, 1, 0, half - 1), _conjugate(even - odd)
    return sym.concat([lower, sym.reverse(upper, 1)], 1)


def _spectrum(pairs: Value) -> Value:
    z = _transform(pairs, -1)
    real, imaginary = sym.split(_divided(sym.section(z, 1, 0, 1), 2), 2, 2)
    first, last = (sym.pad(end, {2: (0, 1)}) for end in (real + imaginary, real - imaginary))
    return sym.concat([first, sym.shift_right(_untangled(z, z.shape[1], -1), 1), last], 1)


def _signal(z: Value) -> Value:
    length = z.shape[1] - 1
    first, last = (sym.section(sym.section(z, 1, at, at + 1), 2, 0, 1) for at in (0, length))
    start = _divided(_short(sym.concat([first + last, first - last], 2)), 2)
    return _transform(sym.concat([start, _short(_untangled(z, length, 1))], 1), 1)
