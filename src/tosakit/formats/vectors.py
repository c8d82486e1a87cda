"""Tensors as a test bench holds them: raw bytes, or text for Verilog's `$readmemh`.

Both hold one stream of bits: the elements in C order, each as wide as its type, the first in the
lowest bits. Neither says its type or its shape.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tosakit.errors import UnusableError, malformed
from tosakit.files import StrPath, explained, read_bytes
from tosakit.formats.packing import pack, packed_size, unpack
from tosakit.formats.text import decoded
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array, DType

HEX_SUFFIXES = (".hex", ".mem", ".memh")
VECTOR_SUFFIXES = (".bin", ".raw", ".dat", *HEX_SUFFIXES)

_MOST_DIGITS = 1024
_WORDS_AT_ONCE = 1 << 16
_ARRAY_FILE = re.compile(rb"\x93NUMPY|PK\x03\x04|\s*\{\s*[\"']?(type|data)\b")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
_ADDRESS = re.compile(r"@([0-9a-f]+)")
_NOT_HEX = re.compile(r"[^0-9a-f\s]")
_INTEGERS = {1: DType.INT8, 2: DType.INT16, 4: DType.INT32, 8: DType.INT64}


def carrier(dtype: np.dtype[Any]) -> DType:
    """The element type that has the bits of another format's dtype."""
    named = (*_INTEGERS.values(), *DType)
    return next((each for each in named if each.numpy == dtype), _INTEGERS[dtype.itemsize])


def is_vector(path: StrPath) -> bool:
    """Whether it has a vector's suffix, and is no .npy, .npz or JSON file under that name."""
    if Path(path).suffix.lower() not in VECTOR_SUFFIXES:
        return False
    with explained(path, "read"):
        if not Path(path).is_file():
            return True
        with Path(path).open("rb") as file:
            return not _ARRAY_FILE.match(file.read(64))


def hex_lines(array: Array, dtype: DType, word_bits: int | None = None) -> Iterator[bytes]:
    """A word on each line, the last filled up with zeros. By default a word is an element."""
    digits = _digits(word_bits or dtype.bits)
    if digits == _digits(dtype.bits):
        packed = pack(array.view(np.uint8), DType.UINT8) if dtype.bits == 6 else pack(array, dtype)
        stream = _nibbles(packed)[: array.size * digits]
    else:
        stream = _nibbles(pack(array, dtype))[: _digits(array.size * dtype.bits)]
    words = np.pad(stream, (0, -stream.size % digits)).reshape(-1, digits)
    symbols = np.frombuffer(b"0123456789abcdef", np.uint8)
    for start in range(0, len(words), _WORDS_AT_ONCE):
        lines = symbols[words[start : start + _WORDS_AT_ONCE, ::-1]]
        yield np.pad(lines, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()


def read_vector(path: StrPath, declared: TensorType) -> Array:
    """The elements of a tensor, without any block scales: hex by its suffix, and otherwise raw.

    An int32 tensor may come back as int64, which is what it stands for in some formats.
    """
    if not declared.is_static:
        raise _unreadable(f"the file cannot say the shape of {declared}; give it with --shape")
    is_hex = Path(path).suffix.lower() in HEX_SUFFIXES
    data = read_bytes(path)
    flat = _from_hex(decoded(data), declared) if is_hex else _from_bytes(data, declared)
    return flat.reshape(declared.shape)


def _from_bytes(data: bytes, declared: TensorType) -> Array:
    """Packed, or each element in the bytes of its NumPy dtype."""
    dtype, count = declared.dtype, declared.size
    if len(data) == packed_size(count, dtype.bits):
        return unpack(data, dtype, count)
    if len(data) == count * dtype.numpy.itemsize:
        return np.frombuffer(data, dtype.numpy)
    if dtype is DType.INT32 and len(data) == count * 8:
        return np.frombuffer(data, np.int64)
    wanted = packed_size(count, dtype.bits)
    raise _unreadable(f"it has {len(data):,} bytes, but {declared} takes {wanted:,}")


def _from_hex(text: str, declared: TensorType) -> Array:
    """The number of words and their digits tell whether a word holds one element or several."""
    dtype, count, words = declared.dtype, declared.size, _words(text)
    lengths = set(map(len, words))
    digits = max(lengths, default=1)
    if digits > _MOST_DIGITS:
        raise _unreadable(f"a word has {digits:,} digits, and at most {_MOST_DIGITS:,} are read")
    is_plain = digits == _digits(dtype.bits)
    if len(lengths) == 1 and not is_plain and len(words) == -(-count * dtype.bits // (4 * digits)):
        stream = "".join(reversed(words))
        return unpack(
            bytes.fromhex(stream.zfill(len(stream) + len(stream) % 2))[::-1], dtype, count
        )
    if len(words) != count:
        facts = f"it has {len(words):,} words of up to {4 * digits} bits"
        raise _unreadable(f"{facts}, but {declared} has {count:,} elements of {dtype.bits} bits")
    codes = [int(word, 16) for word in words]
    span, sign = 1 << dtype.bits, 1 << dtype.bits - 1
    for at, code in enumerate(codes) if 4 * digits > dtype.bits else ():
        is_sign_extended = dtype.is_integer and code >= (1 << 4 * len(words[at])) - sign
        if code >= span and not is_sign_extended:
            raise _unreadable(f"word {at + 1}, {words[at]}, does not fit the bits of {dtype}")
        codes[at] = code % span
    bits = np.array(codes, np.uint64)
    if dtype.numpy.kind == "i":
        return ((bits ^ np.uint64(sign)) - np.uint64(sign)).astype(dtype.numpy)
    return bits.astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy)


def _words(text: str) -> list[str]:
    """Those that `$readmemh` would load. Addresses must leave no gaps."""
    text = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    text = re.sub(r"\b0x|_", "", text.lower())
    if bad := _NOT_HEX.search(_ADDRESS.sub(" ", text)):
        line = bad.string.count("\n", 0, bad.start()) + 1
        cause = "stands for unknown bits" if bad[0] in "xz" else "is not a hexadecimal digit"
        raise malformed("tensor-file", f"{bad[0]!r} {cause}", place=f"line {line}")
    first, *rest = _ADDRESS.split(text)
    words = first.split()
    origin = int(rest[0], 16) if rest and not words else 0
    for address, part in zip(rest[::2], rest[1::2], strict=True):
        if int(address, 16) != origin + len(words):
            raise _unreadable(f"the address @{address} does not follow the word before it")
        words += part.split()
    return words


def _digits(bits: int) -> int:
    return -(-bits // 4)


def _nibbles(data: Array) -> Array:
    return unpack(data, DType.FP4E2M1, 2 * data.size).view(np.uint8)


def _unreadable(message: str) -> UnusableError:
    return malformed("tensor-file", message)
