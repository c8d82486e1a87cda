"""Elements as files store them: little-endian, and packed where a type is narrower than a byte."""

import numpy as np

from tosakit.formats.text import Buffer
from tosakit.numerics.dtypes import Array, DType


def packed_size(count: int, bits: int) -> int:
    """The bytes that `count` elements take."""
    return -(-count * bits // 8)


def unpack(data: Buffer | Array, dtype: DType, count: int, bits: int | None = None) -> Array:
    """The first `count` elements of `data`, as a view where the type allows.

    Old versions store some types in other `bits` than their own: bf16 in 32, shapes in 48.
    """
    bits = bits or dtype.bits
    raw = np.frombuffer(data, np.uint8, packed_size(count, bits))
    if dtype is DType.BOOL:
        return raw.astype(np.bool_)
    if bits < 8:
        codes = _split(raw, bits)[:count]
        if dtype is DType.INT4:
            return _sign_extended((codes << 4).view(np.int8), 4)
        return codes.view(dtype.numpy)
    if bits == 48:
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = raw.reshape(count, 6)
        return _sign_extended(wide.view("<i8").ravel(), 16)
    if bits > dtype.bits:
        raw = np.ascontiguousarray(raw.reshape(count, 4)[:, 2:]).ravel()
    return np.require(raw.view(dtype.numpy), requirements="A")


def pack(array: Array, dtype: DType, bits: int | None = None) -> Array:
    """The bytes that `unpack` reads back as `array`, as a view where the type allows."""
    bits = bits or dtype.bits
    raw = np.ascontiguousarray(array, dtype.numpy).reshape(-1).view(np.uint8)
    if bits < 8:
        return _join(raw, bits)
    if bits == 48:
        return np.ascontiguousarray(raw.reshape(-1, 8)[:, :6]).ravel()
    if bits > dtype.bits:
        return np.pad(raw.reshape(-1, 2), ((0, 0), (2, 0))).ravel()
    return raw


def _sign_extended(left_aligned: Array, spare_bits: int) -> Array:
    left_aligned >>= spare_bits
    return left_aligned


def _split(raw: Array, bits: int) -> Array:
    """One byte for each code of a stream that starts at the least significant bit."""
    if bits == 4:
        pairs: Array = np.stack([raw & 0xF, raw >> 4], axis=-1)
        return pairs.ravel()
    stream = np.unpackbits(raw, bitorder="little", count=raw.size * 8 // bits * bits)
    return np.packbits(stream.reshape(-1, bits), axis=-1, bitorder="little").ravel()


def _join(codes: Array, bits: int) -> Array:
    stream = np.unpackbits(codes[:, None], axis=-1, count=bits, bitorder="little")
    return np.packbits(stream.ravel(), bitorder="little")
