"""The Mersenne Twisters of C++, from which Arm's generator draws its random numbers."""

import numpy as np

from tosakit.numerics.dtypes import Array

_BELOW_2_TO_63 = np.nextafter(2.0**63, 0)
_WORDS, _MIDDLE = 312, 156
_LOW_31_BITS = np.uint64((1 << 31) - 1)


class Twister64:
    """`std::mt19937_64`, which NumPy does not have."""

    def __init__(self, seed: int) -> None:
        words = [seed % (1 << 64)]
        for position in range(1, _WORDS):
            mixed = words[-1] ^ words[-1] >> 62
            words.append((6364136223846793005 * mixed + position) % (1 << 64))
        self._state = np.array(words, np.uint64)
        self._unused = np.empty(0, np.uint64)

    def draw(self, count: int) -> Array:
        """The next 64-bit words."""
        halves = -(-max(count - self._unused.size, 0) // _MIDDLE)
        stream = np.concatenate([self._state, np.empty(halves * _MIDDLE, np.uint64)])
        one = np.uint64(1)
        for start in range(0, halves * _MIDDLE, _MIDDLE):
            old = stream[start : start + _WORDS]
            joined = old[:_MIDDLE] & ~_LOW_31_BITS | old[1 : _MIDDLE + 1] & _LOW_31_BITS
            twisted = joined >> one ^ (joined & one) * np.uint64(0xB5026F5AA96619E9)
            stream[start + _WORDS :][:_MIDDLE] = old[_MIDDLE:] ^ twisted
        self._state = stream[-_WORDS:].copy()
        words = np.concatenate([self._unused, _tempered(stream[_WORDS:])])
        self._unused = words[count:]
        return np.asarray(words[:count])

    def fractions(self, count: int) -> Array:
        """Uniform from 0 to 1."""
        return np.asarray(self.draw(count) / 2.0**64)


def fractions32(seed: int, count: int) -> Array:
    """Uniform from 0 to 1, from the words of `std::mt19937`."""
    words = np.random.RandomState(seed % (1 << 32)).randint(1 << 32, size=count, dtype=np.uint32)
    return np.asarray(words / (2.0**32 - 1))


def integers_at(fractions: Array, low: int, high: int) -> Array:
    """The integers that lie these fractions of the way from `low` to `high`, both included."""
    reals = np.floor(low + fractions * (float(high) - float(low) + 1))
    return np.asarray(np.minimum(reals, _BELOW_2_TO_63).astype(np.int64).clip(low, high))


def _tempered(words: Array) -> Array:
    words = words ^ words >> np.uint64(29) & np.uint64(0x5555555555555555)
    words ^= words << np.uint64(17) & np.uint64(0x71D67FFFEDA60000)
    words ^= words << np.uint64(37) & np.uint64(0xFFF7EEE000000000)
    return np.asarray(words ^ words >> np.uint64(43))
