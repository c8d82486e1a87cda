"""Numbers and constants, from their text."""

import binascii
import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from tosakit.formats.mlir.syntax import Elements, ValueType
from tosakit.ir.graph import Constant
from tosakit.ir.types import TensorType
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to

_COMMENT = re.compile(r"//[^\n]*")
_ELEMENT_TYPE = re.compile(r":\s*[\w!.]+")
_SPARSE = re.compile(r"(\d++|\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\])\s*+,\s*+(.+)", re.DOTALL)
_WITHOUT_BRACKETS = str.maketrans("[]", "  ")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_TRUTHS = {"true": "1", "false": "0"}
_ALIGNMENT_BYTES = 4
"""A resource starts with the alignment that it asks for."""


class BadLiteral(Exception):
    """The text is no value of its type."""


def scalar(literal: str, of: ValueType | None) -> int | float:
    """The number that an attribute holds, once it is rounded or wrapped to its type."""
    if of and of.text == "f64":
        return double(literal)
    if of is None or of.tensor is None:  # 64 bits wide, or of a type that nothing here needs
        is_real = not literal.startswith("0x") and any(each in literal for each in ".eE")
        return float(literal) if is_real else _integer(literal, 64)
    dtype = of.tensor.dtype
    if dtype.is_float:
        return float(_floats([literal], dtype)[0])
    value = _integer(literal, dtype.bits)
    return value % (1 << dtype.bits) if of.is_unsigned else value


def double(literal: str) -> float:
    """LLVM prints the bits of an infinity, and of a large whole number."""
    if literal.startswith("0x"):
        return float(np.uint64(int(literal[:18], 16)).view(np.float64))
    return float(literal)


def constant(elements: Elements, resources: Mapping[str, str]) -> Constant | None:
    """The data of an attribute of a static tensor type. None if it was left out of the file."""
    of, body = elements.type.tensor, elements.body.strip()
    assert of is not None
    if elements.keyword == "dense_resource":
        if (blob := resources.get(body.strip('"'))) is None:
            return None
        flat = _from_bytes(_from_hex(blob)[_ALIGNMENT_BYTES:], of, may_be_splat=False)
    elif elements.keyword == "opaque":
        return None
    elif elements.keyword == "sparse":
        return _sparse(body, of)
    else:
        flat = _dense(body, of)
    values = _shaped(flat, of)
    if of.scale is None:
        return Constant(values)
    scales = _scales(elements.type.block_scales, of)
    return Constant(lambda: block_scale.join(values(), scales))


def _dense(body: str, of: TensorType) -> Array:
    if body.startswith('"'):
        return _from_bytes(_from_hex(body[1:-1]), of, may_be_splat=True)
    return _from_list(body, of)


def _sparse(body: str, of: TensorType) -> Constant:
    """A list of indices, and then one of their values. Any other element is zero."""
    parts = _SPARSE.fullmatch(_COMMENT.sub("", body).strip() or "[], []")
    if parts is None or of.scale or not of.shape:
        raise BadLiteral(f"these are not the indices and the values of a sparse {of}")
    items = _items(parts[1])
    count = len(items) // of.rank if "[" in parts[1] else 1
    shape = (count,) if of.rank == 1 and parts[1].count("[") < 2 else (count, of.rank)
    flat = _from_list(parts[1], TensorType(DType.INT64, shape))
    indices = np.resize(flat, (count, of.rank))
    if ((indices < 0) | (indices >= of.shape)).any():
        raise BadLiteral(f"an index lies outside {of}")
    values = np.resize(_dense(parts[2], TensorType(of.dtype, (count,))), count)
    zeros = _shaped(np.zeros(1, of.numpy), of)

    def filled() -> Array:
        array = zeros()
        places, firsts = np.unique(indices, axis=0, return_index=True)  # as in LLVM
        array[tuple(places.T)] = values[firsts]
        return array

    return Constant(filled)


def _shaped(flat: Array, of: TensorType) -> Callable[[], Array]:
    def filled() -> Array:
        size = max(math.prod(filter(None, of.shape)), 1) * of.numpy.itemsize
        TENSOR_BYTES.enforce(size, f"the size in bytes of a constant {of}")
        return flat.reshape(of.shape) if not flat.size else np.full(of.shape, flat[0], flat.dtype)

    return (lambda: flat.reshape(of.shape)) if flat.size == of.size > 0 else filled


def _scales(text: str, of: TensorType) -> Array:
    assert of.scale is not None
    scales = _numbers(_items(text), of.scale.dtype)
    if not of.shape or not of.size or of.shape[-1] % of.scale.size:
        raise BadLiteral(f"{of} is not whole blocks")
    if scales.size * of.scale.size != of.size:
        raise BadLiteral(f"{of} has {of.size // of.scale.size} blocks, but {scales.size} scales")
    return scales.reshape(*of.shape[:-1], -1)


def _from_hex(text: str) -> memoryview:
    try:
        if text.startswith("0x"):
            return memoryview(binascii.unhexlify(text[2:]))
    except ValueError:
        pass
    raise BadLiteral("a string of data must be 0x and then pairs of hexadecimal digits")


def _from_bytes(data: memoryview, of: TensorType, may_be_splat: bool) -> Array:
    """Each element takes whole bytes. But LLVM used to pack booleans, eight to the byte."""
    dtype, width, raw = of.dtype, -(-of.dtype.bits // 8), np.frombuffer(data, np.uint8)
    is_packed = dtype is DType.BOOL and of.size > raw.size == -(-of.size // 8)
    if is_packed and (raw.size, raw[0]) != (1, 1):
        return np.unpackbits(raw, count=of.size, bitorder="little").astype(np.bool_)
    if raw.size != of.size * width and not (may_be_splat and raw.size == width):
        raise BadLiteral(f"{of} takes {of.size * width} bytes, but there are {raw.size}")
    if dtype is DType.BOOL:
        return raw.astype(np.bool_)
    if dtype.bits == 8 * dtype.numpy.itemsize:
        return np.require(raw.view(dtype.numpy), requirements="A")
    if dtype.is_float:
        return (raw & np.uint8((1 << dtype.bits) - 1)).view(dtype.numpy)
    size = dtype.numpy.itemsize
    wide = np.pad(raw.reshape(-1, width), ((0, 0), (0, size - width))).view(dtype.numpy).ravel()
    spare_bits = 8 * size - dtype.bits
    return np.asarray(wide << spare_bits >> spare_bits)


def _from_list(body: str, of: TensorType) -> Array:
    text = _COMMENT.sub("", body).strip() if "/" in body else body
    items = _items(text)
    is_splat = len(items) == 1 and "[" not in text
    if not is_splat and len(items) != of.size:
        raise BadLiteral(f"{of} has {of.size} elements, but {len(items)} are given")
    if items and not is_splat:
        nesting = b""
        for size in reversed(of.shape):
            nesting = b"[" + b",".join([nesting] * size) + b"]"
        if text.encode(errors="replace").translate(None, _ALL_BUT_STRUCTURE) != nesting:
            raise BadLiteral(f"the brackets do not nest as those of {of} do")
    return _numbers(items, of.dtype)


def _items(text: str) -> list[str]:
    flat = (_ELEMENT_TYPE.sub("", text) if ":" in text else text).translate(_WITHOUT_BRACKETS)
    return [each.strip() for each in flat.split(",")] if flat.strip(" \n\t,") else []


def _numbers(items: list[str], dtype: DType) -> Array:
    if dtype.is_float:
        return _floats(items, dtype)
    if dtype is DType.BOOL:
        return np.array([_integer(_TRUTHS.get(each, each), 1) for each in items], np.bool_)
    if dtype is DType.MXINT8:  # each is a string
        items = [each.strip('"') for each in items]
    return np.array([_integer(each, dtype.bits) for each in items], dtype.numpy)


def _integer(literal: str, bits: int) -> int:
    """Integers are signless: 255 and -1 are the same eight bits."""
    try:
        value = int(literal, 16 if "x" in literal else 10)
    except ValueError:
        raise BadLiteral(f"{literal[:40]!r} is not an integer") from None
    half = 1 << bits - 1
    if not -half <= value < 2 * half:
        raise BadLiteral(f"{literal[:40]} does not fit {bits} bits")
    return value - 2 * half if value >= half else value


def _floats(items: list[str], dtype: DType) -> Array:
    """A hexadecimal literal gives the bits, as for an infinity or a NaN."""
    patterns = {at: each for at, each in enumerate(items) if each.startswith("0x")}
    reals = [0.0 if at in patterns else _real(each) for at, each in enumerate(items)]
    if dtype is DType.FP8UE8M0 and min(reals, default=0) < 0:
        raise BadLiteral(f"{min(reals)} is negative, and {dtype} has no sign")
    values = round_to(np.array(reals, np.float64), dtype)
    bits = values.view(f"u{values.itemsize}")
    for at, literal in patterns.items():
        bits[at] = _integer(literal, dtype.bits) % (1 << dtype.bits)
    return values


def _real(literal: str) -> float:
    try:
        return float(literal)
    except ValueError:
        raise BadLiteral(f"{literal[:40]!r} is not a number") from None
