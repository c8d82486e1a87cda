"""Strings, types and data, written as MLIR."""

import math
import re
from collections.abc import Iterator

import numpy as np

from tosakit.formats.mlir.dialect import ELEMENTS, ELIDED
from tosakit.ir.types import DYNAMIC, TensorType
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import Array, DType

_MOST_LISTED = 64
_HEX_PIECE_BYTES = 1 << 20
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def quoted(text: str | bytes) -> str:
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    escaped = _NEEDS_ESCAPE.sub(lambda byte: b"\\%02X" % byte[0][0], data)
    return f'"{escaped.decode()}"'


def value_type(of: TensorType) -> str:
    if of.dtype is DType.SHAPE:
        return f"!tosa.shape<{of.size}>"
    return tensor_type(of)


def tensor_type(of: TensorType, scales: str = "") -> str:
    sizes = ("?x" if size == DYNAMIC else f"{size}x" for size in of.shape)
    return f"tensor<{''.join(sizes) if of.ranked else '*x'}{element_type(of, scales)}>"


def element_type(of: TensorType, scales: str = "") -> str:
    if of.scale is None:
        return ELEMENTS[of.dtype]
    parts = f"BLOCK_SHAPE_{of.scale.size}:{ELEMENTS[of.scale.dtype]}:{ELEMENTS[of.dtype]}"
    return f"!tosa.block_scaled<{parts}{scales}>"


def dense(array: Array, of: TensorType, elide: int | None = None) -> Iterator[str]:
    """A constant's attribute, in pieces. One of more than `elide` elements loses its data."""
    declared = tensor_type(of)
    if of.scale:
        is_elided = elide is not None and array.size > elide
        yield f"dense_resource<{ELIDED}> : {declared}" if is_elided else _block_scaled(array, of)
        return
    flat = np.ascontiguousarray(array).reshape(-1)
    bits = flat.view(f"u{flat.itemsize}")
    is_splat = flat.size > 0 and bits[0] == bits[-1] and bool((bits == bits[0]).all())
    if elide is not None and flat.size > elide and not is_splat:
        yield f"dense_resource<{ELIDED}> : {declared}"
        return
    yield "dense<"
    if of.dtype is DType.MXINT8 and flat.size:  # each element is a string
        yield _nested([f'"0x{each:02X}"' for each in bits.tolist()], of.shape)
    elif flat.size > _MOST_LISTED and not is_splat and of.dtype is not DType.BOOL:
        # How LLVM packs booleans in hexadecimal differs between its releases.
        yield from _hexadecimal(bits, of.dtype)
    elif flat.size:
        shown = flat[:1] if is_splat else flat
        yield _nested(numbers(shown, of.dtype), () if is_splat else of.shape)
    yield f"> : {declared}"


def numbers(flat: Array, dtype: DType) -> list[str]:
    """Literals that read back as the same bits."""
    if dtype is DType.BOOL:
        return ["true" if each else "false" for each in flat.tolist()]
    if not dtype.is_float:
        return list(map(str, flat.tolist()))
    with np.errstate(invalid="ignore"):
        reals = flat.astype(np.float64).tolist()
    return [
        real(value, digits=9) if math.isfinite(value) else f"0x{bits:X}"
        for value, bits in zip(reals, flat.view(f"u{flat.itemsize}").tolist(), strict=True)
    ]


def real(value: float, digits: int = 17) -> str:
    """MLIR takes a number without a point for an integer."""
    mantissa, e, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}{e}{exponent}"


def _nested(items: list[str], shape: tuple[int, ...]) -> str:
    for size in reversed(shape):
        items = [f"[{', '.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return items[0]


def _hexadecimal(bits: Array, dtype: DType) -> Iterator[str]:
    """Each element takes whole bytes, and those bits that it does not need are clear."""
    data = bits.view(np.uint8).reshape(bits.size, -1)[:, : -(-dtype.bits // 8)].ravel()
    if dtype.bits < 8:
        data = data & np.uint8((1 << dtype.bits) - 1)
    yield '"0x'
    for start in range(0, data.size, _HEX_PIECE_BYTES):
        yield data[start : start + _HEX_PIECE_BYTES].tobytes().hex().upper()
    yield '"'


def _block_scaled(records: Array, of: TensorType) -> str:
    """The scales are part of the type, and each value states a type of its own."""
    assert of.scale is not None
    values, scales = block_scale.split(records, of.scale.size)
    suffix = ELEMENTS[DType.INT8 if of.dtype is DType.MXINT8 else of.dtype]
    typed_scales = (
        f"{each} : {ELEMENTS[of.scale.dtype]}" if each.startswith("0x") else each
        for each in numbers(scales.ravel(), of.scale.dtype)
    )
    declared = tensor_type(of, f", {{{', '.join(typed_scales)}}}")
    items = [f"{each} : {suffix}" for each in numbers(values.ravel(), of.dtype)]
    return f"dense<{declared} : {_nested(items, of.shape)}>"
