"""A tensor as an array in a C header."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tosakit.formats.packing import pack
from tosakit.formats.vectors import carrier
from tosakit.ir.types import format_shape
from tosakit.numerics.dtypes import Array, DType

_PER_LINE = 8
_LONGEST_IDENTIFIER = 48  # with a prefix and a number, C tells them apart by the first 63


def identifier(name: str) -> str:
    """What may follow a prefix in C. Two names may give the same."""
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:_LONGEST_IDENTIFIER]


def header_lines(name: str, symbol: str, array: Array, dtype: DType) -> Iterator[bytes]:
    """It declares `tensor_<symbol>`, `count_of_<symbol>` and, unless a scalar, `shape_of_<symbol>`.

    Types that C lacks are given as their bits: in bytes if they are packed.
    """
    element = dtype.label if dtype is not carrier(array.dtype) else array.dtype.name
    values, c_type, literal = _in_c(array, dtype)
    # `*` could end the comment, and `?` start a trigraph.
    quoted = json.dumps(name).replace("*", r"\u002a").replace("?", r"\u003f")
    lines = [
        f"/* {quoted}: {element}{format_shape(array.shape)} */",
        f"#ifndef TOSAKIT_VECTOR_{symbol}",
        f"#define TOSAKIT_VECTOR_{symbol}",
        *(["#include <math.h>"] if c_type == "float" else []),
        "#include <stdint.h>",
        f"#define count_of_{symbol} {array.size}",
    ]
    if array.ndim:
        sizes = ", ".join(map(str, array.shape))
        lines.append(f"static const int64_t shape_of_{symbol}[{array.ndim}] = {{{sizes}}};")
    lines.append(f"static const {c_type} tensor_{symbol}[{values.size}] = {{\n")
    yield "\n".join(lines).encode()
    for start in range(0, values.size, _PER_LINE):
        numbers = values[start : start + _PER_LINE].tolist()
        yield f"    {', '.join(map(literal, numbers))},\n".encode()
    yield b"};\n#endif\n"


def _in_c(array: Array, dtype: DType) -> tuple[Array, str, Callable[[Any], str]]:
    """The elements of the C array, which may not be empty, their type, and how to write one."""
    values = np.ascontiguousarray(array).reshape(-1) if array.size else np.zeros(1, array.dtype)
    if dtype.bits != 8 * array.itemsize:
        return pack(values, dtype), "uint8_t", hex
    if dtype is DType.FP32:
        return values, "float", _float
    if array.dtype.kind == "i":
        return values, f"int{dtype.bits}_t", _signed
    is_number = array.dtype.kind in "ub"
    return values.view(f"u{array.itemsize}"), f"uint{dtype.bits}_t", _unsigned if is_number else hex


def _signed(number: int) -> str:
    return "INT64_MIN" if number == -(1 << 63) else str(number)


def _unsigned(number: int) -> str:
    return f"{number}u"


def _float(number: float) -> str:
    if math.isfinite(number):
        return f"{number:.8e}f"  # nine digits tell any two floats apart
    return "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
